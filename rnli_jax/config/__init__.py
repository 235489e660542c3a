"""Configs. A config file needs only `defaults`; the rest help to declare a sweep."""

from rnli_jax.config.presets import defaults, recipe, strengths
from rnli_jax.config.sweeps import grid
from rnli_jax.config.targets import with_targets

__all__ = ["defaults", "grid", "recipe", "strengths", "with_targets"]
