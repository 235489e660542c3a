"""`data.skip_absent`: a study goes on without the corpora and pretrained models that it lacks, and adds them later."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rnli_jax.config.sweeps import parent_of, renumbered
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.featurizer import OpenSource
from rnli_jax.data.spec import training_spec
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.record import Record
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError
from rnli_jax.util.settings import AUTO, Settings

_ROLES = {"data.select": "select", "data.test": "test"}

# By `data.train`, the sets that came after the run began and that its members are to be scored on, with their roles.
LateSets = Mapping[str, Sequence[tuple[Dataset, Sequence[str]]]]


def _needs(
    record: Record, load: Callable[[str], Dataset], open_source: OpenSource
) -> Iterator[tuple[str, Callable[[], object]]]:
    """The sets that are only scored, and the training sets and models that the sweep adds, each with what opens it."""
    for settings in record.members:
        if not settings["data.skip_absent"]:
            continue
        for spec in (spec for key in _ROLES for spec in settings[key] if spec != AUTO):
            yield spec, functools.partial(load, spec)
        if (spec := settings["data.train"]) != record.config["data.train"]:
            yield spec, functools.partial(load, training_spec(spec))
        if (spec := settings["model.pretrained"]) != record.config["model.pretrained"]:
            kind = featurizer_class(settings)
            if kind.source_key == "model.pretrained":
                yield spec, functools.partial(open_source, kind, spec)


def find_absent(
    record: Record, stored: Record | None, load: Callable[[str], Dataset], open_source: OpenSource
) -> list[str]:
    """The SPECs that cannot be had. A stored run checks only those that were absent before."""
    absent, needs = [], dict(_needs(record, load, open_source))
    for spec in stored.absent if stored else needs:
        try:
            needs.get(spec, lambda: None)()
        except AbsentData as error:
            console.warn(f"skipping {spec}. The same command will add it once it can be had. {error}")
            absent.append(spec)
    return absent


def without(record: Record, absent: Sequence[str], stored: Record | None = None) -> Record:
    """The run without the members and the scored sets that need something absent.

    Whatever the stored run lacked and is now present is late. Late members follow the others, which keep their
    indices. Late sets are only scored, so they change nothing in training.
    """
    late = [*stored.late, *(spec for spec in stored.absent if spec not in absent)] if stored else []
    arrivals = {spec: turn for turn, spec in enumerate(late, 1)} | dict.fromkeys(absent, never := len(late) + 1)

    def trimmed(settings: Settings) -> dict[str, Any]:
        lists = {
            key: tuple(spec for spec in settings[key] if spec not in arrivals) for key in _ROLES if key in settings
        }
        return {**settings, **lists}

    turns: list[int] = []
    for settings in record.members:
        own = max(arrivals.get(settings[key], 0) for key in ("data.train", "model.pretrained"))
        turns.append(own if (parent := parent_of(settings)) is None else max(own, turns[parent]))
    order = sorted((member for member, turn in enumerate(turns) if turn < never), key=turns.__getitem__)
    if not order:
        raise UserError(f"There is nothing to train without {', '.join(absent)}.")
    indices = {member: index for index, member in enumerate(order)}
    return dataclasses.replace(
        record,
        config=trimmed(record.config),
        sweep=[trimmed(renumbered(record.sweep[member], indices.__getitem__)) for member in order],
        absent=list(absent),
        late=late,
    )


def late_sets(wanted: Record, late: Sequence[str], load: Callable[[str], Dataset]) -> LateSets:
    """The sets that arrived after the run began. `wanted` is the record before `without` removed them."""
    roles: dict[str, dict[str, set[str]]] = {}
    for settings in wanted.members if late else ():
        for key, role in _ROLES.items():
            for spec in (spec for spec in settings[key] if spec in late):
                roles.setdefault(settings["data.train"], {}).setdefault(spec, set()).add(role)
    return {train: [(load(spec), sorted(own[spec])) for spec in own] for train, own in roles.items()}
