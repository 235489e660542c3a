"""Groups a sweep's members by method and by setting, and titles the groups.

A setting is one combination of hyperparameters. It is given as the list of its members, one for each seed.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from rnli_jax.config import sweeps
from rnli_jax.config.keys import FREE
from rnli_jax.reporting.finished import FinishedRun, Members
from rnli_jax.runs.declarations import Declaration

_Key = TypeVar("_Key", bound=Hashable)


class MethodInfo(NamedTuple):
    """A method as `run.json` describes it. `hparams` are its traced or real-valued keys, such as `method.alpha`."""

    name: str
    title: str
    role: str
    hparams: tuple[str, ...]

    @property
    def is_baseline(self) -> bool:
        return self.role == "baseline"


def _declared(run: FinishedRun) -> Collection[Declaration]:
    return run.record.components.get("method", {}).values()


def method_of(run: FinishedRun, member: int) -> MethodInfo:
    name = run.value(member, "method.name")
    declared = run.record.component("method", name)
    hparams = (key for key, spec in declared.keys.items() if spec["traced"] or isinstance(spec["default"], float))
    # Tables and legends are keyed by title, and a plug-in may have taken another method's.
    is_shared = sum(each.title == declared.title for each in _declared(run)) > 1
    return MethodInfo(name, declared.title + f" [{name}]" * is_shared, declared.role, tuple(hparams))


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


def non_baseline_keys(run: FinishedRun) -> set[str]:
    """The keys that only methods other than the baseline declare, and that so have no effect on it."""
    own = {key for each in _declared(run) if each.role == "baseline" for key in each.keys}
    return {key for each in _declared(run) for key in each.keys} - own


def with_values(run: FinishedRun, title: str, member: int, keys: Iterable[str]) -> str:
    """Such as `Method 1 (alpha 0.4, beta 0.8)`."""
    values = ", ".join(f"{key.removeprefix('method.')} {run.shown(member, key)}" for key in keys)
    return f"{title} ({values})" if values else title


def method_keys(run: FinishedRun, members: Members) -> list[str]:
    """Of one method's members: its keys in which they differ, and any choice that is not its default, as of a bias."""
    method = method_of(run, members[0])
    declared = run.record.component("method", method.name).keys
    values = {key: {run.value(member, key) for member in members} for key in declared if key in run.record.config}
    chosen = [
        key
        for key, own in values.items()
        if isinstance(declared[key]["default"], str) and own != {declared[key]["default"]}
    ]
    return list(dict.fromkeys([*chosen, *(key for key, own in values.items() if len(own) > 1)]))


def setting_titles(run: FinishedRun, apart_from: Collection[str] = ()) -> dict[int, str]:
    """Each member's method, with its nonzero hyperparameters and any other keys that vary within that method."""
    titles: dict[int, str] = {}
    for method, members in by_method(run, range(len(run.record.sweep))).items():
        used = (key for key in method.hparams if any(run.value(member, key) for member in members))
        keys = dict.fromkeys([*used, *method_keys(run, members), *varying_keys(run, members, apart_from)])
        titles |= {member: with_values(run, method.title, member, keys) for member in members}
    return titles


def most_similar(run: FinishedRun, setting: Members, references: Sequence[Members]) -> Members:
    """The reference that shares the most swept values with a setting, and so is the one to compare it with."""
    values = {key: run.value(setting[0], key) for key in swept_keys(run, non_baseline_keys(run))}
    return max(references, key=lambda other: sum(run.value(other[0], key) == values[key] for key in values))
