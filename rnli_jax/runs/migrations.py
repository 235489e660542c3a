"""A changed default never blocks a resume: a run keeps the one that it was started with."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rnli_jax.config import components, sweeps
from rnli_jax.config.presets import preset_defaults
from rnli_jax.runs.record import LOCATION_KEYS, Record
from rnli_jax.util import console
from rnli_jax.util.settings import AUTO, Settings

_SET_AT_START = ("revision", "precisions", "versions", "machine")
# By how much of `_kinds` two members have in common, the sections whose defaults they share.
_SHARED = [("data.",), ("data.", "model.", "train."), ("data.", "model.", "train.", "method.")]


def as_started(wanted: Record, stored: Record) -> Record:
    """The wanted run, with the stored one's sweep and values wherever only a default tells them apart."""
    wanted = dataclasses.replace(wanted, **{field: getattr(stored, field) for field in _SET_AT_START})
    if _has_former_sweep(wanted, stored):
        console.note(f"The run keeps the {len(stored.sweep):,} members that it was started with.")
        strength = {} if "method.alpha" in wanted.pinned else {"method.alpha": stored.config["method.alpha"]}
        wanted = dataclasses.replace(wanted, config={**wanted.config, **strength}, sweep=stored.sweep)
    former = _former_defaults(wanted, stored)
    if not any(former):
        return wanted
    if not stored.revision:
        console.note(
            f"The run keeps the {', '.join(dict.fromkeys(itertools.chain(*former)))} that it was started with."
        )
    config, sweep = sweeps.with_changes(wanted.config, wanted.sweep, former)
    return dataclasses.replace(wanted, config=config, sweep=sweep)


def _former_defaults(wanted: Record, stored: Record) -> list[dict[str, Any]]:
    """For each member, those of the stored members of its kind. A new seed thus trains as the others did."""
    specs = [dict.fromkeys(each["model.pretrained"] for each in record.members) for record in (stored, wanted)]
    gone, come = ([spec for spec in ours if spec not in theirs] for ours, theirs in (specs, specs[::-1]))
    moved = dict(zip(gone, come, strict=False))
    olds = _values_by_kind(
        {**each, "model.pretrained": moved.get(each["model.pretrained"], each["model.pretrained"])}
        for each in stored.members
    )
    news = _values_by_kind(wanted.members)

    def former(new: Settings) -> Iterator[tuple[str, Any]]:
        kind = next(kind for kind in _kinds(new) if kind in olds)
        for key, values in olds[kind].items():
            if (
                key in new
                and new[key] not in values
                and key not in wanted.pinned
                and key.startswith(_SHARED[len(kind)])
            ):
                unasked = (old for old in values if old not in news[kind][key])
                yield from ((key, old) for old in unasked if _was_default(key, old, new, wanted, stored))

    return [dict(former(new)) for new in wanted.members]


def _values_by_kind(members: Iterable[Settings]) -> dict[tuple[Any, ...], dict[str, dict[Any, None]]]:
    """Each key's distinct values, in order."""
    values: dict[tuple[Any, ...], dict[str, dict[Any, None]]] = {}
    for settings in members:
        for kind in _kinds(settings):
            own = values.setdefault(kind, collections.defaultdict(dict))
            for key, value in settings.items():
                own[key][value] = None
    return values


def _kinds(settings: Settings) -> list[tuple[Any, ...]]:
    """Its method with its model, its model, and any member."""
    model = settings["model.name"], settings["model.pretrained"]
    return [(model, settings["method.name"]), (model,), ()]


def _was_default(key: str, old: Any, new: Settings, wanted: Record, stored: Record) -> bool:
    is_default = (new["model.name"], key) not in wanted.chosen
    # The checkpoint whose width picked a schedule may be gone.
    schedules = components.find("model", new["model.name"]).value.schedules_by_width(new).values()
    if is_default and any(each.get(key) == old for each in schedules):
        return True
    # A model or a method that was named in a sweep, or by assignment, did not bring its values.
    if wanted.revision < 2 and is_default and old in (wanted.config[key], preset_defaults(new["preset"])[key]):
        return True
    if wanted.revision:
        return False
    if key in ("data.select", "data.test"):  # a study lost its targets when it was given other training data
        study = components.find("study", stored.config["report.study"]).value
        return study.keeps_targets and old in ((), (AUTO,))
    change = key, old, new[key]
    return change == ("data.batching", "length", AUTO) or (
        change == ("method.alpha", 1.0, 0.5) and new["method.name"] == "poe"
    )


def _has_former_sweep(wanted: Record, stored: Record) -> bool:
    """The shipped studies have gained seeds, and some have other cells. What the user has asked for must agree."""

    def values(members: Sequence[Settings], key: str) -> set[Any]:
        return {each.get(key) for each in members}

    def agree(key: str) -> bool:
        old, new = values(stored.members, key), values(wanted.members, key)
        return len(old) == len(new) if key in LOCATION_KEYS else old == new

    study, preset = wanted.config["report.study"], wanted.config["preset"]
    needed = values(wanted.members, "data.train") | values(wanted.members, "model.pretrained")
    return (
        not stored.revision
        and "report.study" not in wanted.pinned
        and study not in ("none", "synthetic")
        and (study, preset) == (stored.config["report.study"], stored.config["preset"])
        and preset != "paper"
        and list(wanted.sweep) != list(stored.sweep)
        and needed.isdisjoint(stored.absent)
        and all(map(agree, wanted.pinned & sweeps.swept_keys([*stored.sweep, *wanted.sweep])))
    )
