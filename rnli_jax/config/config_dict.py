"""The passage between a nested `ConfigDict`, which users edit, and dotted settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from rnli_jax.config import components
from rnli_jax.config.keys import KEYS
from rnli_jax.data.tables import is_table
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


class Config(ConfigDict):
    """A `ConfigDict` that knows which of its values are still defaults, which an assigned value never is."""

    def __setitem__(self, key: str, value: Any) -> None:
        if is_table(value) and f"data.{key}" in KEYS:
            raise UserError(f"A config holds only SPECs. Give a table as rnli_jax.train(config, workdir, {key}=...).")
        super().__setitem__(key, value)
        vars(self).get("_defaults", {}).pop(key, None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """For `copy.deepcopy`."""
        super().__setstate__(state)
        self.__dict__.update({"_defaults": dict(state["_defaults"])} if "_defaults" in state else {})


def as_config(settings: Settings, initial: Settings | None = None) -> Config:
    """`initial` are the settings that count as defaults. Without them, every value counts as chosen."""
    config = Config({name.partition(".")[0]: Config() for name in settings if "." in name})
    for name, value in settings.items():
        section, _, key = name.rpartition(".")
        place: Any = config[section] if section else config
        place[key] = list(value) if isinstance(value, tuple) else value
        own = place.__dict__.setdefault("_defaults", {})
        own |= {key: initial[name]} if initial else {}
    return config.lock()


def _dotted(tree: Mapping[str, Any] | ConfigDict, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, Mapping | ConfigDict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def checked_overrides(overrides: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """Any part of a config, nested or dotted, as checked settings."""
    if not isinstance(overrides, Mapping | ConfigDict):
        raise UserError(f"Expected a mapping of config keys to values, not {overrides!r}.")
    return {name: components.checked(name, value) for name, value in _dotted(overrides)}


def as_settings(config: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """A whole config as checked settings."""
    settings = checked_overrides(config)
    if missing := [name for name in KEYS if name not in settings]:
        raise UserError(f"The config has no {missing[0]}. Start from rnli_jax.config.defaults(preset).")
    return {name: settings[name] for name in components.all_keys() if name in settings}


def remaining_defaults(config: Any) -> dict[str, Any] | None:
    """The first value of each key that has not been assigned to. None for a mapping or a copy that does not know."""
    if "_defaults" not in getattr(config, "__dict__", ()):
        return None
    sections = {name: remaining_defaults(value) or {} for name, value in config.items() if isinstance(value, Config)}
    return dict(_dotted({**vars(config)["_defaults"], **sections}))
