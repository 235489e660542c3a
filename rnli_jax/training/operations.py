"""Counts the arithmetic of a traced function's matrix products, on one particular input.

XLA's own cost analysis counts a loop's body once, and on a CPU our loops stop at a batch's longest sentence. So this
follows the whole numbers that steer loops and branches, and runs nothing else.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from rnli_jax.parallel.capacity import size_of
from rnli_jax.parallel.sharing import needed_equations

# Larger arrays steer nothing, and are not worth computing.
_MOST_FOLLOWED = 4096


class Count(NamedTuple):
    """`reread` sums the bytes of the larger operand, the weight, of each product in a loop."""

    operations: int = 0
    reread: int = 0
    products: int = 0


def count_products(function: Callable[..., Any], arguments: Sequence[Any], platform: str) -> Count:
    """Of `function(*arguments)`. Arguments that steer no loop may be mere shapes."""
    traced, counter = jax.make_jaxpr(function)(*arguments), _Counter(platform)
    counter.follow(traced, [leaf if _is_followed(leaf) else None for leaf in jax.tree.leaves(arguments)])
    return Count(counter.operations, counter.reread, counter.products)


def _is_small_and_whole(array: Any) -> bool:
    whole = jax.dtypes.issubdtype(array.dtype, np.signedinteger) or array.dtype == bool
    return whole and math.prod(array.shape) <= _MOST_FOLLOWED


def _is_followed(value: Any) -> bool:
    return not isinstance(value, jax.ShapeDtypeStruct) and _is_small_and_whole(np.asarray(value))


def _constant(literal: Any) -> Any:
    return np.asarray(literal.val, literal.aval.dtype)


def _can_follow(equation: Any, inputs: Sequence[Any]) -> bool:
    return all(each is not None for each in inputs) and all(_is_small_and_whole(each.aval) for each in equation.outvars)


def _inner_programs(equation: core.JaxprEqn) -> Iterator[Any]:
    return (value for value in equation.params.values() if isinstance(value, core.Jaxpr | core.ClosedJaxpr))


@dataclasses.dataclass
class _Counter:
    """None stands for a value that is not followed."""

    platform: str
    operations: int = 0
    reread: int = 0
    products: int = 0

    def follow(self, program: Any, arguments: Sequence[Any], times: int = 1, looping: bool = False) -> list[Any]:
        """Counts only what the results need, as the compiler would."""
        jaxpr = program.jaxpr if isinstance(program, core.ClosedJaxpr) else program
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        if isinstance(program, core.ClosedJaxpr):
            values |= dict(zip(jaxpr.constvars, program.consts, strict=True))

        def read(variable: Any) -> Any:
            return _constant(variable) if isinstance(variable, core.Literal) else values.get(variable)

        for equation in needed_equations(jaxpr):
            results = self._apply(equation, list(map(read, equation.invars)), times, looping)
            values |= dict(zip(equation.outvars, results, strict=False))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, inputs: list[Any], times: int, looping: bool) -> list[Any]:
        params = equation.params
        match equation.primitive.name:
            case "dot_general":
                left, result = equation.invars[0].aval.shape, equation.outvars[0].aval.shape
                summed = math.prod(left[axis] for axis in params["dimension_numbers"][0][0])
                self.operations += times * 2 * summed * math.prod(result)
                self.reread += times * looping * max(size_of(each.aval) for each in equation.invars)
                self.products += times
            case "conv_general_dilated":
                kernel, result = equation.invars[1].aval.shape, equation.outvars[0].aval.shape
                summed = math.prod(kernel) // kernel[params["dimension_numbers"].rhs_spec[0]]
                self.operations += times * 2 * summed * math.prod(result)
                self.products += times
            case "platform_index":
                chosen = (names is None or self.platform in names for names in params["platforms"])
                return [np.int32(list(chosen).index(True))]
            case "cond":  # the last branch is the largest, or the one that does something
                branch = params["branches"][-1 if inputs[0] is None else int(inputs[0])]
                return self.follow(branch, inputs[1:], times, looping)
            case "scan":
                # The first turn stands for all. What is scanned over has one more axis outside, and is not followed.
                pairs = zip(inputs, equation.invars, params["jaxpr"].in_avals, strict=True)
                fixed = [value if outer.aval.shape == inner.shape else None for value, outer, inner in pairs]
                self.follow(params["jaxpr"], fixed, times * params["length"], looping=True)
            case "while":
                return self._loop(params, inputs, times)
            case name if not name.startswith(("scatter", "reduce")) and (
                inner := next(_inner_programs(equation), None)
            ):
                return self.follow(inner, inputs, times, looping)
            case _ if _can_follow(equation, inputs):
                results = equation.primitive.bind(*inputs, **params)
                return results if equation.primitive.multiple_results else [results]
        return []

    def _loop(self, params: dict[str, Any], inputs: list[Any], times: int) -> list[Any]:
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        carry = inputs[second:]
        while goes_on := self.follow(params["cond_jaxpr"], inputs[:first] + carry)[0]:
            carry = self.follow(params["body_jaxpr"], inputs[first:second] + carry, times, looping=True)
        if goes_on is None:  # its length depends on more than the lengths of the sentences, so one turn stands for all
            self.follow(params["body_jaxpr"], inputs[first:second] + carry, times, looping=True)
            return []
        return carry
