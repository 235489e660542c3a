"""A grid of 8 `small` members for an epoch of 20,000 SNLI pairs, against a single run: time and memory."""

from collections.abc import Sequence

from benchmarks import corpus
from benchmarks.measuring import run_cold
from rnli_jax.config import grid
from rnli_jax.config.config_dict import as_settings
from rnli_jax.config.files import load_experiment
from rnli_jax.data.inputs import load_inputs
from rnli_jax.data.vectors import open_vectors
from rnli_jax.data.word_featurizer import Vocabulary, encode
from rnli_jax.experiment.memory import Footprint
from rnli_jax.training.block import Block

_CONFIG = "method1:small"
_AXES = {"method.alpha": (0.1, 0.2, 0.4, 0.8), "method.beta": (0.2, 0.8)}


def main(words: Sequence[str] | None = None) -> None:
    arguments = corpus.parser(__doc__).parse_args(words)
    overrides = {"data.vectors": arguments.vectors, "data.max_train": "20000", "train.epochs": "1"}
    settings = as_settings(load_experiment(_CONFIG, overrides).config)
    inputs = load_inputs(settings)
    vocabulary = Vocabulary.build(inputs.train.words, open_vectors(arguments.vectors))
    block = Block([settings], inputs.classes, encode(inputs.train, vocabulary, settings["model.max_length"]))
    footprint, members = Footprint.of(block), len(grid(_AXES))
    predicted = {count: footprint.on_each_device(count, block.layout) / 1e6 for count in (1, members)}

    flags = ["--config", _CONFIG, *(f"--config.{key}={value}" for key, value in overrides.items())]
    sweep = [f"--sweep={key}={','.join(map(str, values))}" for key, values in _AXES.items()]
    before, swept, after = run_cold(*flags), run_cold(*flags, *sweep), run_cold(*flags)
    seconds, megabytes = ((first + last) / 2 for first, last in zip(before, after, strict=True))
    print(f"single: {before.seconds:.0f} s, then {after.seconds:.0f} s; {members} members: {swept.seconds:.0f} s")
    print(f"each member costs {swept.seconds / members / seconds:.2f} of a single run")
    print(f"predicted arrays: {predicted[1]:,.0f} MB and {predicted[members]:,.0f} MB")
    print(f"peak of the process: {before.megabytes:,.0f} MB, {after.megabytes:,.0f} MB and {swept.megabytes:,.0f} MB")
    print(f"the grid adds {swept.megabytes - megabytes:,.0f} MB; predicted {predicted[members] - predicted[1]:,.0f} MB")


if __name__ == "__main__":
    main()
