"""What one step of a block costs: the memory that the compiler gives it, and whether it keeps a device busy."""

import dataclasses
from typing import NamedTuple

import jax

from rnli_jax.training.arguments import abstract_arguments
from rnli_jax.training.block import Block
from rnli_jax.training.operations import count_products


class DeviceSpeed(NamedTuple):
    """Round figures for a kind of device.

    Attributes:
        operations: A second.
        bandwidth: Bytes a second.
        start: The seconds to start a matrix product, with the three or so kernels that come with each.
    """

    operations: float
    bandwidth: float
    start: float


PACES = {
    "cpu": DeviceSpeed(1e11, 2e10, 2e-7),
    "gpu": DeviceSpeed(4e14, 2.5e12, 16e-6),
    "tpu": DeviceSpeed(2e14, 1e12, 4e-6),
}
# A device is busy if its products run this many times as long as they take to start.
_BUSY = 3


def trace_step(block: Block) -> jax.stages.Traced:
    """On the widest batch, which needs the most memory, and on a state laid out as the step before leaves it."""
    state, *others = abstract_arguments(block, block.batcher.widest_batch())
    formats = jax.tree.broadcast(block.program.state_formats, state)
    state = jax.tree.map(lambda leaf, form: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=form), state, formats)
    return block.program.step.trace(state, *others)


def one_on_each_device(block: Block) -> Block:
    """The same block with one member for each place along `grid`."""
    mesh = {"mesh.grid": block.layout.grid, "mesh.data": block.layout.data}
    return dataclasses.replace(block, members=[{**block.settings, **mesh}] * block.layout.grid, in_turn=True)


def working_bytes(block: Block) -> int | None:
    """The compiled step's temporary arrays on each device, or None if the compiler finds that it cannot fit."""
    try:
        sizes = trace_step(block).lower().compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return None
    assert sizes is not None
    return sizes.temp_size_in_bytes


def fills_a_device(block: Block, working: int) -> bool:
    """Whether one member keeps a device busy alone, so that batching it with others would gain little."""
    batch, layout, pace = block.batcher.widest_batch(), block.layout, PACES[block.layout.platform]
    arguments = jax.eval_shape(lambda *given: given, batch.static(), block.train.table)
    count = count_products(
        block.learner.gradients, (block.shapes.state, block.shapes.hparams, *arguments), layout.platform
    )
    arithmetic = count.operations * layout.share_of_rows(block.batch_size) / pace.operations
    return arithmetic + (count.reread + 2 * working) / pace.bandwidth >= _BUSY * pace.start * count.products
