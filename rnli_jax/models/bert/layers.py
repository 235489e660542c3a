"""BERT's layers, as pure functions of their weights.

States are `(width, batch, features)`. The positions past a batch's longest sequence are then the last rows, which the
matrix products skip.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from rnli_jax.models.dropout import drop
from rnli_jax.models.products import contract, project_rows

Weights = dict[str, Any]


def _gelu(x: Array) -> Array:
    """`jax.nn.gelu` goes through `erfc`, which takes a CPU several times as long."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


_tanh_gelu = functools.partial(jax.nn.gelu, approximate=True)

# By the names that `hidden_act` has in a checkpoint's config.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "gelu_python": _gelu,
    "gelu_new": _tanh_gelu,
    "gelu_fast": _tanh_gelu,
    "gelu_accurate": _tanh_gelu,
    "gelu_pytorch_tanh": _tanh_gelu,
    "quick_gelu": lambda x: x * jax.nn.sigmoid(1.702 * x),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "swish": jax.nn.silu,
    "tanh": jnp.tanh,
}

DROPOUTS_IN_A_LAYER = 3

# The backward pass keeps only the results of products. All else is quicker to compute again than to store.
_kept = functools.partial(checkpoint_name, name="product")
KEEP_PRODUCTS = jax.checkpoint_policies.save_only_these_names("product")


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """BERT's hyperparameters, with the names and defaults of a checkpoint's `config.json`."""

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12


def layer_norm(weights: Weights, states: Array, epsilon: float) -> Array:
    """Layer normalization, computed in float32."""
    states = states.astype(jnp.float32)
    centred = states - states.mean(axis=-1, keepdims=True)
    variance = jnp.square(centred).mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + epsilon) * weights["scale"] + weights["bias"]


def encoder_layer(
    weights: Weights,
    states: Array,
    seeds: Array | None,
    *,
    lengths: Array,
    longest: Array | None,
    architecture: BertConfig,
    dropout: float,
    outputs: int | None = None,
) -> Array:
    """Self-attention and a feed-forward network, each added to its input and normalized.

    Products, and all that is stored between them, have the type of `states`. The arithmetic between them is float32.

    Args:
        seeds: `(DROPOUTS_IN_A_LAYER, batch)`, or None for no dropout.
        outputs: How many leading positions to compute the result for. By default, all.
    """
    attention_seeds, mixed_seeds, output_seeds = [None] * DROPOUTS_IN_A_LAYER if seeds is None else seeds
    width, batch, _ = states.shape
    dtype = states.dtype

    def dense(name: str, rows: Array) -> Array:
        return _kept(project_rows(rows.astype(dtype), weights[name]["kernel"], longest)) + weights[name]["bias"]

    def norm(name: str, values: Array) -> Array:
        return layer_norm(weights[name], values, architecture.layer_norm_eps).astype(dtype)

    projected = dense("query_key_value", states).astype(dtype)
    heads = projected.reshape(width, batch, 3, architecture.num_attention_heads, -1)
    queries, keys, values = jnp.unstack(heads, axis=2)
    queries, states = queries[:outputs], states[:outputs]

    scores = _kept(contract("qbhd,kbhd->bhqk", queries, keys)) * keys.shape[-1] ** -0.5
    mask = jnp.arange(width) < lengths[:, None, None, None]
    attention = jax.nn.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min))
    attention = drop(attention, attention_seeds, dropout, batch_axis=0).astype(dtype)
    attended = _kept(contract("bhqk,kbhd->qbhd", attention, values).astype(dtype).reshape(states.shape))
    states = norm("attention_norm", states + drop(dense("attention_output", attended), mixed_seeds, dropout))

    inner = ACTIVATIONS[architecture.hidden_act](dense("intermediate", states))
    return norm("output_norm", states + drop(dense("output", inner), output_seeds, dropout))
