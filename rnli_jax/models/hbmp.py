"""HBMP (Talman et al. 2018): three BiLSTMs that each read the words, from where the one before left off."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Tokens
from rnli_jax.models.bilstm_max import BiLSTMMax
from rnli_jax.models.lstm import LSTM, Memory, at_last_word, run_scans
from rnli_jax.models.pooling import POOLINGS
from rnli_jax.util.settings import Settings

_LAYERS = 3
_DIRECTIONS = ("forward", "backward")


class ChainedBiLSTMs(nn.Module):
    """A sentence vector for each side: each layer's pooled forward states, then its pooled backward states."""

    hidden: int
    pooling: str
    dtype: jnp.dtype

    @nn.compact
    def __call__(self, sides: Sequence[tuple[Array, Tokens]]) -> list[Array]:
        lengths = [tokens.lengths for _, tokens in sides for _ in _DIRECTIONS]
        memories: list[Memory | None] = [None] * len(lengths)
        pooled: list[list[Array]] = [[] for _ in sides]
        for depth in range(_LAYERS):
            layers = [LSTM(self.hidden, name == "backward", name=f"{name}_{depth}") for name in _DIRECTIONS]
            scans = [layer.over_words(*side, self.dtype) for side in sides for layer in layers]
            outputs = run_scans([scan.starting_from(start) for scan, start in zip(scans, memories, strict=True)])
            memories = []
            for index, ((states, cells), own) in enumerate(zip(outputs, lengths, strict=True)):
                memories.append(Memory(at_last_word(states, own), at_last_word(cells, own)))
                pooled[index // len(_DIRECTIONS)].append(POOLINGS[self.pooling](states, own))
        return [jnp.concatenate(parts, axis=-1) for parts in pooled]


@register("hbmp")
class HBMP(BiLSTMMax):
    title = "HBMP"
    presets = {
        "paper": {
            "model.activation": "leaky_relu",
            "train.plateau_epochs": 2,
            "train.patience": 4,
            "train.min_learning_rate": 0.0,
        }
    }

    @nn.nowrap
    def new_encoder(self) -> nn.Module:
        return ChainedBiLSTMs(self.config.hidden, self.config.pooling, self.dtype)

    def encode(self, sides: Sequence[Tokens]) -> list[Array]:
        return self.encoder([(self.word_vectors(side), side) for side in sides])

    @staticmethod
    def operations_per_token(settings: Settings) -> float:
        return _LAYERS * BiLSTMMax.operations_per_token(settings)
