"""A sum of trained word vectors for each sentence (Belinkov et al. 2019, appendix A.2)."""

import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Tokens
from rnli_jax.models.base import PairModel
from rnli_jax.models.embedding import TrainedWords
from rnli_jax.models.products import small_product
from rnli_jax.util.settings import Settings


def word_counts(tokens: Tokens) -> Array:
    """`(batch, words of the batch)`. It does not depend on the weights, so a block's members share it."""
    return jax.vmap(lambda row, weights: jnp.bincount(row, weights, length=len(tokens.words)))(
        tokens.positions, tokens.mask.astype(jnp.float32)
    )


@register("bag")
class Bag(PairModel):
    title = "Bag of words"
    size_key = "model.classifier"
    hypothesis_module = "hypothesis_encoder"
    encodes_apart = pooled = tiny_products = True
    trains_words = True

    def setup(self) -> None:
        self.premise_encoder = TrainedWords(self.words, spread=1.0)
        self.hypothesis_encoder = TrainedWords(self.words, spread=1.0)
        self.classifier = self.new_classifier()

    @staticmethod
    def operations_per_token(settings: Settings) -> float:
        return 100_000  # for 300-wide vectors and a small classifier; it has no `hidden`

    def encode_premise(self, premise: Tokens) -> Array:
        return self._sum(self.premise_encoder, premise)

    def encode_hypothesis(self, hypothesis: Tokens) -> Array:
        return self._sum(self.hypothesis_encoder, hypothesis)

    def _sum(self, encoder: TrainedWords, tokens: Tokens) -> Array:
        return small_product(word_counts(tokens).astype(self.dtype), encoder(self.word_table(), tokens.words).T)

    def pair_features(self, premise: Array, hypothesis: Array) -> Array:
        return jnp.concatenate([premise, hypothesis], axis=-1)
