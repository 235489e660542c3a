"""What a block's compiled step takes: as arrays on devices, or as their shapes and shardings alone."""

from typing import Any

import jax
import numpy as np

from rnli_jax.data.batching import Batch
from rnli_jax.methods.losses import Mean, Metrics
from rnli_jax.training.block import Block
from rnli_jax.training.hyperparams import Hyperparams
from rnli_jax.training.progress import Progress
from rnli_jax.training.step import TrainState


def hyperparams(block: Block, progress: Progress | None = None) -> Hyperparams:
    """At some point of training, or else at its start."""
    progress = progress or Progress.at_start(block.members)
    return block.layout.put_members(Hyperparams.of(block.members, progress, block.planned_steps))


def initial_state(block: Block) -> TrainState:
    return block.program.initial_state(
        hyperparams(block), block.program.feed(next(block.batcher.batches())), block.table
    )


def zero_sums(block: Block) -> Metrics:
    return _sums(block, block.layout.put_members(np.zeros(len(block.members), np.float32)))


def _sums(block: Block, column: Any) -> Metrics:
    return dict.fromkeys(block.shapes.metrics, Mean(column, column))


def _abstract(block: Block, shapes: Any) -> Any:
    stacked = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((len(block.members), *leaf.shape), leaf.dtype), shapes)
    return block.layout.describe_members(stacked)


def abstract_state(block: Block) -> TrainState:
    return _abstract(block, block.shapes.state)


def abstract_arguments(block: Block, batch: Batch) -> tuple[Any, ...]:
    hparams = _abstract(block, block.shapes.hparams)
    return abstract_state(block), _sums(block, hparams.learning_rate), hparams, batch, block.train.table
