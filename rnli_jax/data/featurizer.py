"""What every featurizer offers to a run."""

import abc
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Protocol, Self

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.inputs import Inputs
from rnli_jax.storage import Location


class FeatureSource(Protocol):
    """An outside resource that a featurizer is built from, such as a vector file or a pretrained model.

    Attributes:
        name: What opens it again, from any folder.
        checksum: A digest of its contents, wherever they are.
    """

    @property
    def name(self) -> str: ...

    @property
    def checksum(self) -> str: ...


# Given a sentence that says why it is needed, this opens the run's source. None means that the user has chosen to
# go on without it.
FindSource = Callable[[str], Any]
# Opens the source of a kind of featurizer, given that kind's name and where the source is.
OpenSource = Callable[[str, str], FeatureSource]


class Featurizer(abc.ABC):
    """All that a run knows of words. It turns text into what one kind of model reads, and is stored with the run."""

    # What run.json calls this featurizer.
    name: ClassVar[str]
    # The pip extra that it needs, if any.
    extra: ClassVar[str] = ""
    # The config key that names the source.
    source_key: ClassVar[str] = "data.vectors"

    @staticmethod
    @abc.abstractmethod
    def open_source(spec: str) -> FeatureSource: ...

    @classmethod
    @abc.abstractmethod
    def build(cls, inputs: Inputs, source: Any) -> Self: ...

    @classmethod
    @abc.abstractmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> Self: ...

    def alphabetical(self) -> Self:
        """With any words that came from the data in an order that shows nothing of its text."""
        return self

    @abc.abstractmethod
    def save(self, folder: Location) -> None:
        """It must write `words.json` last."""

    @staticmethod
    def is_saved(folder: Location) -> bool:
        return (folder / "words.json").exists()

    @abc.abstractmethod
    def encode(self, dataset: Dataset, max_length: int, find_source: FindSource) -> Encoded: ...

    def check_can_train(self) -> None:  # noqa: B027 (most featurizers have nothing to check)
        """Refuses a way of going on without a resource that is good enough for scoring, but not for training."""

    @property
    @abc.abstractmethod
    def trained_words(self) -> Sequence[str]:
        """The word of each row of a table of trained vectors."""

    @property
    def text_words(self) -> Sequence[str]:
        """The stored words that came from the run's data."""
        return ()

    def with_trained(self, words: Sequence[str], source: Any) -> Self:
        """With a trained vector for these words too, if which words have one depends on the data."""
        return self

    @property
    def architecture(self) -> Hashable:
        """The sizes of a pretrained model, which its source decides rather than the config."""
        return None

    @property
    def has_weights(self) -> bool:
        """Whether training starts from some of the source's weights."""
        return False

    def pretrained_weights(self, find_source: FindSource) -> Any:
        """Those weights, as a part of the tree of the model's own."""
        raise NotImplementedError
