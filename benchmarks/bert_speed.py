"""Training steps of BERT-base on real SNLI, in float32 and bfloat16, against `transformers` in float32.

    python -m benchmarks.bert_speed [--pretrained NAME] [--batches 4] [--rounds 2]

All start from the same checkpoint and take turns on the same batches of 32 pairs of like length, with dropout,
clipping and Adam with decoupled decay. PyTorch's are padded only to their own longest pair, and its AdamW is fused.
They share a process, and so the allocator settings that `rnli_jax.train` makes.
"""

import argparse
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from benchmarks.speed import OURS, typical_batches
from rnli_jax.config import defaults
from rnli_jax.config.config_dict import as_settings
from rnli_jax.data import splits
from rnli_jax.data.inputs import Inputs, load_labelled
from rnli_jax.data.pairs import Pairs
from rnli_jax.experiment.snapshot import Snapshot
from rnli_jax.experiment.warm_start import with_pretrained
from rnli_jax.models.bert.featurizer import BertFeaturizer
from rnli_jax.parallel import runtime
from rnli_jax.training.arguments import hyperparams, zero_sums
from rnli_jax.training.block import Block
from rnli_jax.util.settings import Settings
from rnli_jax.util.tables import table

MIXED, THEIRS = f"{OURS}, bfloat16", "transformers"
_SAMPLE = 50_000  # pairs: enough for the lengths and shapes of a real epoch, and quick to tokenize

# Trains on the batch of the given number, and returns once that is done.
Step = Callable[[int], None]
Batches = Sequence[NDArray[np.intp]]


def our_step(block: Block, pretrained: object, batches: Batches) -> Step:
    """The program and batches that `rnli train` uses."""
    state = Snapshot.fresh(block, lambda fresh: with_pretrained(fresh, pretrained)).state
    hparams = hyperparams(block)
    sums, padded = zero_sums(block), [block.batcher.batch(rows, 0) for rows in batches]

    def step(index: int) -> None:
        nonlocal state
        state, _ = jax.block_until_ready(block.program.step(state, sums, hparams, padded[index], block.table))
        assert not state.diverged.any()

    return step


def their_step(settings: Settings, pairs: Pairs, batches: Batches) -> Step:
    name = settings["model.pretrained"]
    tokenizer = transformers.BertTokenizer.from_pretrained(name)
    model = transformers.BertForSequenceClassification.from_pretrained(name, num_labels=3)
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), settings["train.learning_rate"], eps=1e-6, fused=True)
    options = {"padding": True, "truncation": True, "max_length": settings["model.max_length"], "return_tensors": "pt"}
    inputs = [
        tokenizer([pairs.premises[row] for row in rows], [pairs.hypotheses[row] for row in rows], **options)
        for rows in batches
    ]

    def step(index: int) -> None:
        model(**inputs[index], labels=torch.tensor(pairs.labels[batches[index]]).long()).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), settings["train.clip_norm"])
        optimizer.step()
        optimizer.zero_grad()

    return step


def timed(step: Step, index: int) -> float:
    time.sleep(0.05)  # until the last contender's threads have stopped spinning
    started = time.perf_counter()
    step(index)
    return time.perf_counter() - started


def main(words: Sequence[str] | None = None) -> None:
    settings = as_settings(defaults("paper", "bert")) | {"mesh.grid": 1, "mesh.data": 1}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", default="snli:train")
    parser.add_argument("--pretrained", default=settings["model.pretrained"])
    parser.add_argument("--batches", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args(words)
    settings["model.pretrained"] = arguments.pretrained
    transformers.logging.set_verbosity_error()
    with runtime.tuned_for([settings]):
        race(settings, arguments)


def race(settings: Settings, arguments: argparse.Namespace) -> None:
    dataset = splits.sample(load_labelled(arguments.pairs), _SAMPLE, seed=0)
    source = BertFeaturizer.open_source(arguments.pretrained)
    inputs = Inputs(dataset, dataset, [], [])
    featurizer = BertFeaturizer.build(inputs, source)
    train = featurizer.encode(dataset, settings["model.max_length"], lambda _: source)
    batches = typical_batches(train, arguments.batches, settings["train.batch_size"])
    weights = featurizer.pretrained_weights(lambda _: source, settings, inputs.classes)
    steps = {
        name: our_step(Block([{**settings, "model.precision": precision}], inputs.classes, train), weights, batches)
        for name, precision in ((OURS, "float32"), (MIXED, "bfloat16"))
    }
    steps[THEIRS] = their_step(settings, dataset.pairs, batches)

    # The first round compiles and allocates, and is not counted.
    first, *rounds = (
        [[timed(step, index) for step in steps.values()] for index in range(len(batches))]
        for _ in range(1 + arguments.rounds)
    )
    by_batch = np.median(rounds, axis=0)  # (batch, contender)
    lengths = [(train.premises.lengths[rows] + train.hypotheses.lengths[rows]).mean() - 1 for rows in batches]
    names = [*(f"{length:.0f} tokens a pair" for length in lengths), "mean"]
    lines = [
        [name, *(f"{1000 * each:,.0f}" for each in own), f"{own[2] / own[0]:.2f}x", f"{own[0] / own[1]:.2f}x"]
        for name, own in zip(names, [*by_batch, by_batch.mean(0)], strict=True)
    ]
    print(table(["batch, in ms", *steps, f"ours against {THEIRS}", "bfloat16 against float32"], lines))
    print(f"compiling a shape took up to {(np.array(first) - by_batch)[:, 0].max():.0f} s")


if __name__ == "__main__":
    main()
