"""From token sequences to the pooled state of their first token."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.models.bert.activations import ACTIVATIONS
from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.layers import (
    DROPOUTS_IN_A_LAYER,
    KEEP_PRODUCTS,
    Weights,
    encoder_layer,
    layer_norm,
    with_convolution,
)
from rnli_jax.models.bert.relative import distance_rows
from rnli_jax.models.bert.weights import Tuning, by_depth, initializers, with_adapters
from rnli_jax.models.dropout import drop
from rnli_jax.models.products import contract
from rnli_jax.parallel.sharing import same_for_all_members


class Sequences(NamedTuple):
    """A batch of token sequences, each from its opening token to its last closing one."""

    rows: Array  # (batch, width) of the table of word vectors
    segments: Array  # (batch, width)
    lengths: Array
    longest: Array | None  # as in `Tokens`
    # Where each holds several: for each token, which of them it belongs to, and its position in that.
    owners: Array | None = None
    positions: Array | None = None


def join(premise: Sequences, hypothesis: Sequences, limit: int, separators: int) -> Sequences:
    """Each premise with as many closing tokens as `separators`, then its hypothesis without the opening token.

    No pair may be longer than `limit`.
    """
    premise_width, extra = premise.rows.shape[1], separators - 1
    both = jnp.concatenate([premise.rows, hypothesis.rows[:, 1:]], axis=1)
    places, ends = jnp.arange(min(both.shape[1] + extra, limit)), premise.lengths[:, None]
    second = places >= ends + extra
    sources = jnp.where(second, places - ends - extra + premise_width, jnp.minimum(places, ends - 1))
    rows = jnp.take_along_axis(both, sources, axis=1, mode="clip")
    lengths = premise.lengths + extra + hypothesis.lengths - 1
    return Sequences(rows, second.astype(jnp.int32), lengths, None if premise.longest is None else lengths.max())


def pack(sequences: Sequences, count: int, width: int) -> Sequences:
    """Each run of `count` sequences, the empty ones last, as one of `width` tokens. Their opening tokens come first."""
    own_width = sequences.rows.shape[1]
    is_real = jnp.arange(own_width) < sequences.lengths[:, None]
    ranks = jnp.where(is_real, jnp.arange(own_width) > 0, 2).reshape(-1, count * own_width)
    order = jnp.argsort(ranks, axis=1, stable=True)[:, :width]
    rows, segments, is_real = (
        jnp.take_along_axis(each.reshape(ranks.shape), order, axis=1)
        for each in (sequences.rows, sequences.segments, is_real)
    )
    owners, positions = jnp.divmod(order, own_width)
    return Sequences(rows, segments, is_real.sum(axis=1), None, owners, positions)


def _embed(weights: Weights, sequences: Sequences, architecture: BertConfig) -> Array:
    states = weights["words"].at[sequences.rows.T].get(mode="promise_in_bounds")
    if "segments" in weights:
        first, second = weights["segments"][0], weights["segments"][int(architecture.marks_segments)]
        states += jnp.where(sequences.segments.T[..., None], second, first)
    if "positions" in weights:
        table = weights["positions"][architecture.first_position :]
        states += table[: len(states), None] if sequences.positions is None else table[sequences.positions.T]
    return layer_norm(weights["embedding_norm"], states, architecture.layer_norm_eps)


def _embed_distances(weights: Weights, width: int, architecture: BertConfig) -> Array:
    distances = weights["distances"][distance_rows(architecture, width)]
    if "distance_norm" not in weights:
        return distances
    return layer_norm(weights["distance_norm"], distances, architecture.layer_norm_eps)


def _scan(layer: Callable[..., Array], states: Array, depths: range, *each: Any) -> Array:
    """`layer(states, depth, *own)` for each depth in turn."""

    @functools.partial(jax.checkpoint, policy=KEEP_PRODUCTS, prevent_cse=False)
    def step(states: Array, own: tuple[Any, ...]) -> tuple[Array, None]:
        return layer(states, *own), None

    return jax.lax.scan(step, states, (jnp.arange(depths.start, depths.stop), *each))[0] if depths else states


class Encoder(nn.Module):
    """Its parameters are the weights that `tuning` trains. Dropout is on when `apply` has a `dropout` key."""

    architecture: BertConfig
    dropout: float
    dtype: jnp.dtype
    tuning: Tuning = Tuning()

    def setup(self) -> None:
        # Not `self.param`, which checks the shape: a training step holds only the word vectors that its batch uses.
        self.parts = {
            name: self.variable("params", name, lambda new=new: new(self.make_rng("params")))
            for name, new in initializers(self.architecture, self.tuning).items()
        }

    def __call__(self, sequences: Sequences, frozen: Weights | None = None, packed: int = 1) -> Array:
        """`frozen` is the whole pretrained encoder, unless all of it is trained. `packed` is `pack`'s count."""
        sizes, trained = self.architecture, {name: part.value for name, part in self.parts.items()}
        inputs = jax.tree.map(jnp.asarray, frozen or trained)
        first, last = self.tuning.first_layer(sizes), sizes.num_hidden_layers - 1
        embedding_seeds, layer_seeds, last_seeds = self.dropout_seeds(len(sequences.lengths), first)
        layer = self.layer_function(inputs, sequences)

        def frozen_at(depth: Array) -> Weights:
            # Indexed in the loop, since a slice of the stack would be copied.
            return jax.tree.map(lambda leaf: leaf[depth], by_depth(inputs["layers"]))

        def frozen_layer(states: Array, depth: Array) -> Array:
            return layer(frozen_at(depth), states, depth, None)

        def trained_layer(states: Array, depth: Array, own: Weights, seeds: Array | None) -> Array:
            return layer(with_adapters(frozen_at(depth), own) if self.tuning.rank else own, states, depth, seeds)

        states = _embed(inputs, sequences, sizes)
        if frozen:  # with no dropout, which would differ from member to member
            states = same_for_all_members(_scan(frozen_layer, states.astype(self.dtype), range(first)))
        else:
            states = drop(states, embedding_seeds, self.dropout).astype(self.dtype)
        if "layers" in trained:
            states = _scan(trained_layer, states, range(first, last), by_depth(trained["layers"]), layer_seeds)
        top = with_adapters(inputs["last_layer"], trained["last_layer"]) if self.tuning.rank else trained["last_layer"]
        opening = layer(top, states, last, last_seeds, outputs=packed).swapaxes(0, 1).reshape(-1, sizes.hidden_size)
        pooled = contract("bi,io->bo", opening, trained["pooler"]["kernel"]) + trained["pooler"]["bias"]
        return ACTIVATIONS[sizes.pooler_hidden_act](pooled)

    @nn.nowrap
    def layer_function(self, inputs: Weights, sequences: Sequences) -> Callable[..., Array]:
        """`encoder_layer` for this batch, with the convolution that may follow the first."""
        sizes, distances = self.architecture, None
        if sizes.relative_terms:
            distances = _embed_distances(inputs, sequences.rows.shape[1], sizes).astype(self.dtype)
        shared: dict[str, Any] = {"lengths": sequences.lengths, "longest": sequences.longest, "distances": distances}
        shared["owners"] = sequences.owners

        def layer(weights: Weights, states: Array, depth: Array, seeds: Any, outputs: int | None = None) -> Array:
            new = encoder_layer(
                weights, states, seeds, **shared, architecture=sizes, dropout=self.dropout, outputs=outputs
            )
            if "conv" not in inputs:
                return new
            convolved = functools.partial(with_convolution, inputs, states, new, sequences.lengths, sizes)
            return jax.lax.cond(depth == 0, convolved, lambda: new)

        return layer

    def dropout_seeds(self, batch: int, first: int) -> tuple[Array, Array, Array] | tuple[None, None, None]:
        """Each row's seeds for the embeddings, the stacked layers from the `first` on, and the last layer."""
        if not (self.dropout and self.has_rng("dropout")):
            return None, None, None
        # With the batch axis first, a row's seeds do not depend on the rows after it.
        shape = (batch, self.architecture.num_hidden_layers + 1, DROPOUTS_IN_A_LAYER)
        seeds = jnp.moveaxis(jax.random.bits(self.make_rng("dropout"), shape, jnp.uint32), 0, -1)
        return seeds[0, 0], seeds[1 + first : -1], seeds[-1]
