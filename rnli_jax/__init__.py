"""Measure hypothesis-only bias in NLI models, and train it away.

The names here and in `rnli_jax.config` are the public interface. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rnli_jax.util.errors import UserError

if TYPE_CHECKING:
    from rnli_jax.evaluation.predictor import load
    from rnli_jax.experiment.run import train
    from rnli_jax.methods.reversal import reverse_gradient

__all__ = ["UserError", "load", "reverse_gradient", "train"]

# Imported on first use, so that `rnli --help` does not wait for JAX.
_HOMES = {"load": "evaluation.predictor", "reverse_gradient": "methods.reversal", "train": "experiment.run"}


def __getattr__(name: str) -> Any:
    if name == "config":
        return importlib.import_module(f"{__name__}.config")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
