"""Configs. A config file needs only `defaults`, and `grid` if it declares a sweep."""

from rnli_jax.config.presets import defaults
from rnli_jax.config.sweeps import grid

__all__ = ["defaults", "grid"]
