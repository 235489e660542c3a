import gzip
import itertools
import json

import numpy as np
import pytest
from scipy import special, stats

from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.pairs import Pairs
from rnli_jax.evaluation import metrics, statistics
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import Sample, change, corrected, difference, holm, interval
from tests.support import apart


def outcomes(seed, size, chances=(0.7, 0.6), seeds=(1, 1)):
    random = np.random.default_rng(seed)
    return [random.random((count, size)) < chance for chance, count in zip(chances, seeds, strict=True)]


def between(ours, theirs, groups, fixed=False):
    return difference(Sample.of(ours, fixed=fixed), Sample.of(theirs, fixed=fixed), groups)


@pytest.mark.parametrize(("wins", "losses"), [(60, 40), (2600, 2400), (250, 190), (7, 7)])
def test_with_no_seeds_and_no_groups_it_is_near_mcnemars_exact_test(wins, losses):
    ours = np.array([[True] * wins + [False] * losses + [True, False] * 500])
    theirs = np.array([[False] * wins + [True] * losses + [True, False] * 500])
    found = between(ours, theirs, apart(ours.size), fixed=True)
    assert found.p == pytest.approx(stats.binomtest(wins, wins + losses).pvalue, rel=0.05)
    assert found.points == pytest.approx(100 * (wins - losses) / ours.size)


def test_where_only_the_seeds_vary_it_is_near_welchs_test():
    random = np.random.default_rng(0)
    ours, theirs = (random.random((4, 50_000)) < random.normal(mean, 0.03, (4, 1)) for mean in (0.7, 0.65))
    expected = stats.ttest_ind(100 * ours.mean(axis=1), 100 * theirs.mean(axis=1), equal_var=False)
    found = between(ours, theirs, apart(50_000))
    assert found.p == pytest.approx(expected.pvalue, rel=0.02)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()), abs=0.02)


@pytest.mark.parametrize("seeds", [(1, 1), (1, 5), (5, 1)])
def test_with_one_seed_on_a_side_nothing_is_significant(seeds):
    found = between(*outcomes(0, 5000, (0.9, 0.5), seeds), apart(5000))
    assert found.points == pytest.approx(40, abs=2)
    assert (found.testable, found.significant, corrected({0: found})[0].significant) == (False, False, False)


@pytest.mark.parametrize(("right", "size"), [(0, 400), (280, 400), (400, 400), (812, 1000)])
def test_one_seeds_interval_is_near_wilsons_for_independent_pairs(right, size):
    expected = 100 * np.array(stats.binomtest(right, size).proportion_ci(method="wilson"))
    assert interval(Sample.of(np.arange(size)[None] < right), apart(size)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("tie", ["premise", "hypothesis", "item", "Template", "subcase"])
def test_repeating_the_pairs_of_a_group_adds_no_evidence(tie):
    ours, theirs = outcomes(2, 200, seeds=(1, 1))
    copies = np.repeat(np.arange(200), 10)
    shared, own = list(map(str, copies)), list(map(str, range(2000)))
    sides = [shared if tie == side else own for side in ("premise", "hypothesis")]
    groups = Groups.of(Pairs("", *sides, np.zeros(2000, np.int8), categories={tie: shared, "genre": ["a", "b"] * 1000}))
    once, again = between(ours, theirs, apart(200), True), between(ours[:, copies], theirs[:, copies], groups, True)
    assert again.interval == pytest.approx(once.interval, abs=0.5)  # the continuity correction of one pair
    assert interval(Sample.of(ours[:, copies]), groups) == pytest.approx(interval(Sample.of(ours), apart(200)))
    assert between(ours[:, copies], theirs[:, copies], apart(2000), True).p < once.p / 10


def test_a_few_hypotheses_that_recur_throughout_are_the_task():
    right, groups = np.ones((3, 2000), bool), Groups(np.arange(2000), np.arange(2000) % 2)
    assert interval(Sample.of(right), groups)[0] > 99
    assert between(right, ~right, groups).significant


def test_extremes():
    right = np.ones((3, 5000), bool)
    assert between(right, right, apart(5000)).p == 1
    assert between(right, ~right, apart(5000)).p == statistics.SMALLEST_P
    assert not between(right[:, :3], ~right[:, :3], apart(3)).significant
    assert not between(right[:, :1], ~right[:, :1], apart(1)).significant


def test_a_change_between_two_sets_takes_each_seed_with_itself():
    random = np.random.default_rng(0)
    luck = np.array([[0.6], [0.75], [0.9]])
    after, before = (Sample.of(random.random((3, 20_000)) < luck - drop) for drop in (0.1, 0))
    low, high = change(after, before, apart(40_000)).interval
    assert -12 < low < -10 < high < -8


def _scitail_like():
    """2,126 pairs of 171 hypotheses, some asked far more often than others."""
    random = np.random.default_rng(0)
    weights = random.gamma(1.5, size=171)
    return Groups(np.arange(2126), np.append(np.arange(171), random.choice(171, 2126 - 171, p=weights / weights.sum())))


@pytest.mark.parametrize(
    ("real", "seeds", "luck", "taste"),
    [
        (False, 3, 0.1, 0.3),
        *(
            pytest.param(True, *case, marks=pytest.mark.slow)
            for case in [(1, 0, 0.3), (3, 0.1, 0.3), (3, 0.3, 0.3), (5, 0.1, 0.3), (5, 0, 0)]
        ),
    ],
)
def test_intervals_cover_the_truth(real, seeds, luck, taste, request, monkeypatch):
    """A pair is right if a sum of normal effects is positive. `taste` is a method's own for some hypotheses."""
    groups = _scitail_like()
    if real:
        monkeypatch.setenv("RNLI_DATA_DIR", str(request.getfixturevalue("reference_dir") / "data"))
        groups = Groups.of(load_labelled("scitail:test").pairs)
    random, size, trials = np.random.default_rng(1), len(groups.premises), 2000 if real else 500

    def by_hypothesis(*shape):
        return random.normal(size=(*shape, 171))[..., groups.hypotheses]

    def model(mean):
        own = taste * by_hypothesis() + luck * random.normal(size=(seeds, 1)) + 0.2 * by_hypothesis(seeds)
        return Sample.of(mean + own + random.normal(size=(seeds, size)) > 0)

    better, worse = 100 * special.ndtr(np.array([0.7, 0.5]) / np.linalg.norm([1, 0.3, taste, luck, 0.2, 1]))
    covered = np.zeros(2)
    for _ in range(trials):
        ease = by_hypothesis() + 0.3 * random.normal(size=size)[groups.premises]
        ours, theirs = model(ease + 0.7), model(ease + 0.5)
        found = (interval(theirs, groups), worse), (difference(ours, theirs, groups).interval, better - worse)
        covered += [low <= truth <= high for (low, high), truth in found]
    print(f"coverage of an accuracy and of a difference: {100 * covered / trials}")
    assert (covered / trials >= 0.92).all()
    assert (covered / trials <= 0.98).all()


@pytest.mark.parametrize("file", ["hans/test.jsonl.gz", "hans_with_subcases/heuristics_evaluation_set.txt.gz"])
def test_ten_seeds_of_one_recipe_seldom_differ_and_a_planted_gain_is_found(reference_dir, file):
    hans = load_labelled(str(reference_dir / "data" / file))
    files = sorted((reference_dir / "oracles/predictions/zhou").glob("*/hans.json.gz"))
    logits = np.stack([json.loads(gzip.decompress(each.read_bytes())) for each in files])
    correct = metrics.correct(logits, ("contradiction", "entailment", "neutral"), hans)
    assert 100 * correct.mean() == pytest.approx(62.31, abs=0.005)
    random, improved, groups = np.random.default_rng(0), correct.copy(), Groups.of(hans.pairs)
    for row in improved:
        row[random.choice(np.flatnonzero(~row), len(hans) // 20, replace=False)] = True

    halves = [np.isin(np.arange(10), [0, *others]) for others in itertools.combinations(range(1, 10), 4)]
    alarms, found = (
        sum(between(each[half], correct[~half], groups).significant for half in halves) for each in (correct, improved)
    )
    print(f"of {len(halves)} splits, {alarms} differ, and the gain is found in {found}")
    assert len(halves) == 126
    assert alarms <= 10
    assert found >= 120


def test_holm_steps_down_and_never_reorders():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.6]) == [1, 1]
    assert holm([]) == []


def test_a_difference_that_is_significant_alone_need_not_be_among_others():
    family = {name: statistics.Difference(1, (0, 2), p, p) for name, p in {"a": 0.03, "b": 0.5, "c": 0.001}.items()}
    assert family["a"].significant
    assert {name: each.significant for name, each in corrected(family).items()} == {"a": False, "b": False, "c": True}
