"""The audit's measures and tests. Their variances are clustered by `Groups`."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rnli_jax.data.regression import Floats
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import SMALLEST_P, Difference, Sample, difference, holm


def balanced_accuracy(correct: NDArray[np.bool_], labels: NDArray[np.integer]) -> Sample:
    """The mean over the labels of the share that is correct."""
    labels = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(labels)
    shares = np.bincount(labels, correct) / sizes
    terms = (correct - shares[labels]) / (len(sizes) * sizes[labels])
    return Sample(shares.mean(keepdims=True), terms[None], fixed=True)


def balanced_difference(
    ours: NDArray[np.bool_], theirs: NDArray[np.bool_], labels: NDArray[np.integer], groups: Groups
) -> Difference:
    """The paired difference in balanced accuracy between two masks of correct predictions.

    The terms are not centred within each label, or a rare label whose few pairs agree would pass for certainty.
    """
    sizes = np.bincount(labels)
    weighted = np.stack([ours, theirs]) / (np.count_nonzero(sizes) * sizes[labels])
    first, second = (Sample(each.sum(keepdims=True), (each - each.mean())[None], fixed=True) for each in weighted)
    return difference(first, second, groups)


def association_p(left: Floats, right: Floats, groups: Groups) -> float:
    """The p-value that two `(pairs, columns)` matrices are unrelated, from their columns' summed covariances.

    With a rare label, either estimate of the variance can be far too small: that from the terms themselves if the
    label's few pairs happen to agree, and that over all permutations if one of them meets a rare value.
    """
    left, right = left - left.mean(axis=0), right - right.mean(axis=0)
    terms = (left * right).sum(axis=1)
    permuted = ((left.T @ left) * (right.T @ right)).sum() / max(len(terms) - 1, 1)
    variance = max(permuted, np.square(terms).sum()) * groups.design_effects(terms[:, None])[0]
    if not variance or groups.count < 2:
        return 1.0
    return float(2 * special.stdtr(groups.count - 1, -abs(terms.sum()) / np.sqrt(variance)))


def excess_p(hits: Floats, trials: Floats, rate: float) -> Floats:
    """The binomial chance of so many hits or more. The counts need not be whole."""
    return np.where(hits > 0, special.betainc(hits, trials - hits + 1, rate), 1.0)


def corrected_p(p_values: Floats) -> Floats:
    """Holm's correction over an array of p-values of any shape."""
    return np.maximum(holm(p_values.ravel().tolist()), SMALLEST_P).reshape(p_values.shape)
