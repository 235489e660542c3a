import itertools

import numpy as np
import pytest
from scipy import sparse, stats

from rnli_jax.audit import statistics, verdict
from rnli_jax.audit.artifacts import find_cues
from rnli_jax.audit.classifier import Predictions
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import interval


def groups_of(premises, hypotheses=None):
    premises = np.asarray(premises)
    hypotheses = np.arange(len(premises)) if hypotheses is None else np.asarray(hypotheses)
    return Groups(premises, hypotheses)


def independent(count):
    return groups_of(np.arange(count))


def test_the_design_effect_sums_the_products_of_all_pairs_that_share_either_sentence():
    rng = np.random.default_rng(0)
    premises, hypotheses = rng.integers(12, size=(2, 80))
    terms = rng.normal(size=12)[premises] + rng.normal(size=12)[hypotheses]
    related = (premises[:, None] == premises) | (hypotheses[:, None] == hypotheses)
    groups, expected = groups_of(premises, hypotheses), terms @ related @ terms / (terms @ terms)
    (found,) = groups.design_effects(terms[:, None])
    assert found == pytest.approx(expected * 12 / 11, rel=0.03)  # for the mean of so few groups
    assert groups.design_effects(sparse.csr_array(np.c_[terms, 0 * terms])) == pytest.approx([found, 1])


def test_pairs_that_cancel_do_not_count_as_more_than_independent_ones():
    assert groups_of([0, 0, 1, 1], [0, 1, 0, 1]).design_effects(np.c_[[1.0, -1, -1, 1]]) == [1]


def test_balanced_accuracy_is_as_unsure_as_its_rare_label():
    # Recalls of 5 in 10 and 990 in 990. The variance is 0.25 / 10 / 4, that of 0.75 among 30 pairs.
    gold = (np.arange(1000) >= 10).astype(int)
    found = statistics.balanced_accuracy(np.arange(1000) >= 5, gold)
    assert found.values == [0.75]
    # Its ten pairs leave 30 degrees of freedom, so it is a little wider than Wilson's (57.3, 87.0).
    assert interval(found, independent(1000)) == pytest.approx((56.5, 87.4), abs=0.1)


def test_the_association_has_the_variance_of_all_permutations():
    left = np.array([[3.0, 1], [0, 4], [-3, 1], [0, -2], [0, 0], [1, 2]])
    right = np.array([[0.0, 1], [2, 1], [0, 0], [-2, 0], [0, -3], [0, 1]])
    centred = right - right.mean(axis=0)
    totals = [(left * centred[list(order)]).sum() for order in itertools.permutations(range(6))]
    expected = 2 * stats.t.sf(abs(totals[0]) / np.std(totals), 5)
    assert statistics.association_p(left, right, independent(6)) == pytest.approx(expected)


def test_one_lucky_guess_of_a_rare_label_is_no_association():
    rare, predicted = (np.arange(500)[:, None] < count for count in (1, 20))
    assert statistics.association_p(predicted.astype(float), rare.astype(float), independent(500)) > 0.2


def test_cues_have_binomial_p_values_corrected_for_every_word_and_label():
    gold = np.arange(200) % 2
    rows = {"strong": range(0, 60, 2), "rare": [0, 2], "weak": [*range(0, 100, 2), *range(1, 80, 2)], "all": range(200)}
    held = sparse.csr_array(np.array([np.isin(np.arange(200), each) for each in rows.values()], float).T)
    found = find_cues(held, list(rows), gold, ["even", "odd"], independent(200))
    assert [(cue.word, cue.label, cue.count, cue.pairs, cue.significant) for cue in found] == [
        ("strong", "even", 30, 30, True),
        ("rare", "even", 2, 2, False),
        ("weak", "even", 50, 90, False),
    ]
    assert (found[0].p, found[0].share, found[0].base_rate) == pytest.approx((8 * 0.5**30, 100, 50))
    assert statistics.excess_p(np.array([7.0, 0]), np.array([9.0, 9]), 0.3) == pytest.approx(
        [stats.binomtest(7, 9, 0.3, alternative="greater").pvalue, 1]
    )


def test_a_repeated_hypothesis_neither_makes_a_cue_nor_hides_one():
    hypotheses = np.append(np.zeros(100, int), np.arange(1, 201))
    held = sparse.csr_array(np.c_[hypotheses == 0, (hypotheses % 2 == 0) & (hypotheses < 60)].astype(float))
    found = find_cues(held, ["once", "often"], hypotheses % 2, "ab", groups_of(np.arange(300), hypotheses))
    assert [(cue.word, cue.count, cue.significant) for cue in found] == [("often", 129, True), ("once", 100, False)]


@pytest.mark.parametrize(
    ("count", "size", "rare", "predicted"),
    [(12, 1, 0.5, 0.5), (200, 1, 0.05, 0.9), (40, 8, 0.5, 0.5), (60, 5, 0.1, 0.85)],
    ids=["tiny", "skewed", "grouped", "grouped and skewed"],
)
def test_guesses_that_know_nothing_seldom_beat_a_constant(count, size, rare, predicted):
    rng, hypotheses, alarms = np.random.default_rng(0), np.repeat(np.arange(count), size), 0
    for _ in range(150):
        gold, guess = ((rng.random(count) < share).astype(int)[hypotheses] for share in (rare, predicted))
        found = verdict.scores(Predictions("ab", gold, guess, guess), groups_of(np.arange(len(gold)), hypotheses))
        alarms += found.accuracy.beats_constant or found.balanced_accuracy.beats_constant
    assert alarms <= 5
