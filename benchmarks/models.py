"""Training steps of HBMP and ESIM at their published sizes, on real SNLI, against two PyTorch versions.

    python -m benchmarks.models [--models hbmp esim] [--vectors PATH]

All take turns on the same batches of like length. The word table has every word of the training set. PyTorch is
made to keep freed memory, as rnli_jax does.
"""

import contextlib
import os
import unittest.mock
from collections.abc import Sequence

from benchmarks import corpus
from benchmarks.contenders import Ours, Remote, Task
from benchmarks.speed import OURS, race_training, started, typical_batches
from rnli_jax.config import defaults
from rnli_jax.config.config_dict import as_settings

# For glibc to keep freed memory, as `rnli_jax.parallel.runtime` has it do.
_ALLOCATOR = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


class Peer:
    def __init__(self, task: Task, tuned: bool) -> None:
        import torch

        from benchmarks.torch_infersent import sides
        from benchmarks.torch_models import PEERS

        train = task.train
        vectors = train.table.vectors[: train.trained_words]
        self._model = PEERS[task.settings["model.name"]](vectors, task.settings, tuned=tuned)
        self._optimizers = self._model.optimizers()
        self._batches = [(*sides(train, rows), torch.tensor(train.labels[rows]).long()) for rows in task.batches]

    def warm_up(self) -> list[float]:
        self.train(range(len(self._batches)))  # oneDNN prepares a kernel for each shape
        return []

    def train(self, indices: Sequence[int]) -> None:
        for index in indices:
            self._model.step(self._optimizers, *self._batches[index])


def main(words: Sequence[str] | None = None) -> None:
    parser = corpus.parser(__doc__)
    parser.add_argument("--models", nargs="+", default=["hbmp", "esim"], choices=["hbmp", "esim"])
    parser.add_argument("--batches", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args(words)
    data = corpus.Corpus.load(arguments)
    for model in arguments.models:
        settings = as_settings(defaults("paper", model)) | {"mesh.grid": 1, "mesh.data": 1}
        batches = typical_batches(data.train, arguments.batches, settings["train.batch_size"])
        task = Task(settings, data.train, batches, data.start_of_dev(1), 0)
        with contextlib.ExitStack() as stack:
            with unittest.mock.patch.dict(os.environ, _ALLOCATOR):
                peers = {"PyTorch, exact": Remote(Peer, task, False), "PyTorch, tuned": Remote(Peer, task, True)}
            contenders = started(stack, {OURS: Remote(Ours, task), **peers})
            compilations = {name: each.call("warm_up")[1] for name, each in contenders.items()}[OURS]
            seconds = race_training(contenders, len(batches), arguments.rounds)
        step = 1000 * seconds[OURS] / len(batches)
        print(f"{model}: our step takes {step:,.0f} ms, after {max(compilations):.0f} s to compile a shape")
        for name in peers:
            print(f"  {seconds[name] / seconds[OURS]:.2f} times as fast as {name}", flush=True)


if __name__ == "__main__":
    main()
