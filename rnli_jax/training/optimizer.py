"""Turns one member's gradients into a direction. The step scales that by the member's own rate."""

from typing import Any

import jax
import jax.numpy as jnp
import optax


def clip_like_infersent(max_norm: float, hypothesis_module: str) -> optax.GradientTransformation:
    """Clips as the code of Belinkov et al. does.

    Everything but the adversary is scaled by its joint norm. The adversary is scaled by the joint norm of
    itself and the hypothesis encoder. Both norms are taken before either scaling.
    """

    def clipped(gradients: Any, *also_counted: Any) -> Any:
        scale = max_norm / jnp.maximum(optax.tree.norm((gradients, also_counted)), max_norm)
        return jax.tree.map(lambda gradient: scale * gradient, gradients)

    def update(gradients: dict[str, Any], params: Any) -> dict[str, Any]:
        result = clipped({name: part for name, part in gradients.items() if name != "adversary"})
        if "adversary" in gradients:
            result["adversary"] = clipped(gradients["adversary"], gradients["model"][hypothesis_module])
        return result

    return optax.stateless(update)


def build_optimizer(name: str, clip_norm: float, hypothesis_module: str) -> optax.GradientTransformation:
    return optax.chain(
        clip_like_infersent(clip_norm, hypothesis_module) if clip_norm else optax.identity(),
        optax.scale_by_adam() if name == "adam" else optax.identity(),
    )
