"""Matching a set's labels to a model's classes, by name. Only NLI's labels can be folded to two classes."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.label_names import NLI_LABELS, class_indices, is_nli
from rnli_jax.data.pairs import TWO_WAY_NEUTRAL, label_counts, quoted_labels
from rnli_jax.util.errors import UserError

THREE_WAY = ("entailment", "neutral", "contradiction")
TWO_WAY = ("entailment", "not_entailment")
# A three-way model's target for a not_entailment pair: either neutral or contradiction.
NOT_ENTAILED = -1


class Labelled(Protocol):
    """`Pairs`, `Dataset` or `Encoded`, whose `labels` are indices into `label_names`."""

    @property
    def name(self) -> str: ...
    @property
    def labels(self) -> NDArray[np.int8]: ...
    @property
    def label_names(self) -> tuple[str, ...]: ...


def with_two_way_neutral(dataset: Dataset, name: str) -> Dataset:
    """Gives the label `name` to the pairs that a two-way set calls neutral."""
    if not (tagged := dataset.pairs.tags.get(TWO_WAY_NEUTRAL)) or not is_nli(dataset.label_names):
        return dataset
    labels = np.where(list(map(bool, tagged)), np.int8(NLI_LABELS.index(name)), dataset.labels)
    return dataclasses.replace(dataset, pairs=dataclasses.replace(dataset.pairs, labels=labels))


def label_space(data: Labelled) -> tuple[str, ...]:
    """The classes that a set tells apart. An NLI set is two-way if any pair is `not_entailment`."""
    if not is_nli(data.label_names):
        return data.label_names
    return TWO_WAY if "not_entailment" in label_counts(data.labels, data.label_names) else THREE_WAY


def model_classes(train: Labelled) -> tuple[str, ...]:
    """The classes of a model trained on a set. For NLI, three-way if any pair is neutral or contradiction."""
    is_fine_grained = label_counts(train.labels, train.label_names).keys() & THREE_WAY[1:]
    return THREE_WAY if is_nli(train.label_names) and is_fine_grained else label_space(train)


def check_labels(classes: Sequence[str], data: Labelled, advice: str = "Score on another set") -> None:
    """Refuses a set that has a label which the model lacks."""
    names = label_counts(data.labels, data.label_names)
    if not (is_nli(data.label_names) if is_nli(classes) else -1 not in class_indices(names, classes)):
        raise UserError(
            f"{data.name} has the labels {quoted_labels(names)}, but the model's are {quoted_labels(classes)}. "
            f"{advice}, or rename its labels after its name, as in :labels=OLD=NEW."
        )


def scoring_space(classes: Sequence[str], data: Labelled) -> tuple[str, ...]:
    """The classes in which a model is scored on a set: its own, or two-way if either is two-way NLI."""
    check_labels(classes, data)
    return label_space(data) if set(classes) == set(THREE_WAY) else tuple(classes)


def class_map(names: Collection[str], space: Sequence[str]) -> NDArray[np.int32]:
    """The index in `space` of each name, with NLI's labels folded. Three-way, `not_entailment` is `NOT_ENTAILED`."""
    indices = np.array(class_indices(names, space), np.int32)
    return np.where(indices < 0, TWO_WAY.index("not_entailment") if tuple(space) == TWO_WAY else NOT_ENTAILED, indices)


def to_classes(data: Labelled, space: Sequence[str]) -> NDArray[np.int32]:
    """Each pair's label as an index into `space`."""
    return class_map(data.label_names, space)[data.labels]


def unlearned(trained: Collection[str], scored: Labelled) -> list[str]:
    """The classes of a scored set that are not among the `trained` labels. NLI is compared two-way if either is."""
    space = label_space(scored)
    if is_nli(space) and "not_entailment" in trained and not set(trained) & set(THREE_WAY[1:]):
        space = TWO_WAY
    return [space[index] for index in np.setdiff1d(to_classes(scored, space), class_map(trained, space))]
