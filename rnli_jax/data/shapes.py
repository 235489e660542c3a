"""The fixed shapes that batches are padded to. Each costs a compilation, and each padded place costs time.

A CPU's step skips what a batch does not use, so a few shapes do. An accelerator's runs the whole shape, so its shapes
are fitted to the data.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.ragged import Ragged

# A ladder's narrowest shape holds this share of the sentences, and each further one is twice as wide.
_NARROWEST_QUANTILE = 0.8
# Fitted shapes are added until padding adds no more than this to the time steps, or there are this many.
_TOLERATED_PADDING = 0.2
_MOST_SHAPES = 16


class Shape(NamedTuple):
    """Of one side of a batch: the places in a row, and the room for distinct words."""

    width: int
    capacity: int


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@dataclasses.dataclass(frozen=True)
class Ladder:
    """Ever larger shapes for one side of the pairs. The top one holds any batch."""

    narrowest: int
    longest: int
    sentences: int
    vocabulary: int

    @classmethod
    def of(cls, side: Ragged, sentences: int) -> "Ladder":
        typical = math.ceil(np.quantile(side.lengths, _NARROWEST_QUANTILE))
        vocabulary = np.count_nonzero(np.bincount(side.values)) + 1  # padding may add one id
        return cls(max(typical, 1), int(side.lengths.max(initial=1)), sentences, int(vocabulary))

    def _width(self, rung: int) -> int:
        reach = self.narrowest << rung
        # A shape just short of the longest sentence would not repay its compilation.
        return self.longest if 1.6 * reach >= self.longest else reach

    def __getitem__(self, rung: int) -> Shape:
        # Words repeat, and the more so in a wider batch, so seldom do half of its places hold distinct ones.
        capacity = round_up(int(1.5**rung * self._width(0) * self.sentences / 2) + 1, 64)
        return Shape(self._width(rung), min(capacity, self.vocabulary))

    def holding_any(self, width: int) -> Shape:
        """With room for a batch of that width in which no word repeats."""
        return Shape(width, min(width * self.sentences, self.vocabulary))


def fitted_widths(needs: NDArray[np.integer], longest: Sequence[int]) -> list[list[int]]:
    """The widths of both sides for a few shapes, by rising sum. Each is the one that saves most, given those before.

    Args:
        needs: The longest premise and hypothesis of each batch in a sample, `(batches, 2)`.
        longest: Those of the whole set, which make the last shape.

    Example:
        >>> fitted_widths(np.array([[4, 2], [5, 2], [5, 2], [9, 3]]), [12, 3])
        [[5, 2], [12, 3]]
    """
    candidates, counts = np.unique(needs, axis=0, return_counts=True)
    holds = (candidates[:, None] >= candidates).all(axis=-1)
    steps_in = np.where(holds, candidates.sum(axis=1, keepdims=True), sum(longest))
    chosen, steps = [list(longest)], np.full(len(candidates), sum(longest))
    while len(chosen) < _MOST_SHAPES and steps @ counts > (1 + _TOLERATED_PADDING) * needs.sum():
        best = (np.minimum(steps_in, steps) @ counts).argmin()
        chosen.append(candidates[best].tolist())
        steps = np.minimum(steps_in[best], steps)
    return sorted(chosen, key=sum)
