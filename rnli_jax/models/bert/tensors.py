"""Between the tensors of `transformers` and the tree of an encoder's weights. One table serves both directions."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.layers import Weights
from rnli_jax.models.bert.weights import unstack_layers, with_layers

Values = NDArray[np.float32]


class Tensor(NamedTuple):
    """Its name and shape in a checkpoint for sequence classification."""

    name: str
    shape: tuple[int, ...]


def _dense_tensors(name: str, *shape: int) -> dict[str, Tensor]:
    """The shape is the kernel's here, which PyTorch holds transposed."""
    return {"kernel": Tensor(f"{name}.weight", shape[::-1]), "bias": Tensor(f"{name}.bias", shape[-1:])}


def encoder_tensors(sizes: BertConfig) -> dict[str, Any]:
    """As a tree like that of the weights, but with a list of all the layers, and lists of what is concatenated."""
    hidden, inner, family = sizes.hidden_size, sizes.intermediate_size, sizes.family

    def table(name: str, rows: int) -> Tensor:
        return Tensor(f"{family.prefix}{name}_embeddings.weight", (rows, hidden))

    def dense(name: str, *shape: int) -> dict[str, Tensor]:
        return _dense_tensors(family.prefix + name, *shape)

    def norm(name: str) -> dict[str, Tensor]:
        stem = f"{family.prefix}{name}.LayerNorm"
        return {"scale": Tensor(f"{stem}.weight", (hidden,)), "bias": Tensor(f"{stem}.bias", (hidden,))}

    def layer(name: str) -> dict[str, Any]:
        own = () if sizes.share_att_key else sizes.relative_terms
        roles = [role for term, role in (("c2p", "key"), ("p2c", "query")) if term in own]
        return {
            "query_key_value": [dense(f"{name}.attention.self.{part}", hidden, hidden) for part in family.projections],
            **{f"position_{role}": dense(f"{name}.attention.self.pos_{role}_proj", hidden, hidden) for role in roles},
            "attention_output": dense(f"{name}.attention.output.dense", hidden, hidden),
            "attention_norm": norm(f"{name}.attention.output"),
            "intermediate": dense(f"{name}.intermediate.dense", hidden, inner),
            "output": dense(f"{name}.output.dense", inner, hidden),
            "output_norm": norm(f"{name}.output"),
        }

    parts = {
        "words": table("embeddings.word", sizes.vocab_size),
        "positions": table("embeddings.position", sizes.max_position_embeddings),
        "segments": table("embeddings.token_type", sizes.type_vocab_size),
        "embedding_norm": norm("embeddings"),
        "distances": table("encoder.rel", 2 * sizes.relative_span),
        "distance_norm": norm("encoder"),
        "conv": dense("encoder.conv.conv", sizes.conv_kernel_size, hidden, hidden),
        "conv_norm": norm("encoder.conv"),
    }
    return {
        **{name: parts[name] for name in sizes.input_parts},
        "layers": [layer(f"encoder.layer.{depth}") for depth in range(sizes.num_hidden_layers)],
        "pooler": _dense_tensors(family.pooler, hidden, hidden),
    }


def output_tensors(sizes: BertConfig, classes: int) -> dict[str, Tensor]:
    """Of the layer that gives the logits."""
    return _dense_tensors(sizes.family.output, sizes.hidden_size, classes)


def to_weights(tensors: dict[str, Any], read: Callable[[Tensor], Values]) -> Weights:
    """The weights for a tree that `encoder_tensors` gave."""

    def each(part: Any, name: str = "") -> Any:
        if isinstance(part, Tensor):
            return read(part).T if name == "kernel" else read(part)
        if isinstance(part, list):
            return {name: np.concatenate([each(one[name], name) for one in part], axis=-1) for name in part[0]}
        return {name: each(child, name) for name, child in part.items()}

    others = each({name: part for name, part in tensors.items() if name != "layers"})
    return with_layers(others, list(map(each, tensors["layers"])))


def from_weights(tensors: dict[str, Any], weights: Weights) -> dict[str, Values]:
    """The inverse of `to_weights`: each tensor's values, by its name."""

    def each(part: Any, values: Any, name: str = "") -> Iterator[tuple[str, Values]]:
        if isinstance(part, Tensor):
            yield part.name, np.ascontiguousarray(values.T if name == "kernel" else values)
        elif isinstance(part, dict):
            for name, child in part.items():
                yield from each(child, values[name], name)
        elif name == "layers":
            for child, own in zip(part, values, strict=True):
                yield from each(child, own)
        else:
            for index, child in enumerate(part):
                yield from each(child, {name: np.split(values[name], len(part), axis=-1)[index] for name in child})

    return dict(each(tensors, {**weights, "layers": unstack_layers(weights)}))
