"""The one order of settings: the preset's defaults, the model's values, the method's, then what the user chose."""

from typing import Any

from rnli_jax.config import components
from rnli_jax.config.components import PRESETS
from rnli_jax.config.config_dict import Config, as_config
from rnli_jax.config.keys import DEFAULTS
from rnli_jax.util.errors import UserError, suggest
from rnli_jax.util.settings import Settings

_PRESETS: dict[str, Settings] = {
    "demo": {
        "data.train": "demo:train",
        "data.vectors": "random:32",
        "model.hidden": 32,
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
        "model.classifier": (256,),
        "model.activation": "relu",
        "train.optimizer": "adam",
        "train.learning_rate": 2e-3,
        "train.schedule": "linear",
        "train.epochs": 3,
    },
    # The published sizes are the keys' defaults; this is InferSent's schedule.
    "paper": {"train.epoch_decay": 0.99, "train.plateau_divisor": 5.0, "train.min_learning_rate": 1e-5},
}


def preset_defaults(preset: str) -> dict[str, Any]:
    """Every key. One that a component declares has that component's value."""
    settings = {**DEFAULTS, **_PRESETS.get(preset, {}), "preset": preset}
    for component in components.registered():
        values = component.values(preset)
        settings |= {name: values[name] for name in component.keys if name not in settings}
    return settings


def layered(chosen: Settings, base: Settings) -> dict[str, Any]:
    """A member's whole settings, from what the user chose and the `preset_defaults`."""
    settings = {**base, **chosen}
    for _ in range(2):  # the method's values may name its bias model
        own = (each.values(settings["preset"]) for each in components.used_by(settings))
        settings = {**base, **{key: value for values in own for key, value in values.items()}, **chosen}
    return settings


def defaults(preset: str = "demo", model: str | None = None, method: str | None = None) -> Config:
    """A locked, typed `ConfigDict` at one of the presets, for a config file to change.

    Args:
        model: Whose sizes and schedule to take. By default, InferSent's.
        method: Whose values to take. By default, the baseline's.
    """
    if preset not in PRESETS:
        raise UserError(f"There is no preset called {preset}. {suggest(preset, PRESETS)}")
    names = {key: name for key, name in (("model.name", model), ("method.name", method)) if name is not None}
    settings = layered(names, preset_defaults(preset))
    return as_config(settings, initial=settings)


def recipe(model: str, preset: str) -> dict[str, Any]:
    """A model's name, and the settings in which it differs from a preset's defaults."""
    return {"model.name": model, **components.find("model", model).presets.get(preset, {})}


def strengths(method: str, preset: str) -> dict[str, float]:
    """A method's traced values at a preset. Alpha and beta are zero for one that does not read them."""
    component = components.find("method", method)
    own = {key: value for key, value in component.presets.get(preset, {}).items() if key in component.keys}
    return {"method.alpha": 0.0, "method.beta": 0.0} | {key: own[key] for key in own if component.keys[key].traced}
