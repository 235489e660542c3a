"""What the loop around the step costs, on real SNLI.

python -m benchmarks.whole_run epoch    a `small` epoch, with logs, checkpoints and dev, against its bare steps
python -m benchmarks.whole_run memory   the peak memory of the `paper` model, on the widest batch that there is
"""

import itertools
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from benchmarks import corpus
from benchmarks.measuring import peak_megabytes
from rnli_jax.data.batching import Batch
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.evaluation.scoring import block_logits
from rnli_jax.experiment.loop import train_block
from rnli_jax.experiment.snapshot import Snapshot
from rnli_jax.parallel import runtime
from rnli_jax.runs.folder import RunFolder
from rnli_jax.training.arguments import hyperparams, zero_sums
from rnli_jax.training.block import Block

# Not a divisor of the checkpoint interval, so that a save runs on into the real steps rather than the bare ones.
_STEPS_A_TURN = 130


def _train(block: Block, dev: Encoded) -> None:
    with tempfile.TemporaryDirectory() as workdir:
        folder = RunFolder(workdir)
        train_block(block, dev, folder, folder.add_block([0]), ["the model"])


def _one_of_each_shape(block: Block) -> list[np.ndarray]:
    """The rows of the longest batch of each shape, widest last."""
    lengths = block.train.premises.lengths + block.train.hypotheses.lengths
    epoch = sorted(block.batcher.epoch_rows(0), key=lambda rows: lengths[rows].max())
    shapes = {block.batcher.batch(rows, 0).shapes: rows for rows in epoch}
    return [shapes[shape] for shape in sorted(shapes)]


def epoch(data: corpus.Corpus) -> None:
    """The real epoch is paused now and then for the same batches to run bare, so both meet the same machine."""
    block = Block([corpus.method1_settings("small") | {"train.epochs": 1}], THREE_WAY, data.train)
    dev, real_batches = data.start_of_dev(len(data.dev)), block.batcher.batches
    state, hparams = Snapshot.fresh(block).state, hyperparams(block)
    sums, table = zero_sums(block), jax.device_put(data.train.table, block.layout.along())

    def run_bare(batches: Sequence[Batch]) -> float:
        nonlocal state
        jax.block_until_ready(jax.live_arrays())
        started = time.perf_counter()
        for batch in batches:
            state, _ = block.program.step(state, sums, hparams, batch, table)
        jax.block_until_ready(state)
        return time.perf_counter() - started

    shapes = _one_of_each_shape(block)
    compiling = run_bare([block.batcher.batch(rows, 0) for rows in shapes])
    block_logits(block, state.params, dev)
    bare: list[float] = []

    def taking_turns(first_step: int = 0) -> Iterator[Batch]:
        seen = []
        for step, batch in enumerate(itertools.islice(real_batches(first_step), block.planned_steps), 1):
            seen.append(batch)
            if step % _STEPS_A_TURN == 0 or step == block.planned_steps:
                bare.append(run_bare(seen))
                seen = []
            yield batch

    block.batcher.batches = taking_turns  # type: ignore[method-assign]
    started = time.perf_counter()
    _train(block, dev)
    real = time.perf_counter() - started - sum(bare)
    print(f"{len(shapes)} shapes of step, compiled beforehand in {compiling:.0f} s")
    print(f"{block.planned_steps:,} bare steps: {sum(bare):.1f} s; the real epoch: {real:.1f} s")
    print(f"the epoch runs at {100 * sum(bare) / real:.1f}% of the bare rate; peak {peak_megabytes():,.0f} MB")


def memory(data: corpus.Corpus) -> None:
    """Two short epochs with a checkpoint after every step, so that the widest step meets best weights and a save."""
    settings: dict[str, Any] = corpus.method1_settings("paper")
    settings |= {"train.checkpoint_steps": 1, "train.checkpoint_minutes": 0}
    block = Block([settings], THREE_WAY, data.train)
    shapes = _one_of_each_shape(block)
    typical = min(block.batcher.epoch_rows(0), key=lambda rows: data.train.premises.lengths[rows].max())
    block.batcher.epoch_rows = lambda epoch: shapes[::-1][:2] if epoch else [typical] * 2  # type: ignore[method-assign]
    block.batcher.steps_per_epoch, settings["train.epochs"] = 2, 2
    _train(block, data.start_of_dev(192))
    print(f"peak {peak_megabytes():,.0f} MB")


def main(words: Sequence[str] | None = None) -> None:
    parser, measures = corpus.parser(__doc__), {"epoch": epoch, "memory": memory}
    parser.add_argument("measure", choices=measures)
    arguments = parser.parse_args(words)
    with runtime.tuned_for([corpus.method1_settings("small" if arguments.measure == "epoch" else "paper")]):
        measures[arguments.measure](corpus.Corpus.load(arguments))


if __name__ == "__main__":
    main()
