"""InferSent (Conneau et al. 2017), with an encoder for each sentence as in Belinkov et al. 2019."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.config.key import Key
from rnli_jax.data.batching import Tokens
from rnli_jax.models.base import PairModel
from rnli_jax.models.lstm import BiLSTM, Scan, run_scans
from rnli_jax.models.pooling import POOLING, POOLINGS
from rnli_jax.util.settings import Settings


def sentence_vectors(scans: Sequence[Scan], sides: Sequence[Tokens], pooling: str) -> list[Array]:
    """From each side's forward and backward scan, the pooled forward states and then the pooled backward ones."""
    pooled = [
        POOLINGS[pooling](states, sides[index // 2].lengths) for index, (states, _) in enumerate(run_scans(scans))
    ]
    return [jnp.concatenate(pair, axis=-1) for pair in zip(pooled[::2], pooled[1::2], strict=True)]


def matching_features(u: Array, v: Array) -> Array:
    # `abs` spelled so that its slope at zero is zero, as in PyTorch: encoders that start alike do tie.
    return jnp.concatenate([u, v, (u - v) * jnp.sign(u - v), u * v], axis=-1)


@register("infersent")
class InferSent(PairModel):
    title = "InferSent"
    keys = {"model.pooling": POOLING, "model.twin_start": Key(False)}
    presets = {"demo": {"model.twin_start": True}, "small": {"model.twin_start": True}}
    tunable_keys = ("model.twin_start",)
    hypothesis_module = "hypothesis_encoder"
    encodes_apart = pooled = True

    def setup(self) -> None:
        self.premise_encoder = BiLSTM(self.config.hidden)
        self.hypothesis_encoder = BiLSTM(self.config.hidden)
        self.classifier = self.new_classifier()

    @staticmethod
    def operations_per_token(settings: Settings) -> float:
        # Two directions of four gates: three products with the state, and two with 300-wide words, of
        # which about a third are distinct.
        return 2 * 2 * 4 * settings["model.hidden"] * (3 * settings["model.hidden"] + 2 * 100)

    def _encode(self, encoders: Sequence[BiLSTM], sides: Sequence[Tokens]) -> list[Array]:
        scans = [
            scan
            for encoder, tokens in zip(encoders, sides, strict=True)
            for scan in encoder.over_words(self.word_vectors(tokens), tokens, self.dtype)
        ]
        return sentence_vectors(scans, sides, self.config.pooling)

    def encode_premise(self, premise: Tokens) -> Array:
        return self._encode([self.premise_encoder], [premise])[0]

    def encode_hypothesis(self, hypothesis: Tokens) -> Array:
        return self._encode([self.hypothesis_encoder], [hypothesis])[0]

    def encode_pair(self, premise: Tokens, hypothesis: Tokens) -> list[Array]:
        return self._encode([self.premise_encoder, self.hypothesis_encoder], [premise, hypothesis])

    def pair_features(self, premise: Array, hypothesis: Array) -> Array:
        return matching_features(premise, hypothesis)

    @nn.nowrap
    def adjust_initial(self, params: Any) -> Any:
        # `|u - v|` and `u * v` mean something from the first step only if the encoders start alike.
        if self.config.twin_start and "premise_encoder" in params:
            return {**params, "premise_encoder": params["hypothesis_encoder"]}
        return params
