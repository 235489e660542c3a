"""What each member of a sweep over an encoder's top layers costs, against one full fine-tuning.

    python -m benchmarks.cheap_tuning [--pretrained NAME] [--members 8] [--layers 2] [--rank 8]

All are the steps that `rnli train` takes, arranged as it arranges them, on the same batches of 32 pairs of like length.
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

from benchmarks.bert_speed import our_step
from benchmarks.speed import typical_batches
from rnli_jax.config import defaults
from rnli_jax.config.config_dict import as_settings
from rnli_jax.data import splits
from rnli_jax.data.inputs import Inputs, load_labelled
from rnli_jax.experiment.job import arranged
from rnli_jax.models.bert.featurizer import BertFeaturizer
from rnli_jax.parallel import runtime
from rnli_jax.parallel.capacity import MB, size_of
from rnli_jax.training.block import Block
from rnli_jax.util.settings import Settings
from rnli_jax.util.tables import table

_SAMPLE = 20_000  # pairs: enough for the lengths and shapes of a real epoch, and quick to tokenize


def race(settings: Settings, arguments: argparse.Namespace) -> None:
    dataset = splits.sample(load_labelled(arguments.pairs), _SAMPLE, seed=0)
    source, inputs = BertFeaturizer.open_source(arguments.pretrained), Inputs(dataset, dataset, [], [])
    featurizer = BertFeaturizer.build(inputs, source)
    train = featurizer.encode(dataset, settings["model.max_length"], lambda _: source)
    batches = typical_batches(train, arguments.batches, settings["train.batch_size"])

    top = {**settings, "model.train_layers": arguments.layers}
    sweeps: dict[str, list[Settings]] = {
        "everything": [settings],
        f"top {arguments.layers} layers": [top] * arguments.members,
    }
    if arguments.rank:
        sweeps[f"adapters of rank {arguments.rank} on those"] = [
            {**top, "model.lora_rank": arguments.rank}
        ] * arguments.members
    blocks, steps = [], []
    for members in sweeps.values():
        data = featurizer.with_frozen(train, members[0], lambda _: source)
        seeded = [{**each, "seed": seed} for seed, each in enumerate(members)]
        blocks += arranged(Block(seeded, inputs.classes, data), splits=False)
        weights = featurizer.pretrained_weights(lambda _: source, members[0], inputs.classes)
        steps.append(our_step(blocks[-1], weights, batches))

    clock = time.process_time if arguments.cpu_time else time.perf_counter
    seconds = np.empty((1 + arguments.rounds, len(batches), len(steps)))
    for turn, batch, contender in np.ndindex(seconds.shape):
        started = clock()
        steps[contender](batch)
        seconds[turn, batch, contender] = (clock() - started) / len(blocks[contender].members)
    each = np.median(seconds[1:], axis=0).mean(axis=0)  # the first round compiles and allocates
    lines = [
        [
            name,
            str(len(block.members)),
            f"{1000 * own:,.0f}",
            f"{own / each[0]:.2f}",
            f"{size_of(block.shapes.state) / MB:,.0f}",
        ]
        for name, block, own in zip(sweeps, blocks, each, strict=True)
    ]
    print(table(["trained", "members", "ms a step for each", "of a full fine-tuning", "MB of state for each"], lines))


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", default="mnli:train")
    parser.add_argument("--pretrained", default="distilbert/distilroberta-base")
    parser.add_argument("--members", type=int, default=8)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--rank", type=int, default=8, help="0 leaves the adapters out")
    parser.add_argument("--batches", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a busy machine")
    arguments = parser.parse_args(words)
    changes = {"model.pretrained": arguments.pretrained, "mesh.grid": 1, "mesh.data": 1}
    settings = as_settings(defaults("paper", "transformer")) | changes
    with runtime.tuned_for([settings]):
        race(settings, arguments)


if __name__ == "__main__":
    main()
