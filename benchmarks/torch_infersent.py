"""Method 1 in PyTorch, twice: as its authors trained it, and tuned. tests/test_peers.py checks both against ours."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from rnli_jax.data.encoding import Encoded
from rnli_jax.data.ragged import Ragged
from rnli_jax.util.settings import Settings


class Sentences(NamedTuple):
    ids: Tensor  # (longest, batch)
    lengths: Tensor  # on the host, so that reading them never waits for a GPU
    real: Tensor  # (longest, batch, 1)

    @classmethod
    def of(cls, side: Ragged, rows: NDArray[np.intp], device: str = "cpu") -> "Sentences":
        lengths = torch.tensor(side.lengths[rows], dtype=torch.long)
        ids = torch.tensor(side.padded(rows, int(lengths.max())).T, dtype=torch.long).contiguous()
        return cls(ids.to(device), lengths, (torch.arange(len(ids))[:, None] < lengths)[..., None].to(device))


def sides(data: Encoded, rows: NDArray[np.intp], device: str = "cpu") -> tuple[Any, Any]:
    return Sentences.of(data.premises, rows, device), Sentences.of(data.hypotheses, rows, device)


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, x: Tensor, scale: float) -> Tensor:
        context.scale = scale  # type: ignore[attr-defined]
        return x.view_as(x)

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.scale * gradient, None  # type: ignore[attr-defined]


def _classifier(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.Linear(width, width), nn.Linear(width, 3))


def _gradients(*modules: nn.Module) -> list[Tensor]:
    return [weight.grad for module in modules for weight in module.parameters() if weight.grad is not None]


class Method1(nn.Module):
    """With `tuned`, a batch goes whole through oneDNN's or cuDNN's LSTM, each sentence is encoded once, and the
    linear classifier layers are multiplied together first, as ours are.

    A whole batch lets the backward direction read a shorter row's padding, which a correct model must not do.
    That favours this peer, and with batches of like length it seldom happens.

    Without `tuned`, sequences are packed and the hypothesis is encoded again for the adversary.
    """

    def __init__(self, vectors: NDArray[np.float32], hidden: int, *, tuned: bool, width: int = 512) -> None:
        super().__init__()
        self.tuned, self.vectors = tuned, nn.Buffer(torch.tensor(vectors))
        self.premise = nn.LSTM(vectors.shape[1], hidden, bidirectional=True)
        self.hypothesis = nn.LSTM(vectors.shape[1], hidden, bidirectional=True)
        self.classifier, self.adversary = _classifier(8 * hidden, width), _classifier(2 * hidden, width)
        model = [
            weight for module in (self.premise, self.hypothesis, self.classifier) for weight in module.parameters()
        ]
        self.optimizer = torch.optim.SGD([{"params": model}, {"params": [*self.adversary.parameters()]}], fused=True)

    def encode(self, lstm: nn.LSTM, sentences: Sentences) -> Tensor:
        inputs = self.vectors[sentences.ids]
        if not self.tuned:
            packed = pack_padded_sequence(inputs, sentences.lengths, enforce_sorted=False)
            return pad_packed_sequence(lstm(packed)[0], padding_value=-torch.inf)[0].max(dim=0).values
        states = lstm(inputs)[0]
        if sentences.lengths.min() < len(inputs):
            states = states.masked_fill(~sentences.real, -torch.inf)
        return states.max(dim=0).values

    def classify(self, head: nn.Sequential, features: Tensor) -> Tensor:
        if not self.tuned:
            return head(features)
        layers: list[Any] = list(head)
        *earlier, last = layers
        kernel, bias = last.weight, last.bias
        for layer in reversed(earlier):
            kernel, bias = kernel @ layer.weight, kernel @ layer.bias + bias
        return features @ kernel.T + bias

    def forward(self, premise: Sentences, hypothesis: Sentences) -> tuple[Tensor, Tensor]:
        u, v = self.encode(self.premise, premise), self.encode(self.hypothesis, hypothesis)
        return self.classify(self.classifier, torch.cat([u, v, (u - v).abs(), u * v], dim=1)), v

    def step(
        self, premise: Sentences, hypothesis: Sentences, labels: Tensor, settings: Settings, *, autocast: bool = False
    ) -> None:
        """One update by clipped SGD."""
        self.zero_grad()
        with torch.autocast(labels.device.type, torch.bfloat16, enabled=autocast):
            logits, v = self(premise, hypothesis)
            if not self.tuned:
                v = self.encode(self.hypothesis, hypothesis)
            guesses = self.classify(self.adversary, _Reverse.apply(v, settings["method.alpha"]))
            loss = cross_entropy(logits, labels) + settings["method.beta"] * cross_entropy(guesses, labels)
        loss.backward()

        # The clipping goes into the rate, so that no gradient is written twice, and no norm leaves the device.
        norms = {module: nn.utils.get_total_norm(_gradients(module)) for module in self.children()}
        counted = [self.premise, self.hypothesis, self.classifier], [self.adversary, self.hypothesis]
        for group, modules in zip(self.optimizer.param_groups, counted, strict=True):
            limit, norm = settings["train.clip_norm"], torch.stack([norms[module] for module in modules]).norm()
            group["lr"] = settings["train.learning_rate"] * limit / norm.clamp(min=limit)
        self.optimizer.step()
