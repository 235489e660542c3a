"""Bias similarity, fine-tuning and cross-validation."""

import functools

import pytest

from rnli_jax.config import components, grid
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.reporting.report import write_report
from tests.reporting.made_up import (
    BASELINE,
    answering,
    baselines,
    dataset,
    flat,
    make_run,
    method_grid,
    read_table,
    snli_inputs,
)

pytestmark = pytest.mark.usefixtures("drawn")


@pytest.mark.parametrize("study", [each.name for each in components.registered("study")])
@pytest.mark.parametrize("missing", [[1], [0, 1]])
def test_every_study_copes_with_members_that_are_not_its_own(tmp_path, study, missing):
    folder = make_run(tmp_path, baselines(2), snli_inputs(), config={"report.study": study}, missing=missing)
    assert write_report(folder).startswith(("member", "No results")) == (study == "none")
    assert "No results yet" in (tmp_path / "report.html").read_text()


def bias_run(path):
    tests = {name: dataset(f"{name}:test") for name in ("sick", "glue_diagnostic", "scitail", "mpe", "joci")}
    tests["dpr"] = dataset("dpr:test", labels=["entailment", *["not_entailment"] * 3])
    # In each training set, the commonest class is not the test set's.
    own = {"sick": ["neutral", "neutral", "entailment"], "dpr": ["entailment", *TWO_WAY], "mpe": THREE_WAY}
    inputs = {"snli:train": snli_inputs(test=tests.values())}
    for name, labels in own.items():
        inputs[f"{name}:train"] = Inputs(
            dataset(f"{name}:train", 30, labels), dataset(f"{name}:dev"), [], [tests[name]]
        )

    def logits(settings, data):
        classes = inputs[settings["data.train"]].classes
        return answering(data, 40 if settings["data.train"] == "snli:train" else 90, classes)

    config = {"report.study": "bias_similarity", "method.name": "hypothesis_only"}
    sweep = [{}, *({"data.train": f"{name}:train"} for name in own)]
    return make_run(
        path,
        sweep,
        lambda each: inputs[each["data.train"]],
        logits,
        config=config,
        missing=[3],
        absent=["scitail:train"],
    )


def test_bias_similarity_uses_the_majority_class_of_the_training_set(tmp_path, drawn):
    folder = bias_run(tmp_path)
    write_report(folder)
    rows = {row["Target"].removesuffix(":test"): row for row in read_table(folder, "bias-similarity")}
    columns = [
        "Majority class of: Test set",
        "Majority class of: Training set",
        "Majority class of: Training set (class)",
    ]
    columns += ["Trained on snli:train: Accuracy", "Trained on the target: vs. majority"]
    assert [rows["dpr"][column] for column in columns] == ["75.0", "25.0", "entailment", "40.0", "65.0"]
    assert rows["sick"]["Majority class of: Training set (class)"] == "neutral"
    assert rows["snli"]["Trained on the target: Accuracy"] == "40.0"
    assert {
        name: row["Majority class of: Training set (reason)"] for name, row in rows.items() if not row[columns[1]]
    } == {
        "glue_diagnostic": "no training set",
        "scitail": "training set not available",
        "mpe": "not finished",
        "joci": "not in the sweep",
    }
    assert [len(series.points) for series in drawn["bias-similarity-bars"].series] == [3, 7, 3]


def finetune_run(path, starts, seeds=(0,)):
    @functools.cache
    def inputs(share):
        if share is None:
            return snli_inputs()
        return Inputs(dataset("sick:train", int(300 * share)), dataset("sick:dev"), [], [dataset("sick:test")])

    def logits(settings, data):
        start = {"": 30, "#0": 40, "#1": 75, "runs/old": 35}[settings["train.init_from"]]
        return answering(data, start + 20 * settings["data.share"])

    axes = {"data.train": ["sick:train"], "data.share": [1.0, 0.25], "train.init_from": starts, "seed": seeds}
    return make_run(
        path,
        [BASELINE, *method_grid("method2", [0.1], [0.2]), *grid(axes)],
        lambda each: inputs(each["data.share"] if each["data.train"] == "sick:train" else None),
        logits,
        config={"report.study": "finetune"},
    )


def test_fine_tuning_is_tested_against_baseline_pre_training_at_each_size(tmp_path, drawn):
    folder = finetune_run(tmp_path, ["", "#0", "#1"], seeds=(0, 1))
    text = flat(write_report(folder))
    assert {label: [point[:2] for point in points] for label, points in drawn["finetune-sick-test"].series} == {
        "Baseline pre-training": [(75, 45), (300, 60)],
        "No pre-training": [(75, 35), (300, 50)],
        "Method 2 pre-training": [(75, 80), (300, 95)],
    }
    rows = read_table(folder, "finetune")
    assert [row["vs. reference"] for row in rows] == ["", "-10.0", "35.0"] * 2
    assert {row["Accuracy (seeds)"] for row in rows} == {"2"}
    assert "Method 2 pre-training against baseline pre-training, corrected for 2 comparisons Significant gain" in text


def test_without_baseline_pre_training_the_reference_is_none_at_all(tmp_path):
    assert "From old against no pre-training" in write_report(finetune_run(tmp_path, ["", "runs/old"]))
    assert "against" not in write_report(finetune_run(tmp_path / "alone", ["runs/old"]))


def folded_run(path, seeds=(0,), missing=()):
    sizes = [60, 120, 120]
    inputs = [
        Inputs(dataset("snli:train", 30), dataset("snli:dev"), [], [dataset(f"snli:train#fold{fold}", size)])
        for fold, size in enumerate(sizes)
    ]

    def logits(settings, data):
        return answering(data, 60 + 10 * settings["data.fold"] - 30 * (settings["method.alpha"] == 1))

    sweep = grid({"data.fold": range(3), "seed": seeds}, over=[BASELINE, *method_grid("method2")])
    config = {"report.study": "cross_validation", "data.folds": 3}
    return make_run(path, sweep, lambda each: inputs[each["data.fold"]], logits, config=config, missing=missing)


def test_cross_validation_averages_the_folds_and_pools_them_for_the_test(tmp_path, drawn):
    folder = folded_run(tmp_path, seeds=(0, 1))
    write_report(folder)
    baseline, mild, _, strong, _ = read_table(folder, "cross-validation")
    assert [baseline[key] for key in ("Mean over folds", "Mean over folds (sd)", "Pooled accuracy")] == [
        "70.0",
        "10.0",
        "72.0",
    ]
    assert (mild["Model"], mild["vs. baseline (verdict)"]) == (
        "Method 2 (alpha 0.1, beta 0.2)",
        "not significant",
    )
    assert (strong["vs. baseline"], strong["vs. baseline (verdict)"]) == ("-30.0", "significant loss")
    # The loss is on 6 + 12 + 12 premises, which must not be confused between folds.
    assert 1e-9 < float(strong["vs. baseline (p)"]) < 1e-7
    (panel,) = drawn["cross-validation-map"].panels
    assert [row[0].lines for row in panel.cells] == [["70.0", "± 10.0"], ["40.0", "± 10.0"]]


def test_unfinished_folds_are_compared_only_where_both_sides_have_them(tmp_path):
    folder = folded_run(tmp_path, seeds=(0, 1), missing=[0, 1, 3])
    write_report(folder)
    baseline, mild, *_ = read_table(folder, "cross-validation")
    assert (baseline["Mean over folds"], baseline["Mean over folds (folds)"]) == ("75.0", "2")
    assert (mild["Mean over folds"], mild["vs. baseline"]) == ("70.0", "0.0")
