"""A warning, before any long work, that a run will take hours or days on a CPU."""

import math
import time
from collections.abc import Sequence

import jax
import numpy as np

from rnli_jax.config import components
from rnli_jax.data.dataset import Dataset
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.training.schedule import planned_steps
from rnli_jax.util import console
from rnli_jax.util.settings import Settings
from rnli_jax.util.wording import duration

_WORTH_A_WARNING = 3600.0  # seconds
_SURELY_QUICK = 1e13  # operations: minutes on any CPU, so not worth measuring for
# About what a step reaches in benchmarks/speed.py, with operations counted as here.
SHARE_OF_CPU_PEAK = 0.7


def training_operations(settings: Settings, train: Dataset) -> float:
    """Roughly the floating-point operations of one member's whole schedule."""
    model, method, *_ = (each.value for each in components.used_by(settings))
    premise = train.premises.lengths.mean() if method.reads_premise else 0
    tokens = float(premise + train.hypotheses.lengths.mean())
    steps_per_epoch = math.ceil(len(train) / settings["train.batch_size"])
    pairs = planned_steps(settings, steps_per_epoch) * len(train) / steps_per_epoch
    featurizer = featurizer_class(settings)
    frozen = featurizer.frozen_operations_per_token(settings[featurizer.source_key])
    return pairs * tokens * (model.operations_per_token(settings) + frozen)


def product_rate(size: int = 1024, repeats: int = 5) -> float:
    """The best rate of a square float32 matrix product, in operations a second."""
    multiply, matrix = jax.jit(lambda a, b: a @ b), jax.device_put(np.ones((size, size), np.float32))
    seconds = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        multiply(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


def warn_if_long_on_cpu(members: Sequence[tuple[Settings, Dataset]]) -> None:
    operations = sum(training_operations(settings, train) for settings, train in members)
    published = any(settings["preset"] == "paper" for settings, _ in members)
    if not members or jax.default_backend() != "cpu" or (operations < _SURELY_QUICK and not published):
        return
    seconds = operations / (SHARE_OF_CPU_PEAK * product_rate())
    if published or seconds > _WORTH_A_WARNING:
        advice = " The paper preset is meant for accelerators, and small for a laptop." if published else ""
        console.warn(
            f"JAX sees only a CPU, where training will take an estimated {duration(seconds)} "
            f"unless it stops early.{advice}"
        )
