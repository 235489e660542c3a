"""Work that is the same for all the members of a block, such as a pass through frozen layers, is done once.

Under `vmap` that comes free. Members that take turns run in a loop, out of which XLA lifts nothing large.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.ad_checkpoint import checkpoint_name
from jax.extend import core

_Tree = TypeVar("_Tree")
_MARK = "same_for_all_members"


def same_for_all_members(result: _Tree) -> _Tree:
    """Marks a result as worth computing only once. The mark is ignored where it depends on a member after all."""
    return checkpoint_name(result, _MARK)


def needed_equations(jaxpr: core.Jaxpr) -> list[core.JaxprEqn]:
    """Those that its results depend on."""
    needed, equations = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if not needed.isdisjoint(map(id, equation.outvars)):
            needed.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]


def share_work(function: Callable[..., Any], *example: Any) -> tuple[list[Any], Callable[..., Any]]:
    """Computes the marked results that depend on none of a function's arguments.

    Returns:
        Those results, and a function that does only the rest, for arguments like the example's.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*example)
    jaxpr, varying, marks = traced.jaxpr, set(map(id, traced.jaxpr.invars)), {}
    for equation in needed_equations(jaxpr):
        if not varying.isdisjoint(map(id, equation.invars)):
            varying.update(map(id, equation.outvars))
        elif equation.primitive.name == "name" and equation.params["name"] == _MARK:
            marks[id(equation)] = equation.outvars[0]

    shared = jaxpr.replace(invars=[], outvars=list(marks.values()), effects=frozenset())
    results = core.jaxpr_as_fun(core.ClosedJaxpr(shared.replace(eqns=needed_equations(shared)), traced.consts))()
    # What led up to the marks is now dead code in the rest, which the compiler drops.
    others = [equation for equation in jaxpr.eqns if id(equation) not in marks]
    rest = core.ClosedJaxpr(jaxpr.replace(invars=[*jaxpr.invars, *marks.values()], eqns=others), traced.consts)

    def finish(*arguments: Any) -> Any:
        outputs = core.jaxpr_as_fun(rest)(*jax.tree.leaves(arguments), *results)
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return results, finish
