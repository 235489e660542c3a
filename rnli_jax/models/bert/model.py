"""A pretrained encoder that reads a pair as one sequence, as BERT does: `[CLS] premise [SEP] hypothesis [SEP]`."""

import math
from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rnli_jax.config.components import register
from rnli_jax.config.key import Key
from rnli_jax.config.keys import PRETRAINED
from rnli_jax.data.batching import Tokens
from rnli_jax.data.featurizer import Featurizer
from rnli_jax.models.base import Joining, PairModel
from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.encoder import Encoder, Sequences, join, pack
from rnli_jax.models.bert.weights import Tuning
from rnli_jax.util.settings import Settings

_FINE_TUNING = {
    "train.optimizer": "bert_adam",
    "train.schedule": "linear",
    "train.warmup": 0.1,
    "train.clip_norm": 1.0,
    "train.batch_size": 32,
    "train.epochs": 3,
}
_PRETRAINED = _FINE_TUNING | {
    "model.classifier": (),
    "model.dropout": 0.1,
    "model.max_length": 128,
    "train.epoch_decay": 1.0,
    "train.plateau_divisor": 1.0,
    "train.min_learning_rate": 0.0,
}
# The rate at which to fine-tune a checkpoint of at most each width.
_RATES = {128: 3e-4, 256: 1e-4, 512: 5e-5, math.inf: 2e-5}
# Adapters start at zero, and need a higher rate than the weights that they adapt.
_ADAPTER_RATES = {128: 2e-3, 256: 1e-3, 512: 5e-4, math.inf: 2e-4}


@register("transformer")
class Transformer(PairModel):
    """Its featurizer gives each sentence between an opening and a closing token, and trims each pair to fit."""

    title = "Transformer"
    keys = {
        "model.pretrained": PRETRAINED,
        "model.train_layers": Key(0, at_least=0),
        "model.lora_rank": Key(0, at_least=0, at_most=1024),
    }
    presets = {
        "small": _PRETRAINED | {"model.pretrained": "google/bert_uncased_L-2_H-128_A-2", "train.learning_rate": 3e-4},
        "paper": _PRETRAINED | {"model.pretrained": "google-bert/bert-base-uncased", "train.learning_rate": 2e-5},
    }
    extra = "bert"
    size_key = "model.pretrained"
    trains_words = True
    hypothesis_module = "encoder"

    def setup(self) -> None:
        tuning = Tuning(self.config.train_layers, self.config.lora_rank)
        self.encoder = Encoder(self.architecture, self.config.dropout, self.dtype, tuning)
        self.classifier = self.new_classifier()

    @staticmethod
    def featurizer() -> type[Featurizer]:
        from rnli_jax.models.bert.featurizer import BertFeaturizer  # it needs the extra

        return BertFeaturizer

    @staticmethod
    def schedules_by_width(settings: Settings) -> Mapping[float, Settings]:
        """The demo's schedule and head are for random weights, and the rate of `small` is for a narrow checkpoint."""
        adapts = Tuning.of(settings).rank > 0
        if settings["model.pretrained"] == PRETRAINED.default or not (
            adapts or settings["preset"] in ("demo", "small")
        ):
            return {}
        rates = _ADAPTER_RATES if adapts else _RATES
        common = {**_FINE_TUNING, "model.classifier": ()}
        return {width: {**common, "train.learning_rate": rate} for width, rate in rates.items()}

    @staticmethod
    def operations_per_token(settings: Settings) -> float:
        # The checkpoint is not open yet. Those of the presets have a layer for each 64 units, up to BERT-base.
        width, tuning = min(settings["model.hidden"], BertConfig.hidden_size), Tuning.of(settings)
        layers = width / 64
        backward_passes = min(tuning.layers or layers, layers) * (1 if tuning.rank else 2)
        return 2 * 12 * width**2 * (layers + backward_passes)

    @property
    def longest_sequence(self) -> int:
        return min(self.config.max_length, self.architecture.longest_sequence)

    @nn.nowrap
    def joined_lengths(self, premises: NDArray[np.int32], hypotheses: NDArray[np.int32]) -> NDArray[np.int32]:
        return premises + hypotheses + self.architecture.separators - 2

    @property
    def packs_pairs(self) -> bool:
        """Packing reorders the tokens, which relative positions and a convolution would notice."""
        return not (self.architecture.relative_terms or self.architecture.conv_kernel_size)

    def encode_premise(self, premise: Tokens) -> Sequences:
        rows = self.word_table().ids[premise.words][premise.positions[:, : self.longest_sequence]]
        return Sequences(rows, jnp.zeros_like(rows), premise.lengths, premise.longest)

    def encode_hypothesis(self, hypothesis: Tokens) -> Sequences:
        return self.encode_premise(hypothesis)

    def pair_features(self, premise: Sequences, hypothesis: Sequences) -> Array:
        width, pairs = self.joining() or Joining(self.longest_sequence)
        joined = join(premise, hypothesis, min(width, self.longest_sequence), self.architecture.separators)
        return self.encoder(joined if pairs == 1 else pack(joined, pairs, width), self.word_table().weights, pairs)

    def hypothesis_vector(self, hypothesis: Sequences) -> Array:
        """From a pass of its own, over `[CLS] hypothesis [SEP]`."""
        return self.encoder(hypothesis, self.word_table().weights)


@register("bert")
class Bert(Transformer):
    """The same model, under the name of the one that Talman & Chatzikyriakidis 2019 used."""

    title = "BERT"
