"""Bias models and teachers that are fitted first: what they see, what the run stores, and what reaches the step."""

import json
import re

import numpy as np
import pytest
from scipy import special

import rnli_jax
from rnli_jax.config import components
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.labels import THREE_WAY, model_classes
from rnli_jax.experiment import planning
from rnli_jax.methods.bias import TrainingSet
from rnli_jax.methods.building import build_fixed_bias
from rnli_jax.runs.predictions import read_logits
from rnli_jax.util.errors import UserError
from tests.support import BAG, member_weights, members_of, metrics, read_rows, tiny_config, tiny_settings

ENSEMBLES = [each.name for each in components.registered("method") if "method.bias" in each.keys and not each.plugin]


def _write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def _corpus(folder, labels=THREE_WAY, size=120):
    """The first label's hypotheses repeat their premises."""

    def row(number):
        kind = number % len(labels)
        hypothesis = f"w{number} runs" if kind == 0 else f"nobody {labels[kind]}s"
        return {"id": f"{number:03}", "premise": f"w{number} runs far", "hypothesis": hypothesis, "label": labels[kind]}

    return _write(folder / "pairs.jsonl", map(row, range(size)))


def _fit(bias, spec, rows=slice(None)):
    whole = load_labelled(spec)
    train = TrainingSet(whole.take(np.arange(len(whole))[rows]), model_classes(whole), spec, None)
    return special.softmax(build_fixed_bias(tiny_settings({"method.name": "poe", "method.bias": bias})).fit(train), 1)


def test_for_nli_the_overlap_model_tells_only_entailment_from_the_rest(tmp_path):
    found = _fit("overlap", _corpus(tmp_path))
    np.testing.assert_allclose(found[:3], [[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]], atol=0.01)


def test_the_overlap_model_balances_the_classes(tmp_path):
    rows = [{"premise": f"p{each}", "hypothesis": "h", "label": "ab"[each % 10 == 0]} for each in range(100)]
    np.testing.assert_allclose(_fit("overlap", _write(tmp_path / "skewed.jsonl", rows)), 0.5, atol=0.01)


SCORES = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.25, 0.25, 0.5], [0.5, 0.4, 0.1]])


@pytest.mark.parametrize(
    ("row", "option"),
    [
        (lambda p: dict(zip(THREE_WAY, p.tolist(), strict=True)), ""),
        (lambda p: {"logits": (np.log(p) + 3)[::-1].tolist()}, ":labels=contradiction/neutral/entailment"),
        (lambda p: {"prediction": "neutral", **{f"p_{name}": p[row] for row, name in enumerate(THREE_WAY)}}, ""),
        (lambda p: {"logprobs": np.log(p).tolist()}, ":labels=entailment/neutral/contradiction"),
    ],
)
def test_a_file_of_scores_is_joined_by_id_to_the_pairs_that_are_trained_on(tmp_path, row, option):
    rows = [{"id": f"{number:03}", **row(SCORES[number])} for number in (2, 0, 3, 1)]
    found = _fit(_write(tmp_path / "bias.jsonl", rows) + option, _corpus(tmp_path, size=4), [1, 3])
    np.testing.assert_allclose(found, SCORES[[1, 3]], atol=1e-6)


def test_scores_are_folded_or_spread_to_the_models_classes(tmp_path):
    two = _write(tmp_path / "two.jsonl", [{"entailment": 0.2, "not_entailment": 0.8}] * 3)
    np.testing.assert_allclose(_fit(two, _corpus(tmp_path, size=3)), [[0.2, 0.4, 0.4]] * 3)
    three = _write(tmp_path / "three.jsonl", [dict(zip(THREE_WAY, SCORES[0], strict=True))] * 2)
    np.testing.assert_allclose(_fit(three, _corpus(tmp_path, ("entailment", "not_entailment"), 2)), [[0.7, 0.3]] * 2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"prediction": "neutral"}] * 3, "needs a score for each class"),
        ([{"label": "neutral"}] * 3, "needs a score for each class"),
        ([dict.fromkeys(THREE_WAY, 0.9)] * 3, "line 1.*do not add up to 1"),
        ([dict(zip(THREE_WAY, (70, 20, 10), strict=True))] * 3, "percentages"),
        ([dict.fromkeys(THREE_WAY, "nan")] * 3, "line 1.*not finite"),
        ([{"id": "000", **dict.fromkeys(THREE_WAY, -1)}], "missing a row for the id '001'"),
    ],
)
def test_scores_that_are_no_distribution_for_each_pair_are_refused(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        _fit(_write(tmp_path / "bias.jsonl", rows), _corpus(tmp_path, size=3))


def test_a_misspelt_bias_model_is_not_taken_for_a_file():
    with pytest.raises(UserError, match=r"no bias model called overlaps.*overlap"):
        members_of("poe", {"method.bias": "overlaps"})


def test_members_with_different_teachers_do_not_share_a_block():
    sweep = [{}, {"seed": 1, "method.alpha": 2.0}, {"train.learning_rate": 0.5}]
    for name, expected in {"conf_reg": [[0, 1], [2]], "poe": [[0, 1, 2]]}.items():
        members = [tiny_settings({"method.name": name, **each}) for each in sweep]
        assert planning.group(members, range(3)) == expected


def test_each_pair_meets_its_own_scores_and_a_changed_file_is_refused(tmp_path):
    data = _corpus(tmp_path)
    rows = [{"id": f"{each:03}", "logits": (4 * np.eye(3)[each % 3]).tolist()} for each in reversed(range(120))]
    scores = _write(tmp_path / "bias.jsonl", rows)
    bias = {"method.name": "poe", "method.bias": f"{scores}:labels={'/'.join(THREE_WAY)}"}
    config = tiny_config({**BAG, **bias, "data.train": data, "data.max_train": 70, "mesh.data": 4})
    results = rnli_jax.train(config, tmp_path / "run")
    assert {row["bias_accuracy"] for row in metrics(tmp_path / "run", "train")} == {100}
    assert str(tmp_path) not in (tmp_path / "run/report.html").read_text()

    _write(tmp_path / "bias.jsonl", [{**row, "logits": [2, 0, 0]} for row in rows])
    with pytest.raises(UserError, match="have changed since"):
        rnli_jax.train(config, tmp_path / "run")
    (tmp_path / "bias.jsonl").unlink()
    assert rnli_jax.train(config, tmp_path / "run") == results
    assert rnli_jax.load(tmp_path / "run").predict(["w1 runs far"], ["w1 runs"])[0]["label"] in THREE_WAY


@pytest.mark.slow
def test_a_fixed_model_is_fitted_once_on_the_training_pairs_and_every_method_works_with_own_labels(tmp_path, capsys):
    data = {"data.train": _corpus(tmp_path, ("same", "agree", "disagree", "other"), 200), "method.bias": "weak"}
    config = tiny_config({**BAG, **data, "method.weak_epochs": 20, "train.epochs": 4})
    sweep = [{"method.name": name} for name in ENSEMBLES] + [{"method.name": "conf_reg", "seed": 1}]
    rnli_jax.train(config, tmp_path / "run", sweep=sweep)
    notes = capsys.readouterr().err
    assert (notes.count("training the weak model first"), notes.count("training the teacher first")) == (1, 1)
    sets = json.loads((tmp_path / "run/run.json").read_text())["provenances"][0]["sets"]
    assert [read_logits(path).shape for path in (tmp_path / "run/fixed").iterdir()] == [
        (sets["data.train"][0]["n"], 4)
    ] * 2
    assert not any(row["diverged"] for row in read_rows(tmp_path / "run"))
    assert min(row["bias_accuracy"] for row in metrics(tmp_path / "run", "train")) > 70

    # A name that fits several members takes the best of them.
    rnli_jax.load(tmp_path / "run", member="method.name=conf_reg")
    assert re.search(r"using member \d+ \(method.name=conf_reg.*the best on", capsys.readouterr().err)

    # A member's result does not depend on which members are beside it.
    rnli_jax.train(config, tmp_path / "alone", sweep=sweep[-1:])
    together, alone = member_weights(tmp_path / "run")[len(ENSEMBLES)], member_weights(tmp_path / "alone")[0]
    np.testing.assert_allclose(
        *(each["model"]["classifier"]["layer_0"]["kernel"] for each in (together, alone)), atol=1e-4
    )


@pytest.mark.slow
@pytest.mark.optimized
def test_the_weak_model_removes_a_cue_that_needs_both_sentences(tmp_path):
    config = rnli_jax.config.defaults("demo")
    config.update_from_flattened_dict({"data.train": "demo:train_paired", "train.dev_epochs": 16, "mesh.data": 1})
    rows = rnli_jax.train(config, tmp_path, sweep=[{}, {"method.name": "poe", "method.bias": "weak"}])["rows"]
    baseline, debiased = (row["accuracy"] for row in rows if row["data"] == "demo:unbiased_paired")
    assert debiased - baseline >= 10


def test_samples_and_hard_subsets_are_scored_as_the_whole_sets_are(tmp_path):
    changes = {**BAG, "data.max_test": 300, "data.hard": ("overlap",), "data.test": ("demo:test",)}
    rows = rnli_jax.train(tiny_config(changes), tmp_path / "run")["rows"]
    assert [(row["data"], *row["roles"]) for row in rows] == [
        ("demo:dev#sample", "dev"),
        ("demo:dev#sample#hard_overlap", "select"),
        ("demo:test#sample", "test"),
        ("demo:test#sample#hard_overlap", "test"),
    ]
    # Overlap tells entailment, and cannot tell the other two apart.
    assert rows[2]["n"] == 300
    assert 70 < rows[3]["n"] < 130
    stored = json.loads((tmp_path / "run/sets" / f"{rows[3]['fingerprint'][:16]}.json").read_text())
    assert "entailment" not in stored["labels"]
    again = rnli_jax.load(tmp_path / "run").predict(stored["premises"], stored["hypotheses"])
    right = [each["label"] == label for each, label in zip(again, stored["labels"], strict=True)]
    assert rows[3]["accuracy"] == pytest.approx(100 * np.mean(right))
