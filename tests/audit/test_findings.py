import dataclasses
import json

import numpy as np
import pytest

from rnli_jax.audit import analysis
from rnli_jax.audit.analysis import run_audit
from rnli_jax.audit.sets import load_sets
from rnli_jax.data.inputs import load_labelled
from tests.audit.generated import NOT, C, E, N, audit_of, dataset, noise, planted


def test_a_bias_in_the_premise_is_told_apart():
    train, test = (dataset([(h, p, y) for p, h, y in planted(noise(600, seed), "cue", C)]) for seed in (0, 1))
    found = audit_of(train, test)
    assert not found["biased"]
    assert found["classifiers"]["premise_only"]["verdict"] == "biased"


def test_beating_the_training_sets_majority_is_no_bias():
    train = noise(301, 0, {E: 1}) + noise(300, 2, {C: 1})
    found = audit_of(dataset(train), dataset(noise(1000, 1, {E: 0.1, C: 0.9})))
    assert (found["majority_label"], found["majority"]) == (C, pytest.approx(100 - found["training_majority"]))
    assert found["hypothesis_only"] > found["training_majority"] + 20
    assert not found["biased"]


def test_a_bias_that_accuracy_hides_is_found():
    # Half of the rare label has the word, but so do more pairs of the common one.
    def rows(seed):
        return dataset(planted(planted(noise(1500, seed, {E: 0.1, NOT: 0.9}), "cue", E, 2), "cue", NOT, 9))

    found = audit_of(rows(0), rows(1))
    assert found["hypothesis_only"] <= found["majority"]
    assert found["biased"]


@pytest.mark.parametrize(
    ("hypotheses", "cue", "expected"),
    [
        ({E: "sport", NOT: "art"}, "", ["biased", "not_found", "not_found"]),
        ({E: "sport", NOT: "sport"}, "goal", ["not_found", "biased", "biased"]),  # the cue adds length
    ],
)
def test_a_few_templates_do_not_hide_a_bias(hypotheses, cue, expected):
    def rows(seed):
        return [(f"{p} {cue * (y == E)}", hypotheses[y], y) for p, _, y in noise(600, seed, {E: 0.5, NOT: 0.5})]

    found = audit_of(dataset(rows(0)), dataset(rows(1)))
    assert [each["verdict"] for each in found["classifiers"].values()] == expected
    assert "hypothesis template" in " ".join(found["notices"])


@pytest.mark.parametrize(
    ("train", "test", "verdict", "reason"),
    [
        (noise(600, 0), noise(2000, 1), "not_found", "unlikely to be more than"),
        (noise(600, 0), noise(30, 1), "inconclusive", "little power: its 30 pairs"),
        (noise(30, 0), noise(2000, 1), "inconclusive", "little power: little can be learned from 30"),
        (noise(600, 0), noise(600, 1, {C: 1}), "inconclusive", "only one label"),
        (noise(600, 0, {E: 0.5, C: 0.5}), noise(1200, 1, {N: 0.5, C: 0.5}), "inconclusive", "fewer than two"),
        (noise(600, 0), noise(600, 0), "inconclusive", "Every test pair is also in the training set"),
        (noise(300, 0) * 3, noise(300, 0) + noise(2000, 1), "not_found", "rests on the 2,000 test pairs not in"),
        ([("", "", E), ("", "", C)], [("p", "", E), ("p", "", C), ("q", "", N)], "inconclusive", "little power"),
    ],
    ids=[
        "enough",
        "tiny test",
        "tiny train",
        "one label",
        "other labels",
        "all leaked",
        "some leaked",
        "empty sentences",
    ],
)
def test_no_bias_is_found_only_where_one_could_have_been(train, test, verdict, reason):
    found = audit_of(dataset(train), dataset(test))
    assert (found["biased"], found["verdict"]) == (False, verdict)
    assert reason in " ".join(found["classifiers"]["hypothesis_only"]["reasons"])
    json.dumps(found, allow_nan=False)


@pytest.mark.slow
def test_shuffled_labels_seldom_raise_an_alarm(monkeypatch):
    monkeypatch.delitem(
        analysis._CLASSIFIERS, "premise_only"
    )  # which would take as long again, and has no say in these
    alarms = np.zeros(5)
    for seed in range(200):
        rows = planted(noise(360, seed, {E: 0.15, NOT: 0.85} if seed % 2 else None), "cue", E)
        labels = np.random.default_rng(seed).permutation([row[2] for row in rows])
        rows = [(p, h, label) for (p, h, _), label in zip(rows, labels, strict=True)]
        found = audit_of(dataset(rows[:200]), dataset(rows[200:]))
        verdicts = found["biased"], bool(found["overall"]["shortcuts"]), bool(found["overall"]["stronger"])
        alarms += [*verdicts, *(any(each["significant"] for each in found[key]) for key in ("cues", "effects"))]
    print(f"alarms of the hypothesis-only verdict, the overall one, the ranking, the words and the means: {alarms}")
    assert (alarms <= [5, 10, 5, 10, 14]).all()  # promised are 2.5%, then 5%; the last has no slack, so it may stray


def test_effects_are_the_means_by_label():
    train = dataset(
        [(f"A dog runs {i}.", f"A dog {i}.", E) for i in range(40)]
        + [(f"A cat eats {i}.", "A cat isn't here, " + f"x{i}!", C) for i in range(40)]
    )
    found = {(each["measure"], each["label"]): each for each in audit_of(train, train)["effects"]}
    assert {
        name: (each["mean"], each["others"], each["significant"]) for (name, y), each in found.items() if y == C
    } == {
        "hypothesis_length": (6, 3, True),
        "premise_length": (4, 4, False),
        "hypothesis_negation": (100, 0, True),
        "premise_negation": (0, 0, False),
        "overlap": (pytest.approx(100 / 3), 100, True),
        "full_overlap": (0, 100, True),
    }


def test_notices_of_other_languages_and_unlearned_labels():
    def notices(premise, labels):
        train = dataset([(f"{premise} {i}", "a", labels[i % len(labels)]) for i in range(9)])
        return " ".join(audit_of(train, dataset(noise(9, 0)))["notices"])

    assert "Only English negations" in notices("Der Hund ist in Berlin", [E, N, C])
    assert "English" not in notices("The dog is in Berlin", [E, N, C])
    assert "The training set lacks neutral" in notices("The dog", [E, C])


@pytest.fixture
def real(reference_dir, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", str(reference_dir / "data"))


@pytest.mark.slow
def test_snli_is_biased(real):
    found = run_audit(load_sets("snli:train", None, "snli:test")).to_json()
    assert found["biased"]
    assert found["hypothesis_only"] >= 62
    assert found["majority"] == pytest.approx(34.28, abs=0.005)
    assert found["classifiers"]["premise_only"]["verdict"] == "not_found"
    by_label = {label: [cue["word"] for cue in found["cues"] if cue["label"] == label] for label in (E, N, C)}
    assert min(map(len, by_label.values())) >= 20
    assert {"nobody", "sleeping"} <= set(by_label[C][:5])


def test_a_dev_set_that_the_test_set_was_cut_from_is_passed_over(real):
    assert load_sets("snli:test", None, "snli_dev_hard").origins["dev"] == "held_out"


def test_dpr_is_not(real):
    found = run_audit(load_sets("dpr:train", None, None)).to_json()
    assert (found["biased"], found["verdict"]) == (False, "not_found")
    assert not any(cue["significant"] for cue in found["cues"])


def test_nor_is_snli_with_shuffled_labels(real):
    def shuffled(spec):
        each = load_labelled(spec)
        labels = np.random.default_rng(len(each)).permutation(each.labels)
        return dataclasses.replace(each, pairs=dataclasses.replace(each.pairs, labels=labels))

    found = audit_of(shuffled("snli:dev"), shuffled("snli:test"))
    assert found["overall"]["verdict"] == "not_found"
    assert (found["biased"], found["verdict"]) == (False, "not_found")
    assert not any(cue["significant"] for cue in found["cues"])


def test_cues_that_point_the_wrong_way_are_a_finding():
    train, test = (
        planted(planted(noise(600, seed, {E: 0.5, C: 0.5}), one, E), other, C)
        for seed, one, other in [(0, "x", "y"), (1, "y", "x")]
    )
    found = audit_of(dataset(train), dataset(test))
    assert (found["verdict"], found["biased"]) == ("reversed", True)


def test_hypotheses_from_training_are_counted_and_the_others_scored_apart():
    train, fresh = noise(300, 0), noise(600, 1)
    train = [(f"{premise} {copy}", *rest) for copy in "abc" for premise, *rest in train]
    repeated = [(f"{premise} d", *rest) for premise, *rest in train[:300]]
    found = audit_of(dataset(train), dataset(repeated + fresh))["classifiers"]["hypothesis_only"]
    assert (found["unseen"]["n"], found["unseen_sentences"]["n"]) == (900, 600)
    assert found["unseen_sentences"]["accuracy"]["score"] < 40 < found["unseen"]["accuracy"]["score"]
    assert "In 300 test pairs, that sentence is one from training" in " ".join(found["reasons"])
