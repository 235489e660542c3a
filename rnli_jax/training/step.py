"""One member's training step, as pure functions. `program.py` maps them over a block and compiles them."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rnli_jax.data.batching import Batch
from rnli_jax.data.encoding import WordTable
from rnli_jax.methods.base import Mean, Method, Metrics, Strength
from rnli_jax.models.base import frozen_variables
from rnli_jax.training.optimizer import build_optimizer


class TrainState(NamedTuple):
    params: Any
    optimizer: optax.OptState
    steps: Array  # updates made so far
    diverged: Array


class Hyperparams(NamedTuple):
    """A member's traced settings. The host may change them between steps without a new compilation."""

    seed: Array
    strength: Strength
    learning_rate: Array
    decay_per_step: Array  # the share of the rate lost at each step, or zero for a constant rate
    warmup_steps: Array
    active: Array


@dataclasses.dataclass(frozen=True)
class Learner:
    """All that is static in a step. Equal learners share their compiled programs."""

    method: Method
    optimizer_name: str
    clip_norm: float

    @property
    def optimizer(self) -> optax.GradientTransformationExtraArgs:
        return build_optimizer(self.optimizer_name, self.clip_norm, self.method.model.hypothesis_module)

    @property
    def metric_names(self) -> tuple[str, ...]:
        return ("loss", *self.method.metric_names, "gradient_norm", "learning_rate")

    def initial_state(self, hparams: Hyperparams, batch: Batch, table: WordTable) -> TrainState:
        rngs = {"params": jax.random.key(hparams.seed), **_step_keys(hparams.seed, 0)}
        _, variables = self.method.apply(
            frozen_variables(table), batch, hparams.strength, method="loss", rngs=rngs, mutable="params"
        )
        params = variables["params"]
        params = {**params, "model": self.method.model.start_from(params["model"])}
        return TrainState(params, self.optimizer.init(params), jnp.int32(0), jnp.bool_(False))

    def loss(self, params: Any, step: Array, hparams: Hyperparams, batch: Batch, table: WordTable) -> Any:
        """The loss, and the method's metrics."""
        variables, rngs = {"params": params, **frozen_variables(table)}, _step_keys(hparams.seed, step)
        return self.method.apply(variables, batch, hparams.strength, method="loss", rngs=rngs)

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


def is_running(state: TrainState, hparams: Hyperparams) -> Array:
    return hparams.active & ~state.diverged


def _step_keys(seed: Array, step: Array | int) -> dict[str, Array]:
    """Keys that depend only on the seed and the step, so that none has to be stored for a resume."""
    dropout, method = jax.random.split(jax.random.fold_in(jax.random.key(seed), step))
    return {"dropout": dropout, "method": method}
