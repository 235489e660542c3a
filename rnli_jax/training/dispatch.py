"""Hands batches to a block's compiled step: several at a time where dispatch would be the bottleneck.

Such a window of steps is one loop on the device, with a branch for each usual shape of batch. So the batches keep
their order and their own shapes, and the weights do not depend on where a window starts or ends.
"""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from rnli_jax.data.batching import Batch
from rnli_jax.methods.losses import Metrics
from rnli_jax.parallel.capacity import MB, size_of
from rnli_jax.training.block import Block
from rnli_jax.training.hyperparams import Hyperparams
from rnli_jax.training.program import Window
from rnli_jax.training.step import TrainState
from rnli_jax.training.word_rows import is_table

_WINDOW = 25  # steps
# A small step has fewer operations than this on a device, and so takes at most a few times as long as its dispatch.
_SMALL_STEP = {"cpu": 1e9, "gpu": 1e11, "tpu": 1e11}
# It also has a smaller state, word tables included, since XLA copies the state in and out of a branch.
_SMALL_STATE = {"cpu": 4 * MB, "gpu": 32 * MB, "tpu": 32 * MB}
_SAMPLED_BATCHES = 128


class Dispatcher:
    """`most_steps` is how many batches `run` takes at once."""

    def __init__(self, block: Block) -> None:
        self._block = block
        small = _is_small(block)
        # Several processes must compile in one order, and a CPU has too little memory to spare.
        ahead = not small and block.layout.is_accelerated and jax.process_count() == 1
        sample = itertools.islice(
            block.batcher.batches(), min(_SAMPLED_BATCHES, block.batcher.steps_per_epoch) * (small or ahead)
        )
        # A batch of a rarer shape goes alone, so that its shape is compiled only if it is met.
        usual = {batch.shapes: batch for batch in sample}
        self._shapes = tuple(sorted(usual)) if small else ()
        self._sizes = jax.tree.map(_largest_shape, *usual.values()) if small else None
        self._to_compile = list(usual.values()) if ahead else []
        self.most_steps = _WINDOW if small else 1

    def run(
        self, state: TrainState, sums: Metrics, hparams: Hyperparams, batches: Sequence[Batch]
    ) -> tuple[TrainState, Metrics]:
        """A step for each batch. The state is donated."""
        program, table = self._block.program, self._block.table
        if self._to_compile:  # an accelerator has many shapes, and its host has many cores
            lowered = (program.step.lower(state, sums, hparams, batch, table) for batch in self._to_compile)
            with ThreadPoolExecutor() as pool:
                list(pool.map(jax.stages.Lowered.compile, lowered))
            self._to_compile = []
        for is_usual, group in itertools.groupby(batches, lambda batch: batch.shapes in self._shapes):
            if is_usual:
                window = program.feed(self._window(list(group)))
                state, sums = program.steps(state, sums, hparams, window, table, self._shapes)
            else:
                for batch in group:
                    state, sums = program.step(state, sums, hparams, program.feed(batch), table)
        return state, sums

    def _window(self, batches: Sequence[Batch]) -> Window:
        def stacked(largest: jax.ShapeDtypeStruct, *arrays: np.ndarray) -> np.ndarray:
            stack = np.zeros((_WINDOW, *largest.shape), largest.dtype)
            for place, array in enumerate(arrays):
                stack[place, ...][tuple(map(slice, array.shape))] = array
            return stack

        branches = np.full(_WINDOW, len(self._shapes), np.int32)
        branches[: len(batches)] = [self._shapes.index(batch.shapes) for batch in batches]
        return Window(branches, jax.tree.map(stacked, self._sizes, *batches))


def _largest_shape(*arrays: np.ndarray) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(tuple(map(max, zip(*(array.shape for array in arrays), strict=True))), arrays[0].dtype)


def _is_small(block: Block) -> bool:
    train, layout, state = block.train, block.layout, block.shapes.state
    local = layout.members_on_each(len(block.members))
    used = (leaf for path, leaf in jax.tree.leaves_with_path(state.params) if not is_table(path))
    frozen = train.table.extras, train.table.weights
    weights = sum(leaf.size for leaf in (*used, *jax.tree.leaves(frozen)) if leaf.ndim > 1)
    rows = block.batch_size * layout.share_of_rows(block.batch_size)
    # At most, every token meets every weight, frozen ones too: once forward and twice backward.
    operations = 6 * weights * rows * float(train.premises.lengths.mean() + train.hypotheses.lengths.mean())
    return local * operations < _SMALL_STEP[layout.platform] and local * size_of(state) < _SMALL_STATE[layout.platform]
