"""One side of one of `gpu_check.py`'s races. It prints a line of JSON.

Both sides train in mixed precision, on the same batches of like length, from random weights and word vectors. Ours
makes each batch as it goes, and pads it to its shapes. PyTorch's are on the device beforehand, padded only to their own
longest.
"""

import argparse
import dataclasses
import functools
import itertools
import json
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from rnli_jax.config import defaults
from rnli_jax.config.config_dict import as_settings
from rnli_jax.data.batching import Batcher
from rnli_jax.data.encoding import Encoded, WordTable, table_size
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.data.ragged import Ragged
from rnli_jax.experiment.job import arranged
from rnli_jax.experiment.snapshot import Snapshot
from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.parallel import runtime
from rnli_jax.parallel.mesh import describe_machine
from rnli_jax.plan.corpora import training_corpus
from rnli_jax.training.arguments import hyperparams, zero_sums
from rnli_jax.training.block import Block
from rnli_jax.training.dispatch import Dispatcher
from rnli_jax.util.settings import Settings

# By race: the model, the method and the number of members.
_RACES = {
    "infersent": ("infersent", "method1", 1),
    "sweep": ("infersent", "method1", 8),
    "esim": ("esim", "baseline", 1),
    "bert": ("bert", "baseline", 1),
}
_QUICK = {"model.hidden": 8, "model.max_length": 4, "train.batch_size": 4, "data.max_train": 40}
_QUICK_BERT = BertConfig(hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16)
_ROUNDS = 3


@dataclasses.dataclass(frozen=True)
class Race:
    members: Sequence[Settings]
    train: Encoded
    steps: int
    pairs: str

    @classmethod
    def named(cls, name: str, pairs: str, quick: bool) -> "Race":
        model, method, members = _RACES[name]
        settings = as_settings(defaults("paper", model, method)) | (_QUICK if quick else {})
        settings |= {"data.train": pairs, "model.precision": "bfloat16", "mesh.grid": 1, "mesh.data": 1}
        corpus = training_corpus(settings)
        longest, rows = (
            min(settings["model.max_length"], 60 if model == "bert" else 256),
            np.arange(len(corpus.premises)),
        )
        premises, hypotheses = (side.take(rows, longest) for side in (corpus.premises, corpus.hypotheses))
        rng = np.random.default_rng(0)
        if model == "bert":
            sizes = _QUICK_BERT if quick else BertConfig()
            settings["model.max_length"], words = 128, sizes.vocab_size
            premises, hypotheses = (_as_pieces(side, words) for side in (premises, hypotheses))
            table = WordTable(np.zeros((words, 0), np.float32), np.arange(words, dtype=np.int32))
        else:
            sizes, words = None, corpus.words
            vectors = rng.normal(0, 0.3, (table_size(words), 8 if quick else 300)).astype(np.float32)
            table = WordTable(vectors, np.arange(len(vectors), dtype=np.int32), np.ones(len(vectors), bool))
        labels = rng.integers(3, size=len(rows), dtype=np.int8)
        train = Encoded(corpus.name, premises, hypotheses, labels, corpus.classes, table, 100.0, words, sizes)
        steps = min(2 if quick else 100, math.ceil(len(train) / settings["train.batch_size"]))
        return cls([{**settings, "seed": seed} for seed in range(members)], train, steps, corpus.describe())


def _as_pieces(side: Ragged, pieces: int) -> Ragged:
    """A piece for each token, and two more for `[CLS]` and `[SEP]`."""
    return Ragged.from_lengths(np.resize(side.values % pieces, (side.lengths + 2).sum()), side.lengths + 2)


def _timed(run: Callable[[], object], race: Race) -> dict[str, Any]:
    """`run` takes all the steps, and waits for them. The first time, it also compiles."""
    seconds = []
    for _ in range(1 + _ROUNDS):
        started = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - started)
    first, *rest = seconds
    return {"ms_per_step": 1000 * float(np.median(rest)) / race.steps, "warm_up_seconds": first, "pairs": race.pairs}


def ours(race: Race) -> dict[str, Any]:
    """As the training loop does it."""
    with runtime.tuned_for(race.members):
        (block,) = arranged(Block(race.members, THREE_WAY, race.train), splits=False)
        state, hparams, dispatcher = (
            Snapshot.fresh(block).state,
            hyperparams(block),
            Dispatcher(block),
        )
        sums, epoch = zero_sums(block), block.batcher.epoch_rows(0)[: race.steps]

        def run() -> None:
            nonlocal state, sums
            batches = map(block.batcher.batch, epoch, itertools.count())
            while some := list(itertools.islice(batches, dispatcher.most_steps)):
                previous = sums
                state, sums = dispatcher.run(state, previous, hparams, some)
                jax.block_until_ready(previous)
            if state.diverged.any():
                raise RuntimeError("A member diverged.")

        return {
            **_timed(run, race),
            "machine": describe_machine(),
            "jax": jax.__version__,
            "members": len(race.members),
            "in_turn": block.in_turn and len(race.members) > 1,
            "steps_a_dispatch": dispatcher.most_steps,
            "peak_bytes": (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use"),
        }


def gradients(race: Race) -> dict[str, Any]:
    """How far the gradient of one batch in bfloat16 is from that in float32, over the norm of the latter."""
    exact, mixed = (
        Block([{**race.members[0], "model.precision": precision}], THREE_WAY, race.train)
        for precision in ("float32", "bfloat16")
    )
    own = jax.tree.map(lambda leaf: leaf[0], (Snapshot.fresh(exact).state, hyperparams(exact)))
    losses, _, found = zip(
        *(
            jax.jit(block.learner.gradients)(*own, next(exact.batcher.batches()), exact.table)
            for block in (exact, mixed)
        ),
        strict=True,
    )
    first, second = (np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(each)]) for each in found)
    error = np.linalg.norm(second - first) / np.linalg.norm(first)
    return {"relative_error": float(error), "float32_loss": float(losses[0]), "bfloat16_loss": float(losses[1])}


def pytorch(race: Race, compiled: bool = False) -> dict[str, Any]:
    """cuDNN's LSTM or SDPA, under autocast, with a fused optimizer. cuDNN cannot batch members, so they take turns."""
    import torch

    from benchmarks import torch_bert, torch_infersent, torch_models

    device, settings, train = "cuda" if torch.cuda.is_available() else "cpu", race.members[0], race.train
    torch.set_float32_matmul_precision("high")
    autocast = device == "cuda"  # PyTorch has no bfloat16 LSTM for some CPUs

    def new_step() -> Callable[..., None]:
        if settings["model.name"] == "infersent":
            method = torch_infersent.Method1(train.table.vectors, settings["model.hidden"], tuned=True).to(device)
            return functools.partial(method.step, settings=settings, autocast=autocast)
        if settings["model.name"] == "bert":
            peer: torch_models.Trained = torch_bert.Bert(train.architecture, settings).to(device)
        else:
            vectors = train.table.vectors[: train.trained_words]
            peer = torch_models.ESIM(vectors, settings, tuned=True, sparse=False).to(device)
        if compiled:  # a CPU has no use for the kernels, which take long to make
            peer.compile(dynamic=True, backend="inductor" if device == "cuda" else "eager")
        optimizers = peer.optimizers()
        return functools.partial(peer.step, optimizers, autocast=autocast)

    batcher = Batcher(train.premises, train.hypotheses, train.labels, batch_size=settings["train.batch_size"], seed=0)
    sides = torch_bert.sides if settings["model.name"] == "bert" else torch_infersent.sides
    batches = [
        (*sides(train, rows, device), torch.tensor(train.labels[rows], dtype=torch.long, device=device))
        for rows in batcher.epoch_rows(0)[: race.steps]
    ]
    steps = [new_step() for _ in race.members]

    def run() -> None:
        for batch, step in itertools.product(batches, steps):
            step(*batch)
        if device == "cuda":
            torch.cuda.synchronize()

    machine = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    return {**_timed(run, race), "machine": machine, "torch": torch.__version__}


def main(words: Sequence[str] | None = None) -> None:
    sides: dict[str, Callable[[Race], dict[str, Any]]] = {
        "ours": ours,
        "gradients": gradients,
        "pytorch": pytorch,
        "compiled": lambda race: pytorch(race, compiled=True),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", choices=_RACES)
    parser.add_argument("side", choices=sides)
    parser.add_argument("--pairs", default="snli:train")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args(words)
    print(json.dumps(sides[arguments.side](Race.named(arguments.race, arguments.pairs, arguments.quick))))


if __name__ == "__main__":
    main()
