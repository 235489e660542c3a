"""Matrix products, in mixed precision, that can skip the unused rows of fixed-shape arrays.

In every product here the first operand is an activation, and its type is the type that both are multiplied in, in
both passes. Sums are float32, and so is the gradient of a float32 weight.

A compiled product has a fixed size, but a `switch` can choose among a few at run time. Only the product is repeated in
each branch, so this is far cheaper than compiling the whole step for every size. That is for CPUs. With a `count` of
None, as on an accelerator, a product takes the whole array.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# More branches waste less arithmetic and take longer to compile.
_BRANCHES = 8


def summed(subscripts: str, left: Array, right: Array) -> Array:
    """An `einsum` of two arrays of one type, into float32. Each index is in two of the three arrays, or in all."""
    plain = functools.partial(jnp.einsum, subscripts, preferred_element_type=jnp.float32)
    if left.dtype == jnp.float32:
        return plain(left, right)
    return jax.lax.platform_dependent(left, right, cpu=functools.partial(_as_rows_times, subscripts), default=plain)


def _as_rows_times(subscripts: str, left: Array, right: Array) -> Array:
    """XLA's CPU kernels for bfloat16 need the summed axes last on the left, or they give way to float32 or fail."""
    first, second, result = _indices(subscripts)
    shared = [index for index in first if index in second and index in result]
    inner = [index for index in first if index not in result]
    rows, columns = [index for index in first if index not in second], [index for index in second if index not in first]
    order = shared + rows + inner
    axes = [
        ([order.index(each) for each in group], [second.index(each) for each in group]) for group in (inner, shared)
    ]
    # The barriers keep XLA from folding either transpose back into the product.
    left = jax.lax.optimization_barrier(left.transpose([first.index(index) for index in order]))
    product = jax.lax.dot_general(left, right, (axes[0], axes[1]), preferred_element_type=jnp.float32)
    return jax.lax.optimization_barrier(product).transpose([(shared + rows + columns).index(each) for each in result])


def _indices(subscripts: str) -> list[str]:
    return subscripts.replace("->", ",").split(",")


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def contract(subscripts: str, values: Array, others: Array) -> Array:
    """`summed`, with a backward pass in the same types."""
    return summed(subscripts, values, others.astype(values.dtype))


def _contract_backward(subscripts: str, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    # Left to autodiff, the float32 cotangent would pull both products up to float32.
    (values, others), (first, second, result) = saved, _indices(subscripts)
    cotangent = cotangent.astype(values.dtype)
    return (
        summed(f"{result},{second}->{first}", cotangent, others.astype(values.dtype)).astype(values.dtype),
        summed(f"{result},{first}->{second}", cotangent, values).astype(others.dtype),
    )


contract.defvjp(lambda subscripts, *operands: (contract(subscripts, *operands), operands), _contract_backward)


def _with_size(function: Callable[[int], Array], needed: Array | None, most: int) -> Array:
    """Calls `function` with a static size from `needed` to `most` that is not far above `needed`."""
    if needed is None:
        return function(most)
    sizes = np.unique(np.ceil(np.geomspace(0.4 * most, most, _BRANCHES).round(3)).astype(int))
    return jax.lax.switch(jnp.sum(sizes < needed), [functools.partial(function, int(size)) for size in sizes])


def summed_outer(left: Array, right: Array, count: Array | None, *, lag: int = 0) -> Array:
    """The sum over `lag <= t < count` and over any middle axis of `outer(left[t - lag], right[t])`.

    `right` must be zero from `count` on, and `left` finite.
    """

    def product(size: int) -> Array:
        return summed("tbi,tbo->io" if left.ndim == 3 else "ti,to->io", left[: size - lag], right[lag:size])

    return _with_size(product, count, len(left))


def _first_rows_times(rows: Array, kernel: Array, axes: str, count: Array | None) -> Array:
    """`axes` are the kernel's: `io` for `rows @ kernel`, and `oi` for `rows @ kernel.T`."""
    leading, kernel = "tb"[: rows.ndim - 1], kernel.astype(rows.dtype)

    def product(size: int) -> Array:
        # Not flattened: merging time with a sharded batch axis would make every device gather the whole batch.
        result = summed(f"{leading}i,{axes}->{leading}o", rows[:size], kernel).astype(rows.dtype)
        return jnp.pad(result, [(0, len(rows) - size)] + [(0, 0)] * (rows.ndim - 1))

    return _with_size(product, count, len(rows))


@jax.custom_vjp
def project_rows(rows: Array, kernel: Array, count: Array | None) -> Array:
    """`rows @ kernel` in the type of `rows`, of which only the first `count` along the leading axis may be used."""
    return _first_rows_times(rows, kernel, "io", count)


def _project_rows_backward(saved: tuple[Array, Array, Array | None], cotangent: Array) -> tuple[Array, Array, None]:
    rows, kernel, count = saved
    # XLA drops the first product where the rows are frozen vectors.
    return _first_rows_times(cotangent, kernel, "oi", count), summed_outer(rows, cotangent, count), None


project_rows.defvjp(lambda *operands: (project_rows(*operands), operands), _project_rows_backward)


def plus_bias(values: Array, bias: Array) -> Array:
    """In the type of `values`, with the sum and the bias's gradient in float32."""
    return (values.astype(jnp.float32) + bias).astype(values.dtype)


def _unfolded(array: Array) -> Array:
    """Keeps a CPU from folding a transpose on one side of this into a product on the other."""
    return jax.lax.platform_dependent(array, cpu=jax.lax.optimization_barrier, default=lambda same: same)


@jax.custom_vjp
def small_product(rows: Array, kernel: Array) -> Array:
    """`rows @ kernel.T`, for a kernel with few rows or so small that many members' are multiplied at once."""
    return summed("bi,oi->bo", rows, kernel.astype(rows.dtype))


def _small_product_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, kernel = saved
    cotangent = cotangent.astype(rows.dtype)
    # XLA's fast CPU kernels take no transposed left operand, and its others make a call for each member.
    d_kernel = _unfolded(summed("ob,bi->oi", _unfolded(cotangent.T), rows))
    return summed("bo,oi->bi", cotangent, kernel.astype(rows.dtype)).astype(rows.dtype), d_kernel.astype(kernel.dtype)


small_product.defvjp(lambda *operands: (small_product(*operands), operands), _small_product_backward)


@jax.custom_vjp
def thin_product(rows: Array, kernel: Array) -> Array:
    """`rows @ kernel` in float32, for two or three rows and a large kernel."""
    return rows @ kernel


def _thin_product_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, kernel = saved
    # Spelled as a sum, the kernel's gradient is fused into whatever reads it, and is never stored.
    outers = (jnp.outer(row, d_row) for row, d_row in zip(rows, cotangent, strict=True))
    return weight_first(cotangent, kernel), functools.reduce(jnp.add, outers)


thin_product.defvjp(lambda *operands: (thin_product(*operands), operands), _thin_product_backward)


def weight_first(rows: Array, kernel: Array) -> Array:
    """`rows @ kernel.T`, for a few rows and a large kernel of the same type."""
    # XLA's CPU kernels repack their right operand at every call, so the weight goes on the left. The barrier
    # stops XLA from folding the transpose, which would swap them back.
    return jax.lax.platform_dependent(
        cpu=lambda: jax.lax.optimization_barrier(summed("oi,bi->ob", kernel, rows)).T,
        default=lambda: summed("bi,oi->bo", rows, kernel),
    )
