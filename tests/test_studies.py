"""The shipped experiments, and what keeps their figures honest."""

import collections
import json

import numpy as np
import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.config import grid
from rnli_jax.config.components import PRESETS
from rnli_jax.config.files import load_experiment
from rnli_jax.data import demo, xor
from rnli_jax.data.inputs import load_inputs
from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.data.sources import sibling_split
from rnli_jax.main import main
from rnli_jax.reporting import published
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import RunFolder
from tests.support import (
    BAG,
    assert_trees_close,
    contents,
    member_weights,
    members_of,
    tiny_config,
    tiny_settings,
    write_pairs,
)

STUDIES = ("transfer", "transfer_strong", "bias_similarity", "finetune", "cross_validation", "cross_benchmark")


def _rows(workdir):
    return json.loads((workdir / "results.json").read_text())["rows"]


def test_xor_is_the_paper_s_two_datasets():
    def kinds(split):
        pairs = xor.generate(split)
        rows = list(zip(pairs.premises, pairs.hypotheses, (NLI_LABELS[label] for label in pairs.labels), strict=True))
        assert {rows.count(row) for row in rows} == {250}
        return set(rows)

    false = {("a", "b", "not_entailment"), ("b", "a", "not_entailment")}
    assert kinds("train") == {("a", "a c", "entailment"), ("b", "b c", "entailment"), *false}
    assert kinds("test") == {("a", "a", "entailment"), ("b", "b", "entailment"), *false}


def test_the_synthetic_grid_has_one_training_setting_for_each_method_and_never_steers_by_dataset_a():
    members = members_of("synthetic")
    for method, cells in {"baseline": 1, "method1": 72, "method2": 60}.items():
        own = [each for each in members if each["method.name"] == method]
        assert len(own) == 10 * cells == 10 * len({(each["method.alpha"], each["method.beta"]) for each in own})
        assert len({tuple(value for key, value in each.items() if key.startswith("train.")) for each in own}) == 1
    assert {(each["data.dev"], each["data.select"], each["train.keep"]) for each in members} == {
        ("xor:train", (), "last")
    }


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("transfer", 3 * 36),
        ("transfer_strong", 2 * 64),
        ("bias_similarity", 10),
        ("finetune", 51),
        ("cross_validation", 730),
        ("cross_benchmark", 18),
    ],
)
def test_a_study_has_its_published_size_and_no_test_set_steers_it(name, size):
    assert len(members_of(f"{name}:paper")) == size
    for preset in PRESETS:
        for settings in members_of(f"{name}:{preset}"):
            assert settings["report.study"] == name
            dev = settings["data.dev"]
            if dev == "auto" and not settings["data.held_out"]:
                dev = sibling_split(settings["data.train"], "dev")
            assert dev not in set(settings["data.test"]) - {"auto"}


def test_the_transfer_study_selects_as_the_paper_does():
    config = load_experiment("transfer:paper", {}).config
    assert len(config["data.test"]) == 1 + 12
    assert {"snli:dev", "mnli:dev_matched", "mnli:dev_mismatched", "sick:dev"} <= set(config["data.select"])
    assert not any(spec.endswith(":test") for spec in config["data.select"])


@pytest.mark.slow
@pytest.mark.parametrize("name", [*STUDIES, "compare"])
def test_a_study_runs_to_its_report_and_then_has_nothing_left_to_do(name, tmp_path, capsys):
    small = {"model.name": "bag", "train.max_steps": 3, "mesh.grid": 1, "mesh.data": 1}
    small |= {"seed": 0} if name in ("finetune", "cross_validation") else {}  # which have many blocks
    flags = ["--config", name, "--workdir", str(tmp_path), *(f"--config.{key}={value}" for key, value in small.items())]
    assert main(flags) == 0
    first, before = capsys.readouterr(), contents(tmp_path)
    assert {row["index"] for row in _rows(tmp_path)} == set(
        range(len(members_of(name, {key: str(value) for key, value in small.items()})))
    )
    assert "demo" in first.out
    assert b"<table" in before["report.html"]
    assert main(flags) == 0
    assert (capsys.readouterr().out, contents(tmp_path)) == (first.out, before)


def test_a_target_s_labels_never_change_any_weights(tmp_path):
    pairs, weights = demo.generate("unbiased_dev"), []
    for shift in range(2):
        labels = [THREE_WAY[(label + shift) % 3] for label in pairs.labels]
        rows = list(zip(pairs.premises, pairs.hypotheses, labels, strict=True))
        sets = {
            f"data.{role}": [write_pairs(tmp_path / f"{role}.jsonl", part)]
            for role, part in (("select", rows[:200]), ("test", rows[200:]))
        }
        rnli_jax.train(
            tiny_config({**BAG, **sets, "train.plateau_divisor": 5.0}),
            tmp_path / str(shift),
            sweep=grid({"seed": range(4)}),
        )
        weights.append(member_weights(tmp_path / str(shift)))
    assert_trees_close(*weights, 0)
    assert [row["accuracy"] for row in _rows(tmp_path / "0")] != [row["accuracy"] for row in _rows(tmp_path / "1")]


def test_absent_sets_are_named_before_training(tmp_path, capsys):
    changes = {**BAG, "data.test": ["demo:test", "sick:test"]}
    sweep = [{"data.train": "sick:train"}, {"train.init_from": "#0"}, {}, {"train.init_from": "#2"}]
    with pytest.raises(UserError, match="SICK"):
        rnli_jax.train(tiny_config(changes), tmp_path / "run")

    config = tiny_config({**changes, "data.skip_absent": True})
    results = rnli_jax.train(config, tmp_path / "run", sweep=sweep)
    notes = capsys.readouterr().err
    assert max(notes.index("skipping sick:test"), notes.index("skipping sick:train")) < notes.index("training member")
    assert {(row["member"]["train.init_from"], row["data"]) for row in results["rows"]} == {
        (start, name) for start in ("", "#0") for name in ("demo:dev", "demo:test")
    }
    assert "sick:test" in (tmp_path / "run/report.html").read_text()


def test_evaluate_adds_a_set_with_its_predictions_and_trains_nothing(finished_run, tmp_path):
    checkpoints, rows = contents(finished_run / "blocks/0/checkpoints"), _rows(finished_run)
    for label in ("neutral", "entailment"):  # the second takes the place of the first
        path = write_pairs(tmp_path / "new.jsonl", [("The man is sitting.", "The man is probably shouting.", label)])
        assert main(["evaluate", "--workdir", str(finished_run), "--data", path, "--data", "demo:test"]) == 0
    *kept, added = _rows(finished_run)
    assert (kept, added["data"], added["roles"]) == (rows, path, ["added"])
    folder = RunFolder(finished_run)
    pairs = predictions.load_pairs(folder, added["fingerprint"], path)
    (expected,) = rnli_jax.load(finished_run).predict(pairs.premises, pairs.hypotheses)
    odds = np.exp(predictions.load_logits(folder.block([0]), added["fingerprint"])[0, 0])
    assert odds / odds.sum() == pytest.approx(list(expected["probabilities"].values()), abs=1e-6)
    assert pairs.labels.tolist() == [0]
    assert "new.jsonl" in (finished_run / "report.html").read_text()
    assert contents(finished_run / "blocks/0/checkpoints") == checkpoints
    assert rnli_jax.train(tiny_config(), finished_run)["rows"] == [*rows, added]


def test_folds_cover_the_sample_and_keep_each_premise_in_one():
    folds = [load_inputs(tiny_settings({"data.folds": 3, "data.fold": fold})) for fold in range(3)]
    sample = load_inputs(tiny_settings()).train.pairs
    assert sorted(premise for each in folds for premise in each.test[0].pairs.premises) == sorted(sample.premises)
    for fold, each in enumerate(folds):
        (held,) = each.test
        assert (held.name, each.dev.name, len(each.train) + len(held)) == (f"demo:train#fold{fold}", "demo:dev", 300)
        assert 75 <= len(held) <= 125
        assert set(held.pairs.premises).isdisjoint(each.train.pairs.premises)


def test_growing_shares_are_nested_and_leave_the_held_out_pairs_alone():
    changes = {"data.max_train": 0, "data.held_out": 1000}
    tenth, half = (load_inputs(tiny_settings({**changes, "data.share": share})) for share in (0.1, 0.5))
    assert tenth.dev.fingerprint == half.dev.fingerprint
    assert len(half.dev) == pytest.approx(1000, abs=250)
    assert len(half.train) == pytest.approx((6000 - len(half.dev)) / 2, abs=1)
    texts = [set(zip(each.train.pairs.premises, each.train.pairs.hypotheses, strict=True)) for each in (tenth, half)]
    assert texts[0] < texts[1]
    assert set(half.dev.pairs.premises).isdisjoint(half.train.pairs.premises)
    with pytest.raises(UserError, match="leaves none"):
        load_inputs(tiny_settings({"data.held_out": 6000}))


@pytest.mark.slow
@pytest.mark.optimized
def test_the_synthetic_experiment_agrees_with_the_paper(tmp_path):
    assert main(["--config", "synthetic", "--workdir", str(tmp_path), "--config.mesh.grid=2"]) == 0
    scores = collections.defaultdict(list)
    for row in _rows(tmp_path):
        scores[(row["data"], *(row["member"][f"method.{key}"] for key in ("name", "alpha", "beta")))].append(
            row["accuracy"]
        )
    assert (scores["xor:train", "baseline", 0, 0], scores["xor:test", "baseline", 0, 0]) == ([100] * 10, [50] * 10)

    def sides(method):
        cells = published.TABLE_1[method].accuracy.items()
        return [(np.mean(scores[("xor:test", method, *cell)]) >= 75, theirs >= 75) for cell, theirs in cells]

    assert sum(ours == theirs for ours, theirs in sides("method1")) >= 60
    assert sum(ours == theirs for ours, theirs in sides("method2")) >= 48
    assert sides("method2").count((True, True)) >= 10
