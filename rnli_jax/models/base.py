"""What every model offers to the methods."""

import abc
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rnli_jax.data.batching import Tokens
from rnli_jax.data.encoding import WordTable
from rnli_jax.data.featurizer import Featurizer
from rnli_jax.data.word_featurizer import WordFeaturizer
from rnli_jax.models.configured import Configured
from rnli_jax.models.embedding import TrainedWords
from rnli_jax.models.layers import Classifier
from rnli_jax.util.settings import Settings

# Whatever a model keeps of a batch of sentences: any pytree whose leaves are scalars or lead with the batch axis.
Encoding = Any


class Joining(NamedTuple):
    """How a scoring batch's pairs fit: each run of so many `pairs`, joined end to end, is within `width` tokens."""

    width: int
    pairs: int = 1


def frozen_variables(table: WordTable, joining: Joining | None = None) -> dict[str, Any]:
    """The variables that hand a data set's word vectors to a method's model, apart from the weights."""
    return {"frozen": {"model": {**table._asdict(), "joining": joining}}}


class PairModel(Configured):
    """Turns token ids into encodings and logits. It knows nothing of losses.

    Its `setup` must make `self.classifier = self.new_classifier()`. Every default below is the safe one.

    Attributes:
        classes: The number of labels.
        words: How many words the training set has, if the model trains their vectors.
        architecture: The sizes of a pretrained model, from its featurizer.
    """

    classes: int
    words: int = 0
    architecture: Any = None

    kind = "model"
    # The pip extra that its featurizer needs.
    extra: ClassVar[str] = ""
    # The key that gives its size, for reports.
    size_key: ClassVar[str] = "model.hidden"
    # Those of its untraced keys that may differ from the run that `train.init_from` names.
    tunable_keys: ClassVar[tuple[str, ...]] = ()
    # If so, its `setup` must make `self.embedding = self.new_embedding()`.
    trains_words: ClassVar[bool] = False
    # Whether each sentence has passed through the encoder before the two meet, as Method 2 requires.
    encodes_apart: ClassVar[bool] = False
    # Whether an encoding has one size however long its sentence is. Scoring then encodes each premise only once.
    pooled: ClassVar[bool] = False
    # Whether its products are too small for XLA to share among a CPU's cores.
    tiny_products: ClassVar[bool] = False
    drops_before_output: ClassVar[bool] = True
    # The submodule whose gradient counts in an adversary's norm. By default, all but the classifier.
    hypothesis_module: ClassVar[str | None] = None

    @staticmethod
    def featurizer() -> type[Featurizer]:
        """What turns text into its token ids."""
        return WordFeaturizer

    @staticmethod
    def operations_per_token(settings: Settings) -> float:
        """Roughly what a training step costs for each token, to warn of a long run on a CPU. Zero if not known."""
        return 0

    @staticmethod
    def schedules_by_width(settings: Settings) -> Mapping[float, Settings]:
        """Values to take in place of the preset's, for a pretrained encoder of at most each width."""
        return {}

    @abc.abstractmethod
    def encode_premise(self, premise: Tokens) -> Encoding: ...

    @abc.abstractmethod
    def encode_hypothesis(self, hypothesis: Tokens) -> Encoding: ...

    @abc.abstractmethod
    def pair_features(self, premise: Encoding, hypothesis: Encoding) -> Array:
        """One float32 vector for each pair, for the classifier."""

    def encode_pair(self, premise: Tokens, hypothesis: Tokens) -> Sequence[Encoding]:
        """Both encodings. A model may override it to encode the two side by side."""
        return self.encode_premise(premise), self.encode_hypothesis(hypothesis)

    def compare(self, premise: Encoding, hypothesis: Encoding) -> Array:
        """Logits, `(batch, classes)`."""
        return self.classifier(self.pair_features(premise, hypothesis))

    def hypothesis_vector(self, hypothesis: Encoding) -> Array:
        """One float32 vector for each hypothesis, for the heads that do not see the premise."""
        return hypothesis

    @nn.nowrap
    def adjust_initial(self, params: Any) -> Any:
        """Changes the freshly drawn weights before training starts."""
        return params

    @nn.nowrap
    def joined_lengths(self, premises: NDArray[np.int32], hypotheses: NDArray[np.int32]) -> NDArray[np.int32] | None:
        """If it reads a pair as one sequence, the lengths of those. Scoring then batches the pairs by them."""
        return None

    @property
    def packs_pairs(self) -> bool:
        """Whether it can read several joined pairs as one sequence, which leaves scoring almost no padding."""
        return False

    def joining(self) -> Joining | None:
        """That of the batch, in scoring, for a model with `joined_lengths`."""
        return self.get_variable("frozen", "joining")

    def word_table(self) -> WordTable:
        return WordTable(*(self.get_variable("frozen", field) for field in WordTable._fields))

    def word_vectors(self, tokens: Tokens) -> Array:
        """`(distinct words, features)`. Indexed by `tokens.positions`, they are `(batch, width, features)`."""
        table = self.word_table()
        return self.embedding(table, tokens.words) if self.trains_words else table.vectors[tokens.words]

    @property
    def dtype(self) -> jnp.dtype:
        """Of activations, and of the operands of products. Weights, sums, cell states and norms are float32."""
        return jnp.dtype(jnp.bfloat16 if self.config.precision == "bfloat16" else jnp.float32)

    @nn.nowrap
    def precision(self) -> AbstractContextManager[Any]:
        """The context in which to trace the model, gradients included. It says how to multiply float32 operands."""
        return jax.default_matmul_precision("float32" if self.config.precision == "float32" else "default")

    @nn.nowrap
    def new_embedding(self) -> nn.Module:
        return TrainedWords(self.words)

    @nn.nowrap
    def new_classifier(self, *, starts_uniform: bool = False) -> Classifier:
        """A classifier of the configured shape, for the model itself or for a method's own head."""
        shape = (self.config.classifier, self.classes, self.config.activation)
        return Classifier(
            *shape, self.config.dropout, self.drops_before_output, starts_uniform, self.dtype, parent=None
        )


class SharedEncoder(PairModel):
    """A model that encodes each sentence alone, with the same weights."""

    encodes_apart = True

    @abc.abstractmethod
    def encode(self, sides: Sequence[Tokens]) -> list[Encoding]:
        """One or both sides of a batch. They come together so that a model may run them side by side."""

    def encode_premise(self, premise: Tokens) -> Encoding:
        return self.encode([premise])[0]

    def encode_hypothesis(self, hypothesis: Tokens) -> Encoding:
        return self.encode([hypothesis])[0]

    def encode_pair(self, premise: Tokens, hypothesis: Tokens) -> Sequence[Encoding]:
        return self.encode([premise, hypothesis])
