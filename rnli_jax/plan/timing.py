"""Estimates a block's training time from the hardware's peak rates."""

import dataclasses
import itertools
from typing import Any

import jax
import numpy as np

from rnli_jax.data.batching import Batch
from rnli_jax.experiment.estimate import SHARE_OF_CPU_PEAK
from rnli_jax.experiment.memory import unpadded
from rnli_jax.parallel.capacity import size_of
from rnli_jax.parallel.sharing import share_work
from rnli_jax.plan.machine import Hardware
from rnli_jax.training.block import Block
from rnli_jax.training.cost import PACES
from rnli_jax.training.operations import count_products
from rnli_jax.training.word_rows import is_table

_SHARE_OF_PEAK = 0.5
_BETWEEN_DEVICES = 100e9  # bytes a second
_QUICKEST_STEP = 1e-3  # seconds, for the host to make a batch and hand it over
# How many times as long as in bfloat16 a product takes. A TPU makes one in float32 from six; a GPU's default is TF32,
# and its float32 does without the tensor cores.
_SLOWDOWNS = {("tpu", "float32"): 6, ("gpu", "default"): 2, ("gpu", "float32"): 15}
# Besides the update, weights are read in both passes, and gradients are written, measured and read.
_PASSES_OVER_WEIGHTS = 5
_SAMPLED_BATCHES = 256


@dataclasses.dataclass(frozen=True)
class StepCost:
    """The cost of one member's step on a typical batch.

    Attributes:
        operations: FLOPs of its matrix products, with sentences padded to the batch's shape.
        shared: Those of them that a device does once for all its members.
        rows: The batch size.
        products: The number of matrix products, which run one after another.
        slowdown: How many times slower they are than in bfloat16.
        traffic: The bytes of weights and optimizer state that a device reads and writes, however few rows it has.
        gradients: The size of the gradients in bytes.
    """

    operations: int
    shared: int
    rows: int
    products: int
    slowdown: int
    traffic: int
    gradients: int

    @classmethod
    def of(cls, block: Block) -> "StepCost":
        batch, platform = _typical_batch(unpadded(block)), block.layout.platform
        state, hparams = block.shapes.state, block.shapes.hparams

        def shared_work(state: Any, hparams: Any, *inputs: Any) -> Any:
            return share_work(lambda *own: block.learner.gradients(*own, *inputs), state, hparams)[0]

        arguments = state, hparams, batch, block.train.table
        count, shared = (count_products(each, arguments, platform) for each in (block.learner.gradients, shared_work))
        # A step touches only a few rows of the trained word vectors.
        state = jax.tree.map_with_path(lambda path, leaf: None if is_table(path) else leaf, state)
        weights = size_of(state.params)
        # A TPU converts a float32 weight before the loop, if that is what it multiplies in.
        reread = count.reread // 2 if (platform, block.precision) == ("tpu", "default") else count.reread
        traffic = reread + _PASSES_OVER_WEIGHTS * weights + 2 * size_of(state)
        slowdown = _SLOWDOWNS.get((platform, block.precision), 1)
        return cls(count.operations, shared.operations, block.batch_size, count.products, slowdown, traffic, weights)

    def operations_of(self, members: int) -> int:
        """Of so many members on one device."""
        return self.shared + members * (self.operations - self.shared)

    def step_seconds(self, block: Block, machine: Hardware) -> float:
        layout, local = block.layout, block.layout.members_on_each(len(block.members))
        arithmetic = (
            self.slowdown * self.operations_of(local) / local * layout.share_of_rows(self.rows) / machine.operations
        )
        if machine.platform == "cpu":
            each = arithmetic / SHARE_OF_CPU_PEAK
        else:
            exchange = 2 * self.gradients * (1 - 1 / layout.data) / _BETWEEN_DEVICES
            each = (arithmetic + self.traffic / machine.bandwidth) / _SHARE_OF_PEAK + exchange
        starts = (machine.platform == "gpu") * self.products * PACES["gpu"].start * (local if block.in_turn else 1)
        return max(local * each, starts, _QUICKEST_STEP)


def assumptions(machine: Hardware) -> list[str]:
    rate = f"{machine.operations / 1e12:.3g} TFLOP/s per device"
    if machine.platform == "cpu":
        rates = f"matrix products run at {SHARE_OF_CPU_PEAK:.0%} of {rate}, as measured just now"
    else:
        rates = (
            f"matrix products and the weights' memory traffic do not overlap, and reach {_SHARE_OF_PEAK:.0%} of the "
            f"{'published' if machine.topology else 'measured'} {rate} and {machine.bandwidth / 1e9:,.0f} GB/s; "
            f"gradients cross the data axis at {_BETWEEN_DEVICES / 1e9:.0f} GB/s"
        )
    starts = f", and {1e6 * PACES['gpu'].start:.0f} microseconds per product" * (machine.platform == "gpu")
    return [
        f"{rates}; a step takes at least {1e3 * _QUICKEST_STEP:.0f} ms{starts}",
        "no member stops early, and compiling, scoring and saving take no time",
    ]


def _typical_batch(block: Block) -> Batch:
    """Of a sample of batches, the one whose time steps are nearest to the mean."""
    sample = list(itertools.islice(block.batcher.batches(), min(_SAMPLED_BATCHES, block.batcher.steps_per_epoch)))
    longest = np.array(
        [[side.longest or side.shape.width for side in (each.premise, each.hypothesis)] for each in sample]
    )
    return sample[np.abs(longest - longest.mean(axis=0)).sum(axis=1).argmin()]
