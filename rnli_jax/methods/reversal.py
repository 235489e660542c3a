"""Gradient reversal."""

from typing import TypeVar

import jax
from jax.typing import ArrayLike

Tree = TypeVar("Tree")


@jax.custom_vjp
def _reverse(x: Tree, scale: ArrayLike) -> Tree:
    return x


def _forward(x: Tree, scale: ArrayLike) -> tuple[Tree, ArrayLike]:
    return x, scale


def _backward(scale: jax.Array, cotangent: Tree) -> tuple[Tree, None]:
    return jax.tree.map(lambda leaf: (-scale * leaf).astype(leaf.dtype), cotangent), None


_reverse.defvjp(_forward, _backward)


def reverse_gradient(x: Tree, scale: ArrayLike = 1.0) -> Tree:
    """The identity, except that its gradient is multiplied by `-scale` (Ganin & Lempitsky 2015).

    Args:
        x: An array, or a pytree of them.
        scale: A number, or an array that broadcasts to each leaf. It may be traced, so a sweep can `vmap`
            over it. It gets no gradient.

    Example:
        >>> import jax, rnli_jax
        >>> float(jax.grad(lambda x: 3 * rnli_jax.reverse_gradient(x, 0.5))(1.0))
        -1.5
    """
    return _reverse(x, scale)
