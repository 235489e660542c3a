"""The synthetic experiment's model and losses in PyTorch, as functions that also work under `torch.func.vmap`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rnli_jax.data.encoding import Encoded
from rnli_jax.data.labels import to_classes

Weights = dict[str, Tensor]


class Examples(NamedTuple):
    """Each sentence as its word counts, so that a sum of embeddings is one product."""

    premises: Tensor
    hypotheses: Tensor
    labels: Tensor

    @classmethod
    def of(cls, data: Encoded, classes: Sequence[str]) -> "Examples":
        counts = (
            np.array([np.bincount(side[row], minlength=data.trained_words) for row in range(len(data))], np.float32)
            for side in (data.premises, data.hypotheses)
        )
        premises, hypotheses = map(torch.from_numpy, counts)
        return cls(premises, hypotheses, torch.from_numpy(to_classes(data, classes)).long())

    def take(self, rows: Tensor) -> "Examples":
        return Examples(*(part[rows] for part in self))


def initial_weights(method: str, words: int, width: int = 10, hidden: int = 20, classes: int = 2) -> Weights:
    weights = {"premise": torch.randn(words, width), "hypothesis": torch.randn(words, width)}
    heads = {"classifier": 2 * width} | ({"adversary": width} if method == "method1" else {})
    for head, inputs in heads.items():
        for depth, layer in enumerate([torch.nn.Linear(inputs, hidden), torch.nn.Linear(hidden, classes)]):
            weights |= {f"{head}/{depth}/kernel": layer.weight.detach(), f"{head}/{depth}/bias": layer.bias.detach()}
    return weights


def _head(weights: Weights, name: str, features: Tensor) -> Tensor:
    hidden = torch.tanh(functional.linear(features, weights[f"{name}/0/kernel"], weights[f"{name}/0/bias"]))
    return functional.linear(hidden, weights[f"{name}/1/kernel"], weights[f"{name}/1/bias"])


def _reversed(vector: Tensor, scale: Tensor) -> Tensor:
    return torch.lerp(vector.detach(), vector, -scale)


def loss(method: str, weights: Weights, alpha: Tensor, beta: Tensor, batch: Examples, drawn: Tensor) -> Tensor:
    """`drawn` are the random premises of Method 2."""
    premise, hypothesis = batch.premises @ weights["premise"], batch.hypotheses @ weights["hypothesis"]
    if method == "method2":
        swapped = torch.rand(len(drawn), 1) < alpha
        premise = torch.where(swapped, drawn @ weights["premise"].detach(), premise)
        hypothesis = torch.where(swapped, _reversed(hypothesis, beta), hypothesis)
    value = functional.cross_entropy(_head(weights, "classifier", torch.cat([premise, hypothesis], -1)), batch.labels)
    if method == "method1":
        guesses = _head(weights, "adversary", _reversed(hypothesis, alpha))
        value = value + beta * functional.cross_entropy(guesses, batch.labels)
    return value
