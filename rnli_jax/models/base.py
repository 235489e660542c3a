"""What every model offers to the methods."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import FrozenConfigDict

from rnli_jax.data.batching import Tokens
from rnli_jax.data.encoding import WordTable
from rnli_jax.models.layers import Classifier

# Whatever a model keeps of a batch of sentences: any pytree whose leaves are scalars or lead with the batch axis.
Encoding = Any


def frozen_variables(table: WordTable) -> dict[str, Any]:
    """The variables that hand a data set's word vectors to a method's model, apart from the weights."""
    return {"frozen": {"model": table._asdict()}}


class PairModel(nn.Module):
    """Turns token ids into encodings and logits. It knows nothing of losses.

    Attributes:
        config: The `model` section of the config.
        classes: The number of labels.
        words: How many words the training set has, if the model trains their vectors.
        architecture: The sizes of a pretrained model, from its featurizer.
    """

    config: FrozenConfigDict
    classes: int
    words: int = 0
    architecture: Any = None

    # How its text is read: a name in `rnli_jax.models.featurizers`.
    featurizer: ClassVar[str] = "words"
    trains_words: ClassVar[bool] = False
    # The size of the vectors that words with no pretrained one start from: about that of GloVe's own numbers.
    word_spread: ClassVar[float] = 0.3
    # Whether an encoding has one size however long its sentence is.
    pooled: ClassVar[bool] = True
    drops_before_output: ClassVar[bool] = True
    # The submodule whose gradient is clipped together with an adversary's.
    hypothesis_module: ClassVar[str] = "hypothesis_encoder"

    @staticmethod
    def operations_per_token(hidden: int) -> float:
        """Roughly what a training step costs for each token, forward and backward, for time estimates."""
        raise NotImplementedError

    def encode_premise(self, premise: Tokens) -> Encoding:
        raise NotImplementedError

    def encode_hypothesis(self, hypothesis: Tokens) -> Encoding:
        raise NotImplementedError

    def encode_pair(self, premise: Tokens, hypothesis: Tokens) -> Sequence[Encoding]:
        """Both encodings. A model may override it to encode the two side by side."""
        return self.encode_premise(premise), self.encode_hypothesis(hypothesis)

    def pair_features(self, premise: Encoding, hypothesis: Encoding) -> Array:
        """One float32 vector for each pair, for the `classifier` that every model makes in its `setup`."""
        raise NotImplementedError

    def compare(self, premise: Encoding, hypothesis: Encoding) -> Array:
        """Logits, `(batch, classes)`."""
        return self.classifier(self.pair_features(premise, hypothesis))

    def hypothesis_vector(self, hypothesis: Encoding) -> Array:
        """One float32 vector for each hypothesis, for the heads that do not see the premise."""
        return hypothesis

    @nn.nowrap
    def start_from(self, params: Any) -> Any:
        """A last word on the freshly drawn weights, before training starts."""
        return params

    def word_table(self) -> WordTable:
        return WordTable(*(self.get_variable("frozen", field) for field in WordTable._fields))

    def word_vectors(self, tokens: Tokens) -> Array:
        return self.word_table().vectors[tokens.words]

    @property
    def dtype(self) -> jnp.dtype:
        """Of activations, and of the operands of products. Weights, sums, cell states and norms are float32."""
        return jnp.dtype(jnp.bfloat16 if self.config.precision == "bfloat16" else jnp.float32)

    @nn.nowrap
    def precision(self) -> AbstractContextManager[Any]:
        """The context in which to trace the model, gradients included. It says how to multiply float32 operands."""
        return jax.default_matmul_precision("float32" if self.config.precision == "float32" else "default")

    @nn.nowrap
    def new_classifier(self, *, starts_uniform: bool = False) -> Classifier:
        """A classifier of the configured shape, for the model itself or for a method's own head."""
        shape = (self.config.classifier, self.classes, self.config.activation)
        return Classifier(
            *shape, self.config.dropout, self.drops_before_output, starts_uniform, self.dtype, parent=None
        )


class SharedEncoder(PairModel):
    """A model that encodes both sentences with the same weights."""

    hypothesis_module = "encoder"

    def encode(self, sides: Sequence[Tokens]) -> list[Encoding]:
        """One or both sides of a batch."""
        raise NotImplementedError

    def encode_premise(self, premise: Tokens) -> Encoding:
        return self.encode([premise])[0]

    def encode_hypothesis(self, hypothesis: Tokens) -> Encoding:
        return self.encode([hypothesis])[0]

    def encode_pair(self, premise: Tokens, hypothesis: Tokens) -> Sequence[Encoding]:
        return self.encode([premise, hypothesis])
