"""The featurizer interface: everything that the rest of the package knows about a model's inputs."""

import abc
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.inputs import Inputs
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


class FeatureSource(Protocol):
    """The vector file or pretrained model that a featurizer is built from."""

    @property
    def name(self) -> str:
        """The name or absolute path that opens it again."""

    @property
    def checksum(self) -> str:
        """A digest of its contents."""


# Opens the run's source, given the reason to show if that fails. Returns None if the user chose to do without it.
FindSource = Callable[[str], Any]
# Opens a source, given a featurizer's name and the source's name or path.
OpenSource = Callable[[type["Featurizer"], str], FeatureSource]
# Writes a model's parameters into a folder.
WriteCheckpoint = Callable[[Location, Any], None]


class SystemData(NamedTuple):
    """Files that a featurizer needs on each machine. An environment variable says where they are, if not from apt."""

    variable: str
    declined: str  # the variable's value for doing without them
    apt_package: str


def placeholder(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """An array of this shape that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


class Featurizer(abc.ABC):
    """Turns text into the arrays that one kind of model reads. It is stored with the run."""

    name: ClassVar[str]  # as recorded in run.json
    system_data: ClassVar[SystemData | None] = None
    source_key: ClassVar[str] = "data.vectors"  # the config key that names the source

    architecture: Hashable = None  # a pretrained model's hyperparameters, which come from the source
    has_weights: bool = False  # whether training starts from `pretrained_weights`

    @staticmethod
    @abc.abstractmethod
    def open_source(spec: str) -> FeatureSource: ...

    @staticmethod
    @abc.abstractmethod
    def is_path(spec: str) -> bool:
        """Whether a value of `source_key` is a path or URL, rather than a name."""

    @staticmethod
    def split_options(spec: str) -> tuple[str, str]:
        """A value of `source_key` as the name or path, and whatever follows that."""
        return spec, ""

    @classmethod
    @abc.abstractmethod
    def stand_in(cls, spec: str, train: Encoded, max_length: int) -> tuple[Encoded, str]:
        """For `rnli plan`: the shapes that `encode` would give, and what they assume. It must download nothing.

        Args:
            train: The training set as word ids, with no table. `trained_words` is the size of its vocabulary.
        """

    @staticmethod
    def frozen_operations_per_token(spec: str) -> int:
        """The floating-point operations of any frozen layers that come with the source."""
        return 0

    @classmethod
    @abc.abstractmethod
    def build(cls, inputs: Inputs, source: Any) -> Self: ...

    @classmethod
    @abc.abstractmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> Self: ...

    @abc.abstractmethod
    def save(self, folder: Location) -> None:
        """Must write `words.json` last, since that marks the copy as complete."""

    @staticmethod
    def is_saved(folder: Location) -> bool:
        return (folder / "words.json").exists()

    @abc.abstractmethod
    def encode(self, dataset: Dataset, max_length: int, find_source: FindSource) -> Encoded: ...

    def check_settings(self, settings: Settings) -> None:  # noqa: B027 (most suit any)
        """Raises a UserError for a member's settings that do not suit the source."""

    def check_can_train(self) -> None:  # noqa: B027 (most featurizers have nothing to check)
        """Raises a UserError if the user has declined something that training needs."""

    @property
    @abc.abstractmethod
    def trained_words(self) -> Sequence[str]:
        """The word of each row of the model's embedding table."""

    @property
    @abc.abstractmethod
    def text_words(self) -> Sequence[str]:
        """The stored words that came from the run's data."""

    def alphabetical(self) -> Self:
        """A copy with `text_words` sorted, so that their order does not reveal the training text."""
        return self

    def with_trained(self, words: Sequence[str], source: Any) -> Self:
        """A copy with these among `trained_words`, unless the vocabulary is fixed."""
        return self

    def pretrained_weights(self, find_source: FindSource, settings: Settings, classes: Sequence[str]) -> Any:
        """The source's weights that a member trains, as a subtree of the model's parameters."""
        raise NotImplementedError

    @staticmethod
    def freezes(settings: Settings) -> bool:
        """Whether a member reads `frozen_weights`, its word vectors among them, and trains only the rest."""
        return False

    def frozen_weights(self, find_source: FindSource) -> Any:
        """The source's weights, as `WordTable.weights`. Each call gives the same arrays."""
        raise NotImplementedError

    @staticmethod
    def frozen_shapes(architecture: Any) -> Any:
        """Those of `frozen_weights`, for `rnli plan`."""
        raise NotImplementedError

    def with_frozen(self, data: Encoded, settings: Settings, find_source: FindSource) -> Encoded:
        """An encoded set, with any frozen weights that a member reads it through."""
        return data.with_frozen(self.frozen_weights(find_source)) if self.freezes(settings) else data

    def checkpoint_writer(self, settings: Settings, classes: Sequence[str], find_source: FindSource) -> WriteCheckpoint:
        """What writes a member in the layout of `transformers`. Raises a UserError if that cannot hold it."""
        raise UserError(
            f"Its model, {settings['model.name']}, is no transformer. Leave out --format to export a run folder, "
            "which `rnli_jax.load` reads."
        )
