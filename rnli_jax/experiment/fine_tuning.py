"""A pretrained encoder gets the schedule that suits its width, wherever the user has not chosen one."""

import dataclasses
from typing import Any

from rnli_jax.config import components, sweeps
from rnli_jax.data.featurizer import OpenSource
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.record import Record
from rnli_jax.util import console
from rnli_jax.util.settings import Settings


def with_schedules(record: Record, open_source: OpenSource) -> Record:
    def changes(settings: Settings) -> dict[str, Any]:
        model, method, *_ = components.used_by(settings)
        if not (schedules := model.value.schedules_by_width(settings)):
            return {}
        source: Any = open_source(featurizer_class(settings), settings["model.pretrained"])
        schedule = next(each for most, each in schedules.items() if source.architecture.hidden_size <= most)
        kept = {key for key in schedule if (model.name, key) in record.chosen} | set(method.values(settings["preset"]))
        return {key: value for key, value in schedule.items() if key not in kept and value != settings[key]}

    own = list(map(changes, record.members))
    for text in dict.fromkeys(map(sweeps.describe, filter(None, own))):
        console.note(f"The encoder is pretrained, so it is fine-tuned with {text}")
    swept = sweeps.swept_keys(record.sweep)
    common = {key: value for key, value in own[0].items() if all(each.get(key) == value for each in own)}
    common = {key: value for key, value in common.items() if key not in swept}
    sweep = [
        {**overrides, **{key: value for key, value in each.items() if key not in common}}
        for overrides, each in zip(record.sweep, own, strict=True)
    ]
    return dataclasses.replace(record, config={**record.config, **common}, sweep=sweep)
