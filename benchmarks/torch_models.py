"""HBMP and ESIM in PyTorch, for `models.py` to race against.

The *exact* versions pack their sequences and so compute what ours do, with ordinary Adam over the whole word table.
The *tuned* ones let padding pass through a fused LSTM, and update only the word vectors that a batch uses.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from benchmarks.torch_infersent import Sentences
from rnli_jax.util.settings import Settings


def _max(states: Tensor, side: Sentences) -> Tensor:
    return states.masked_fill(~side.real, -torch.inf).max(dim=0).values


class Trained(nn.Module):
    """A model of two inputs, with a plain loss."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    def drop(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.settings["model.dropout"])

    def optimizers(self) -> list[torch.optim.Optimizer]:
        raise NotImplementedError

    def step(
        self,
        optimizers: list[torch.optim.Optimizer],
        first: Any,
        second: Any,
        labels: Tensor,
        *,
        autocast: bool = False,
    ) -> None:
        self.zero_grad()
        with torch.autocast(labels.device.type, torch.bfloat16, enabled=autocast):
            loss = functional.cross_entropy(self(first, second), labels)
        loss.backward()
        if limit := self.settings["train.clip_norm"]:  # it cannot take a sparse gradient
            dense = [weight for weight in self.parameters() if weight.grad is not None and not weight.grad.is_sparse]
            nn.utils.clip_grad_norm_(dense, limit)
        for optimizer in optimizers:
            optimizer.step()


class Peer(Trained):
    def __init__(self, vectors: np.ndarray, settings: Settings, *, tuned: bool, sparse: bool = True) -> None:
        """A tuned one updates only the word vectors in use, unless `sparse` is false: a GPU is quicker without."""
        super().__init__(settings)
        self.tuned = tuned
        self.embedding = nn.Embedding.from_pretrained(torch.tensor(vectors), freeze=False, sparse=tuned and sparse)

    def bilstm(self, inputs: int) -> nn.LSTM:
        return nn.LSTM(inputs, self.settings["model.hidden"], bidirectional=True)

    def head(self, inputs: int) -> nn.ModuleList:
        widths = [inputs, *self.settings["model.classifier"], 3]
        return nn.ModuleList(map(nn.Linear, widths, widths[1:]))

    def read(self, lstm: nn.LSTM, inputs: Tensor, side: Sentences, start: Any = None) -> tuple[Tensor, Any]:
        if self.tuned:
            return lstm(inputs, start)
        states, last = lstm(rnn.pack_padded_sequence(inputs, side.lengths, enforce_sorted=False), start)
        return rnn.pad_packed_sequence(states)[0], last

    def optimizers(self) -> list[torch.optim.Optimizer]:
        rate, (table, *rest) = self.settings["train.learning_rate"], self.parameters()
        if self.embedding.sparse:
            return [torch.optim.SparseAdam([table], rate), torch.optim.Adam(rest, rate, fused=True)]
        return [torch.optim.Adam([table, *rest], rate, fused=self.tuned)]


class HBMP(Peer):
    def __init__(self, vectors: np.ndarray, settings: Settings, **options: bool) -> None:
        super().__init__(vectors, settings, **options)
        self.encoder = nn.ModuleList(self.bilstm(vectors.shape[1]) for _ in range(3))
        self.classifier = self.head(4 * 6 * settings["model.hidden"])

    def encode(self, side: Sentences) -> Tensor:
        vectors, last, pooled = self.embedding(side.ids), None, []
        for lstm in self.encoder:
            states, last = self.read(lstm, vectors, side, last)  # type: ignore[arg-type]
            pooled.append(_max(states, side))
        return torch.cat(pooled, dim=1)

    def forward(self, premise: Sentences, hypothesis: Sentences) -> Tensor:
        u, v = self.encode(premise), self.encode(hypothesis)
        features = torch.cat([u, v, (u - v).abs(), u * v], dim=1)
        *hidden, output = self.classifier
        for layer in hidden:
            features = functional.leaky_relu(layer(self.drop(features)))
        return output(features)


class ESIM(Peer):
    def __init__(self, vectors: np.ndarray, settings: Settings, **options: bool) -> None:
        super().__init__(vectors, settings, **options)
        hidden = settings["model.hidden"]
        self.encoder, self.composer = self.bilstm(vectors.shape[1]), self.bilstm(hidden)
        self.projection = nn.Linear(8 * hidden, hidden)
        self.classifier = self.head(8 * hidden)

    def compose(self, own: Tensor, others: Tensor, scores: Tensor, side: Sentences, other_side: Sentences) -> Tensor:
        weights = scores.masked_fill(~other_side.real.permute(1, 2, 0), -torch.inf).softmax(dim=2)
        aligned = (weights @ others.transpose(0, 1)).transpose(0, 1)
        mixed = functional.relu(self.projection(torch.cat([own, aligned, own * aligned, own - aligned], dim=2)))
        states, _ = self.read(self.composer, self.drop(mixed), side)
        return torch.cat([(states * side.real).sum(dim=0) / side.real.sum(dim=0), _max(states, side)], dim=1)

    def forward(self, premise: Sentences, hypothesis: Sentences) -> Tensor:
        a, b = (self.read(self.encoder, self.drop(self.embedding(side.ids)), side)[0] for side in (premise, hypothesis))
        scores = torch.einsum("pbd,hbd->bph", a, b)
        pooled = [self.compose(a, b, scores, premise, hypothesis), self.compose(b, a, scores.mT, hypothesis, premise)]
        hidden, output = self.classifier
        return output(self.drop(torch.tanh(hidden(self.drop(torch.cat(pooled, dim=1))))))


PEERS: dict[str, type[Peer]] = {"hbmp": HBMP, "esim": ESIM}
