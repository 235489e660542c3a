"""BiLSTM-max (Conneau et al. 2017) as Talman & Chatzikyriakidis 2019 train it: one encoder, and tuned word vectors."""

from collections.abc import Sequence

import flax.linen as nn
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Tokens
from rnli_jax.models.base import SharedEncoder
from rnli_jax.models.infersent import InferSent, matching_features, sentence_vectors
from rnli_jax.models.lstm import BiLSTM
from rnli_jax.models.pooling import POOLING
from rnli_jax.util.settings import Settings


@register("bilstm_max")
class BiLSTMMax(SharedEncoder):
    title = "BiLSTM-max"
    keys = {"model.pooling": POOLING}
    presets = {
        "paper": {
            "model.hidden": 600,
            "model.classifier": (600, 600),
            "model.activation": "relu",
            "model.dropout": 0.1,
            "train.optimizer": "adam",
            "train.learning_rate": 5e-4,
            "train.epoch_decay": 1.0,
            "train.clip_norm": 0.0,
        }
    }
    pooled = True
    hypothesis_module = "encoder"
    trains_words = True
    drops_before_output = False

    def setup(self) -> None:
        self.embedding = self.new_embedding()
        self.encoder = self.new_encoder()
        self.classifier = self.new_classifier()

    @nn.nowrap
    def new_encoder(self) -> nn.Module:
        return BiLSTM(self.config.hidden)

    @staticmethod
    def operations_per_token(settings: Settings) -> float:
        return 1.1 * InferSent.operations_per_token(settings)  # the words get gradients too

    def encode(self, sides: Sequence[Tokens]) -> list[Array]:
        scans = [scan for side in sides for scan in self.encoder.over_words(self.word_vectors(side), side, self.dtype)]
        return sentence_vectors(scans, sides, self.config.pooling)

    def pair_features(self, premise: Array, hypothesis: Array) -> Array:
        return matching_features(premise, hypothesis)
