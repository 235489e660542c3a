"""Compiles a block's real training step ahead of time, to measure the memory that it needs."""

import re
from typing import NamedTuple

import jax

from rnli_jax.plan import compilers
from rnli_jax.training.block import Block
from rnli_jax.training.cost import trace_step

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


class Compiled(NamedTuple):
    """Bytes per device: the total, and the part for temporary arrays.

    If compilation ran out of memory, `working` is None and `bytes` is the size in the error message, if it has one.
    """

    bytes: int | None
    working: int | None


def compile_step(block: Block) -> Compiled:
    lowered = trace_step(block).lower()
    try:
        with compilers.silenced_stderr():
            sizes = lowered.compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return Compiled(_bytes_in_error(str(error)), None)
    assert sizes is not None
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return Compiled(held + sizes.temp_size_in_bytes + sizes.generated_code_size_in_bytes, sizes.temp_size_in_bytes)


def _bytes_in_error(message: str) -> int | None:
    """
    >>> _bytes_in_error("the total memory required for HLO temporaries (1.50G) exceeds available HBM (1.00G).")
    1610612736
    """
    found = re.search(r"(?:Used |temporaries \()([0-9.]+)([KMGT])", message)
    return int(float(found[1]) * _UNITS[found[2]]) if found else None
