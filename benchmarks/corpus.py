"""The real data and the settings that the training benchmarks share."""

import argparse
from typing import Any, NamedTuple

import numpy as np

from rnli_jax.config.config_dict import as_settings
from rnli_jax.config.files import load_experiment
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.vectors import open_vectors
from rnli_jax.data.word_featurizer import Vocabulary, encode

_MAX_LENGTH = 256


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("--corpus", default="snli")
    result.add_argument("--vectors", default="glove.840B.300d")
    return result


def method1_settings(preset: str) -> dict[str, Any]:
    """On one device, which is all that PyTorch is given."""
    return as_settings(load_experiment(f"method1:{preset}", {"mesh.grid": "1", "mesh.data": "1"}).config)


class Corpus(NamedTuple):
    train: Encoded
    dev: Dataset
    vocabulary: Vocabulary

    @classmethod
    def load(cls, arguments: argparse.Namespace) -> "Corpus":
        train, dev = (load_labelled(f"{arguments.corpus}:{split}") for split in ("train", "dev"))
        vocabulary = Vocabulary.build(train.words, open_vectors(arguments.vectors), dev.words)
        return cls(encode(train, vocabulary, _MAX_LENGTH), dev, vocabulary)

    def start_of_dev(self, pairs: int) -> Encoded:
        """The first pairs rather than a sample, since a sample would part the hypotheses of a premise."""
        return encode(self.dev.take(np.arange(min(pairs, len(self.dev)))), self.vocabulary, _MAX_LENGTH)
