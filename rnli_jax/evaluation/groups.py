"""Clustered variances. Pairs that share a premise, hypothesis, item or template have correlated errors."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnli_jax.data.hashes import numbered
from rnli_jax.data.pairs import Pairs

# Of each, the first category column that a set fills. HANS's subcases stand in for its templates, which they hold.
_COLUMNS = (("item",), ("template", "subcase"))
_FEW = 10

Numbers = NDArray[np.integer]


@dataclasses.dataclass(frozen=True, eq=False)
class Groups:
    """Each pair's cluster id under each way of grouping."""

    premises: Numbers
    hypotheses: Numbers
    others: Sequence[Numbers] = ()

    @classmethod
    def of(cls, pairs: Pairs) -> "Groups":
        columns = {name.lower(): values for name, values in pairs.categories.items() if any(values)}
        found = (next((columns[name] for name in names if name in columns), None) for names in _COLUMNS)
        others = [_numbers(values) for values in found if values]
        return cls(numbered(pairs.premise_hashes), numbered(pairs.hypothesis_hashes), others)

    def take(self, rows: NDArray[Any] | slice) -> "Groups":
        return Groups(self.premises[rows], self.hypotheses[rows], [each[rows] for each in self.others])

    @functools.cached_property
    def pairs(self) -> Numbers:
        """Cluster ids for pairs that have both sentences in common."""
        return _crossed([self.premises, self.hypotheses])

    @functools.cached_property
    def _groupings(self) -> list[Numbers]:
        """The groupings to cluster by. A few recurring sentences, such as "This is about sport", are fixed."""
        counts = ((each, len(np.unique(each))) for each in (self.premises, self.hypotheses, *self.others))
        varying = [each for each, count in counts if count >= _FEW or 1 < count > len(each) / _FEW]
        return varying or [np.arange(len(self.premises))]

    @functools.cached_property
    def count(self) -> int:
        """The number of groups in the coarsest grouping."""
        return min(len(np.unique(each)) for each in self._groupings)

    @functools.cached_property
    def _summing(self) -> list[list[sparse.csr_array]]:
        """For any one of the groupings, any two crossed, and so on: matrices that sum terms by group."""
        counts = range(1, len(self._groupings) + 1)
        return [[_summing(_crossed(some)) for some in itertools.combinations(self._groupings, n)] for n in counts]

    def variance(self, terms: Any) -> NDArray[np.float64]:
        """The variance of each column's sum, for dense or sparse `(pairs, columns)` terms with mean zero.

        This is multiway clustering (Cameron, Gelbach and Miller 2011). That estimate can be too small, even negative,
        so it is never taken below that of any grouping alone, or of independent pairs.
        """
        levels = [[((each @ terms) ** 2).sum(axis=0) for each in level] for level in self._summing]
        multiway: Any = sum((-1) ** depth * sum(level) for depth, level in enumerate(levels))
        return np.max([multiway, *levels[0], _independent(terms)], axis=0)

    def design_effects(self, terms: Any) -> NDArray[np.float64]:
        """By how many times the groups multiply the variance of each column's sum."""
        alone = _independent(terms)
        return np.divide(self.variance(terms), alone, out=np.ones_like(alone), where=alone > 0)

    def degrees_of_freedom(self, terms: NDArray[np.float64]) -> float:
        """The degrees of freedom of a sum's variance. They are few if a few large groups dominate it."""
        squares = max(((each @ terms) ** 2 for each in self._summing[0]), key=np.sum)
        most = max(len(squares) - 1, 1)
        return min(3 * squares.sum() ** 2 / (squares**2).sum(), most) if squares.any() else most


def _independent(terms: Any) -> NDArray[np.float64]:
    return (terms**2).sum(axis=0) * terms.shape[0] / max(terms.shape[0] - 1, 1)


def _numbers(values: Sequence[str]) -> Numbers:
    """Cluster ids for a category column. A pair with no value is a group of its own."""
    known: dict[str | int, int] = {}
    return np.array([known.setdefault(value or row, len(known)) for row, value in enumerate(values)])


def _crossed(groupings: Sequence[Numbers]) -> Numbers:
    numbers: Any = 0
    for each in groupings:
        numbers = np.unique(numbers * (each.max() + 1) + each, return_inverse=True)[1]
    return numbers


def _summing(numbers: Numbers) -> sparse.csr_array:
    """A matrix that sums terms by group, with the small-sample correction that n - 1 is for independent terms."""
    shrinkage = 1 - np.square(np.bincount(numbers) / len(numbers)).sum()
    return sparse.csr_array((np.full(len(numbers), (shrinkage or 1) ** -0.5), (numbers, np.arange(len(numbers)))))
