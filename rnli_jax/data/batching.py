"""Token ids -> batches of a few fixed shapes, in an order that depends only on the seed and the epoch."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.ragged import Ragged
from rnli_jax.data.shapes import Ladder, Shape, fitted_widths, round_up

# NumPy arrays on the host, JAX arrays once a batch is on a device.
Array = Any

# A random premise is drawn from at least this many, even if fewer are of the batch's length.
_FEWEST_RANDOM_PREMISES = 1024
_SAMPLED_BATCHES = 2048  # to fit an accelerator's shapes to
# The share of the labels' variance that lengths may explain, for batches to be of like length. SNLI's is 0.036.
_HARMLESS_LENGTH_CUE = 0.05


class Tokens(NamedTuple):
    """A batch of sentences, as positions in a table of the batch's distinct words.

    The arrays have fixed shapes. On a CPU, `word_count` and `longest` say how much of them is in use, so that a
    model can skip the rest without being compiled again. For an accelerator both are None: see `static`.
    """

    words: Array  # (capacity,) rows of the data set's vector table
    word_count: Array  # ()
    positions: Array  # (batch, width) indices into `words`
    lengths: Array  # (batch,)
    longest: Array  # () no less than any length

    @property
    def shape(self) -> Shape:
        return Shape(self.positions.shape[-1], self.words.shape[-1])

    @property
    def mask(self) -> Array:
        """`(batch, width)`: false for padding."""
        return np.arange(self.positions.shape[-1]) < self.lengths[:, None]

    @property
    def ids(self) -> Array:
        """`(batch, width)`: the same word has the same id in the premise and in the hypothesis."""
        return self.words[self.positions]

    def static(self) -> "Tokens":
        """For a model to work on the whole shape. A GPU waits for the host in any loop of unknown length."""
        return self._replace(word_count=None, longest=None)


class Batch(NamedTuple):
    """Training pairs. A random premise shares `words` and `longest` with the premise that it may replace."""

    premise: Tokens
    hypothesis: Tokens
    labels: Array  # (batch,)
    mask: Array  # (batch,) false for the rows that only fill the batch
    random_premise: Tokens | None = None
    fixed: Any = None  # by `bias` or `teacher`, the `(batch, classes)` logits of models that were fitted beforehand

    @property
    def shapes(self) -> tuple[Shape, Shape]:
        """What a compiled step is specific to."""
        return self.premise.shape, self.hypothesis.shape

    def static(self) -> "Batch":
        return self._replace(
            premise=self.premise.static(),
            hypothesis=self.hypothesis.static(),
            random_premise=self.random_premise and self.random_premise.static(),
        )


def compact(sentences: Ragged, rows: NDArray[np.integer]) -> Tokens:
    """The given rows, in arrays that are just large enough."""
    lengths = sentences.lengths[rows]
    longest = int(lengths.max(initial=1))
    ids = sentences.padded(rows, longest)
    words, positions = np.unique(ids, return_inverse=True)
    return Tokens(words, np.int32(len(words)), positions.astype(np.int32), lengths, np.int32(longest))


def fits(tokens: Tokens, shape: Shape) -> bool:
    return bool(tokens.longest <= shape.width and tokens.word_count <= shape.capacity)


def _pad_to(array: NDArray[Any], *shape: int) -> NDArray[Any]:
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def pad(tokens: Tokens, rows: int, shape: Shape) -> Tokens:
    """Fills the arrays out to a fixed shape. Added rows have length zero."""
    return tokens._replace(
        words=_pad_to(tokens.words, shape.capacity),
        positions=_pad_to(tokens.positions, rows, shape.width),
        lengths=_pad_to(tokens.lengths, rows),
    )


def length_cue(premises: Ragged, hypotheses: Ragged, labels: NDArray[np.integer]) -> float:
    """The share of the labels' variance that lies between the groups of pairs whose sentences are of equal lengths.

    It is adjusted for the number of groups, as R squared is. Each length also counts alone, for in a small set few
    pairs have both in common.
    """
    classes, size = np.unique(labels, return_inverse=True)[1], len(labels)

    def impurity(keys: Array) -> float:
        groups = np.unique(keys, return_inverse=True)[1]
        counts = np.zeros((groups.max() + 1, classes.max() + 1))
        np.add.at(counts, (groups, classes), 1)
        spare = size - len(counts)
        return float(size - ((counts**2).sum(axis=1) / counts.sum(axis=1)).sum()) / spare if spare else math.inf

    first, second = premises.lengths.astype(np.int64), hypotheses.lengths
    whole, least = impurity(0 * first), min(map(impurity, (first, second, first * (second.max() + 1) + second)))
    return max(1 - least / whole, 0) if 0 < whole < math.inf else 0.0


def suits_length_batches(premises: Ragged, hypotheses: Ragged, labels: NDArray[np.integer]) -> bool:
    """Where length tells the label, a batch of one length hides that cue, and the model learns something else."""
    return length_cue(premises, hypotheses, labels) < _HARMLESS_LENGTH_CUE


class Batcher:
    """Cuts a training set into batches. Any step's batch can be made again, which is all a resume needs.

    Args:
        batch_size: Pairs in each batch but one, which holds the remainder.
        by_length: Whether a batch holds pairs of like length, rather than a uniform sample.
        random_premises: Whether each pair comes with a premise drawn from the whole set.
        fixed: `Batch.fixed`, for the whole set.
        row_multiple: Batches are filled with masked rows to a multiple of this, to divide among devices.
        static: Whether batches are for an accelerator, and so `Tokens.static` and of more shapes. The pairs in each
            are the same.
    """

    def __init__(
        self,
        premises: Ragged,
        hypotheses: Ragged,
        labels: NDArray[np.integer],
        *,
        batch_size: int,
        seed: int,
        by_length: bool = True,
        random_premises: bool = False,
        fixed: Mapping[str, NDArray[np.floating]] | None = None,
        row_multiple: int = 1,
        static: bool = False,
    ) -> None:
        self._premises, self._hypotheses, self._labels = premises, hypotheses, labels.astype(np.int32)
        self._batch_size = min(batch_size, len(labels))
        self._rows = round_up(self._batch_size, row_multiple)
        self._seed, self._by_length, self._random_premises = seed, by_length, random_premises
        self._static, self._fixed = static, fixed or {}
        self._ladders = (
            Ladder.of(premises, self._batch_size * (2 if random_premises else 1)),
            Ladder.of(hypotheses, self._batch_size),
        )
        self._by_premise_length = np.argsort(premises.lengths, kind="stable")
        self._sorted_premise_lengths = premises.lengths[self._by_premise_length]
        self.steps_per_epoch = math.ceil(len(labels) / self._batch_size)

    def epoch_rows(self, epoch: int) -> list[NDArray[np.intp]]:
        """The rows of each batch of an epoch. Every pair is in exactly one."""
        rng = np.random.default_rng([self._seed, 0, epoch])
        order = rng.permutation(len(self._labels))
        if self._by_length:
            premise, hypothesis = self._premises.lengths[order], self._hypotheses.lengths[order]
            # Hypothesis lengths rise and fall in turn, so a batch across two premise lengths stays even.
            order = order[np.lexsort((np.where(premise % 2, -hypothesis, hypothesis), premise))]
        # The short batch falls anywhere. At the end it would give the longest pairs extra weight in every epoch.
        sizes = np.full(self.steps_per_epoch, self._batch_size)
        sizes[rng.integers(len(sizes))] -= sizes.sum() - len(order)
        batches = np.split(order, np.cumsum(sizes[:-1]))
        return [batches[i] for i in rng.permutation(len(batches))]

    def batches(self, first_step: int = 0) -> Iterator[Batch]:
        """Every batch from the given step on, through epoch after epoch."""
        first_epoch, skipped = divmod(first_step, self.steps_per_epoch)
        epochs = itertools.chain.from_iterable(map(self.epoch_rows, itertools.count(first_epoch)))
        for step, rows in enumerate(itertools.islice(epochs, skipped, None), first_step):
            yield self.batch(rows, step)

    def batch(self, rows: NDArray[np.intp], step: int) -> Batch:
        count = len(rows)
        premises, hypotheses = compact(self._premises, self._premise_rows(rows, step)), compact(self._hypotheses, rows)
        premise_shape, hypothesis_shape = next(
            shapes for shapes in self._shapes() if all(map(fits, (premises, hypotheses), shapes))
        )

        def premise_part(part: slice) -> Tokens:
            tokens = premises._replace(positions=premises.positions[part], lengths=premises.lengths[part])
            return pad(tokens, self._rows, premise_shape)

        batch = Batch(
            premise=premise_part(slice(count)),
            hypothesis=pad(hypotheses, self._rows, hypothesis_shape),
            labels=_pad_to(self._labels[rows], self._rows),
            mask=np.arange(self._rows) < count,
            random_premise=premise_part(slice(count, None)) if self._random_premises else None,
            fixed={name: _pad_to(each[rows], self._rows, each.shape[1]) for name, each in self._fixed.items()} or None,
        )
        return batch.static() if self._static else batch

    def _shapes(self) -> Iterator[tuple[Shape, ...]]:
        """Of both sides, from the smallest on. Some one of them holds any batch."""
        if self._static:
            return (tuple(map(Ladder.holding_any, self._ladders, widths)) for widths in self._static_widths)
        # Both sides climb together: the shapes are as many as the rungs, not their square.
        return (tuple(ladder[rung] for ladder in self._ladders) for rung in itertools.count())

    @functools.cached_property
    def _static_widths(self) -> list[list[int]]:
        needs = [
            (self._premises.lengths[self._premise_rows(rows, step)].max(), self._hypotheses.lengths[rows].max())
            for step, rows in enumerate(self.epoch_rows(0)[:_SAMPLED_BATCHES])
        ]
        return fitted_widths(np.maximum(needs, 1), [ladder.longest for ladder in self._ladders])

    def _premise_rows(self, rows: NDArray[np.intp], step: int) -> NDArray[np.intp]:
        return np.concatenate([rows, self._draw_premises(rows, step)]) if self._random_premises else rows

    def widest_batch(self) -> Batch:
        """A batch of the longest sentences, whose shape is the largest that training is likely to meet."""
        longest = [np.argsort(-side.lengths, kind="stable") for side in (self._premises, self._hypotheses)]
        return self.batch(np.stack(longest, axis=1).ravel()[: self._batch_size], 0)

    def _draw_premises(self, rows: NDArray[np.intp], step: int) -> NDArray[np.intp]:
        """Rows of the whole set, uniform over those whose premise is as long as some in the batch."""
        start, stop = 0, len(self._labels)
        if self._by_length:
            lengths = self._premises.lengths[rows]
            start = int(np.searchsorted(self._sorted_premise_lengths, lengths.min(), "left"))
            end = int(np.searchsorted(self._sorted_premise_lengths, lengths.max(), "right"))
            start = max(0, min(start, end - _FEWEST_RANDOM_PREMISES))
            stop = min(stop, max(end, start + _FEWEST_RANDOM_PREMISES))
        rng = np.random.default_rng([self._seed, 1, step])
        return self._by_premise_length[rng.integers(start, stop, len(rows))]
