"""Batches for scoring. They have a few fixed shapes, and little padding, since their order is free."""

import bisect
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data import batching
from rnli_jax.data.batching import Tokens
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.shapes import Shape, round_up
from rnli_jax.models.base import Joining

NARROWEST = 8
_PLACES_A_WORD = 4
# The widths of the narrowest batch of whole pairs. Each further one is twice as wide.
_PAIR_WIDTHS = (16, 12)
# About how many places an encoder of BERT's size scores on a CPU in the time that a new shape takes to compile.
_PLACES_A_COMPILATION = 2048
# Wide enough for a few pairs, and narrow enough that attention costs little beside the dense layers.
_PACKED_WIDTH = 128
_PLACES_A_SLOT = 12
EMPTY = -1

# For each batch, the data set's row in each of its slots, or `EMPTY`, and how they fit.
_JoinedBatches = Iterator[tuple[NDArray[np.intp], Joining]]


def distinct(sentences: Ragged) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One row for each distinct sentence, longest first, and each row's place among those."""
    first_rows: dict[bytes, int] = {}
    firsts = np.array([first_rows.setdefault(sentences[row].tobytes(), row) for row in range(len(sentences))])
    rows = np.fromiter(first_rows.values(), np.intp)
    rows = rows[np.argsort(-sentences.lengths[rows], kind="stable")]
    places = np.empty(len(sentences), np.intp)
    places[rows] = np.arange(len(rows))
    return rows, places[firsts]


def sentence_batches(
    sentences: Ragged, rows: NDArray[np.intp], places: int, multiple: int, words: int
) -> Iterator[tuple[slice, Tokens]]:
    """Slices of `rows`, which must come longest first, each with its tokens. Their table has `words` rows."""
    start = 0
    while start < len(rows):
        width = NARROWEST
        while width < sentences.lengths[rows[start]]:
            width *= 2
        size = round_up(max(places // width, 1), multiple)
        shape = Shape(width, capacity=min(width * max(size // _PLACES_A_WORD, 1), words))
        # The capacity counts on words repeating. Where they do not, the batch takes fewer rows.
        count = min(size, len(rows) - start)
        while not batching.fits(tokens := batching.compact(sentences, rows[start : start + count]), shape):
            count = 3 * count // 4
        part = slice(start, start + count)
        yield part, batching.pad(tokens, size, shape)
        start = part.stop


def pair_batches(
    premises: Ragged, hypotheses: Ragged, places: int, multiple: int
) -> Iterator[tuple[NDArray[np.intp], Tokens, Tokens]]:
    """The rows and both sides of each batch, for models that compare the two sentences word by word."""
    sides = (premises, hypotheses)
    reach = np.max([side.lengths / width for side, width in zip(sides, _PAIR_WIDTHS, strict=True)], axis=0)
    rungs = np.ceil(np.log2(np.maximum(reach, 1))).astype(int)
    order = np.lexsort((hypotheses.lengths, premises.lengths))
    for rung in np.unique(rungs).tolist():
        widths = [width << rung for width in _PAIR_WIDTHS]
        size, of_rung = round_up(max(places // sum(widths), 1), multiple), order[rungs[order] == rung]
        for rows in np.split(of_rung, range(size, len(of_rung), size)):
            premise, hypothesis = (
                batching.pad(batching.compact(side, rows), size, Shape(width, capacity=size * width))
                for side, width in zip(sides, widths, strict=True)
            )
            yield rows, premise, hypothesis


def _joined_width(length: int, accelerated: bool) -> int:
    """On a CPU a multiple of 8, with four to each doubling from 64 on. Elsewhere compiling costs more than padding."""
    power = 1 << (length - 1).bit_length()
    return max(power, 4 * NARROWEST) if accelerated else round_up(length, max(power // 8, NARROWEST))


def joined_batches(lengths: NDArray[np.int32], places: int, multiple: int, accelerated: bool) -> _JoinedBatches:
    """For a model that joins each pair into a sequence of these lengths.

    Longest first, each batch is filled with the next pairs, so only the last has empty slots. A narrower shape is
    taken only where it saves more than compiling it costs.
    """
    order = np.argsort(-lengths, kind="stable")
    start = width = 0
    while start < len(order):
        narrowest = _joined_width(int(lengths[order[start]]), accelerated)
        if narrowest != width:
            saved = (width - narrowest) * np.count_nonzero(lengths[order[start:]] > narrowest // 2)
            width = narrowest if not width or saved > _PLACES_A_COMPILATION else width
        size = round_up(max(places // width, 1), multiple)
        rows = order[start : start + size]
        yield np.pad(rows, (0, size - len(rows)), constant_values=EMPTY), Joining(width)
        start += size


def packed_batches(lengths: NDArray[np.int32], places: int, multiple: int) -> _JoinedBatches:
    """For a model that also packs pairs. Each sequence takes the longest pair that fits, until none does."""
    waiting = np.argsort(lengths, kind="stable").tolist()
    sizes = lengths[waiting].tolist()
    while waiting:
        width = max(1 << (sizes[-1] - 1).bit_length(), min(_PACKED_WIDTH, places))
        slots = np.full((round_up(max(places // width, 1), multiple), width // _PLACES_A_SLOT), EMPTY)
        for own in slots:
            room = width
            for slot in range(len(own)):
                if (found := bisect.bisect_right(sizes, room) - 1) < 0:
                    break
                own[slot], room = waiting.pop(found), room - sizes.pop(found)
        yield slots.ravel(), Joining(width, slots.shape[1])


def slot_tokens(sentences: Ragged, slots: NDArray[np.intp], width: int) -> Tokens:
    """One side of such a batch. An empty slot has length zero."""
    tokens = batching.pad(
        batching.compact(sentences, slots[slots != EMPTY]), len(slots), Shape(width, len(slots) * width)
    )
    # The padding rows are last, and there is one for each empty slot.
    order = np.argsort(np.argsort(slots == EMPTY, kind="stable"))
    return tokens._replace(positions=tokens.positions[order], lengths=tokens.lengths[order]).static()
