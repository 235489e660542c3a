"""The tree of an encoder's weights: its shapes, its stacked layers, and the part that cheap tuning trains.

All layers but the last are stacked under `layers`, for a `scan`. The last runs for the first token alone.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.layers import Weights
from rnli_jax.models.embedding import WORD_SPREAD
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings

# For what no checkpoint gives. BERT's own 0.02 suits a width of 768, but Adam's first steps swamp it in a tiny model.
_initial_kernel = nn.initializers.lecun_normal()
_initial_table = nn.initializers.normal(WORD_SPREAD)

Initializer = Callable[[Array], Any]


class Tuning(NamedTuple):
    """What is trained besides the head: `model.train_layers` and `model.lora_rank`."""

    layers: int = 0
    rank: int = 0

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.get("model.train_layers", 0), settings.get("model.lora_rank", 0))  # a run may be older

    @property
    def freezes(self) -> bool:
        return bool(self.layers or self.rank)

    def first_layer(self, architecture: BertConfig) -> int:
        """The depth of the lowest layer that is trained."""
        if self.layers > (most := architecture.num_hidden_layers):
            raise UserError(f"model.train_layers cannot be {self.layers}, since the encoder has only {most}.")
        return most - (self.layers or most)


def stack_layers(layers: Sequence[Weights]) -> Weights:
    """Several layers' weights as one tree. Vectors are laid end to end, since the optimizer decays any matrix."""
    return jax.tree.map(lambda *each: np.stack(each) if each[0].ndim > 1 else np.concatenate(each), *layers)


def by_depth(stacked: Weights) -> Weights:
    """What `stack_layers` gave, with a leading axis on its vectors too."""
    count = next(len(leaf) for leaf in jax.tree.leaves(stacked) if leaf.ndim > 1)
    return jax.tree.map(lambda leaf: leaf.reshape(count, -1) if leaf.ndim == 1 else leaf, stacked)


def unstack_layers(weights: Weights) -> list[Weights]:
    """Each layer's own weights, from the lowest to the last."""
    leaves, structure = jax.tree.flatten(by_depth(weights["layers"]) if "layers" in weights else {})
    return [*(jax.tree.unflatten(structure, own) for own in zip(*leaves, strict=True)), weights["last_layer"]]


def with_layers(weights: Weights, layers: Sequence[Weights]) -> Weights:
    """The inverse of `unstack_layers`."""
    others = {name: part for name, part in weights.items() if name != "layers"}
    return {**others, "last_layer": layers[-1], **({"layers": stack_layers(layers[:-1])} if layers[:-1] else {})}


def with_adapters(layer: Weights, adapters: Weights) -> Weights:
    return {name: {**part, **adapters.get(name, {})} for name, part in layer.items()}


def trained_part(whole: Weights, tuning: Tuning) -> Weights:
    """Those of a checkpoint's weights that are also among the parameters."""
    if not tuning.freezes:
        return whole
    pooler = {name: part for name, part in whole.items() if name == "pooler"}
    return pooler if tuning.rank else with_layers(pooler, unstack_layers(whole)[-tuning.layers :])


def merged(frozen: Weights, trained: Weights, tuning: Tuning) -> Weights:
    """The whole encoder that some parameters stand for, with any adapters added into the kernels."""

    def folded(dense: Weights) -> Weights:
        if "down" not in dense:
            return dense
        return {"kernel": dense["kernel"] + dense["down"] @ dense["up"], "bias": dense["bias"]}

    layers, top = unstack_layers(frozen), unstack_layers(trained)
    if tuning.rank:
        adapted = map(with_adapters, layers[-len(top) :], top)
        top = [{name: folded(part) for name, part in layer.items()} for layer in adapted]
    return with_layers({**frozen, "pooler": trained["pooler"]}, layers[: -len(top)] + top)


def _new_dense(key: Array, *shape: int) -> Weights:
    return {"kernel": _initial_kernel(key, shape), "bias": jnp.zeros(shape[-1])}


def _new_norm(features: int) -> Weights:
    return {"scale": jnp.ones(features), "bias": jnp.zeros(features)}


def _kernel_shapes(architecture: BertConfig) -> dict[str, tuple[int, int]]:
    hidden, inner = architecture.hidden_size, architecture.intermediate_size
    return {
        "query_key_value": (hidden, 3 * hidden),
        "attention_output": (hidden, hidden),
        "intermediate": (hidden, inner),
        "output": (inner, hidden),
    }


def _new_layer(architecture: BertConfig, key: Array) -> Weights:
    hidden, shapes = architecture.hidden_size, _kernel_shapes(architecture)
    if not architecture.share_att_key:
        names = {"c2p": "position_key", "p2c": "position_query"}
        shapes |= {names[term]: (hidden, hidden) for term in architecture.relative_terms}
    keys = jax.random.split(key, len(shapes))
    dense = {name: _new_dense(own, *shape) for own, (name, shape) in zip(keys, shapes.items(), strict=True)}
    return {**dense, "attention_norm": _new_norm(hidden), "output_norm": _new_norm(hidden)}


def _new_adapters(architecture: BertConfig, rank: int, key: Array) -> Weights:
    """LoRA (Hu et al. 2022), on each of a layer's matrices. They change nothing until they are trained."""
    shapes = _kernel_shapes(architecture)
    return {
        name: {"down": _initial_kernel(own, (inputs, rank)), "up": jnp.zeros((rank, outputs))}
        for own, (name, (inputs, outputs)) in zip(jax.random.split(key, len(shapes)), shapes.items(), strict=True)
    }


def _new_stack(new_layer: Initializer, count: int, key: Array) -> Weights:
    """In the layout of `stack_layers`."""
    layers = jax.vmap(new_layer)(jax.random.split(key, count))
    return jax.tree.map(lambda leaf: leaf.ravel() if leaf.ndim == 2 else leaf, layers)


def _input_initializers(sizes: BertConfig) -> dict[str, Initializer]:
    """Of all that belongs to no one layer."""
    hidden = sizes.hidden_size

    def table(rows: int) -> Initializer:
        return lambda key: _initial_table(key, (rows, hidden))

    parts: dict[str, Initializer] = {
        "words": table(sizes.vocab_size),
        "positions": table(sizes.max_position_embeddings),
        "segments": table(sizes.type_vocab_size),
        "distances": table(2 * sizes.relative_span),
        "conv": lambda key: _new_dense(key, sizes.conv_kernel_size, hidden, hidden),
        **dict.fromkeys(("embedding_norm", "distance_norm", "conv_norm"), lambda _: _new_norm(hidden)),
    }
    return {name: parts[name] for name in sizes.input_parts}


def initializers(sizes: BertConfig, tuning: Tuning) -> dict[str, Initializer]:
    """For each part that is trained. With adapters, those stand in the place of the layers."""
    new_layer = functools.partial(_new_layer, sizes)
    if tuning.rank:
        new_layer = functools.partial(_new_adapters, sizes, tuning.rank)
    stacked = sizes.num_hidden_layers - 1 - tuning.first_layer(sizes)
    return {
        **({} if tuning.freezes else _input_initializers(sizes)),
        **({"layers": functools.partial(_new_stack, new_layer, stacked)} if stacked else {}),
        "last_layer": new_layer,
        "pooler": lambda key: _new_dense(key, sizes.hidden_size, sizes.hidden_size),
    }


def frozen_shapes(sizes: BertConfig) -> Weights:
    """Of the whole encoder but its pooler, which is always trained."""
    parts = initializers(sizes, Tuning()).items()
    return {name: jax.eval_shape(new, jax.random.key(0)) for name, new in parts if name != "pooler"}


def random_frozen_weights(sizes: BertConfig) -> Weights:
    """No run stores them, so they come from NumPy's legacy generator, whose stream never changes."""
    generator = np.random.RandomState(0)

    def draw(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if leaf.ndim == 1:
            return np.full(leaf.shape, path[-1].key == "scale", np.float32)
        spread = leaf.shape[-2] ** -0.5 if path[-1].key == "kernel" else WORD_SPREAD
        return generator.normal(0, spread, leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(draw, frozen_shapes(sizes))
