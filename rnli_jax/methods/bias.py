"""Bias models, which `method.bias` names. One either trains beside the model, or is fitted first and then fixed."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from jax import Array
from numpy.typing import NDArray

from rnli_jax.config.components import PRESETS
from rnli_jax.data.batching import Batch
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.labels import class_map, to_classes
from rnli_jax.models.configured import Configured
from rnli_jax.models.layers import Classifier
from rnli_jax.util.settings import Settings

Logits = NDArray[np.floating]


class Bias(Configured):
    """What both kinds declare."""

    kind = "bias model"
    # The keys at whose zero it says nothing.
    off_at_zero: ClassVar[tuple[str, ...]] = ()
    # Whether it serves every `method.bias` that is a path.
    reads_file: ClassVar[bool] = False


class BiasModel(Bias):
    """A classifier that sees only a shortcut, and trains beside each member on `beta * CE(b)`."""

    classifier: Classifier

    off_at_zero = ("method.beta",)

    @abc.abstractmethod
    def features(self, batch: Batch, hypothesis_vector: Array) -> Array:
        """All that it may see of each pair, `(batch, features)`. The vector is the model's, without a gradient."""

    def __call__(self, batch: Batch, hypothesis_vector: Array) -> Array:
        return self.classifier(self.features(batch, hypothesis_vector))

    def bias_logits(self, hypothesis_vector: Array) -> list[Array]:
        """Its logits, if the vector is all that it needs."""
        return []


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingSet:
    """All that a fixed bias model is given. It has no pair of any scored set.

    Attributes:
        spec: The value of `data.train`, of which `dataset` may be a part.
        learn: Given settings, trains that model on these pairs with the plain loss, and returns its logits for them.
    """

    dataset: Dataset
    classes: Sequence[str]
    spec: str
    learn: Callable[[Settings], Logits]

    @property
    def premises(self) -> Sequence[str]:
        return self.dataset.pairs.premises

    @property
    def hypotheses(self) -> Sequence[str]:
        return self.dataset.pairs.hypotheses

    @property
    def labels(self) -> NDArray[np.int32]:
        """Indices into `classes`, as in a `Batch`."""
        return to_classes(self.dataset, self.classes)


class FixedBiasModel(Bias):
    """It is fitted once, before training. The run stores its logits, and all members share them."""

    presets = {preset: {"method.beta": 0.0} for preset in PRESETS}  # it has no loss to weight

    @abc.abstractmethod
    def fit(self, train: TrainingSet) -> Logits:
        """The logits or log-probabilities of each training pair, `(pairs, classes)`."""


def spread(log_probabilities: Logits, coarse: Sequence[str], classes: Sequence[str]) -> Logits:
    """From `coarse` classes to `classes`. Neutral and contradiction each get half of `not_entailment`."""
    columns = class_map(classes, coarse)
    return log_probabilities[:, columns] - np.log(np.bincount(columns)[columns])
