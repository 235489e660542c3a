"""An encoder's layers, as pure functions of their weights.

States are `(width, batch, features)`. The positions past a batch's longest sequence are then the last rows, which the
matrix products skip.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from rnli_jax.models.bert import relative
from rnli_jax.models.bert.activations import ACTIVATIONS
from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.dropout import drop
from rnli_jax.models.products import contract, project_rows

Weights = dict[str, Any]

DROPOUTS_IN_A_LAYER = 3

# The backward pass keeps only the results of products. All else is quicker to compute again than to store.
_kept = functools.partial(checkpoint_name, name="product")
KEEP_PRODUCTS = jax.checkpoint_policies.save_only_these_names("product")


def layer_norm(weights: Weights, states: Array, epsilon: float) -> Array:
    """Layer normalization, computed in float32."""
    states = states.astype(jnp.float32)
    centred = states - states.mean(axis=-1, keepdims=True)
    variance = jnp.square(centred).mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + epsilon) * weights["scale"] + weights["bias"]


def _dense(weights: Weights, rows: Array, count: Array | None) -> Array:
    """With `down` and `up` among its weights, the kernel is `kernel + down @ up`: a low-rank adapter."""
    product = project_rows(rows, weights["kernel"], count)
    if "down" in weights:
        product += project_rows(_kept(project_rows(rows, weights["down"], None)), weights["up"], None)
    return _kept(product) + weights["bias"]


def _columns(weights: Weights, start: int, stop: int) -> Weights:
    """The dense layer that gives only some of another's outputs."""
    return {name: each if name == "down" else each[..., start:stop] for name, each in weights.items()}


def _relative_scores(
    weights: Weights, queries: Array, keys: Array, distances: Array, architecture: BertConfig
) -> Array:
    hidden, scores = architecture.hidden_size, []

    def projected(name: str, start: int) -> Array:
        own = weights.get(name) or _columns(weights["query_key_value"], start, start + hidden)
        return _dense(own, distances, None).reshape(len(distances), *keys.shape[2:])

    if "c2p" in architecture.relative_terms:
        scores.append(relative.content_to_position(queries, projected("position_key", hidden)))
    if "p2c" in architecture.relative_terms:
        scores.append(relative.position_to_content(keys, projected("position_query", 0))[:, :, : len(queries)])
    return functools.reduce(jnp.add, scores)


def encoder_layer(
    weights: Weights,
    states: Array,
    seeds: Array | None,
    *,
    lengths: Array,
    longest: Array | None,
    distances: Array | None,
    owners: Array | None,
    architecture: BertConfig,
    dropout: float,
    outputs: int | None = None,
) -> Array:
    """Self-attention and a feed-forward network, each added to its input and normalized.

    Products, and all that is stored between them, have the type of `states`. The arithmetic between them is float32.

    Args:
        seeds: `(DROPOUTS_IN_A_LAYER, batch)`, or None for no dropout.
        distances: The embeddings of `relative.distance_rows`, if attention uses them.
        owners: `(batch, width)`, if a token may attend only to those with the same owner.
        outputs: How many leading positions to compute the result for. By default, all.
    """
    attention_seeds, mixed_seeds, output_seeds = [None] * DROPOUTS_IN_A_LAYER if seeds is None else seeds
    width, batch, hidden = states.shape
    dtype, heads = states.dtype, architecture.num_attention_heads

    def dense(name: str, rows: Array) -> Array:
        return _dense(weights[name], rows.astype(dtype), None if outputs else longest)

    def norm(name: str, values: Array) -> Array:
        return layer_norm(weights[name], values, architecture.layer_norm_eps).astype(dtype)

    def by_head(projected: Array) -> tuple[Array, ...]:
        return jnp.unstack(projected.astype(dtype).reshape(len(projected), batch, -1, heads, hidden // heads), axis=2)

    if outputs:
        keys, values = by_head(_dense(_columns(weights["query_key_value"], hidden, 3 * hidden), states, longest))
        states = states[:outputs]
        (queries,) = by_head(_dense(_columns(weights["query_key_value"], 0, hidden), states, None))
    else:
        queries, keys, values = by_head(dense("query_key_value", states))

    scores = contract("qbhd,kbhd->bhqk", queries, keys)
    if distances is not None:
        scores += _relative_scores(weights, queries, keys, distances, architecture)
    terms = 1 + sum(term in architecture.pos_att_type for term in ("c2p", "p2c"))
    scores = _kept(scores) * (terms * keys.shape[-1]) ** -0.5
    mask = jnp.arange(width) < lengths[:, None, None, None]
    if owners is not None:
        mask &= owners[:, None, : len(queries), None] == owners[:, None, None, :]
    attention = jax.nn.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min))
    attention = drop(attention, attention_seeds, dropout, batch_axis=0).astype(dtype)
    attended = _kept(contract("bhqk,kbhd->qbhd", attention, values).astype(dtype).reshape(states.shape))
    states = norm("attention_norm", states + drop(dense("attention_output", attended), mixed_seeds, dropout))

    inner = ACTIVATIONS[architecture.hidden_act](dense("intermediate", states))
    return norm("output_norm", states + drop(dense("output", inner), output_seeds, dropout))


def with_convolution(
    weights: Weights, embedded: Array, states: Array, lengths: Array, architecture: BertConfig
) -> Array:
    """DeBERTa-v2 adds a convolution of the embeddings to the states that leave its first layer."""
    size, (width, *_) = architecture.conv_kernel_size, embedded.shape
    real = jnp.where(jnp.arange(width)[:, None, None] < lengths[:, None], embedded, 0)
    padded = jnp.pad(real, [(size // 2, size // 2), (0, 0), (0, 0)])
    windows = jnp.concatenate([padded[shift : shift + len(states)] for shift in range(size)], axis=-1)
    mixed = _dense({**weights["conv"], "kernel": jnp.concatenate(weights["conv"]["kernel"])}, windows, None)
    summed = states + ACTIVATIONS[architecture.conv_act](mixed)
    return layer_norm(weights["conv_norm"], summed, architecture.layer_norm_eps).astype(states.dtype)
