"""Lays a command's sweep over the one that its folder holds.

Every stored member stays, with its index, whether the command names it or not. New members follow. A set that a
stored member did not begin with is *late*: it is only scored, so that it changes nothing in training.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from rnli_jax.config.components import all_keys
from rnli_jax.config.keys import FREE
from rnli_jax.config.sweeps import renumbered
from rnli_jax.experiment import same_run
from rnli_jax.experiment.matching import EPOCHS, idle_keys, locations, match
from rnli_jax.experiment.stored_data import UnreadData
from rnli_jax.runs.declarations import declarations_of
from rnli_jax.runs.migrations import as_started
from rnli_jax.runs.record import LOCATION_KEYS, SCORED_KEYS, Record
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import AUTO, Settings

# By `data.train`, then by one of `SCORED_KEYS`.
LateSpecs = Mapping[str, Mapping[str, Collection[str]]]


@dataclasses.dataclass(frozen=True)
class Growth:
    """A folder's whole sweep.

    Attributes:
        named: The members that the command asks for.
        before: How many members the folder had.
    """

    record: Record
    named: Sequence[int]
    before: int = 0
    late: LateSpecs = dataclasses.field(default_factory=dict)


def grow(stored: Record, wanted: Record, data: UnreadData, folder: object) -> Growth:
    """Raises a `UserError` if the command is more likely a mistake than an addition."""
    same_run.check_resumable(stored, folder)
    wanted, keys = as_started(wanted, stored), all_keys()
    defaults = {name: keys[name].default for name in wanted.config}
    stored = dataclasses.replace(stored, config={**defaults, **stored.config})  # a key may be newer than the run

    def without_late_sets(member: int, settings: Settings) -> Settings:
        old, has_set = stored.members[member], functools.partial(data.has_set, member)
        return {**settings, **{key: _begun_with(old[key], settings[key], key, has_set) for key in SCORED_KEYS}}

    def has_same_data(member: int, settings: Settings) -> bool:
        settings = without_late_sets(member, settings)
        return locations(settings) == locations(stored.members[member]) or not data.difference(member, settings)

    if not (found := match(stored.members, wanted.members, has_same_data)):
        raise _nothing_in_common(stored, wanted.members[0], data, folder)
    new = [index for index in range(len(wanted.sweep)) if index not in found]
    places = found | {index: place for place, index in enumerate(new, len(stored.sweep))}

    # Members with the same training data train on the same pairs, so a set that is late for one is late for all.
    def request(index: int, key: str) -> tuple[str, str, Sequence[str]]:
        return wanted.members[index]["data.train"], key, wanted.members[index][key]

    begun = {index: without_late_sets(member, wanted.members[index]) for index, member in found.items()}
    shared = {request(index, key): begun[index][key] for index in found for key in SCORED_KEYS}
    late: dict[str, dict[str, dict[str, None]]] = {}

    def placed(index: int) -> Settings:
        settings = renumbered(wanted.as_given[index], places.__getitem__)
        for key in SCORED_KEYS:
            asked = settings[key]
            settings[key] = begun[index][key] if index in found else shared.get(request(index, key), asked)
            for spec in (spec for spec in asked if spec not in settings[key]):
                late.setdefault(settings["data.train"], {}).setdefault(key, {})[spec] = None
        return settings

    record = _joined(stored, wanted, {place: placed(index) for index, place in places.items()}, places)
    same_run.check_lengths(stored.members, record.members, folder)
    unnamed = set(range(len(stored.sweep))).difference(found.values())
    if key := _changed_flag(stored, wanted, unnamed, new, record):
        raise same_run.refusal(folder, same_run.change(key, stored.config[key], wanted.config[key]), key)
    return Growth(record, sorted(places.values()), len(stored.sweep), late)


def _begun_with(old: Sequence[str], new: Sequence[str], key: str, has_set: Callable[[str, str], bool]) -> Sequence[str]:
    """The SPECs in `new` that stand for a stored member's. `auto` may hold pairs out, so it is never late."""
    if (AUTO in old) == (AUTO in new):
        if set(old) <= set(new):
            return old
        if len(old) == len(new):  # some have moved
            return new
    return tuple(spec for spec in new if spec == AUTO or spec in old or has_set(key, spec))


def _joined(stored: Record, wanted: Record, named: Mapping[int, Settings], places: Mapping[int, int]) -> Record:
    """The whole sweep. What the command has moved, or changed to no effect, changes for the unnamed members too."""
    olds, size = stored.as_given, len(stored.sweep)

    def scope(settings: Settings, key: str) -> tuple[Any, ...]:
        """A change holds for the members that agree on this. What `auto` means depends on the training set."""
        train = settings["data.train"] if key in ("data.dev", *SCORED_KEYS) else None
        return key, settings[key], key in idle_keys(settings), train

    changes = {
        scope(olds[member], key): value
        for member, settings in named.items()
        for key, value in settings.items()
        if member < size and value != olds[member][key]
    }
    replaced = {(key, old): value for (key, old, *_), value in changes.items()}
    config = {key: replaced.get((key, value), value) for key, value in stored.config.items()}
    config |= {key: wanted.config[key] for key in FREE}
    swept = dict(enumerate(stored.sweep)) | {place: wanted.sweep[i] for i, place in places.items() if place >= size}

    def unnamed(old: Settings) -> dict[str, Any]:
        keys = (key for key in old if (key, old[key]) in replaced and key != EPOCHS)
        return {**old, **{key: changes.get(scope(old, key), old[key]) for key in keys}}

    def overrides(member: int) -> dict[str, Any]:
        settings = {**config, **(named.get(member) or unnamed(olds[member]))}
        differing = (key for key in config if settings[key] != config[key])
        return {key: settings[key] for key in (*swept[member], *differing)}

    sweep = list(map(overrides, range(len(swept))))
    return dataclasses.replace(
        wanted,
        config=config,
        sweep=sweep,
        absent=list(dict.fromkeys([*(spec for spec in stored.absent if spec not in wanted.specs), *wanted.absent])),
        grown_at=[*stored.grown_at, *([size] if len(sweep) > size else [])],
        components=declarations_of({**config, **each} for each in sweep),
    )


def _nothing_in_common(stored: Record, new: Settings, data: UnreadData, folder: object) -> UserError:
    """Names what sets a wanted member apart from the stored one that is most like it."""
    keys = sorted((key for key in new if key not in idle_keys(new)), key=lambda key: key in LOCATION_KEYS)
    differing = [[key for key in keys if old[key] != new[key]] for old in stored.members]
    member = min(range(len(differing)), key=lambda index: len(differing[index]))
    key, which = differing[member][0], f" (member {member})" * (len(differing) > 1)
    if key in LOCATION_KEYS and (difference := data.difference(member, new)):
        return same_run.refusal(folder, difference + which, difference.partition(" ")[0])
    return same_run.refusal(folder, same_run.change(key, stored.members[member][key], new[key]) + which, key)


def _changed_flag(
    stored: Record, wanted: Record, unnamed: Collection[int], new: Collection[int], joined: Record
) -> str | None:
    """An unswept key whose new value replaces some members with others. Those in common only do not read it."""

    def any_reads(run: Record, members: Collection[int], key: str) -> bool:
        return any(key not in run.sweep[each] and key not in idle_keys(run.members[each]) for each in members)

    def is_novel(key: str) -> bool:
        olds = joined.as_given[: len(stored.sweep)]  # with their data where it is now
        return all(old[key] != wanted.config[key] or key in idle_keys(old) for old in olds)

    changed = (key for key in wanted.config if any_reads(stored, unnamed, key) and any_reads(wanted, new, key))
    return next((key for key in changed if key not in SCORED_KEYS and is_novel(key)), None)
