"""Predictions of a block's members on a data set.

Where a model pools each sentence to a vector, each distinct premise is encoded once and each side is batched by its
own length, so almost no work goes to padding or to repeats. Other models read whole pairs.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rnli_jax.data.batching import Tokens
from rnli_jax.data.encoding import Encoded, WordTable
from rnli_jax.data.shapes import round_up
from rnli_jax.evaluation.batches import (
    EMPTY,
    NARROWEST,
    distinct,
    joined_batches,
    packed_batches,
    pair_batches,
    sentence_batches,
    slot_tokens,
)
from rnli_jax.methods.base import Method
from rnli_jax.methods.building import traced_values
from rnli_jax.models.base import Encoding, Joining, frozen_variables
from rnli_jax.models.configured import TRACED
from rnli_jax.parallel import capacity
from rnli_jax.parallel.members import update_members
from rnli_jax.parallel.mesh import Layout, fetch, put
from rnli_jax.training.block import Block
from rnli_jax.util import console
from rnli_jax.util.settings import Settings

# A batch has about this many places, in rows of 8, 16, 32 or more, so the few long sentences pad few others.
_PLACES = 4096
_FEW_PLACES = 128  # for a pair or two, where a whole batch would be nearly all padding
# Encoded premises are held this many batches at a time, which bounds the memory for any set.
_HELD_BATCHES = 8

# For each batch, its rows of the data set and its logits.
_Batches = Iterator[tuple[NDArray[np.intp], Array]]


def _apply(
    method: Method, name: str, variables: Any, table: WordTable, *arguments: Any, joining: Joining | None = None
) -> Any:
    with method.model.precision():
        return method.apply({**variables, **frozen_variables(table, joining)}, *arguments, method=name)


def held_bytes(method: Method, variables: Any, table: WordTable) -> int:
    """The encoded premises that scoring holds on a device for each member, given the shapes of one's variables."""
    if not method.model.pooled:
        return 0
    one = Tokens(np.zeros(1, np.int32), None, np.zeros((1, 1), np.int32), np.ones(1, np.int32), None)
    encoding = jax.eval_shape(functools.partial(_apply, method, "encode_premise"), variables, table, one)
    return capacity.size_of(encoding) * (_HELD_BATCHES + 1) * _PLACES // NARROWEST


class Scorer:
    def __init__(self, method: Method, layout: Layout) -> None:
        self._method, self._layout = method, layout
        members = layout.along("grid")
        self._allot = jax.jit(self._room_for_premises, static_argnums=0, out_shardings=members)
        self._encode = jax.jit(self._encode_premises, out_shardings=members, donate_argnums=0)
        self._predict = jax.jit(self._predict_pairs, out_shardings=layout.along("grid", "data"))
        self._predict_whole = jax.jit(
            self._predict_whole_pairs, static_argnums=0, out_shardings=layout.along("grid", "data")
        )

    def _apply(self, method: str, variables: Any, table: WordTable, *arguments: Any) -> Any:
        return _apply(self._method, method, variables, table, *arguments)

    def _each_member(self, needed: Array) -> Callable[..., Any]:
        # In turn: a batch here is large enough for any model, and the working memory is then that of one member.
        return functools.partial(update_members, layout=self._layout, in_turn=True, needed=needed)

    def _room_for_premises(self, rows: int, variables: Any, premises: Tokens, table: WordTable) -> Encoding:
        shapes = jax.eval_shape(jax.vmap(lambda own: self._apply("encode_premise", own, table, premises)), variables)
        return jax.tree.map(lambda leaf: jnp.zeros((leaf.shape[0], rows, *leaf.shape[2:]), leaf.dtype), shapes)

    def _encode_premises(self, held: Encoding, variables: Any, needed: Array, *shared: Any) -> Encoding:
        def encode(held: Encoding, variables: Any, shared: tuple[Array, Tokens, WordTable]) -> Encoding:
            start, premises, table = shared
            new = self._apply("encode_premise", variables, table, premises)
            return jax.tree.map(lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, start, 0), held, new)

        return self._each_member(needed)(encode, held, variables, shared)

    def _predict_pairs(self, held: Encoding, variables: Any, needed: Array, *shared: Any) -> Array:
        def predict(_: Array, own: tuple[Encoding, Any], shared: tuple[Array, Tokens, WordTable]) -> Array:
            (held, variables), (places, hypotheses, table) = own, shared
            return self._apply("predict", variables, table, jax.tree.map(lambda leaf: leaf[places], held), hypotheses)

        return self._each_member(needed)(predict, self._no_logits(needed, shared[1]), (held, variables), shared)

    def _predict_whole_pairs(self, joining: Joining | None, variables: Any, needed: Array, *shared: Any) -> Array:
        def predict(_: Array, variables: Any, shared: tuple[Tokens, Tokens, WordTable]) -> Array:
            premises, hypotheses, table = shared
            encoded = self._apply("encode_premise", variables, table, premises)
            return _apply(self._method, "predict", variables, table, encoded, hypotheses, joining=joining)

        return self._each_member(needed)(predict, self._no_logits(needed, shared[0]), variables, shared)

    def _no_logits(self, needed: Array, tokens: Tokens) -> Array:
        return jnp.zeros((len(needed), len(tokens.lengths), self._method.model.classes))

    def logits(
        self, variables: Any, data: Encoded, wanted: Sequence[bool] = (True,), frozen: Any = None
    ) -> NDArray[np.float32]:
        """`(members, pairs, classes)`, in the order of the data set.

        Args:
            variables: From `member_variables`.
            wanted: For each member, padding aside, whether its logits will be used. The others may be zero.
            frozen: The table's `weights`, if they are on the devices already.
        """
        layout = self._layout
        places = _FEW_PLACES if len(data) * NARROWEST <= _FEW_PLACES else _PLACES * layout.data
        pooled = self._method.model.pooled or not self._method.reads_premise
        score = self._score_sides_apart if pooled else self._score_whole_pairs
        logits = np.empty((len(wanted), len(data), self._method.model.classes), np.float32)
        with console.progress(f"scoring {data.name}", len(data), "pair") as bar:
            needed, table = layout.put_members(np.array(wanted)), put(data.table._replace(weights=None), layout.along())
            table = table._replace(weights=frozen or put(data.table.weights, layout.along()))
            batches = itertools.chain(score(variables, needed, data, table, places), [None])
            # A batch is fetched once the next is under way.
            for (rows, output), _ in itertools.pairwise(batches):  # type: ignore[misc]
                filled = np.flatnonzero(rows != EMPTY)
                logits[:, rows[filled]] = fetch(output)[: len(wanted), filled]
                bar.update(len(filled))
        return logits

    def _score_whole_pairs(
        self, variables: Any, needed: Array, data: Encoded, table: WordTable, places: int
    ) -> _Batches:
        for rows, joining, *tokens in self._whole_batches(data, places):
            yield rows, self._predict_whole(joining, variables, needed, *map(self._layout.put_tokens, tokens), table)

    def _whole_batches(self, data: Encoded, places: int) -> Iterator[tuple[Any, ...]]:
        layout, model, sides = self._layout, self._method.model, (data.premises, data.hypotheses)
        if (lengths := model.joined_lengths(*(side.lengths for side in sides))) is None:
            return ((rows, None, *tokens) for rows, *tokens in pair_batches(*sides, places, layout.data))
        if not layout.is_accelerated:  # such an encoder is wide, and keeps a CPU busy with a smaller batch
            places //= 4
        if model.packs_pairs:
            batches = packed_batches(lengths, places, layout.data)
        else:
            batches = joined_batches(lengths, places, layout.data, layout.is_accelerated)
        return ((slots, each, *(slot_tokens(side, slots, each.width) for side in sides)) for slots, each in batches)

    def _score_sides_apart(
        self, variables: Any, needed: Array, data: Encoded, table: WordTable, places: int
    ) -> _Batches:
        layout = self._layout
        batches = functools.partial(sentence_batches, places=places, multiple=layout.data, words=len(table.ids))
        most_rows = round_up(places // NARROWEST, layout.data)
        held_rows = most_rows * (1 if places == _FEW_PLACES else _HELD_BATCHES)

        premise_rows, premise_places = distinct(data.premises)
        rounds, premise_places = np.divmod(premise_places, held_rows)
        order, held = np.lexsort((-data.hypotheses.lengths, rounds)), None
        for number, pairs in enumerate(np.split(order, np.cumsum(np.bincount(rounds))[:-1])):
            premises = premise_rows[number * held_rows :][: held_rows if self._method.reads_premise else 0]
            for part, tokens in batches(data.premises, premises):
                tokens = layout.put_tokens(tokens)
                if held is None:  # with room for the padding of the last batch
                    held = self._allot(held_rows + most_rows, variables, tokens, table)
                held = self._encode(held, variables, needed, np.int32(part.start), tokens, table)
            for part, tokens in batches(data.hypotheses, pairs):
                held_places = np.resize(premise_places[pairs[part]], len(tokens.lengths))
                shared = put(held_places, layout.along("data")), layout.put_tokens(tokens)
                yield pairs[part], self._predict(held, variables, needed, *shared, table)


@functools.lru_cache(maxsize=8)
def scorer_for(method: Method, layout: Layout) -> Scorer:
    return Scorer(method, layout)


def member_variables(params: Any, members: Sequence[Settings], layout: Layout) -> dict[str, Any]:
    """The members' weights, which are on devices already, with their traced values."""
    return {"params": params, TRACED: layout.put_members(traced_values(members))}


def block_logits(block: Block, params: Any, data: Encoded, wanted: Sequence[bool] | None = None) -> NDArray[np.float32]:
    """Of a block that is being trained."""
    scorer, variables = (
        scorer_for(block.learner.method, block.layout),
        member_variables(params, block.members, block.layout),
    )
    return scorer.logits(variables, data, wanted or [True] * len(block.members), block.table.weights)
