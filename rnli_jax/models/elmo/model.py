"""ESIM over ELMo (Peters et al. 2018): a word's vector is a trained mix of a frozen language model's layers."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.config.keys import PRETRAINED
from rnli_jax.data.batching import Tokens
from rnli_jax.data.featurizer import Featurizer
from rnli_jax.models.elmo.layers import read_sentences, zero_state
from rnli_jax.models.esim import ESIM
from rnli_jax.parallel.sharing import same_for_all_members


class ScalarMix(nn.Module):
    """A scaled, weighted mean over the leading axis. It starts as the plain mean."""

    @nn.compact
    def __call__(self, layers: Array) -> Array:
        shares = jax.nn.softmax(self.param("logits", nn.initializers.zeros, (len(layers),)))
        scale = self.param("scale", nn.initializers.ones, ())
        return (jnp.expand_dims(scale * shares, range(1, layers.ndim)) * layers).sum(axis=0)


@register("esim_elmo")
class ESIMElmo(ESIM):
    """Each sentence starts from a zero state.

    AllenNLP starts it from the state that its row of the last batch left, so that a prediction there depends on
    the pairs that came before.
    """

    title = "ESIM + ELMo"
    keys = {"model.pretrained": PRETRAINED}
    presets = {
        "small": {"model.pretrained": "elmo-small"},
        "paper": {
            "model.pretrained": "elmo-original",
            "model.activation": "relu",
            "model.max_length": 256,
            "train.epochs": 75,
            "train.patience": 5,
            "train.plateau_restores": False,
            "train.min_learning_rate": 0.0,
        },
    }
    extra = "elmo"
    trains_words = False
    one_mask_over_time = True

    @staticmethod
    def featurizer() -> type[Featurizer]:
        from rnli_jax.models.elmo.featurizer import ElmoFeaturizer

        return ElmoFeaturizer

    @nn.nowrap
    def new_embedding(self) -> nn.Module:
        return ScalarMix()

    def embed(self, tokens: Tokens) -> Array:
        stacks, vectors = self.word_table().extras, self.word_vectors(tokens)[tokens.positions.T].astype(self.dtype)
        start = zero_state(stacks, len(tokens.lengths))
        layers, _ = read_sentences(self.architecture, stacks, vectors, tokens.lengths, tokens.longest, start)
        return self.embedding(same_for_all_members(jax.lax.stop_gradient(layers)))
