"""The three implementations that `speed.py` races, each in a process of its own so that its memory is its own."""

import contextlib
import dataclasses
import multiprocessing
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.measuring import peak_megabytes
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.data.ragged import Ragged
from rnli_jax.evaluation.scoring import block_logits
from rnli_jax.training.arguments import hyperparams, zero_sums
from rnli_jax.util.settings import Settings


@dataclasses.dataclass(frozen=True)
class Task:
    settings: Settings
    train: Encoded
    batches: Sequence[NDArray[np.intp]]
    dev: Encoded
    peer_pairs: int  # the peer's rate does not depend on the size of the set, so it scores only this many


class Ours:
    """The programs, batches and scorer that `rnli_jax.train` uses, with the settings that it makes for the process."""

    def __init__(self, task: Task) -> None:
        import jax

        from rnli_jax.experiment.snapshot import Snapshot
        from rnli_jax.parallel import runtime
        from rnli_jax.training.block import Block

        self._tuning = contextlib.ExitStack()
        self._tuning.enter_context(runtime.tuned_for([task.settings]))
        jax.config.update("jax_enable_compilation_cache", False)  # compiling is timed
        self._wait, self._dev = jax.block_until_ready, task.dev
        self._block = block = Block([task.settings], THREE_WAY, task.train)
        self._batches = [block.batcher.batch(rows, step) for step, rows in enumerate(task.batches)]
        self._state = Snapshot.fresh(block).state
        self._hparams = hyperparams(block)
        self._table = jax.device_put(task.train.table, block.layout.along())
        self._sums = zero_sums(block)

    def warm_up(self) -> list[float]:
        """Compiles the step for each shape among the batches, and returns the seconds that each took."""
        seconds = []
        for index in {batch.shapes: i for i, batch in enumerate(self._batches)}.values():
            started = time.perf_counter()
            self._block.program.step.lower(*self._arguments(index)).compile()
            seconds.append(time.perf_counter() - started)
            self.train([index])
        return seconds

    def _arguments(self, index: int) -> tuple[Any, ...]:
        return self._state, self._sums, self._hparams, self._batches[index], self._table

    def train(self, indices: Sequence[int]) -> None:
        for index in indices:
            self._state, _ = self._block.program.step(*self._arguments(index))
        self._wait(self._state)

    def warm_up_evaluation(self) -> None:
        """Compiles for each width up to that of the longest sentence, on a few pairs of that width."""
        dev = self._dev
        longest, width = max(dev.premises.lengths.max(), dev.hypotheses.lengths.max()), 8
        while width < 2 * longest:
            side = Ragged.from_lengths(np.zeros(32 * width, np.int32), np.full(32, width))
            few = dataclasses.replace(dev, premises=side, hypotheses=side, labels=dev.labels[:32])
            block_logits(self._block, self._state.params, few)
            width *= 2

    def evaluate(self) -> None:
        block_logits(self._block, self._state.params, self._dev)


class Peer:
    def __init__(self, task: Task, tuned: bool) -> None:
        import torch

        from benchmarks.torch_infersent import Method1, sides

        def tensors(data: Encoded, rows: NDArray[np.intp]) -> tuple[Any, ...]:
            labels = torch.tensor(data.labels[rows], dtype=torch.long)
            return *sides(data, rows), labels

        self._torch, self._task = torch, task
        self._model = Method1(task.train.table.vectors, task.settings["model.hidden"], tuned=tuned)
        self._batches = [tensors(task.train, rows) for rows in task.batches]
        size, rows = task.settings["train.batch_size"], np.arange(task.peer_pairs)
        self._dev = [tensors(task.dev, part) for part in np.split(rows, range(size, len(rows), size))]

    def warm_up(self) -> list[float]:
        self.train([0])
        return []

    def train(self, indices: Sequence[int]) -> None:
        for index in indices:
            premise, hypothesis, labels = self._batches[index]
            self._model.step(premise, hypothesis, labels, self._task.settings)

    def evaluate(self) -> None:
        self._model.vectors = self._torch.nn.Buffer(self._torch.from_numpy(self._task.dev.table.vectors))
        with self._torch.inference_mode():
            for premise, hypothesis, labels in self._dev:
                (self._model(premise, hypothesis)[0].argmax(dim=1) == labels).sum()


def _serve(connection: Connection, kind: Callable[..., Any], *arguments: Any) -> None:
    contender = kind(*arguments)
    for name, *values in iter(connection.recv, None):
        started = time.perf_counter()
        result = getattr(contender, name)(*values)
        connection.send((time.perf_counter() - started, result, peak_megabytes()))


class Remote:
    """A contender in its own process, idle except while `call` waits for it."""

    def __init__(self, kind: Callable[..., Any], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, kind, *arguments), daemon=True)
        self._process.start()
        theirs.close()
        self.peak_megabytes = 0.0

    def call(self, name: str, *values: Any) -> tuple[float, Any]:
        """The seconds that a method took, and its result."""
        time.sleep(0.05)  # until the last contender's threads have stopped spinning
        self._connection.send((name, *values))
        seconds, result, self.peak_megabytes = self._connection.recv()
        return seconds, result

    def close(self) -> None:
        with contextlib.suppress(OSError):  # it may have died
            self._connection.send(None)
        self._process.join()
