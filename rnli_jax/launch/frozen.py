"""The config file that jobs read. It holds values, since the user's own may change, or read files that jobs lack."""

from collections.abc import Collection, Sequence

from rnli_jax.util.settings import Settings

_CONFIG = '''\
"""A config and its sweep as they were launched, with every override applied."""

from rnli_jax.config.keys import KEYS

# The keys that the user chose. Any other is a default, which a pretrained encoder or a stored run may replace.
PINNED = {pinned!a}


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


def config_text(config: Settings, sweep: Sequence[Settings], pinned: Collection[str] = ()) -> str:
    return _CONFIG.format(
        pinned=sorted(pinned),
        settings="\n".join(f"        {key!a}: {value!a}," for key, value in config.items()),
        members="\n".join(f"        {dict(overrides)!a}," for overrides in sweep),
    )
