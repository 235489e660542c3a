"""A config and its sweep, from what the user chose to every member's whole settings."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from rnli_jax.config import components
from rnli_jax.config.config_dict import as_settings, remaining_defaults
from rnli_jax.config.keys import KEYS
from rnli_jax.config.presets import layered, preset_defaults, recipe
from rnli_jax.config.sweeps import Sweep, swept_keys
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings
from rnli_jax.util.wording import listed

NAMES = ("preset", "model.name", "method.name")


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A member's settings are `config` with that member's overrides from `sweep`.

    Attributes:
        chosen: `(model, key)` for each key that the user set for some member of that model. The others are defaults.
        pinned: The keys that flags set, and `report.study` unless the config is a shipped one.
        name: `CONFIG-PRESET`.
    """

    config: Settings
    sweep: Sweep
    chosen: frozenset[tuple[str, str]]
    pinned: frozenset[str] = frozenset({"report.study"})
    name: str = ""


def chosen_in(config: Any) -> dict[str, Any]:
    """What a config's author has set: the preset, the model, the method, and whatever was assigned or changed."""
    settings, untouched = as_settings(config), remaining_defaults(config)
    if untouched is None or "preset" not in untouched:
        own = layered({key: settings[key] for key in NAMES}, preset_defaults(settings["preset"]))
        untouched = {key: own[key] for key in (own if untouched is None else untouched)}
    return {
        key: value for key, value in settings.items() if key in NAMES or key not in untouched or value != untouched[key]
    }


def without_recipes(chosen: Settings, sweep: Sweep) -> Sweep:
    """A model brings its values anyway, so a member that has its whole `recipe` has chosen only the model."""

    def trimmed(overrides: Settings) -> dict[str, Any]:
        own = recipe(overrides["model.name"], chosen["preset"]) if "model.name" in overrides else {}
        brought = own.keys() - chosen.keys() if own.items() <= overrides.items() else ()
        return {key: value for key, value in overrides.items() if key not in brought}

    return list(map(trimmed, sweep))


def resolved(chosen: Settings, sweep: Sweep, adjust: Callable[[Settings], Settings] = lambda _: {}) -> Experiment:
    """Gives each member the values that its preset, model and method bring, and checks them.

    Args:
        adjust: From a member's overrides, values that take the place of its own.
    """
    base = functools.cache(preset_defaults)

    def whole(overrides: Settings) -> dict[str, Any]:
        own = {**chosen, **overrides}
        return {**layered(own, base(own["preset"])), **adjust(overrides)}

    config, members = whole({}), list(map(whole, sweep))
    for settings in members:
        _check(settings)
    read = {key for settings in members for each in components.used_by(settings) for key in each.keys}
    _warn_of_idle_methods(members)
    kept = read | swept_keys(sweep) | {key for each in components.registered() if not each.plugin for key in each.keys}
    return Experiment(
        {key: value for key, value in config.items() if key in KEYS or key in kept},
        [
            {**overrides, **{key: value for key, value in settings.items() if value != config[key]}}
            for overrides, settings in zip(sweep, members, strict=True)
        ],
        frozenset(
            (settings["model.name"], key)
            for overrides, settings in zip(sweep, members, strict=True)
            for key in (*chosen, *overrides)
        ),
    )


def conflict(settings: Settings) -> str | None:
    """Why the member's method cannot work with its model, if it cannot."""
    model, method, *_ = components.used_by(settings)
    reason = method.value.conflict(model.value)
    return reason and f"{method.name} has no meaning for {model.name}. {reason}"


def _check(settings: Settings) -> None:
    if reason := conflict(settings):
        raise UserError(reason)
    for component in components.used_by(settings):
        for name, key in component.keys.items():
            key.checked(f"For {component.name}, {name}", settings[name])


def _warn_of_idle_methods(members: Sequence[Settings]) -> None:
    for name in dict.fromkeys(settings["method.name"] for settings in members):
        own = [(each, _off_at_zero(each)) for each in members if each["method.name"] == name]
        if not any(all(settings[key] for key in keys) for settings, keys in own):
            console.warn(f"With {' or '.join(f'{key}=0' for key in own[0][1])}, {name} trains as the baseline does.")


def _off_at_zero(settings: Settings) -> tuple[str, ...]:
    _, method, *bias = (each.value for each in components.used_by(settings))
    return method.off_at_zero and (*method.off_at_zero, *(key for each in bias for key in each.off_at_zero))


def warn_of_unread_keys(experiment: Experiment, keys: Collection[str]) -> None:
    """Of those that some component declares, but none that the experiment uses."""
    used = [each for overrides in experiment.sweep for each in components.used_by({**experiment.config, **overrides})]
    declared = {key for each in components.registered() for key in each.keys}
    for key in sorted(declared.intersection(keys).difference(*(each.keys for each in used))):
        names = (each.name for each in used if (each.kind == "model") == key.startswith("model."))
        console.warn(f"{key} has no effect on {listed(names)}.")
