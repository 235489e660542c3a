"""The sweep that a launcher is asked to run, checked before anything is submitted or paid for."""

import argparse
import dataclasses

from rnli_jax.config.files import from_flags
from rnli_jax.experiment.planning import shard_numbers
from rnli_jax.runs.record import Record
from rnli_jax.util.errors import UserError


@dataclasses.dataclass(frozen=True)
class SweepRequest:
    name: str
    record: Record

    @classmethod
    def checked(cls, arguments: argparse.Namespace, shards: int = 1) -> "SweepRequest":
        """From the flags of `cli.add_experiment_flags`, and the `overrides` of `cli.split_overrides`."""
        experiment = from_flags(arguments)
        record = Record.of(experiment)
        if shards > len(record.members):
            raise UserError(f"{len(record.members)} members cannot be shared among {shards} jobs. Ask for fewer.")
        (numbers,) = shard_numbers(record.members, [shards])
        if len(set(numbers)) < shards:
            raise UserError(f"Members stay with those that they start from, so one of {shards} jobs would be idle.")
        return cls(experiment.name, record)
