"""A changed default never blocks a resume: a run keeps the one that it was started with."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from rnli_jax.config import recipes
from rnli_jax.config.targets import STUDIES_WITH_TARGETS
from rnli_jax.runs.record import LOCATION_KEYS, Record
from rnli_jax.util import console
from rnli_jax.util.settings import AUTO, Settings


def as_started(wanted: Record, stored: Record) -> Record:
    """The wanted run, with the stored one's sweep and values wherever only a default tells them apart."""
    wanted = dataclasses.replace(wanted, revision=stored.revision, precisions=stored.precisions)
    if _has_former_sweep(wanted, stored):
        console.note(f"The run keeps the {len(stored.sweep):,} members that it was started with.")
        strength = {} if "method.alpha" in wanted.pinned else {"method.alpha": stored.config["method.alpha"]}
        wanted = dataclasses.replace(wanted, config={**wanted.config, **strength}, sweep=stored.sweep)
    pairs = list(zip(stored.members, wanted.members, strict=False))
    kept = [
        key
        for key in wanted.config
        if key not in wanted.pinned
        and (differing := [(old, new) for old, new in pairs if old[key] != new[key]])
        and all(_was_default(key, old, new, stored.revision) for old, new in differing)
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


def _was_default(key: str, old: Settings, new: Settings, revision: int) -> bool:
    if recipes.is_default_for_checkpoint(key, old, new):
        return True
    if revision:
        return False
    if key in ("data.select", "data.test"):  # a study lost its targets when it was given other training data
        return new["report.study"] in STUDIES_WITH_TARGETS and old[key] in ((), (AUTO,))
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
