"""KIM's three uses of knowledge, against its equations in NumPy. The relations are made up."""

import jax
import numpy as np
import pytest
from scipy import sparse, special

from rnli_jax.data.encoding import WordTable
from rnli_jax.models.esim import Sentences
from rnli_jax.models.kim.relations import RelationTable, find_codes
from tests.support import assert_trees_close, tiny_model

WORDS, HIDDEN, BONUS = 9, 3, 2.5


def as_table(codes):
    matrix = sparse.csr_array(codes)
    return RelationTable(np.arange(len(codes)), matrix.indptr, matrix.indices, matrix.data)


@pytest.mark.parametrize("words", [1, 8, 13])
def test_the_search_finds_every_pair_in_empty_sparse_and_full_rows(words):
    rng, ids = np.random.default_rng(words), np.arange(words)
    codes = rng.integers(1, 512, (words, words)) * (rng.random((words, words)) < np.linspace(1, 0, words)[:, None])
    np.testing.assert_array_equal(jax.jit(find_codes)(as_table(codes), ids[:, None], ids), codes)


@pytest.fixture(scope="module")
def case():
    """Codes, and two sides whose padding holds junk."""
    rng = np.random.default_rng(0)

    def sentences(*lengths):
        states = rng.normal(size=(len(lengths), 5, 2 * HIDDEN)).astype(np.float32)
        return Sentences(states, rng.integers(WORDS, size=states.shape[:2]), np.array(lengths), max(lengths))

    return rng.integers(512, size=(WORDS, WORDS)) * (rng.random((WORDS, WORDS)) < 0.5), sentences(5, 2), sentences(3, 4)


def compared(case, name, uses):
    """The logits, and the weights that gave them."""
    settings = {"model.hidden": HIDDEN, "model.knowledge": uses, "model.knowledge_bonus": BONUS}
    model = tiny_model({**settings, "model.name": name}, 3)

    @jax.jit
    def run(codes, *sides):
        variables = {"frozen": WordTable(None, extras=codes)._asdict()}
        params = model.apply(variables, *sides, method="compare", rngs=jax.random.key(0), mutable="params")[1]["params"]
        if "pooling" in uses:  # a gate that is shut at some places, as the first one never is
            params["weighted_pooling"] = {"kernel": np.array([3.0, -4, 2, -3, 1]), "bias": 0.2}
        return model.apply({**variables, "params": params}, *sides, method="compare"), params

    return jax.device_get(run(as_table(case[0]), *case[1:]))


def lstm(weights, inputs):
    state = cell = np.zeros(HIDDEN)
    for row in inputs:
        gates = row @ weights["input_kernel"] + state @ weights["recurrent_kernel"]
        admit, keep, candidate, emit = np.split(gates + weights["input_bias"] + weights["recurrent_bias"], 4)
        cell = special.expit(keep) * cell + special.expit(admit) * np.tanh(candidate)
        state = special.expit(emit) * np.tanh(cell)
        yield state


def by_the_equations(params, uses, codes, premise, hypothesis):
    """One pair's logits. Each side is its unpadded states and words."""

    def dense(layer, rows):
        return rows @ layer["kernel"].T + layer["bias"]

    r = np.stack([codes % 8 / 8, codes // 8 % 8 / 8, codes // 64 % 2, codes // 128 % 2, codes // 256], axis=-1)
    e = premise[0] @ hypothesis[0].T + BONUS * ("attention" in uses) * (codes[np.ix_(premise[1], hypothesis[1])] != 0)
    pooled, weighted = [], []
    for (a, words), (b, others), scores in ((premise, hypothesis, e), (hypothesis, premise, e.T)):
        alpha = special.softmax(scores, axis=1)
        aligned, k = alpha @ b, (alpha[..., None] * r[np.ix_(words, others)]).sum(axis=1)
        known = [k] if "composition" in uses else []
        m = np.maximum(dense(params["projection"], np.hstack([a, aligned, a * aligned, a - aligned, *known])), 0)
        inputs, composer = np.hstack([m, *known]), params["composer"]
        v = np.hstack([list(lstm(composer["forward"], inputs)), list(lstm(composer["backward"], inputs[::-1]))[::-1]])
        pooled += [v.mean(axis=0), v.max(axis=0)]
        if "pooling" in uses:
            weighted.append(special.softmax(np.maximum(dense(params["weighted_pooling"], k), 0)) @ v)
    layers = params["classifier"]
    return dense(layers["layer_1"], np.tanh(dense(layers["layer_0"], np.hstack(pooled + weighted))))


@pytest.mark.parametrize("uses", [("attention",), ("composition",), ("pooling",)])
def test_each_use_follows_its_equations(case, uses):
    logits, params = compared(case, "kim", uses)
    for row, ours in enumerate(logits):
        sides = [(side.states[row, : side.lengths[row]], side.words[row, : side.lengths[row]]) for side in case[1:]]
        assert_trees_close(ours, by_the_equations(params, uses, case[0], *sides), 1e-6)


def test_with_no_use_of_knowledge_it_is_esim(case):
    assert_trees_close(compared(case, "kim", ()), compared(case, "esim", ()), 0)
