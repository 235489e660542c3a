"""Turns one member's gradients into a direction. The step scales that by the member's own rate."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from rnli_jax.methods.base import Method
from rnli_jax.models.base import PairModel

_B1, _B2 = 0.9, 0.999


def _hypothesis_encoder(parts: dict[str, Any], model: PairModel) -> Any:
    if model.hypothesis_module:
        return parts[model.hypothesis_module]
    return {name: part for name, part in parts.items() if name != "classifier"}


def clip_by_group(max_norm: float, method: Method) -> optax.GradientTransformation:
    """Scales the model by its joint norm, and each of the method's heads by its own. All norms come before any scaling.

    See `Method.clipped_with_model` and `Method.clips_with_encoder` for the exceptions.
    """

    def clipped(gradients: Any, also_counted: Any = None) -> Any:
        scale = max_norm / jnp.maximum(optax.tree.norm((gradients, also_counted)), max_norm)
        return jax.tree.map(lambda gradient: scale * gradient, gradients)

    def update(gradients: dict[str, Any], params: Any) -> dict[str, Any]:
        together = {name: part for name, part in gradients.items() if name in ("model", *method.clipped_with_model)}
        encoder = _hypothesis_encoder(gradients["model"], method.model) if method.clips_with_encoder else None
        return clipped(together) | {
            name: clipped(part, encoder) for name, part in gradients.items() if name not in together
        }

    return optax.stateless(update)


def _new_moments(gradients: Any, mean: Any, square: Any, moves: jax.Array) -> tuple[Any, Any]:
    """Adam's two moments. They are frozen here, before they are used, so that XLA can update them in place."""
    new = optax.tree.update_moment(gradients, mean, _B1, 1), optax.tree.update_moment(gradients, square, _B2, 2)
    return optax.tree.where(moves, new, (mean, square))


def adam() -> optax.GradientTransformationExtraArgs:
    """`optax.scale_by_adam`, with the same state."""

    def update(gradients: Any, state: Any, params: Any, *, moves: jax.Array) -> tuple[Any, Any]:
        mean, square = _new_moments(gradients, state.mu, state.nu, moves)
        direction = jax.tree.map(
            lambda mean, square: mean / (jnp.sqrt(square) + 1e-8),
            optax.tree.bias_correction(mean, _B1, state.count + 1),
            optax.tree.bias_correction(square, _B2, state.count + 1),
        )
        return direction, optax.ScaleByAdamState(state.count + moves, mean, square)

    return optax.GradientTransformationExtraArgs(optax.scale_by_adam().init, update)


def bert_adam() -> optax.GradientTransformationExtraArgs:
    """Adam as BERT's own code has it: no bias correction, and decoupled decay of every matrix."""

    def update(gradients: Any, moments: Any, params: Any, *, moves: jax.Array) -> tuple[Any, Any]:
        mean, square = _new_moments(gradients, moments["mean"], moments["square"], moves)
        direction = jax.tree.map(
            lambda mean, square, weight: mean / (jnp.sqrt(square) + 1e-6) + 0.01 * (weight.ndim > 1) * weight,
            mean,
            square,
            params,
        )
        return direction, {"mean": mean, "square": square}

    return optax.GradientTransformationExtraArgs(
        lambda params: {moment: optax.tree.zeros_like(params) for moment in ("mean", "square")}, update
    )


_DIRECTIONS = {"sgd": optax.identity, "adam": adam, "bert_adam": bert_adam}


def build_optimizer(name: str, clip_norm: float, method: Method) -> optax.GradientTransformationExtraArgs:
    """Its `update` also takes `moves`. Where that is false, its state stays as it is, even for a gradient of NaN."""
    return optax.chain(
        clip_by_group(clip_norm, method) if clip_norm else optax.identity(),
        _DIRECTIONS[name](),
    )
