"""The words of a hypothesis that give its label away."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from rnli_jax.audit import statistics
from rnli_jax.audit.regression import Floats
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import LEVEL

CUES_A_LABEL = 25


@dataclasses.dataclass(frozen=True)
class Cue:
    """Of the `pairs` whose hypothesis has the word, `count` have the label.

    Attributes:
        share: That count in percent, to set against the `base_rate` of the label among all pairs.
        p: One-sided, and corrected for every word and label.
    """

    word: str
    label: str
    count: int
    pairs: int
    share: float
    base_rate: float
    p: float
    significant: bool


def find_cues(
    held: sparse.csr_array, words: Sequence[str], gold: NDArray[np.integer], classes: Sequence[str], groups: Groups
) -> list[Cue]:
    """The top cue words for each label. `held` is the binary `(pairs, words)` matrix of the hypotheses.

    Those that pass the correction come first. They are ranked by their pairs, times the divergence of their share from
    the base rate. By share alone the list would be of rare words, and by count alone of articles.
    """
    used = np.flatnonzero(held.sum(axis=0))
    held = held[:, used]
    present, pairs = np.unique(gold), held.sum(axis=0)
    marks = (gold == present[:, None]).astype(float)
    rates, counts = marks.mean(axis=1, keepdims=True), marks @ held
    shares = counts / pairs
    p_values = statistics.corrected_p(np.array([_excess_p(held, row, groups) for row in marks]))
    strength = pairs * (special.rel_entr(shares, rates) + special.rel_entr(1 - shares, 1 - rates))

    def best(row: int) -> list[int]:
        order = np.lexsort((-strength[row], p_values[row] >= LEVEL))
        return order[shares[row, order] > rates[row]][:CUES_A_LABEL].tolist()

    return [
        Cue(
            words[used[column]],
            classes[label],
            int(counts[row, column]),
            int(pairs[column]),
            100 * float(shares[row, column]),
            100 * float(rates[row, 0]),
            float(p_values[row, column]),
            bool(p_values[row, column] < LEVEL),
        )
        for row, label in enumerate(present)
        for column in best(row)
    ]


def _excess_p(held: sparse.csr_array, marks: Floats, groups: Groups) -> Floats:
    """Each word's p-value that the marked label is no commoner with it. A repeated hypothesis counts once."""
    weights = 1 / np.bincount(groups.hypotheses)[groups.hypotheses]
    rate, totals = float(np.average(marks, weights=weights)), weights @ held
    terms = sparse.diags_array(weights * (marks - rate)) @ held
    independent = totals**2 / (weights**2 @ held) / groups.design_effects(terms)
    return statistics.excess_p((weights * marks) @ held / totals * independent, independent, rate)
