"""Probing classifiers on frozen vectors. They stop early on a held-out part of their training data."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import NDArray

from rnli_jax.models.layers import Classifier

# The widths of each kind's hidden layers.
KINDS: dict[str, tuple[int, ...]] = {"linear": (), "mlp": (256,)}

_OPTIMIZER = optax.adam(1e-3)
_BATCH_SIZE = 256
_FEWEST_STEPS_A_ROUND = 100  # a round is an epoch, unless that would be too short to show progress
_MOST_ROUNDS, _PATIENCE = 40, 4
_SMALLEST_SPREAD = 1e-6


class Fitted(NamedTuple):
    logits: NDArray[np.float32]
    held_out_loss: float


def _loss(classifier: Classifier, params: Any, vectors: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(classifier.apply(params, vectors), labels).mean()


@functools.partial(jax.jit, static_argnums=0)
def _round(classifier: Classifier, state: Any, batches: Array, held_out: Array, vectors: Array, labels: Array) -> Any:
    def step(state: Any, rows: Array) -> tuple[Any, None]:
        params, moments = state
        gradients = jax.grad(_loss, argnums=1)(classifier, params, vectors[rows], labels[rows])
        updates, moments = _OPTIMIZER.update(gradients, moments)
        return (optax.apply_updates(params, updates), moments), None

    state, _ = jax.lax.scan(step, state, batches)
    return state, _loss(classifier, state[0], vectors[held_out], labels[held_out])


def _fit(classifier: Classifier, vectors: Array, labels: Array, held_out: NDArray[np.bool_]) -> tuple[Any, float]:
    fitting, random = np.flatnonzero(~held_out), np.random.default_rng(0)
    shape = (max(len(fitting) // _BATCH_SIZE, _FEWEST_STEPS_A_ROUND), _BATCH_SIZE)
    best = classifier.init(jax.random.key(0), vectors[:1])
    state, best_loss, best_round = (best, _OPTIMIZER.init(best)), np.inf, 0
    for number in range(_MOST_ROUNDS):
        batches = np.resize(random.permutation(fitting), shape)
        state, loss = _round(classifier, state, batches, np.flatnonzero(held_out), vectors, labels)
        if loss < best_loss:
            best, best_loss, best_round = state[0], float(loss), number
        elif number - best_round >= _PATIENCE:
            break
    return best, best_loss


def fit_and_predict(
    vectors: NDArray[np.float32],
    labels: NDArray[np.integer],
    held_out: NDArray[np.bool_],
    classes: int,
    scored: NDArray[np.float32],
) -> dict[str, Fitted]:
    """Fits each kind of probe to `vectors`, and returns its logits for the `scored` vectors."""
    # An encoder can fool its adversary by shrinking a feature. Standardizing undoes that.
    mean, spread = vectors.mean(axis=0), np.maximum(vectors.std(axis=0), _SMALLEST_SPREAD)
    standard, standard_scored = (jnp.asarray((each - mean) / spread) for each in (vectors, scored))
    fitted = {}
    for kind, widths in KINDS.items():
        classifier = Classifier(widths, classes, "relu", dropout=0.0, starts_uniform=True)
        params, loss = _fit(classifier, standard, jnp.asarray(labels), held_out)
        fitted[kind] = Fitted(np.asarray(classifier.apply(params, standard_scored)), loss)
    return fitted
