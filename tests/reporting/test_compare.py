import numpy as np
import pytest

from rnli_jax.config import grid
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.report import build_report, write_report
from tests.reporting.made_up import answering, dataset, flat, make_run, read_table, snli_inputs
from tests.support import members_of

SETTINGS = [{"method.name": "baseline"}, {"method.name": "hypothesis_only"}]
SETTINGS += [{"method.name": "poe", "method.alpha": alpha} for alpha in (0.5, 1.0, 2.0)]
# By alpha. Each of the three is the best on one of dev, its hard half and the hard test set.
ACCURACY = {
    "snli:dev": {0: 60, 0.5: 70, 2.0: 50},
    "snli:test": {0: 80, 0.5: 75, 1.0: 50, 2.0: 40},
    "snli_hard:test": {0: 40, 0.5: 45, 1.0: 70, 2.0: 90},
}


def _logits(settings, data):
    if settings["method.name"] == "hypothesis_only":
        return 1.5 * answering(data, 50)
    if (data.name, settings["method.alpha"]) == ("snli:dev", 1.0):  # right on just the pairs that mislead
        return np.concatenate([answering(data, 0)[:60], answering(data, 100)[60:]])
    return answering(data, ACCURACY.get(data.name, {}).get(settings["method.alpha"], 50))


def _run(path, settings=SETTINGS, tests=("snli_hard:test", "sick:test"), **facts):
    inputs = snli_inputs([dataset("sick:dev")], map(dataset, tests))
    folder = make_run(
        path, grid({"seed": [0, 1]}, over=settings), inputs, _logits, config={"report.study": "compare"}, **facts
    )
    return folder, flat(write_report(folder))


def _picked(folder):
    return [row["Setting"] for row in read_table(folder, "compare") if row["Setting (selected)"] == "1"]


def test_settings_are_picked_on_the_hard_part_of_dev_and_plotted(tmp_path):
    folder, text = _run(tmp_path)
    assert _picked(folder) == ["Product of experts (alpha 1)"]
    assert "selected on the hard pairs of snli:dev (60 pairs)" in text
    assert "On snli_hard:test, against the baseline Significant gain: Product of experts (+30.00)" in text
    assert (
        "On snli:test, against the baseline No significant gain. Significant loss: Product of experts (-30.00)" in text
    )
    assert [row["Target (selection set)"] for row in read_table(folder, "compare-transfer")] == ["sick:dev"]

    chart = build_report(FinishedRun(folder)).figures[0]
    points = {label: [point[:2] for point in points] for label, points in chart.series}
    assert points == {"Baseline": [(80, 40)], "Product of experts": [(75, 45), (50, 70), (40, 90)]}
    assert chart.reference.points[0][:2] == (80, 40)
    # At a share of 1, 36 pairs stay right where the two disagree, and ties fall right on 16 that both got wrong.
    assert chart.reference.points[-1].x == pytest.approx(100 * 52 / 120)
    assert "accuracy on snli_hard:test" in (folder.path / "report/compare-trade-off.svg").read_text()


def test_with_no_hard_set_the_runs_own_hypothesis_only_model_finds_one(tmp_path):
    folder, _ = _run(tmp_path, tests=())
    assert float(read_table(folder, "compare")[0]["the hard pairs of snli:test: Accuracy"]) == 60
    assert not build_report(FinishedRun(folder)).figures[0].reference.points


def test_an_unfinished_baseline_is_not_replaced_by_another_models(tmp_path):
    settings = grid({"model.name": ["infersent", "esim"]}, over=[SETTINGS[0], SETTINGS[2]])
    assert "baselines differ in model.name" in _run(tmp_path, settings, missing=(2, 3))[1]


def test_members_that_diverged_are_not_leaned_on(tmp_path):
    text = _run(tmp_path, diverged=(0, 2, 3))[1]
    assert "The baseline diverged" in text
    assert "selected on snli:dev (120 pairs)" in text


def test_with_no_hypothesis_only_model_it_says_that_the_dev_set_is_biased(tmp_path):
    folder, text = _run(tmp_path, [SETTINGS[0], *SETTINGS[2:]])
    assert _picked(folder) == ["Product of experts (alpha 0.5)"]
    assert "selected on snli:dev (120 pairs). It shares the bias" in text


@pytest.mark.parametrize(
    ("settings", "reason"), [(SETTINGS[1:], "a finished baseline"), ([SETTINGS[0], SETTINGS[2]], "needs snli_hard")]
)
def test_a_run_that_lacks_a_part_gets_the_plain_report_and_the_reason(tmp_path, settings, reason):
    assert reason in _run(tmp_path, settings, tests=())[1]


@pytest.mark.parametrize("preset", ["demo", "small", "paper"])
def test_the_config_has_its_methods_with_the_same_seeds(preset):
    members = members_of(f"compare:{preset}")
    names = ("baseline", "hypothesis_only", "method1", "method2", "poe", "focal", "learned_mixin")
    seeds = {name: {each["seed"] for each in members if each["method.name"] == name} for name in names}
    assert all(each == seeds["baseline"] and len(each) > 1 for each in seeds.values())
    assert ("snli_hard:test" in members[0]["data.test"]) == (preset != "demo")


def test_the_summary_and_the_table_correct_over_one_family(tmp_path, drawn):
    def logits(settings, data):
        return answering(data, 62.5 if settings["method.alpha"] == 0.5 else 50)

    sweep, inputs = (
        grid({"seed": [0, 1]}, over=[SETTINGS[0], *SETTINGS[2:]]),
        snli_inputs(test=[dataset("snli_hard:test")]),
    )
    folder = make_run(tmp_path, sweep, inputs, logits, config={"report.study": "compare"})
    text, row = flat(write_report(folder)), read_table(folder, "compare")[1]
    assert (
        float(row["snli_hard:test: vs. baseline (p)"]) < 0.05 < float(row["snli_hard:test: vs. baseline (corrected p)"])
    )
    assert "On snli_hard:test, against the baseline No significant gain." in text
