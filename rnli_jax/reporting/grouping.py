"""Groups a sweep's members by method and by setting, and titles the groups.

A setting is one combination of hyperparameters. It is given as the list of its members, one for each seed.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from rnli_jax.config import sweeps
from rnli_jax.config.keys import FREE
from rnli_jax.reporting.finished import FinishedRun, Members

_METHOD_TITLES = {
    "baseline": "Baseline",
    "hypothesis_only": "Hypothesis only",
    "method1": "Method 1",
    "method2": "Method 2",
    "poe": "Product of experts",
    "focal": "Focal loss",
    "learned_mixin": "Learned mixin",
}

_Key = TypeVar("_Key", bound=Hashable)


class MethodInfo(NamedTuple):
    """A method as the run's record describes it. `hparams` are its own numeric keys, such as `method.alpha`."""

    name: str
    title: str
    role: str
    hparams: tuple[str, ...]

    @property
    def is_baseline(self) -> bool:
        return self.role == "baseline"


def method_of(run: FinishedRun, member: int) -> MethodInfo:
    name = run.value(member, "method.name")
    role = name if name in ("baseline", "hypothesis_only") else ""
    return MethodInfo(name, _METHOD_TITLES.get(name, name), role, () if role else ("method.alpha", "method.beta"))


def group_by(members: Iterable[int], key: Callable[[int], _Key]) -> dict[_Key, list[int]]:
    groups: dict[_Key, list[int]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return groups


def by_method(run: FinishedRun, members: Iterable[int]) -> dict[MethodInfo, list[int]]:
    """The members of each method, with the baseline first."""
    groups = group_by(members, lambda member: method_of(run, member))
    return dict(sorted(groups.items(), key=lambda item: not item[0].is_baseline))


def split_baselines(run: FinishedRun, members: Iterable[int]) -> tuple[list[int], list[int]]:
    """The baseline's members, and all the others."""
    groups = group_by(members, lambda member: method_of(run, member).is_baseline)
    return groups.get(True, []), groups.get(False, [])


def settings_by_method(
    run: FinishedRun, members: Iterable[int], apart_from: Collection[str] = ()
) -> dict[MethodInfo, list[list[int]]]:
    return {method: run.record.by_setting(own, apart_from) for method, own in by_method(run, members).items()}


def swept_keys(run: FinishedRun, apart_from: Collection[str] = ()) -> list[str]:
    """The swept keys that can affect the results, other than the seed."""
    return [key for key in run.record.names[0] if key != "seed" and key not in FREE and key not in apart_from]


def varying_keys(run: FinishedRun, members: Members, apart_from: Collection[str] = ()) -> list[str]:
    """The swept keys that are needed to tell these members' settings apart."""
    return sweeps.telling_keys([run.record.members[member] for member in members], swept_keys(run, apart_from))


def all_hparams(run: FinishedRun) -> set[str]:
    """The numeric keys of all the sweep's methods. They have no effect on the baseline."""
    return {key for method in by_method(run, range(len(run.record.sweep))) for key in method.hparams}


def with_values(run: FinishedRun, title: str, member: int, keys: Iterable[str]) -> str:
    """Such as `Method 1 (alpha 0.4, beta 0.8)`."""
    values = ", ".join(f"{key.removeprefix('method.')} {run.shown(member, key)}" for key in keys)
    return f"{title} ({values})" if values else title


def setting_titles(run: FinishedRun, apart_from: Collection[str] = ()) -> dict[int, str]:
    """Each member's method, with its nonzero hyperparameters and any other keys that vary within that method."""
    titles: dict[int, str] = {}
    for method, members in by_method(run, range(len(run.record.sweep))).items():
        used = (key for key in method.hparams if any(run.value(member, key) for member in members))
        keys = dict.fromkeys([*used, *varying_keys(run, members, apart_from)])
        titles |= {member: with_values(run, method.title, member, keys) for member in members}
    return titles


def most_similar(run: FinishedRun, setting: Members, references: Sequence[Members]) -> Members:
    """The reference that shares the most swept values with a setting, and so is the one to compare it with."""
    values = {key: run.value(setting[0], key) for key in swept_keys(run, all_hparams(run))}
    return max(references, key=lambda other: sum(run.value(other[0], key) == values[key] for key in values))
