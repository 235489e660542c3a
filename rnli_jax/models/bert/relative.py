"""DeBERTa's disentangled attention (He et al. 2021): scores between each token and its distance to each other one."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.products import contract


def distance_rows(architecture: BertConfig, width: int) -> NDArray[np.intp]:
    """The row of the table of relative positions for each distance from `-width` to `width`, query less key."""
    distances, span = np.arange(-width, width + 1), architecture.relative_span
    if architecture.position_buckets > 0:
        # Near distances have a row each, and far ones share rows on a log scale. In float32, as in the original.
        near = span // 2
        ratios = (np.maximum(np.abs(distances), near) / near).astype(np.float32)
        far = near + np.ceil(np.log(ratios) / np.log(np.float32((architecture.farthest - 1) / near)) * (near - 1))
        distances = np.where(np.abs(distances) <= near, distances, np.sign(distances) * far).astype(np.intp)
    return np.clip(distances + span, 0, 2 * span - 1)


def _skewed(scores: Array) -> Array:
    """`result[..., i, j] = scores[..., i, width - 1 + j - i]`, by reshaping, which is far quicker than a gather."""
    *batch, rows, columns = scores.shape
    width = columns // 2
    flat = jnp.pad(scores.reshape(*batch, -1), [(0, 0)] * len(batch) + [(0, max(width - 1 - rows, 0))])
    return flat[..., width - 1 :][..., : rows * (columns - 1)].reshape(*batch, rows, columns - 1)[..., :width]


def content_to_position(queries: Array, distance_keys: Array) -> Array:
    """`(batch, heads, queries, keys)`. The distances' keys are `(distances, heads, features)`, as `distance_rows`."""
    return _skewed(contract("qbhd,rhd->bhqr", queries, distance_keys[:-1][::-1]))


def position_to_content(keys: Array, distance_queries: Array) -> Array:
    """`(batch, heads, queries, keys)`, for every query."""
    return _skewed(contract("kbhd,rhd->bhkr", keys, distance_queries[1:])).swapaxes(-1, -2)
