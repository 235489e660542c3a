"""BiLSTM-max (Conneau et al. 2017) as Talman & Chatzikyriakidis 2019 train it: one encoder, and tuned word vectors."""

from collections.abc import Sequence

import flax.linen as nn
from jax import Array

from rnli_jax.data.batching import Tokens
from rnli_jax.models.base import SharedEncoder
from rnli_jax.models.embedding import TrainedWords
from rnli_jax.models.infersent import InferSent, matching_features, sentence_vectors
from rnli_jax.models.lstm import BiLSTM


class BiLSTMMax(SharedEncoder):
    trains_words = True
    drops_before_output = False

    def setup(self) -> None:
        self.embedding = TrainedWords(self.words, self.word_spread)
        self.encoder = self.new_encoder()
        self.classifier = self.new_classifier()

    @nn.nowrap
    def new_encoder(self) -> nn.Module:
        return BiLSTM(self.config.hidden)

    @staticmethod
    def operations_per_token(hidden: int) -> float:
        return 1.1 * InferSent.operations_per_token(hidden)  # the words get gradients too

    def word_vectors(self, tokens: Tokens) -> Array:
        return self.embedding(self.word_table(), tokens.words)

    def encode(self, sides: Sequence[Tokens]) -> list[Array]:
        scans = [scan for side in sides for scan in self.encoder.over_words(self.word_vectors(side), side, self.dtype)]
        return sentence_vectors(scans, sides, self.config.pooling)

    def pair_features(self, premise: Array, hypothesis: Array) -> Array:
        return matching_features(premise, hypothesis)
