"""A pretrained encoder gets a schedule for fine-tuning, whatever weights its preset was meant for."""

import collections
import dataclasses
from typing import Any

from rnli_jax.config import recipes, sweeps
from rnli_jax.data.featurizer import OpenSource
from rnli_jax.models.featurizers import featurizer_name
from rnli_jax.runs.record import Record
from rnli_jax.util import console
from rnli_jax.util.settings import Settings


def with_schedules(record: Record, open_source: OpenSource) -> Record:
    """A key stays as it is if a flag sets it, or if it is swept among the members of one model."""
    values = {(each["model.name"], key, each[key]) for each in record.members for key in record.names[0]}
    counts = collections.Counter((model, key) for model, key, _ in values)

    def changes(settings: Settings) -> dict[str, Any]:
        def width() -> int:
            checkpoint: Any = open_source(featurizer_name(settings), settings["model.pretrained"])
            return checkpoint.architecture.hidden_size

        found = recipes.for_checkpoint(settings, width)
        chosen = {key for key in found if key in record.pinned or counts[settings["model.name"], key] > 1}
        return {key: value for key, value in found.items() if key not in chosen}

    own = list(map(changes, record.members))
    for text in dict.fromkeys(map(sweeps.describe, filter(None, own))):
        console.note(f"The encoder is pretrained, so it is fine-tuned with {text}")
    swept = set().union(*record.sweep)
    common = {key: value for key, value in own[0].items() if all(each.get(key) == value for each in own)}
    common = {key: value for key, value in common.items() if key not in swept}
    sweep = [
        {**overrides, **{key: value for key, value in each.items() if key not in common}}
        for overrides, each in zip(record.sweep, own, strict=True)
    ]
    return dataclasses.replace(record, config={**record.config, **common}, sweep=sweep)
