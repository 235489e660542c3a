"""Pairs and sentences that recur, within a set or between two."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.labels import label_space, scoring_space, to_classes
from rnli_jax.data.pairs import Pairs
from rnli_jax.evaluation.groups import Groups

_MOST_EXAMPLES = 5
# A hypothesis is a template if it has this many of the distinct training pairs, and this share of them.
_TEMPLATE_PAIRS, _TEMPLATE_SHARE = 10, 0.01


@dataclasses.dataclass(frozen=True)
class Example:
    premise: str
    hypothesis: str
    labels: list[str]


@dataclasses.dataclass(frozen=True)
class Repeats:
    """How many of the `n` pairs of one `set` repeat something in the `source`, or earlier if that is the same set.

    Attributes:
        pairs: The number that repeat both sentences.
        conflicting: How many of those have a different label in the source.
        examples: A few of the pairs, with conflicting ones first.
    """

    set: str
    source: str
    n: int
    pairs: int
    conflicting: int
    premises: int
    hypotheses: int
    examples: list[Example]


class RepeatFinder:
    """Finds repeated pairs and sentences among sets, which are given by role."""

    def __init__(self, sets: Mapping[str, Pairs]) -> None:
        self._sets, self._pairs = sets, Pairs.join(list(sets.values()), "")
        self._groups = Groups.of(self._pairs)
        ends = itertools.accumulate(map(len, sets.values()))
        self._rows = {role: slice(end - len(sets[role]), end) for role, end in zip(sets, ends, strict=True)}

    def groups(self, role: str) -> Groups:
        return self._groups.take(self._rows[role])

    def templates(self) -> NDArray[np.intp]:
        """The ids of the templates: hypotheses that the training set pairs with many premises."""
        train = self.groups("train")
        counts = np.bincount(train.hypotheses[np.unique(train.pairs, return_index=True)[1]])
        return np.flatnonzero(counts >= max(_TEMPLATE_PAIRS, _TEMPLATE_SHARE * counts.sum()))

    def test_groups(self) -> Groups:
        """The test set's groups, in which pairs that share a template are not grouped.

        A template is a fixed part of the task. Grouped by a few templates, no score could be significant.
        """
        test = self.groups("test")
        apart = self._groups.hypotheses.max() + 1 + test.pairs
        fixed = np.isin(test.hypotheses, self.templates())
        return dataclasses.replace(test, hypotheses=np.where(fixed, apart, test.hypotheses))

    def seen_in_training(self, role: str, part: str = "pairs") -> NDArray[np.bool_]:
        """A mask of a set's `pairs`, `premises` or `hypotheses` that the training set has too."""
        return self._recurs(getattr(self._groups, part), role, "train")

    def repeats(self) -> list[Repeats]:
        """The repeats within each set, and then those of each set in each earlier one."""
        between = [(role, source) for source, role in itertools.combinations(self._rows, 2)]
        return [self._repeats(*roles) for roles in (*((role, role) for role in self._rows), *between)]

    def _recurs(self, numbers: NDArray[np.integer], role: str, source: str) -> NDArray[np.bool_]:
        own = numbers[self._rows[role]]
        if role != source:
            return np.isin(own, numbers[self._rows[source]])
        later = np.ones(len(own), bool)
        later[np.unique(own, return_index=True)[1]] = False
        return later

    def _repeats(self, role: str, source: str) -> Repeats:
        own, other, numbers = self._rows[role], self._rows[source], self._groups.pairs
        classes = scoring_space(label_space(self._sets[source]), self._sets[role])
        gold = to_classes(self._pairs, classes)
        # For each distinct pair and each class, where in the source it first has that label.
        nowhere = len(numbers)
        first = np.full((numbers.max() + 1, len(classes)), nowhere)
        np.minimum.at(first, (numbers[other], gold[other]), np.arange(other.start, other.stop))
        rows = np.arange(own.start, own.stop)
        earlier = first[numbers[own]] < rows[:, None]
        repeated = earlier.any(axis=1)
        conflicting = (earlier & (gold[own, None] != np.arange(len(classes)))).any(axis=1)

        ordered = np.append(rows[conflicting], rows[repeated & ~conflicting])
        shown = ordered[np.sort(np.unique(numbers[ordered], return_index=True)[1])[:_MOST_EXAMPLES]]
        labels = (first[numbers[shown]] < nowhere) | (gold[shown, None] == np.arange(len(classes)))
        examples = [
            Example(self._pairs.premises[row], self._pairs.hypotheses[row], list(itertools.compress(classes, has)))
            for row, has in zip(shown, labels, strict=True)
        ]
        sentences = (self._recurs(each, role, source) for each in (self._groups.premises, self._groups.hypotheses))
        pairs, conflicts, premises, hypotheses = (int(each.sum()) for each in (repeated, conflicting, *sentences))
        return Repeats(role, source, len(rows), pairs, conflicts, premises, hypotheses, examples)
