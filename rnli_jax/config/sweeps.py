"""Sweeps. A sweep is a list of overrides, each of which makes one member; a single run is `[{}]`."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rnli_jax.config.keys import FREE, Settings, check_together
from rnli_jax.config.presets import checked_overrides
from rnli_jax.errors import UserError

MAX_MEMBERS = 100_000
_ALWAYS_SHOWN = ("method.name", "method.alpha", "method.beta", "seed")


def _check_size(members: int) -> None:
    if members > MAX_MEMBERS:
        raise UserError(f"The sweep has more members than the limit of {MAX_MEMBERS:,}.")


def grid(axes: Mapping[str, Sequence[Any]], over: Sequence[Settings] = ({},)) -> list[dict[str, Any]]:
    """Every combination of the given keys' values, for each set of overrides in `over`.

    Example:
        >>> grid({"seed": [0, 1]}, over=[{"method.name": "method1"}])
        [{'method.name': 'method1', 'seed': 0}, {'method.name': 'method1', 'seed': 1}]
    """
    _check_size(len(over) * math.prod(map(len, axes.values())))
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return [{**overrides, **point} for overrides in over for point in points]


def checked_sweep(sweep: Iterable[Settings]) -> list[dict[str, Any]]:
    if isinstance(sweep, Mapping | str) or not isinstance(sweep, Iterable):
        raise UserError(f"A sweep is a list of overrides, such as [{{'seed': 0}}, ...], not {sweep!r}.")
    members = list(itertools.islice(sweep, MAX_MEMBERS + 1))
    _check_size(len(members))
    if not members:
        raise UserError("The sweep has no members.")
    return [checked_overrides(overrides) for overrides in members]


def without_keys(sweep: Sequence[Settings], keys: Iterable[str]) -> list[dict[str, Any]]:
    """The sweep with some keys no longer swept. Members that then coincide become one."""
    fixed = set(keys)
    rest = ({key: value for key, value in overrides.items() if key not in fixed} for overrides in sweep)
    return list({frozenset(overrides.items()): overrides for overrides in rest}.values())


def member_settings(base: Settings, sweep: Sequence[Settings]) -> list[dict[str, Any]]:
    """The whole settings of each member."""
    members = [{**base, **overrides} for overrides in sweep]
    first_seen: dict[tuple[Any, ...], int] = {}
    for index, settings in enumerate(members):
        check_together(settings)
        if (first := first_seen.setdefault(tuple(settings.values()), index)) != index:
            raise UserError(f"Members {first} and {index} of the sweep are the same: {sweep[index]}.")
    return members


def member_names(members: Sequence[Settings], sweep: Sequence[Settings]) -> list[dict[str, Any]]:
    """What stands for each member in results: its method, its seed, and its value of every swept key."""
    keys = dict.fromkeys(itertools.chain(_ALWAYS_SHOWN, *sweep))
    return [
        {key: list(settings[key]) if isinstance(settings[key], tuple) else settings[key] for key in keys}
        for settings in members
    ]


def describe(name: Settings) -> str:
    return ", ".join(f"{key}={value}" for key, value in name.items() if key not in FREE)
