"""The confidence interval and significance test behind every figure. docs/report.md explains them.

Both the seeds and the test pairs are random, and they are crossed: every seed answers the same pairs.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rnli_jax.evaluation.groups import Groups

LEVEL = 0.05
# Below this, rounding would decide a p-value's digits. Smaller ones are given as this bound.
SMALLEST_P = 1e-12

_Name = TypeVar("_Name")


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """One figure for each seed of a model.

    Attributes:
        values: `(seeds,)`, as shares.
        terms: `(seeds, pairs)`: each pair's centred contribution to a seed's value.
        fixed: Whether the model has no seed, as a constant answer or a convex fit has none.
    """

    values: NDArray[np.float64]
    terms: NDArray[np.float64]
    fixed: bool = False

    @classmethod
    def of(cls, correct: NDArray[np.bool_], *, fixed: bool = False) -> "Sample":
        """Each seed's accuracy, from a `(seeds, pairs)` mask of correct predictions."""
        values = correct.mean(axis=1)
        return cls(values, (correct - values[:, None]) / correct.shape[1], fixed)

    def __neg__(self) -> "Sample":
        return Sample(-self.values, -self.terms, self.fixed)


@dataclasses.dataclass(frozen=True)
class Difference:
    """The difference between two accuracies, in points.

    Attributes:
        interval: At 95%, uncorrected. Unless `testable`, it ignores the variance between seeds.
        p: Two-sided, for this difference alone. It is 1 unless `testable`.
        corrected_p: After Holm's correction by `corrected`. Until then it equals `p`.
        testable: Whether each side has at least two seeds, or needs none.
    """

    points: float
    interval: tuple[float, float]
    p: float
    corrected_p: float
    testable: bool = True

    @property
    def significant(self) -> bool:
        return self.corrected_p < LEVEL


def _variance(samples: Sequence[Sample], groups: Groups) -> tuple[float, float]:
    """The variance of the sum of the samples' means, and its degrees of freedom.

    The seeds give one part, as in Welch's test, and the choice of pairs gives another. Both include the
    interaction of seeds and groups of pairs, so that is subtracted from the second.
    """
    terms = np.sum([sample.terms.mean(axis=0) for sample in samples], axis=0)
    by_pairs = float(groups.variance(terms[:, None])[0])
    by_seeds = doubt = shared = 0.0
    for sample in samples:
        if (seeds := len(sample.values)) > 1:
            own = float(sample.values.var(ddof=1)) / seeds
            by_seeds, doubt = by_seeds + own, doubt + own**2 / (seeds - 1)
            shared += float(groups.variance((sample.terms - sample.terms.mean(axis=0)).T).sum()) / (seeds * (seeds - 1))
    parts = [(by_seeds, by_seeds**2 / doubt)] if doubt else []
    parts += [(by_pairs - shared, groups.degrees_of_freedom(terms))] if by_pairs > shared else []
    total = sum(part for part, _ in parts)
    # With few seeds, Satterthwaite's squared weights cover too seldom, and Cochran's plain ones too often.
    inverse = sum(((part / total) ** 2 + part / total) / 2 / freedom for part, freedom in parts)
    # Seeds that tie by chance must not pass for certainty.
    return max(total, by_pairs / 4), 1 / inverse if parts else max(groups.count - 1, 1)


def interval(sample: Sample, groups: Groups) -> tuple[float, float]:
    """Wilson's 95% interval for a mean accuracy, in percent, at the effective sample size."""
    share = float(sample.values.mean())
    variance, freedom = _variance([sample], groups)
    # If every answer is right, or wrong, nothing shows how alike a group's pairs are. Each group then counts once.
    size = min(share * (1 - share) / variance, sample.terms.shape[1]) if variance else groups.count
    scale = float(special.stdtrit(freedom, 1 - LEVEL / 2)) ** 2 / size
    reach = math.sqrt(scale * share * (1 - share) + scale**2 / 4)
    low, high = (100 * (share + scale / 2 + side * reach) / (1 + scale) for side in (-1, 1))
    return max(low, 0.0), min(high, 100.0)


def _tested(samples: Sequence[Sample], groups: Groups) -> Difference:
    """Student's test that the samples' means add up to zero, with a continuity correction of one pair."""
    total, step = sum(float(sample.values.mean()) for sample in samples), 1 / samples[0].terms.shape[1]
    variance, freedom = _variance(samples, groups)
    error = math.sqrt(variance) or 1 / groups.count  # with no spread to go by, as if one group had differed
    reach = float(special.stdtrit(freedom, 1 - LEVEL / 2)) * error + step
    testable = all(sample.fixed or len(sample.values) > 1 for sample in samples)
    p = max(2 * float(special.stdtr(freedom, -max(abs(total) - step, 0) / error)), SMALLEST_P) if testable else 1.0
    points = round(100 * total, 10) + 0.0  # so that equal sides differ by a plain zero
    return Difference(points, (100 * max(total - reach, -1), 100 * min(total + reach, 1)), p, p, testable)


def difference(ours: Sample, theirs: Sample, groups: Groups) -> Difference:
    """The difference between two models on one set."""
    return _tested([ours, -theirs], groups)


def change(after: Sample, before: Sample, groups: Groups) -> Difference:
    """The difference between two sets for the same seeds. `groups` has the pairs of `after`, then of `before`."""
    return _tested([Sample(after.values - before.values, np.hstack([after.terms, -before.terms]))], groups)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, which bounds the chance of any false finding however the tests are related.

    Example:
        >>> holm([0.04, 0.01, 0.03])
        [0.06, 0.03, 0.06]
    """
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def corrected(family: Mapping[_Name, Difference]) -> dict[_Name, Difference]:
    """The same differences, with p-values corrected for how many of them could be tested."""
    tested = [name for name, each in family.items() if each.testable]
    adjusted = dict(zip(tested, holm([family[name].p for name in tested]), strict=True))
    return {name: dataclasses.replace(each, corrected_p=adjusted.get(name, 1.0)) for name, each in family.items()}
