"""Predictions of a block's members on a data set.

Each distinct premise is encoded once, and each side is batched by its own length, so almost no work goes to
padding or to repeats.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rnli_jax import console
from rnli_jax.data import batching
from rnli_jax.data.batching import Shape, Tokens
from rnli_jax.data.inputs import Encoded, WordTable
from rnli_jax.data.labels import is_correct
from rnli_jax.data.ragged import Ragged
from rnli_jax.mesh import Layout, fetch, put
from rnli_jax.methods.base import Method
from rnli_jax.models.base import Encoding, frozen_variables

_BATCH_ROWS = 128
_FEW_ROWS = 8  # for a pair or two, where a whole batch would be nearly all padding
_NARROWEST = 16
# Encoded premises are held for this many batches at a time, which bounds the memory for any set.
_HELD_BATCHES = 32


def _distinct(sentences: Ragged) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One row for each distinct sentence, shortest first, and each row's place among those."""
    first_rows: dict[bytes, int] = {}
    firsts = np.array([first_rows.setdefault(sentences[row].tobytes(), row) for row in range(len(sentences))])
    rows = np.fromiter(first_rows.values(), np.intp)
    rows = rows[np.argsort(sentences.lengths[rows], kind="stable")]
    places = np.empty(len(sentences), np.intp)
    places[rows] = np.arange(len(rows))
    return rows, places[firsts]


def _in_batches(rows: NDArray[np.intp], size: int) -> Iterator[NDArray[np.intp]]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


class Scorer:
    def __init__(self, method: Method, layout: Layout) -> None:
        self._method, self._layout = method, layout
        members = layout.along("grid")
        self._encode = jax.jit(jax.vmap(self._encode_premises, (0, None, None)), out_shardings=members)
        self._allot = jax.jit(jax.vmap(_allot), out_shardings=members)
        self._store = jax.jit(jax.vmap(_store, (0, 0, None)), out_shardings=members, donate_argnums=0)
        self._predict = jax.jit(
            jax.vmap(self._predict_pairs, (0, 0, None, None, None)), out_shardings=layout.along("grid", "data")
        )

    def _encode_premises(self, params: Any, premises: Tokens, table: WordTable) -> Encoding:
        return self._method.apply({"params": params, **frozen_variables(table)}, premises, method="encode_premise")

    def _predict_pairs(
        self, params: Any, held: Encoding, places: Array, hypotheses: Tokens, table: WordTable
    ) -> Any:
        premises = jax.tree.map(lambda leaf: leaf[places], held)
        variables = {"params": params, **frozen_variables(table)}
        return self._method.apply(variables, premises, hypotheses, method="predict")

    def _tokens(self, sentences: Ragged, rows: NDArray[np.intp], size: int) -> Tokens:
        tokens = batching.compact(sentences, rows)
        width = _NARROWEST
        while not batching.fits(tokens, shape := Shape(width, max(width * size // 2, _NARROWEST * _FEW_ROWS))):
            width *= 2
        return put(batching.pad(tokens, size, shape), self._layout.of_tokens())

    def logits(self, params: Any, data: Encoded) -> NDArray[np.float32]:
        """`(members, pairs, classes)`, in the order of the data set."""
        layout = self._layout
        size = batching.round_up(_FEW_ROWS if len(data) <= _FEW_ROWS else _BATCH_ROWS, layout.data)
        table = put(data.table, layout.along())
        premise_rows, places = _distinct(data.premises)
        rounds, places = np.divmod(places, size * _HELD_BATCHES)
        order = np.lexsort((data.hypotheses.lengths, rounds))
        pair_rounds = np.split(order, np.cumsum(np.bincount(rounds))[:-1])

        batches, outputs = [], []
        held = None
        with console.progress(f"scoring {data.name}", len(data), "pair") as bar:
            for premises, pairs in zip(_in_batches(premise_rows, size * _HELD_BATCHES), pair_rounds, strict=True):
                for index, rows in enumerate(_in_batches(premises, size) if self._method.reads_premise else ()):
                    encoded = self._encode(params, self._tokens(data.premises, rows, size), table)
                    held = self._store(self._allot(encoded) if held is None else held, encoded, index * size)
                for rows in _in_batches(pairs, size):
                    wanted = put(np.pad(places[rows], (0, size - len(rows))), layout.along("data"))
                    hypotheses = self._tokens(data.hypotheses, rows, size)
                    outputs.append(self._predict(params, held, wanted, hypotheses, table))
                    batches.append(rows)
                    jax.block_until_ready(outputs[-2:-1])  # one batch ahead, so that the bar is true
                    bar.update(len(rows))

        parts = [output[:, : len(rows)] for output, rows in zip(fetch(outputs), batches, strict=True)]
        return np.concatenate(parts, axis=1)[:, np.argsort(order)]

    def accuracies(self, params: Any, data: Encoded, classes: Sequence[str]) -> list[float]:
        """Each member's, in percent."""
        correct = is_correct(self.logits(params, data).argmax(axis=-1), classes, data.labels)
        return [100 * int(count) / len(data) for count in correct.sum(axis=1)]


def _allot(encoded: Encoding) -> Encoding:
    return jax.tree.map(lambda leaf: jnp.zeros((_HELD_BATCHES * len(leaf), *leaf.shape[1:]), leaf.dtype), encoded)


def _store(held: Encoding, encoded: Encoding, start: Array) -> Encoding:
    return jax.tree.map(lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, start, 0), held, encoded)


@functools.lru_cache(maxsize=8)
def scorer_for(method: Method, layout: Layout) -> Scorer:
    return Scorer(method, layout)
