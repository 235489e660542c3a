"""The three presets, and the passage between a nested config and dotted settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict, FrozenConfigDict

from rnli_jax.config.keys import KEYS, PRESETS, checked
from rnli_jax.config.recipes import recipe
from rnli_jax.config.strengths import strengths
from rnli_jax.util.errors import UserError, suggest
from rnli_jax.util.settings import Settings

_PRESETS: dict[str, Settings] = {
    "demo": {
        "data.train": "demo:train",
        "data.vectors": "random:32",
        "model.hidden": 32,
        "model.twin_start": True,
        "model.classifier": (64,),
        "model.activation": "tanh",
        "train.optimizer": "adam",
        "train.learning_rate": 3e-3,
        "train.epochs": 16,
        # The cue makes every model perfect on dev early, so dev cannot tell which weights are good.
        "train.keep": "last",
    },
    "small": {
        "model.hidden": 128,
        "model.twin_start": True,
        "model.classifier": (256,),
        "model.activation": "relu",
        "train.optimizer": "adam",
        "train.learning_rate": 2e-3,
        "train.schedule": "linear",
        "train.epochs": 3,
    },
    # The published sizes are the keys' defaults; this is InferSent's schedule.
    "paper": {
        "method.sampling": "batch",
        "train.epoch_decay": 0.99,
        "train.plateau_divisor": 5.0,
        "train.min_learning_rate": 1e-5,
    },
}


def defaults(preset: str = "demo", model: str = "infersent", method: str = "baseline") -> ConfigDict:
    """A locked, typed config at one of the presets, for a config file to change.

    Args:
        model: Whose sizes and schedule to take.
        method: Whose name and strengths to take.
    """
    if preset not in PRESETS:
        raise UserError(f"There is no preset called {preset}. {suggest(preset, PRESETS)}")
    settings = {name: key.default for name, key in KEYS.items()}
    chosen = {**recipe(model, preset), "method.name": method, **strengths(method, preset)}
    return as_config({**settings, **_PRESETS[preset], **chosen, "preset": preset})


def _nested(settings: Settings) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        section, _, key = name.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[key] = list(value) if isinstance(value, tuple) else value
    return tree


def as_config(settings: Settings) -> ConfigDict:
    return ConfigDict(_nested(settings)).lock()


def frozen(settings: Settings) -> FrozenConfigDict:
    return FrozenConfigDict(_nested(settings))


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
    return {name: checked(name, value) for name, value in _dotted(overrides)}


def as_settings(config: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """A whole config as checked settings."""
    settings = checked_overrides(config)
    if missing := [name for name in KEYS if name not in settings]:
        raise UserError(f"The config has no {missing[0]}. Start from rnli_jax.config.defaults(preset).")
    return {name: settings[name] for name in KEYS}
