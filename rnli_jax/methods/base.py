"""What every method offers to the trainer and to the scorer."""

import abc
from collections.abc import Mapping
from typing import ClassVar

from jax import Array

from rnli_jax.data.batching import Batch, Tokens
from rnli_jax.methods.losses import Mean
from rnli_jax.models.base import Encoding, PairModel
from rnli_jax.models.configured import Configured

# A scalar loss, and what to log: for each name a scalar, a value for each row, or what `accuracy` gives.
Loss = tuple[Array, Mapping[str, Mean | Array]]


class Method(Configured):
    """A loss over any model. It is a module so that it can own heads, which its `setup` makes."""

    model: PairModel

    kind = "method"
    # What reports use it as: "baseline", "hypothesis_only" or neither. A subclass does not inherit it.
    role: ClassVar[str] = ""
    # The keys at whose zero it trains as the baseline does, which is worth a warning.
    off_at_zero: ClassVar[tuple[str, ...]] = ()
    # Each head's gradient is clipped alone, so that it affects the model only through the loss, except for these.
    clipped_with_model: ClassVar[tuple[str, ...]] = ()
    # Whether a head's norm also counts the hypothesis encoder's gradient, as in the code of Belinkov et al.
    clips_with_encoder: ClassVar[bool] = False
    reads_premise: ClassVar[bool] = True
    needs_random_premises: ClassVar[bool] = False
    # Whether the same model is first trained with the plain loss, so that `batch.fixed["teacher"]` has its logits.
    needs_teacher: ClassVar[bool] = False

    @staticmethod
    def conflict(model: type[PairModel]) -> str | None:
        """Why it cannot work with a model, if it cannot."""
        return None

    @property
    def fixed_logits(self) -> tuple[str, ...]:
        """What it reads of `Batch.fixed`."""
        return ("teacher",) * self.needs_teacher

    @abc.abstractmethod
    def loss(self, batch: Batch) -> Loss: ...

    def logits(self, batch: Batch) -> Array:
        """The model's own, `(batch, classes)`."""
        return self.model.compare(*self.model.encode_pair(batch.premise, batch.hypothesis))

    def bias_logits(self, hypothesis_vector: Array) -> list[Array]:
        """The logits of each of its heads that see only the hypothesis, for `rnli probe`."""
        return []

    def encode_premise(self, premise: Tokens) -> Encoding:
        return self.model.encode_premise(premise)

    def predict(self, premise: Encoding, hypothesis: Tokens) -> Array:
        """Logits at test time. The premise comes encoded, since one premise serves several pairs."""
        return self.model.compare(premise, self.model.encode_hypothesis(hypothesis))
