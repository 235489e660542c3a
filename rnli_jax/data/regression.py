"""Multinomial logistic regression with an L2 penalty, on sparse features.

A row stands for all the pairs that share a sentence, so its target is their count for each class.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

Floats = NDArray[np.float64]

# From strong to weak. Each is the precision of a normal prior on every weight.
PENALTIES = (1000.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_UNTUNED_PENALTY = 3.0
# Of the loss. A tighter fit takes several times as long, and changes almost no prediction.
_TOLERANCE = 1e-5
_MOST_STEPS = 200
# More rows favour weaker penalties, and each of those takes more steps, so a search of all would outgrow the data.
MOST_TUNING_ROWS = 50_000


def log_probabilities(features: sparse.csr_array, weights: Floats) -> Floats:
    """`(classes, rows)` log-probabilities. `weights` is `(classes, features + 1)`, with the intercept last."""
    return special.log_softmax(np.stack([features @ row[:-1] + row[-1] for row in weights]), axis=0)


def fit(features: sparse.csr_array, counts: Floats, penalty: float, start: Floats | None = None) -> Floats:
    """Minimizes the summed log loss plus `penalty / 2` times the squared weights, intercepts aside."""
    sizes, transposed = counts.sum(axis=0), features.T
    penalties = np.append(np.full(features.shape[1], penalty), 0)
    # Words differ in frequency by orders of magnitude. Scaled by about its curvature, each converges as fast.
    scale = (np.append(transposed @ sizes, sizes.sum()) / 8 + penalties) ** -0.5

    def loss_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        weights = scaled.reshape(len(counts), -1) * scale
        logs = log_probabilities(features, weights)
        errors = np.exp(logs) * sizes - counts
        gradient = np.stack([np.append(transposed @ row, row.sum()) for row in errors]) + penalties * weights
        return (penalties * weights**2).sum() / 2 - (counts * logs).sum(), (gradient * scale).ravel()

    if start is None:
        start = np.zeros((len(counts), len(scale)))
        start[:, -1] = np.log(counts.sum(axis=1) + 0.5)
    options = {"ftol": _TOLERANCE, "maxiter": _MOST_STEPS, "maxcor": 5}
    found = optimize.minimize(loss_and_gradient, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(len(counts), -1) * scale


def fit_tuned(features: sparse.csr_array, kept: Floats, held_out: Floats) -> tuple[Floats, float]:
    """Fits all the counts, with a penalty that is chosen on a sample of the rows if there are many."""
    # NumPy never changes RandomState's streams.
    rows = np.sort(np.random.RandomState(2).permutation(features.shape[0])[:MOST_TUNING_ROWS])
    sample = features[rows]
    used = np.unique(sample.indices)
    found, penalty = _tune(sample[:, used], kept[:, rows], held_out[:, rows])
    start = None
    if found is not None:
        start = np.zeros((len(kept), features.shape[1] + 1))
        start[:, np.append(used, -1)] = found
    return fit(features, kept + held_out, penalty, start), penalty


def _tune(features: sparse.csr_array, kept: Floats, held_out: Floats) -> tuple[Floats | None, float]:
    """Weakens the penalty while the held-out loss falls. Without held-out counts, the weights are None."""
    penalty, best, lowest = _UNTUNED_PENALTY, None, np.inf
    for candidate in PENALTIES if kept.any() and held_out.any() else ():
        weights = fit(features, kept, candidate, best)
        loss = -(held_out * log_probabilities(features, weights)).sum()
        if loss >= lowest:
            break
        penalty, best, lowest = candidate, weights, loss
    return best, penalty
