"""The sweep that a launcher is asked to run: checked before anything is paid for, and frozen as a config file."""

import argparse
import dataclasses
from collections.abc import Sequence

from rnli_jax.config import components
from rnli_jax.config.files import from_flags
from rnli_jax.config.plugin_source import Plugin
from rnli_jax.experiment.planning import shard_numbers
from rnli_jax.runs.record import Record
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings

_CONFIG = '''\
"""A config and its sweep as they were launched, with every override applied."""

from rnli_jax.config.keys import KEYS

# What flags set, and what the user chose for each model. A pretrained encoder or a stored run may replace the rest.
PINNED = {pinned!a}
CHOSEN = {chosen!a}
# Each plug-in, as the contents of its files or as the name of its package.
PLUGINS = {plugins!a}


def get_config(preset):
    # An upgrade may add keys while jobs wait. Their defaults leave a run as it was.
    return {{name: key.default for name, key in KEYS.items()}} | {{
{settings}
    }}


def get_sweep(preset):
    return [
{members}
    ]
'''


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


def plugins_of(record: Record) -> list[Plugin]:
    """Those that the run uses, and any other that can be copied, since a run to start from may need it."""
    needed = {
        each.plugin.checksum: each.plugin
        for each in components.registered()
        if each.plugin and (each.plugin.sources() or each.name in record.components.get(each.kind, ()))
    }
    return list(needed.values())


def config_text(record: Record, config: Settings, sweep: Sequence[Settings]) -> str:
    """The file that jobs read. It holds values and code, since the user's files may change, or be out of reach.

    `config` and `sweep` are the record's, with any paths as the jobs will see them.
    """
    return _CONFIG.format(
        pinned=sorted(record.pinned),
        chosen=sorted(record.chosen),
        plugins=[each.sources() or each.module for each in plugins_of(record)],
        settings="\n".join(f"        {key!a}: {value!a}," for key, value in config.items()),
        members="\n".join(f"        {dict(overrides)!a}," for overrides in sweep),
    )
