"""A changed default never blocks a resume: a run keeps the one that it was started with."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from rnli_jax.config import components
from rnli_jax.config.presets import preset_defaults
from rnli_jax.runs.record import LOCATION_KEYS, Record
from rnli_jax.util import console
from rnli_jax.util.settings import AUTO, Settings

_SET_AT_START = ("revision", "precisions", "versions", "machine")


def as_started(wanted: Record, stored: Record) -> Record:
    """The wanted run, with the stored one's sweep and values wherever only a default tells them apart."""
    wanted = dataclasses.replace(wanted, **{field: getattr(stored, field) for field in _SET_AT_START})
    if _has_former_sweep(wanted, stored):
        console.note(f"The run keeps the {len(stored.sweep):,} members that it was started with.")
        strength = {} if "method.alpha" in wanted.pinned else {"method.alpha": stored.config["method.alpha"]}
        wanted = dataclasses.replace(wanted, config={**wanted.config, **strength}, sweep=stored.sweep)
    pairs = list(zip(stored.members, wanted.members, strict=False))
    kept = [
        key
        for key in wanted.config
        if key not in wanted.pinned
        and (differing := [(old, new) for old, new in pairs if old.get(key, new[key]) != new[key]])
        and all(_was_default(key, old, new, wanted) for old, new in differing)
    ]
    if not kept:
        return wanted
    if not stored.revision:
        console.note(f"The run keeps the {', '.join(kept)} that it was started with.")

    def keeping(new: Settings, old: Settings) -> dict[str, Any]:
        merged = {**new, **{key: old[key] for key in kept if key in old}}
        return {key: value for key, value in merged.items() if key in old or key not in kept}

    sweep = [*map(keeping, wanted.sweep, stored.sweep), *wanted.sweep[len(stored.sweep) :]]
    return dataclasses.replace(wanted, config=keeping(wanted.config, stored.config), sweep=sweep)


def _was_default(key: str, old: Settings, new: Settings, wanted: Record) -> bool:
    is_default = (new["model.name"], key) not in wanted.chosen
    # The checkpoint whose width picked a schedule may be gone.
    schedules = components.find("model", new["model.name"]).value.schedules_by_width(new).values()
    if is_default and any(each.get(key) == old[key] for each in schedules):
        return True
    # A model or a method that was named in a sweep, or by assignment, did not bring its values.
    if wanted.revision < 2 and is_default and old[key] in (wanted.config[key], preset_defaults(new["preset"])[key]):
        return True
    if wanted.revision:
        return False
    if key in ("data.select", "data.test"):  # a study lost its targets when it was given other training data
        return components.find("study", new["report.study"]).value.keeps_targets and old[key] in ((), (AUTO,))
    change = key, old[key], new[key]
    return change == ("data.batching", "length", AUTO) or (
        change == ("method.alpha", 1.0, 0.5) and new["method.name"] == "poe"
    )


def _has_former_sweep(wanted: Record, stored: Record) -> bool:
    """The shipped studies have gained seeds, and some have other cells. What the user has asked for must agree."""

    def values(members: Sequence[Settings], key: str) -> set[Any]:
        return {each[key] for each in members}

    study, preset = wanted.config["report.study"], wanted.config["preset"]
    first_members = wanted.sweep[: len(stored.sweep)] if len(wanted.late) > len(stored.late) else wanted.sweep
    return (
        not stored.revision
        and "report.study" not in wanted.pinned
        and study not in ("none", "synthetic")
        and (study, preset) == (stored.config["report.study"], stored.config["preset"])
        and preset != "paper"
        and list(first_members) != list(stored.sweep)
        and all(
            values(stored.members, key) == values(wanted.members, key)
            for key in wanted.pinned & {key for each in (*stored.sweep, *wanted.sweep) for key in each}
            if key not in LOCATION_KEYS
        )
    )
