"""One member's training step, as pure functions. `program.py` maps them over a block and compiles them."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rnli_jax.data.batching import Batch
from rnli_jax.data.encoding import WordTable
from rnli_jax.methods.base import Method
from rnli_jax.methods.losses import Mean, Metrics
from rnli_jax.models.base import frozen_variables
from rnli_jax.models.configured import TRACED
from rnli_jax.training.hyperparams import Hyperparams
from rnli_jax.training.optimizer import build_optimizer

# What each line of metrics.jsonl has already.
_LOGGED = {"loss", "gradient_norm", "learning_rate", "format", "member", "split", "step", "epoch", "time"}


class TrainState(NamedTuple):
    params: Any
    optimizer: optax.OptState
    steps: Array  # updates made so far
    diverged: Array


@dataclasses.dataclass(frozen=True)
class Learner:
    """The static part of a step: the method and the optimizer. Equal learners share compiled programs."""

    method: Method
    optimizer_name: str
    clip_norm: float

    @property
    def optimizer(self) -> optax.GradientTransformationExtraArgs:
        return build_optimizer(self.optimizer_name, self.clip_norm, self.method)

    def initial_state(self, hparams: Hyperparams, batch: Batch, table: WordTable) -> TrainState:
        return self.state_and_metrics(hparams, batch, table)[0]

    def state_and_metrics(self, hparams: Hyperparams, batch: Batch, table: WordTable) -> tuple[TrainState, Metrics]:
        """The initial state, and the method's metrics with those weights."""
        rngs = {"params": jax.random.key(hparams.seed), **_step_keys(hparams.seed, 0)}
        fixed = {TRACED: hparams.traced, **frozen_variables(table)}
        outputs, variables = self.method.apply(fixed, batch, method="loss", rngs=rngs, mutable="params")
        params = {**variables["params"], "model": self.method.model.adjust_initial(variables["params"]["model"])}
        state = TrainState(params, self.optimizer.init(params), jnp.int32(0), jnp.bool_(False))
        return state, _checked(outputs, batch)[1]

    def loss(self, params: Any, step: Array, hparams: Hyperparams, batch: Batch, table: WordTable) -> Any:
        """The loss, and the method's metrics."""
        variables = {"params": params, TRACED: hparams.traced, **frozen_variables(table)}
        return _checked(self.method.apply(variables, batch, method="loss", rngs=_step_keys(hparams.seed, step)), batch)

    def gradients(
        self, state: TrainState, hparams: Hyperparams, batch: Batch, table: WordTable
    ) -> tuple[Array, Metrics, Any]:
        """The loss, the method's metrics and the gradients, before clipping."""
        with self.method.model.precision():
            (value, metrics), gradients = jax.value_and_grad(self.loss, has_aux=True)(
                state.params, state.steps, hparams, batch, table
            )
        return value, metrics, gradients

    def update(
        self, state: TrainState, hparams: Hyperparams, batch: Batch, loss: Array, metrics: Metrics, gradients: Any
    ) -> tuple[TrainState, Metrics]:
        """The rest of a step, after `gradients`. An inactive or diverged member stays as it is, and reports nothing."""
        warming, decayed = (
            state.steps / jnp.maximum(hparams.warmup_steps, 1),
            1 - hparams.decay_per_step * state.steps,
        )
        rate = hparams.learning_rate * jnp.where(state.steps < hparams.warmup_steps, warming, decayed)
        norm = optax.tree.norm(gradients)
        running = is_running(state, hparams)
        finite = jnp.isfinite(loss) & jnp.isfinite(rate * norm)
        # A zero rate would not do: it stops neither Adam's moments nor a NaN.
        moves = running & finite
        direction, optimizer = self.optimizer.update(gradients, state.optimizer, state.params, moves=moves)
        params = optax.apply_updates(state.params, optax.tree.scale(-rate, direction))
        params = optax.tree.where(moves, params, state.params)

        metrics = {
            "loss": Mean.over(loss, batch.mask),
            **metrics,
            "gradient_norm": Mean(norm, jnp.float32(1)),
            "learning_rate": Mean(rate, jnp.float32(1)),
        }
        return (
            TrainState(params, optimizer, state.steps + moves, state.diverged | (running & ~finite)),
            jax.tree.map(lambda value: jnp.where(moves, value, 0), metrics),
        )


def _checked(outputs: Any, batch: Batch) -> tuple[Array, Metrics]:
    """What a method's `loss` returned, with each metric as a `Mean`."""
    if not (isinstance(outputs, tuple) and len(outputs) == 2 and isinstance(outputs[1], Mapping)):
        raise TypeError('loss must return the loss and a dict of metrics, as in: return loss, {"accuracy": ...}')
    loss, metrics = outputs
    if jnp.shape(loss):
        raise TypeError(f"The loss must be a scalar, not of shape {jnp.shape(loss)}. batch_mean averages over rows.")
    means = {
        name: value if isinstance(value, Mean) else Mean.over(value, batch.mask) for name, value in metrics.items()
    }
    for name, value in metrics.items():
        if name in _LOGGED or not (isinstance(value, Mean) or jnp.shape(value) in ((), batch.mask.shape)):
            raise TypeError(f"The metric {name} needs a name of its own, and one value or one for each row.")
    return loss, means


def is_running(state: TrainState, hparams: Hyperparams) -> Array:
    return hparams.active & ~state.diverged


def _step_keys(seed: Array, step: Array | int) -> dict[str, Array]:
    """Keys that depend only on the seed and the step, so that none has to be stored for a resume."""
    dropout, method = jax.random.split(jax.random.fold_in(jax.random.key(seed), step))
    return {"dropout": dropout, "method": method}
