"""Maps one member's function over the member axis of a block."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from rnli_jax.parallel.mesh import Layout
from rnli_jax.parallel.sharing import share_work

Carry = TypeVar("Carry")


def _as_it_is(carry: Any, own: Any, shared: Any, result: Any) -> Any:
    return result


def update_members(
    function: Callable[[Carry, Any, Any], Any],
    carry: Carry,
    own: Any,
    shared: Any,
    *,
    layout: Layout,
    in_turn: bool,
    needed: jax.Array,
    finish: Callable[[Carry, Any, Any, Any], Carry] = _as_it_is,
) -> Carry:
    """`function(carry[m], own[m], shared)` for each member `m`, stacked again.

    Args:
        in_turn: Whether a device runs its members one after another, which needs the working memory of only one and
            lets some be skipped. If not, `vmap` batches them.
        needed: False for each member that `function` would leave as it is, and so may be skipped.
        finish: Makes the new carry from the same arguments and the result. It is for work that is done in place.
    """
    local: Callable[..., Carry] = functools.partial(_update_local, function, finish, in_turn)
    if layout.grid > 1:
        # Each device sees only its own members, so nothing can pass along the `grid` axis.
        members, whole = PartitionSpec("grid"), PartitionSpec()
        local = jax.shard_map(
            local,
            mesh=layout.mesh,
            in_specs=(members, members, members, whole),
            out_specs=members,
            axis_names={"grid"},
            check_vma=False,
        )
    return local(carry, own, needed, shared)


def _update_local(
    function: Callable[..., Any],
    finish: Callable[..., Any],
    in_turn: bool,
    carry: Any,
    own: Any,
    needed: Any,
    shared: Any,
) -> Any:
    def whole(carry: Any, own: Any) -> Any:
        return finish(carry, own, shared, function(carry, own, shared))

    if len(needed) == 1:
        # XLA's CPU backend compiles worse products for a batch of one, but copies an array whose shape changes.
        result = function(*jax.tree.map(lambda leaf: leaf[0], (carry, own)), shared)
        return jax.vmap(finish, (0, 0, None, 0))(carry, own, shared, jax.tree.map(lambda leaf: leaf[None], result))
    if not in_turn:
        return jax.vmap(whole)(carry, own)

    order = jnp.argsort(~needed, stable=True)
    _, own_part = share_work(lambda *alone: function(*alone, shared), *jax.tree.map(lambda leaf: leaf[0], (carry, own)))

    def turn(place: jax.Array, carry: Any) -> Any:
        member = order[place]
        alone = jax.tree.map(lambda leaf: jax.lax.dynamic_index_in_dim(leaf, member, keepdims=False), (carry, own))
        finished = functools.partial(finish, *alone, shared, own_part(*alone))
        # The condition always holds. It keeps a CPU from fusing the reads of the stacked arrays with the writes, for
        # which it would copy all the members' arrays in each one's turn.
        apart = functools.partial(jax.lax.cond, needed[member], finished, lambda: alone[0])
        new = finished() if finish is _as_it_is else jax.lax.platform_dependent(cpu=apart, default=finished)
        return jax.tree.map(lambda leaf, new: jax.lax.dynamic_update_index_in_dim(leaf, new, member, 0), carry, new)

    return jax.lax.fori_loop(0, needed.sum(), turn, carry)
