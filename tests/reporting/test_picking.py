import dataclasses

import numpy as np
import pytest

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import Inputs
from rnli_jax.evaluation.picking import best_member, selection_names
from rnli_jax.reporting import comparisons, selection
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.report import write_report
from tests.reporting.made_up import answering, baselines, dataset, make_run, method_grid, snli_inputs

SWEEP = [*baselines(4), *method_grid("method1"), *method_grid("method2", seeds=(0, 1))]


def comparison_on(folder, name, select_by=None):
    run = FinishedRun(folder, select_by)
    return comparisons.compare_on(run, next(each for each in run.sets if each.name == name))


def only_method1(comparison):
    return next(system for method, system in comparison.methods.items() if method.name == "method1")


def changed(data, **changes):
    return Dataset.from_pairs(dataclasses.replace(data.pairs, **changes))


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_test_labels_never_change_a_pick_or_the_offsets_but_dev_labels_do(tmp_path, metric):
    def choices(name, dev, test):
        comparison = comparison_on(make_run(tmp_path / name, SWEEP, snli_inputs([dev], [test])), "sick:test", metric)
        return (
            [pick.members for pick in comparison.selections],
            comparison.offsets,
            only_method1(comparison).score.mean(),
        )

    dev, test = dataset("sick:dev"), dataset("sick:test")
    picks, offsets, accuracy = choices("as they are", dev, test)
    others = [np.roll(test.labels, 1), np.zeros_like(test.labels), np.where(test.labels, 3, 0).astype(np.int8)]
    for index, labels in enumerate(others):
        found = choices(f"test {index}", dev, changed(test, labels=labels))
        assert found[:2] == (picks, offsets)
        assert found[2] != accuracy
    found = choices("dev", changed(dev, labels=others[0]), test)
    assert found[0] != picks
    assert found[1] != offsets


@pytest.mark.parametrize(
    ("select", "test", "expected"),
    [
        (["sick:dev", "mine.csv"], "sick:test", "sick:dev"),
        (["mine.csv"], "snli_hard:test", "mine.csv"),
        ([], "snli_hard:test", "snli:dev"),
        (["mine.csv", "dpr:dev"], "sick:test", "mine.csv"),
        (["mine.csv"], "target.csv", "mine.csv"),
        (["mine.csv", "yours.csv"], "target.csv", "mine.csv"),
        (["sick:dev"], "target.csv", "sick:dev"),
        (["target.csv"], "target.csv", "snli:dev"),
    ],
)
def test_which_set_picks(tmp_path, select, test, expected):
    folder = make_run(tmp_path, baselines(1), snli_inputs(map(dataset, select), [dataset(test)]))
    assert comparison_on(folder, test).selection_set.name == expected


@pytest.mark.parametrize(
    ("select", "test", "expected"),
    [
        ([], "snli_dev_hard:test", []),
        (["mnli:dev_mismatched"], "mnli_hard:test", ["snli:dev"]),
        (
            ["fever:dev", "fever_symmetric:v2_dev", "fever:dev#dev"],
            "fever_symmetric:test",
            ["fever:dev#dev", "snli:dev"],
        ),
    ],
)
def test_a_set_that_overlaps_the_test_set_never_picks(tmp_path, select, test, expected):
    record = FinishedRun(make_run(tmp_path, baselines(1), snli_inputs(map(dataset, select), [dataset(test)]))).record
    assert selection_names(record, 0, [], test) == expected


def test_a_single_member_is_selected_on_a_late_selection_set_but_never_on_a_test_set(tmp_path):
    test = dataset("mine.csv")
    record = FinishedRun(make_run(tmp_path, baselines(1), snli_inputs([test], [test]))).record
    late = {"data": "sick:dev", "fingerprint": "0", "roles": ["select"]}
    assert selection_names(record, 0, []) == ["snli:dev"]
    assert selection_names(record, 0, [late]) == ["sick:dev", "snli:dev"]


def test_the_test_set_does_not_pick_under_another_name(tmp_path):
    test = dataset("sick:test")
    inputs = Inputs(dataset("a.csv"), changed(test, name="b.csv"), [changed(test, name="sick:dev")], [test])
    comparison = comparison_on(make_run(tmp_path, SWEEP, inputs), "sick:test")
    assert comparison.selection_set is None
    assert [pick.members for pick in comparison.selections] == [[0], [4], [8, 9]]
    assert not comparison.offsets


def test_a_cell_is_selected_on_its_mean_and_not_if_a_seed_diverged(tmp_path, drawn):
    scores = {
        (1, 0): 100,
        (1, 1): 20,
        (2, 0): 70,
        (2, 1): 70,
        (3, 0): 90,
        (3, 1): 90,
        (4, 0): 80,
        (4, 1): 60,
        (0, 0): 50,
    }

    def logits(settings, data):
        return answering(data, scores[settings["method.alpha"], settings["seed"]])

    sweep = [*baselines(1), *method_grid("method1", [1.0, 2.0, 3.0, 4.0], [1.0], (0, 1))]
    folder = make_run(tmp_path, sweep, snli_inputs(), logits, diverged=[6])
    assert only_method1(comparison_on(folder, "snli:test")).selection.members == [3, 4]
    write_report(folder)
    assert "use member 3," in (tmp_path / "report.html").read_text()  # and not the luckiest seed of all


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_a_member_that_gives_only_the_majority_class_wins_only_if_all_do(tmp_path, metric):
    def logits(settings, data):
        return np.tile(np.float32([0, 1, 0]), (len(data), 1)) if settings["method.alpha"] == 1 else answering(data, 70)

    skewed = [dataset(name, labels=["entailment", *["not_entailment"] * 4]) for name in ("dpr:dev", "dpr:test")]
    sweep = [*baselines(1), *method_grid("method1", [1.0, 2.0], [1.0])]
    inputs = snli_inputs(skewed[:1], skewed[1:])
    both, alone = (make_run(tmp_path / str(count), sweep[:count], inputs, logits) for count in (3, 2))
    best, only = (only_method1(comparison_on(folder, "dpr:test", metric)) for folder in (both, alone))
    assert (best.selection.members, best.score.mean(), only.score.mean(), only.score.one_class) == ([2], 70, 80, True)
    run = FinishedRun(both)
    assert (
        best_member(run.record, {member: run.rows(member)[best.selection.selection_set] for member in (1, 2)}, metric)
        == 2
    )


def test_the_best_seed_has_as_many_tries_as_each_method(tmp_path):
    sweep = [*baselines(6), *method_grid("method1"), *method_grid("method2", betas=[1.0])]
    folder = make_run(tmp_path, sweep, snli_inputs(), lambda settings, data: answering(data, 50 + settings["seed"]))
    references = comparison_on(folder, "snli:test").references
    assert [references[method][comparisons.BEST_SEED].selection.members for method in references] == [[3], [1]]


def test_an_added_set_is_tested_unless_it_only_picks(tmp_path):
    names = ["sick:dev", "sick:test", "mnli:dev_matched", "mnli:dev_mismatched", "dpr:dev", "mine.csv"]
    run = FinishedRun(make_run(tmp_path, baselines(1), snli_inputs(), added=list(map(dataset, names))))
    tests = selection.sets_to_test(run)
    assert [each.name for each in tests] == ["snli:test", *names[1:]]
    assert selection.selection_set(run, tests[1], [0]).name == "sick:dev"


def test_snli_hard_is_not_the_in_domain_set(tmp_path):
    inputs = dataclasses.replace(snli_inputs(), test=[dataset("snli_hard:test"), dataset("snli:test")])
    assert selection.in_domain_set(FinishedRun(make_run(tmp_path, baselines(1), inputs)), [0]).name == "snli:test"
