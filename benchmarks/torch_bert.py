"""BERT in plain PyTorch, with `scaled_dot_product_attention`, for machines that have no `transformers`."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.torch_models import Trained
from rnli_jax.data.encoding import Encoded
from rnli_jax.util.settings import Settings


def sides(data: Encoded, rows: NDArray[np.intp], device: str) -> tuple[Tensor, Tensor]:
    """Each pair's pieces as one sequence, and each place's segment: 0, 1, or -1 for padding."""
    pairs = [(data.premises[row], data.hypotheses[row][1:]) for row in rows]
    ids = [torch.tensor(np.concatenate(pair)) for pair in pairs]
    segments = [torch.tensor(np.repeat([0, 1], list(map(len, pair)))) for pair in pairs]
    return (
        nn.utils.rnn.pad_sequence(ids, batch_first=True).long().to(device),
        nn.utils.rnn.pad_sequence(segments, batch_first=True, padding_value=-1).to(device),
    )


class Bert(Trained):
    def __init__(self, sizes: Any, settings: Settings) -> None:
        super().__init__(settings)
        hidden, epsilon = sizes.hidden_size, sizes.layer_norm_eps
        self.heads = sizes.num_attention_heads
        self.words, self.segments = nn.Embedding(sizes.vocab_size, hidden), nn.Embedding(sizes.type_vocab_size, hidden)
        self.positions = nn.Embedding(sizes.max_position_embeddings, hidden)
        self.norm, self.pooler = nn.LayerNorm(hidden, epsilon), nn.Linear(hidden, hidden)
        self.classifier = nn.Linear(hidden, 3)
        self.layers: Any = nn.ModuleList(
            nn.ModuleDict(
                {
                    "query_key_value": nn.Linear(hidden, 3 * hidden),
                    "attention_output": nn.Linear(hidden, hidden),
                    "attention_norm": nn.LayerNorm(hidden, epsilon),
                    "intermediate": nn.Linear(hidden, sizes.intermediate_size),
                    "output": nn.Linear(sizes.intermediate_size, hidden),
                    "output_norm": nn.LayerNorm(hidden, epsilon),
                }
            )
            for _ in range(sizes.num_hidden_layers)
        )

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.AdamW(self.parameters(), self.settings["train.learning_rate"], eps=1e-6, fused=True)]

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        states = self.words(ids) + self.segments(segments.clamp(min=0)) + self.positions.weight[: ids.shape[1]]
        states, real, rate = self.drop(self.norm(states)), segments[:, None, None] >= 0, self.settings["model.dropout"]
        for layer in self.layers:
            heads = layer["query_key_value"](states).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(heads[0], heads[1], heads[2], real, rate)
            mixed = layer["attention_output"](attended.transpose(1, 2).flatten(2))
            states = layer["attention_norm"](states + self.drop(mixed))
            inner = functional.gelu(layer["intermediate"](states))
            states = layer["output_norm"](states + self.drop(layer["output"](inner)))
        return self.classifier(self.drop(torch.tanh(self.pooler(states[:, 0]))))
