import numpy as np
import pytest

from rnli_jax.audit import statistics
from rnli_jax.audit.analysis import run_audit
from rnli_jax.audit.classifier import OverlapClassifier
from rnli_jax.audit.findings import findings
from rnli_jax.audit.sets import load_sets
from rnli_jax.evaluation.groups import Groups
from tests.audit.generated import NOT, C, E, audited, copied, dataset, noise, planted
from tests.support import apart

EVEN = {E: 0.5, C: 0.5}


def cued(rows, label, every):
    """With a cue in two of every so many pairs of the label. The others get a word too, so lengths tell nothing."""
    return [(p, f"{h} {'cue' if y == label and i % every < 2 else 'none'}", y) for i, (p, h, y) in enumerate(rows)]


def said(audit):
    return [" ".join([each.text, *each.details]) for each in findings(audit)]


@pytest.mark.parametrize(
    ("plant", "shortcuts", "stronger", "words"),
    [
        (lambda rows: rows, [], None, "No hypothesis-only or word-overlap shortcut"),
        (lambda rows: copied(rows, E, 2), ["overlap"], "overlap", "made has a word-overlap shortcut."),
        (lambda rows: cued(rows, C, 4), ["hypothesis_only"], "hypothesis_only", "has a hypothesis-only shortcut."),
        (
            lambda rows: cued(copied(rows, E), C, 5),
            ["overlap", "hypothesis_only"],
            "overlap",
            "The word-overlap one is the stronger.",
        ),
        (
            lambda rows: cued(copied(rows, E, 3), C, 2),
            ["hypothesis_only", "overlap"],
            "hypothesis_only",
            "The hypothesis-only one is the stronger.",
        ),
    ],
    ids=["none", "overlap", "hypothesis", "mostly overlap", "mostly hypothesis"],
)
def test_it_finds_what_was_planted(plant, shortcuts, stronger, words):
    audit = audited(*(dataset(plant(noise(size, seed, EVEN))) for seed, size in enumerate([600, 1200])))
    found = audit.to_json()
    overall, verdict = found["overall"], "biased" if shortcuts else "not_found"
    assert (overall["verdict"], overall["shortcuts"], overall["stronger"]) == (verdict, shortcuts, stronger)
    assert found["biased"] == ("hypothesis_only" in shortcuts)
    ours, theirs = (found["classifiers"][name]["unseen"] for name in ("overlap", "hypothesis_only"))
    lead = ours["balanced_accuracy"]["score"] - theirs["balanced_accuracy"]["score"]
    assert overall["difference"]["points"] == pytest.approx(lead)
    assert found["hard_overlap"]["test"] == round(12 * (100 - found["overlap"]))
    assert words in said(audit)[0]
    assert ("partly real evidence" in " ".join(said(audit))) == ("overlap" in shortcuts)


def test_shortcuts_of_one_strength_are_not_ranked():
    audit = audited(*(dataset(cued(copied(noise(600, seed, EVEN), E, 2), C, 4)) for seed in (0, 1)))
    assert (len(audit.overall.shortcuts), audit.overall.stronger) == (2, None)
    assert "cannot tell the two apart" in said(audit)[0]


def test_overlap_that_misleads_is_found_and_not_ranked():
    audit = audited(dataset(copied(noise(600, 0, EVEN), E)), dataset(copied(noise(600, 1, EVEN), C)))
    assert audit.overall.to_json() == {
        "verdict": "reversed",
        "shortcuts": ["overlap"],
        "stronger": None,
        "difference": None,
    }
    assert "word-overlap cues mislead" in said(audit)[0]


def test_a_challenge_set_does_not_clear_the_training_set():
    challenge = [(p, p, y) for p, _, y in noise(1200, 1, EVEN)]
    audit = audited(dataset(copied(noise(600, 0, EVEN), E)), dataset(challenge))
    assert not audit.overall.shortcuts
    assert "Still, overlap does differ by label" in said(audit)[2]


def test_length_alone_is_not_passed_off_as_shared_words():
    def rows(seed):
        return dataset([(p + " . . ." * (y == E), h, y) for p, h, y in noise(600, seed, EVEN)])

    assert "may rest on length" in said(audited(rows(0), rows(1)))[1]


def test_too_few_pairs_clear_nothing():
    audit = audited(dataset(planted(noise(30, 0), "cue", C, 30)), dataset(noise(30, 1)))
    assert audit.overall.verdict == "inconclusive"
    assert "cannot tell whether" in said(audit)[0]


def test_the_overlap_classifier_meets_a_two_way_set():
    classifier = OverlapClassifier.fit(dataset(copied(noise(300, 0), E)))
    assert not classifier.predict(dataset(copied(noise(90, 1, {E: 0.5, NOT: 0.5}), E))).wrong.any()


def test_with_even_labels_the_paired_test_is_mcnemars():
    rows = np.arange(2000)
    found = statistics.balanced_difference(rows < 120, (rows >= 120) & (rows < 200), rows % 2, apart(2000))
    # With the continuity correction, z is (120 - 80 - 1) / sqrt(200).
    assert (found.points, found.p) == pytest.approx((2, 0.0058), abs=3e-4)


@pytest.mark.parametrize(("count", "size", "rare"), [(200, 1, 0.5), (300, 1, 0.01), (40, 8, 0.3)])
def test_equally_good_guesses_are_seldom_told_apart(count, size, rare):
    rng, premises, alarms = np.random.default_rng(0), np.repeat(np.arange(count), size), 0
    groups = Groups(premises, np.arange(len(premises)))
    for _ in range(200):
        gold = (np.arange(count) < rare * count).astype(int)[premises]
        ours, theirs = (rng.random((2, count)) < 0.6)[:, premises]
        alarms += statistics.balanced_difference(ours, theirs, gold, groups).significant
    assert alarms <= 14  # promised are 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "shortcut", "least", "stronger"),
    [("qqp:train", "overlap", 65, None), ("fever:dev", "hypothesis_only", 70, "hypothesis_only")],
)
def test_the_benchmarks_shortcuts_are_found(reference_dir, monkeypatch, spec, shortcut, least, stronger):
    monkeypatch.setenv("RNLI_DATA_DIR", str(reference_dir / "data"))
    found = run_audit(load_sets(spec, None, None)).to_json()
    assert (found["overall"]["verdict"], found["overall"]["stronger"]) == ("biased", stronger)
    assert shortcut in found["overall"]["shortcuts"]
    assert found["classifiers"][shortcut]["unseen"]["balanced_accuracy"]["score"] >= least
    assert f"--config.data.train={spec}" in found["commands"][shortcut]["scratch"]
