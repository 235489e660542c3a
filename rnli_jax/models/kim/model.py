"""KIM (Chen et al. 2018): ESIM, with the relations that WordNet knows between the two sentences' words."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.config.key import Key
from rnli_jax.data.featurizer import Featurizer
from rnli_jax.models.esim import ESIM, Sentences, attention, mean_and_max, similarities
from rnli_jax.models.kim.relations import relations


class WeightedPooling(nn.Module):
    """A mean of time-major states, in which each place's weight depends on what is known of its word."""

    @nn.compact
    def __call__(self, states: Array, knowledge: Array, mask: Array) -> Array:
        # Knowledge is never negative, so with these starts the ReLU is open wherever there is any.
        features = knowledge.shape[-1]
        kernel = self.param("kernel", nn.initializers.uniform(features**-0.5), (features,))
        bias = self.param("bias", nn.initializers.zeros, ())
        weights = jax.nn.softmax(nn.relu(knowledge @ kernel + bias), axis=0, where=mask)
        return (weights[..., None] * states).sum(axis=0)


@register("kim")
class KIM(ESIM):
    """`model.knowledge` lists where the relations are used. With an empty list, this is ESIM."""

    title = "KIM"
    keys = {
        "model.knowledge": Key(("composition",), choices=("attention", "composition", "pooling")),
        "model.knowledge_bonus": Key(1.0, at_least=0),
    }
    tunable_keys = ("model.knowledge_bonus",)

    @staticmethod
    def featurizer() -> type[Featurizer]:
        from rnli_jax.models.kim.featurizer import WordNetFeaturizer

        return WordNetFeaturizer

    def setup(self) -> None:
        super().setup()
        self.weighted_pooling = WeightedPooling()

    def pair_features(self, premise: Sentences, hypothesis: Sentences) -> Array:
        uses, table = self.config.knowledge, self.word_table().extras
        forth = relations(table, premise.words, hypothesis.words)
        back = relations(table, hypothesis.words, premise.words)  # not a transpose: some antonyms point one way
        scores = similarities(premise, hypothesis)
        if "attention" in uses:
            scores += self.config.knowledge_bonus * forth.any(axis=-1)

        inputs, known = [], []
        sides = ((premise, hypothesis, scores, forth), (hypothesis, premise, scores.swapaxes(1, 2), back))
        for own, others, own_scores, related in sides:
            weights = attention(own_scores, others)
            known.append(jnp.einsum("bij,bijr->ibr", weights, related))
            inputs.append(self.compare_places(own, others, weights, known[-1] if "composition" in uses else None))
        composed = self.composer(inputs)
        pooled = list(map(mean_and_max, composed, (premise.lengths, hypothesis.lengths)))
        if "pooling" in uses:
            pooled += map(self.weighted_pooling, composed, known, (premise.mask.T, hypothesis.mask.T))
        return jnp.concatenate(pooled, axis=-1)
