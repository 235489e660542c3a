"""Find the shortcuts that NLI models take, and train them away.

The names here and in `rnli_jax.config` are the public interface. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rnli_jax.util.errors import UserError

if TYPE_CHECKING:
    from rnli_jax.audit.running import audit as audit
    from rnli_jax.config.components import register as register
    from rnli_jax.config.key import Key as Key
    from rnli_jax.data.batching import Batch as Batch
    from rnli_jax.data.batching import Tokens as Tokens
    from rnli_jax.data.tables import Table as Table
    from rnli_jax.evaluation.predictor import load as load
    from rnli_jax.experiment.evaluating import evaluate as evaluate
    from rnli_jax.experiment.run import train as train
    from rnli_jax.methods.base import Method as Method
    from rnli_jax.methods.bias import BiasModel as BiasModel
    from rnli_jax.methods.bias import FixedBiasModel as FixedBiasModel
    from rnli_jax.methods.ensemble import EnsembleMethod as EnsembleMethod
    from rnli_jax.methods.losses import accuracy as accuracy
    from rnli_jax.methods.losses import batch_mean as batch_mean
    from rnli_jax.methods.losses import cross_entropy as cross_entropy
    from rnli_jax.methods.reversal import reverse_gradient as reverse_gradient
    from rnli_jax.models.base import PairModel as PairModel
    from rnli_jax.models.base import SharedEncoder as SharedEncoder
    from rnli_jax.runs.status import status as status
    from rnli_jax.testing import check_component as check_component

# Imported on first use, so that `rnli --help` does not wait for JAX.
_MODULES = {
    "audit.running": ["audit"],
    "config.components": ["register"],
    "config.key": ["Key"],
    "data.batching": ["Batch", "Tokens"],
    "data.tables": ["Table"],
    "evaluation.predictor": ["load"],
    "experiment.evaluating": ["evaluate"],
    "experiment.run": ["train"],
    "methods.base": ["Method"],
    "methods.bias": ["BiasModel", "FixedBiasModel"],
    "methods.ensemble": ["EnsembleMethod"],
    "methods.losses": ["accuracy", "batch_mean", "cross_entropy"],
    "methods.reversal": ["reverse_gradient"],
    "models.base": ["PairModel", "SharedEncoder"],
    "runs.status": ["status"],
    "testing": ["check_component"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

# The function `audit` has its package's name, which only the package's first import binds here.
importlib.import_module(f"{__name__}.audit")
globals().pop("audit", None)

__all__ = ["UserError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "config":
        return importlib.import_module(f"{__name__}.config")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
