"""Whole Method 1 training steps and evaluation on real SNLI, against two PyTorch versions.

    python -m benchmarks.speed [--hidden 128 600 2048] [--vectors PATH]

The model is the `paper` preset at each width. The contenders take turns on the same pairs, so that a machine
whose speed drifts treats them alike.
"""

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks import corpus
from benchmarks.contenders import Ours, Peer, Remote, Task
from rnli_jax.data.batching import Batcher
from rnli_jax.data.encoding import Encoded
from rnli_jax.experiment.estimate import product_rate
from rnli_jax.util.tables import table

OURS, AUTHORS, TUNED = "rnli_jax", "PyTorch, the authors' way", "PyTorch, tuned"
_TURNS = 8


def typical_batches(train: Encoded, count: int, size: int = 64) -> list[NDArray[np.intp]]:
    """Batches of a real epoch, evenly spaced from its shortest to its longest."""
    epoch = Batcher(train.premises, train.hypotheses, train.labels, batch_size=size, seed=0).epoch_rows(0)
    tokens = train.premises.lengths + train.hypotheses.lengths
    epoch.sort(key=lambda rows: tokens[rows].sum())
    return [epoch[int((index + 0.5) / count * len(epoch))] for index in range(count)]


def textbook_operations(train: Encoded, rows: NDArray[np.intp], hidden: int) -> float:
    """The products of a step that has no padding and takes no short cuts, with frozen vectors."""
    tokens = int(train.premises.lengths[rows].sum() + train.hypotheses.lengths[rows].sum())
    encoders = tokens * 2 * 4 * hidden * (2 * train.table.vectors.shape[1] + 3 * hidden)
    heads = len(rows) * 3 * (10 * hidden * 512 + 2 * 512 * 512)
    return 2.0 * (encoders + heads)


def needed_operations(train: Encoded, rows: NDArray[np.intp], hidden: int) -> float:
    """The LSTMs' products that remain after our short cuts: none with a zero state, one for each distinct word."""
    sides = [side.take(rows) for side in (train.premises, train.hypotheses)]
    words, recurrent = sum(len(set(side.values)) for side in sides), sum(len(side.values) - len(rows) for side in sides)
    return 2.0 * 2 * 4 * hidden * (2 * train.table.vectors.shape[1] * words + 3 * hidden * recurrent)


def race_training(contenders: dict[str, Remote], batches: int, rounds: int) -> dict[str, float]:
    """Each contender's seconds for all the batches: the sum, over turns, of its median across rounds."""
    turns = [range(start, batches, _TURNS) for start in range(min(_TURNS, batches))]
    seconds = np.array(
        [[[each.call("train", turn)[0] for each in contenders.values()] for turn in turns] for _ in range(rounds)]
    )
    return dict(zip(contenders, np.median(seconds, axis=0).sum(axis=0), strict=True))


def started(stack: contextlib.ExitStack, contenders: dict[str, Remote]) -> dict[str, Remote]:
    for each in contenders.values():
        stack.callback(each.close)
        each.call("train", [])  # all have started up before any is timed
    return contenders


def report_training(task: Task, rounds: int) -> None:
    hidden, rows = task.settings["model.hidden"], np.concatenate(task.batches)
    shuffled = np.array_split(np.random.default_rng(0).permutation(rows), len(task.batches))
    with contextlib.ExitStack() as stack:
        authors = Remote(Peer, dataclasses.replace(task, batches=shuffled), False)
        contenders = started(stack, {OURS: Remote(Ours, task), AUTHORS: authors, TUNED: Remote(Peer, task, True)})
        compilations = {name: each.call("warm_up")[1] for name, each in contenders.items()}[OURS]
        peak = product_rate(2048)
        seconds = race_training(contenders, len(task.batches), rounds)
        peak = max(peak, product_rate(2048))

    operations = textbook_operations(task.train, rows, hidden)
    lines = [
        [
            name,
            f"{1000 * seconds[name] / len(task.batches):,.0f}",
            f"{len(rows) / seconds[name]:,.1f}",
            f"{seconds[name] / seconds[OURS]:.2f}x",
            f"{100 * operations / seconds[name] / peak:.0f}%",
            f"{each.peak_megabytes:,.0f}",
        ]
        for name, each in contenders.items()
    ]
    print(f"\n{hidden} units, {len(task.batches)} batches; a large product reaches {peak / 1e9:.0f} GFLOP/s")
    print(table(["training", "ms/step", "pairs/s", "ours is", "textbook work / peak", "peak MB"], lines))
    needed = sum(needed_operations(task.train, batch, hidden) for batch in task.batches)
    print(f"counting only the products that it needs, ours is at {100 * needed / seconds[OURS] / peak:.0f}% of peak")
    print("compiling each shape took", ", ".join(f"{each:.1f} s" for each in compilations), flush=True)


def report_evaluation(task: Task, rounds: int) -> None:
    """The peer runs before and after each of our passes, so that a drift in the machine's speed cancels."""
    with contextlib.ExitStack() as stack:
        ours, peer = started(stack, {OURS: Remote(Ours, task), AUTHORS: Remote(Peer, task, False)}).values()
        ours.call("warm_up_evaluation")
        seconds = [each.call("evaluate")[0] for each in (peer, *[ours, peer] * rounds)]
    our_rate, their_rate = len(task.dev) / np.mean(seconds[1::2]), task.peer_pairs / np.mean(seconds[::2])
    print(
        f"{task.settings['model.hidden']} units, evaluation on dev: {OURS} {our_rate:,.1f} pairs/s; {AUTHORS} "
        f"{their_rate:,.1f} pairs/s, on the first {task.peer_pairs:,}; ours is {our_rate / their_rate:.2f}x",
        flush=True,
    )


def main(words: Sequence[str] | None = None) -> None:
    parser, reports = corpus.parser(__doc__), {"training": report_training, "evaluation": report_evaluation}
    parser.add_argument("--hidden", type=int, nargs="+", default=[128, 600, 2048])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batches", type=int, help="default: 64 at 128 units, and fewer for wider models")
    parser.add_argument("--only", choices=reports)
    arguments = parser.parse_args(words)

    data, settings = corpus.Corpus.load(arguments), corpus.method1_settings("paper")
    dev = data.start_of_dev(len(data.dev))
    for hidden in arguments.hidden:
        batches = typical_batches(data.train, arguments.batches or int(np.clip(8_192 // hidden, 4, 64)))
        peer_pairs = min(64 * (10_000 // hidden + 1), len(dev))
        task = Task(settings | {"model.hidden": hidden}, data.train, batches, dev, peer_pairs)
        for name, report in reports.items():
            if arguments.only in (None, name):
                report(task, arguments.rounds)


if __name__ == "__main__":
    main()
