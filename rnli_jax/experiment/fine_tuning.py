"""A pretrained encoder gets the schedule that suits its width, wherever the user has not chosen one."""

import dataclasses
from collections.abc import Container
from typing import Any

from rnli_jax.config import components, sweeps
from rnli_jax.data.featurizer import OpenSource
from rnli_jax.experiment.growth import Growth
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.record import Record
from rnli_jax.util import console
from rnli_jax.util.settings import Settings


def with_schedules(record: Record, open_source: OpenSource, settled: Container[int] = ()) -> Record:
    """The members in `settled` keep the schedules that they have."""

    def changes(settings: Settings) -> dict[str, Any]:
        model, method, *_ = components.used_by(settings)
        if not (schedules := model.value.schedules_by_width(settings)):
            return {}
        source: Any = open_source(featurizer_class(settings), settings["model.pretrained"])
        schedule = next(each for most, each in schedules.items() if source.architecture.hidden_size <= most)
        kept = {key for key in schedule if (model.name, key) in record.chosen} | set(method.values(settings["preset"]))
        return {key: value for key, value in schedule.items() if key not in kept and value != settings[key]}

    own = [{} if index in settled else changes(settings) for index, settings in enumerate(record.members)]
    for text in dict.fromkeys(map(sweeps.describe, filter(None, own))):
        console.note(f"The encoder is pretrained, so it is fine-tuned with {text}")
    config, sweep = sweeps.with_changes(record.config, record.sweep, own)
    return dataclasses.replace(record, config=config, sweep=sweep)


def for_new_members(growth: Growth, open_source: OpenSource) -> Growth:
    """One that shares its encoder with a stored member of the command has been given that one's schedule already."""
    encoders = [(each["model.name"], each["model.pretrained"]) for each in growth.record.members]
    known = {encoders[member] for member in growth.named if member < growth.before}
    settled = {member for member, each in enumerate(encoders) if member < growth.before or each in known}
    return dataclasses.replace(growth, record=with_schedules(growth.record, open_source, settled))
