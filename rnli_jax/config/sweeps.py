"""Sweeps. A sweep is a list of overrides, each of which makes one member; a single run is `[{}]`."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rnli_jax.config.config_dict import checked_overrides
from rnli_jax.config.keys import FREE, check_together
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings

Sweep = list[dict[str, Any]]

MAX_MEMBERS = 100_000
ALWAYS_SHOWN = ("method.name", "method.alpha", "method.beta", "seed")


def _check_size(members: int) -> None:
    if members > MAX_MEMBERS:
        raise UserError(f"The sweep has more members than the limit of {MAX_MEMBERS:,}.")


def renumbered(overrides: Settings, new_index: Callable[[int], int]) -> dict[str, Any]:
    """A member's overrides, with its `train.init_from="#INDEX"` updated for members that have new indices."""
    parent = parent_of(overrides)
    return {**overrides} if parent is None else {**overrides, "train.init_from": f"#{new_index(parent)}"}


def grid(axes: Mapping[str, Sequence[Any]], over: Sequence[Settings] = ({},)) -> list[dict[str, Any]]:
    """Every combination of the given keys' values, for each set of overrides in `over`.

    One that starts from another in `over`, by `train.init_from="#INDEX"`, does so at each combination.

    Example:
        >>> grid({"seed": [0, 1]}, over=[{"method.name": "method1"}])
        [{'method.name': 'method1', 'seed': 0}, {'method.name': 'method1', 'seed': 1}]
    """
    _check_size(len(over) * math.prod(map(len, axes.values())))
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]

    def member(overrides: Settings, place: int) -> dict[str, Any]:
        return {**renumbered(overrides, lambda parent: parent * len(points) + place), **points[place]}

    return [member(overrides, place) for overrides in over for place in range(len(points))]


def checked_sweep(sweep: Iterable[Settings]) -> list[dict[str, Any]]:
    if isinstance(sweep, Mapping | str) or not isinstance(sweep, Iterable):
        raise UserError(f"A sweep is a list of overrides, such as [{{'seed': 0}}, ...], not {sweep!r}.")
    members = list(itertools.islice(sweep, MAX_MEMBERS + 1))
    _check_size(len(members))
    if not members:
        raise UserError("The sweep has no members.")
    return [checked_overrides(overrides) for overrides in members]


def swept_keys(sweep: Iterable[Settings]) -> set[str]:
    return set(itertools.chain(*sweep))


def without_keys(sweep: Sequence[Settings], keys: Iterable[str]) -> list[dict[str, Any]]:
    """The sweep with some keys no longer swept. Members that then coincide become one."""
    fixed = set(keys)
    new_indices: list[int] = []
    distinct: dict[frozenset[Any], tuple[int, dict[str, Any]]] = {}
    for overrides in sweep:
        rest = {key: value for key, value in overrides.items() if key not in fixed}
        rest = renumbered(rest, lambda parent: new_indices[parent] if parent < len(new_indices) else parent)
        new_indices.append(distinct.setdefault(frozenset(rest.items()), (len(distinct), rest))[0])
    return [rest for _, rest in distinct.values()]


def only(sweep: Sequence[Settings], wanted: Sequence[bool]) -> list[dict[str, Any]]:
    """The wanted members, without any that starts from the weights of an unwanted one."""
    kept: list[dict[str, Any]] = []
    new_indices: dict[int, int] = {}
    for index, overrides in enumerate(sweep):
        parent = parent_of(overrides)
        if wanted[index] and (parent is None or parent in new_indices or parent >= index):
            kept.append(renumbered(overrides, lambda parent: new_indices.get(parent, parent)))
            new_indices[index] = len(kept) - 1
    return kept


def with_changes(config: Settings, sweep: Sequence[Settings], changes: Sequence[Settings]) -> tuple[Settings, Sweep]:
    """A config and its sweep, with some values changed for each member. One that all share goes in the config."""
    swept = swept_keys(sweep)
    common = {
        key: value
        for key, value in changes[0].items()
        if key not in swept and all(key in each and each[key] == value for each in changes)
    }
    own = ({key: value for key, value in each.items() if key not in common} for each in changes)
    return {**config, **common}, [{**overrides, **each} for overrides, each in zip(sweep, own, strict=True)]


def parent_of(settings: Settings) -> int | None:
    """The member of the same sweep that this one starts from, which `train.init_from` gives as `#INDEX`."""
    text = str(settings.get("train.init_from"))
    return int(text[1:]) if re.fullmatch("#[0-9]{1,9}", text) else None


def member_settings(base: Settings, sweep: Sequence[Settings]) -> list[dict[str, Any]]:
    """The whole settings of each member."""
    members = [{**base, **overrides} for overrides in sweep]
    first_seen: dict[tuple[Any, ...], int] = {}
    for index, settings in enumerate(members):
        check_together(settings)
        if (parent := parent_of(settings)) is not None and parent >= index:
            raise UserError(f"Member {index} has train.init_from=#{parent}, but can start only from an earlier member.")
        if (first := first_seen.setdefault(tuple(settings.values()), index)) != index:
            raise UserError(f"Members {first} and {index} of the sweep are the same: {sweep[index]}.")
    return members


def member_names(members: Sequence[Settings], sweep: Sequence[Settings]) -> list[dict[str, Any]]:
    """How results identify each member: by its method, its seed, and its value of every swept key."""
    keys = dict.fromkeys(itertools.chain(ALWAYS_SHOWN, *sweep))
    return [
        {key: list(settings[key]) if isinstance(settings[key], tuple) else settings[key] for key in keys}
        for settings in members
    ]


def telling_keys(members: Sequence[Settings], keys: Iterable[str]) -> list[str]:
    """The keys in which these members differ, without any whose value follows from the earlier ones."""
    telling: list[str] = []
    kinds = 1
    for key in keys:
        if (finer := len({tuple(each[name] for name in (*telling, key)) for each in members})) > kinds:
            telling, kinds = [*telling, key], finer
    return telling


def describe(name: Settings) -> str:
    return ", ".join(f"{key}={value}" for key, value in name.items() if key not in FREE)
