"""The repair and debiasing studies, on made-up logits."""

import numpy as np
import pytest

from rnli_jax.config import grid
from rnli_jax.data.inputs import Inputs
from rnli_jax.evaluation.offsets import matching_offsets
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.report import write_report
from rnli_jax.reporting.selection import selection_set, sets_to_test
from tests.reporting.made_up import BASELINE, answering, dataset, flat, make_run, read_table
from tests.support import members_of

HARD = "mnli:dev_mismatched#hard_overlap"
# By alpha. Each of the three is the best on one of dev, its hard pairs and HANS.
ACCURACY = {
    "mnli:dev_mismatched": {0: 80, 0.5: 85, 1: 75, 2: 60},
    HARD: {0: 30, 0.5: 40, 1: 70, 2: 50},
    "mnli:dev_matched": {0: 80, 0.5: 80, 1: 75, 2: 60},
    "hans:test": {0: 40, 0.5: 45, 1: 70, 2: 90},
}


def _poe(bias, alphas=(1.0,)):
    return [{"method.name": "poe", "method.bias": bias, "method.alpha": alpha} for alpha in alphas]


def _inputs(settings):
    return FEVER if settings["data.train"] == "fever:train" else MNLI


MNLI = Inputs(
    dataset("mnli:train", 30),
    dataset("mnli:dev_mismatched"),
    [dataset(HARD)],
    [dataset("mnli:dev_matched"), dataset("hans:test")],
)
FEVER = Inputs(
    dataset("fever:train", 30), dataset("fever:train#dev"), [], [dataset("fever:dev"), dataset("fever_symmetric:test")]
)


def _logits(settings, data):
    return answering(data, ACCURACY.get(data.name, {}).get(settings["method.alpha"], 50))


def _run(path, study, settings, logits=_logits, **facts):
    folder = make_run(
        path, grid({"seed": [0, 1]}, over=settings), _inputs, logits, config={"report.study": study}, **facts
    )
    return folder, flat(write_report(folder))


def test_repair_leads_with_the_gain_and_the_cost_of_the_setting_that_is_best_on_the_hard_dev_pairs(tmp_path):
    folder, text = _run(tmp_path, "repair", [BASELINE, *_poe("overlap", (0.5, 1.0, 2.0))])
    assert "On hans:test, Product of experts (alpha 1, bias overlap) gains 30.00 points" in text
    assert "In domain, Product of experts (alpha 1, bias overlap) costs 5.00 points on mnli:dev_matched" in text
    assert f"Strengths were selected on {HARD} (120 pairs). No challenge set was used" in text
    assert [row["Method"] for row in read_table(folder, "main")][:-1] == [
        "Baseline",
        "Product of experts (alpha 1, bias overlap)",
    ]


def test_a_gain_from_predicting_one_label_less_often_is_all_put_down_to_label_shift(tmp_path):
    def logits(settings, data):
        leaning = answering(data, 100) + np.float32([2, 0, 0])  # always entailment, though it knows better
        return leaning - np.float32([2, 0, 0]) * (settings["method.name"] == "poe")

    _, text = _run(tmp_path, "repair", [BASELINE, *_poe("overlap")], logits)
    assert "gains 66.67 points" in text
    assert "would give +66.67 on hans:test" in text


def test_matching_offsets_match_how_often_each_class_is_predicted():
    ours, theirs = np.random.default_rng(0).normal([[[0, 0, 0]], [[2, -1, 0]]], 3, (2, 200, 3))
    # The other model is far less confident, which must make no difference.
    shifted = ours + matching_offsets(ours, theirs / 100)
    np.testing.assert_allclose(*(np.bincount(each.argmax(axis=1)) for each in (shifted, theirs)), atol=2)


def test_the_benchmark_has_one_row_for_the_known_bias_of_every_task_and_the_published_figures(tmp_path):
    tasks = {"mnli:train": "overlap", "fever:train": "hypothesis"}
    settings = [
        {"data.train": train, **each}
        for train, bias in tasks.items()
        for each in (BASELINE, *_poe(bias), *_poe("weak"))
    ]
    folder, _ = _run(tmp_path, "debiasing", settings)
    rows = read_table(folder, "main")
    assert [row["Method"] for row in rows[1:3]] == ["Product of experts, known bias", "Product of experts, weak bias"]
    assert (float(rows[1]["hans:test"]), float(rows[1]["fever_symmetric:test"])) == (70, 50)
    table = read_table(folder, "challenge-fever-symmetric-test")
    assert [float(row["fever_symmetric:test: Published"]) for row in table] == [55.7, 60.6, 58.5]


def test_a_model_that_gives_one_answer_does_not_lead(tmp_path):
    def logits(settings, data):
        if settings["method.bias"] == "weak":
            return np.tile(np.float32([1, 0, 0]), (len(data), 1))
        return answering(data, 20 + 10 * settings["method.alpha"])

    _, text = _run(tmp_path, "debiasing", [BASELINE, *_poe("weak"), *_poe("overlap")], logits)
    assert "On hans:test, Product of experts, known bias gains 10.00" in text


def test_without_a_finished_method_the_report_says_so(tmp_path):
    assert "study cannot be reported" in _run(tmp_path, "repair", [BASELINE, *_poe("overlap")], missing=(2, 3))[1]


@pytest.mark.parametrize("spec", ["repair:small", "repair:paper", "debiasing:small", "debiasing:paper"])
def test_no_test_set_steers_the_shipped_configs(spec):
    for each in members_of(spec):
        assert each["data.dev"] == "auto" or each["data.dev"] not in each["data.test"]
        assert (each["data.select"], each["train.keep"], len(each["data.hard"])) == ((), "last", 1)


def test_no_strength_is_picked_on_the_set_that_a_challenge_set_was_cut_from(tmp_path):
    dev, tests = "mnli:dev_mismatched#sample", [dataset("mnli:dev_matched#sample"), dataset("mnli_hard:test#sample")]
    inputs = Inputs(dataset("mnli:train", 30), dataset(dev), [dataset(f"{dev}#hard_hypothesis")], tests)
    sweep = [BASELINE, *_poe("hypothesis", (0.5, 1.0))]
    text = flat(write_report(make_run(tmp_path, sweep, inputs, config={"report.study": "repair"})))
    assert "With no set to select on" in text
    assert "selected on" not in text


def test_a_sample_is_picked_on_the_sample_of_its_own_dev_set(tmp_path):
    select, tests = ([dataset(f"{name}:{role}#sample") for name in ("scitail", "sick")] for role in ("dev", "test"))
    run = FinishedRun(make_run(tmp_path, [BASELINE], Inputs(dataset("snli:train"), dataset("snli:dev"), select, tests)))
    assert [selection_set(run, test, [0]).name for test in sets_to_test(run)] == [each.name for each in select]


def test_each_row_is_compared_with_its_own_baseline(tmp_path):
    def logits(settings, data):
        return answering(
            data, {(8, 0): 60, (8, 1): 65, (16, 0): 40, (16, 1): 70}[settings["model.hidden"], settings["method.alpha"]]
        )

    _, text = _run(tmp_path, "debiasing", grid({"model.hidden": [8, 16]}, over=[BASELINE, *_poe("overlap")]), logits)
    assert "gains 30.00 points against the plain loss: from 40.00 to 70.00. It was singled out from 2 rows" in text


def test_naming_a_training_set_of_the_benchmark_runs_that_task():
    members = members_of("debiasing:small", {"data.train": "qqp"})
    assert (len(members), {each["data.test"] for each in members}) == (33, {("qqp:dev", "paws_qqp")})
    own = members_of("debiasing:small", {"data.train": "mine.csv"})
    assert (len(own), {each["data.hard"] for each in own}) == (48, {("overlap", "hypothesis")})


def test_there_is_no_published_column_where_nothing_was_published(tmp_path):
    inputs = Inputs(MNLI.train, MNLI.dev, [], [dataset("mine"), dataset("mine#hard_overlap")])
    sweep = grid({"seed": [0, 1]}, over=[BASELINE, *_poe("overlap")])
    folder = make_run(tmp_path, sweep, lambda _: inputs, _logits, config={"report.study": "debiasing"})
    text = flat(write_report(folder))
    assert "The gain on mine#hard_overlap" in text
    assert "Published" not in text
