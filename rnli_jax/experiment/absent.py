"""`data.skip_absent`: a study goes on without the corpora and pretrained models that it lacks, and adds them later."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rnli_jax.config import sweeps
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.featurizer import OpenSource
from rnli_jax.data.spec import training_spec
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.record import SCORED_KEYS, Record
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError
from rnli_jax.util.settings import AUTO, Settings


def _needs(
    record: Record, load: Callable[[str], Dataset], open_source: OpenSource
) -> Iterator[tuple[str, Callable[[], object]]]:
    """The sets that are only scored, and the training sets and models that the sweep adds, each with what opens it."""
    for settings in record.members:
        if not settings["data.skip_absent"]:
            continue
        for spec in (spec for key in SCORED_KEYS for spec in settings[key] if spec != AUTO):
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
    """The SPECs that cannot be had. Those that a stored run has begun with are never skipped."""
    absent, needs = [], dict(_needs(record, load, open_source))
    used = stored.specs if stored else ()
    for spec in (spec for spec in needs if spec not in used):
        try:
            needs[spec]()
        except AbsentData as error:
            console.warn(f"skipping {spec}. The same command will add it once it can be had. {error}")
            absent.append(spec)
    return absent


def without(record: Record, absent: Sequence[str]) -> Record:
    """The run without the members and the scored sets that need something absent. It grows once that is there."""

    def trimmed(settings: Settings) -> dict[str, Any]:
        lists = {
            key: tuple(spec for spec in settings[key] if spec not in absent) for key in SCORED_KEYS & settings.keys()
        }
        return {**settings, **lists}

    possible = [each["data.train"] not in absent and each["model.pretrained"] not in absent for each in record.members]
    if not (sweep := sweeps.only(record.sweep, possible)):
        raise UserError(f"There is nothing to train without {', '.join(absent)}.")
    return dataclasses.replace(record, config=trimmed(record.config), sweep=list(map(trimmed, sweep)), absent=absent)
