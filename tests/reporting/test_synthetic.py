import pytest

from rnli_jax.data import xor
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.labels import TWO_WAY
from rnli_jax.reporting import published
from rnli_jax.reporting.report import write_report
from tests.reporting.made_up import answering, baselines, flat, make_run, method_grid, read_table

pytestmark = pytest.mark.usefixtures("drawn")

TRAIN, TEST = (Dataset.from_pairs(xor.generate(split)).take(range(4)) for split in xor.SPLITS)


def synthetic_run(path, sweep, accuracies):
    """`accuracies` gives a member's on the training set and on the test set."""

    def logits(settings, data):
        return answering(data, accuracies(settings)[data is TEST], TWO_WAY)

    return make_run(path, sweep, Inputs(TRAIN, TRAIN, [], [TEST]), logits, config={"report.study": "synthetic"})


def as_published(settings):
    if settings["method.name"] == "baseline":
        return 100, 50
    table, place = published.TABLE_1[settings["method.name"]], (settings["method.alpha"], settings["method.beta"])
    return 50 if place in table.underfit else 100, table.accuracy[place]


def test_the_published_tables_have_the_papers_shape():
    first, second = published.TABLE_1.values()
    assert (len(first.accuracy), len(second.accuracy)) == (72, 60)
    assert sum(value >= 75 for value in second.accuracy.values()) == 13
    assert first.accuracy[2.5, 1] == second.accuracy[0.1, 10] == 75
    assert second.underfit == {(1, 5), (1, 10), (1, 20), (0.75, 20)}


def test_results_like_the_papers_print_as_its_tables(tmp_path):
    sweep = baselines(1) + [
        {"method.name": name, "method.alpha": alpha, "method.beta": beta}
        for name, table in published.TABLE_1.items()
        for alpha, beta in table.accuracy
    ]
    text = flat(write_report(synthetic_run(tmp_path, sweep, as_published)))
    assert r"method.alpha \ method.beta 0.1 0.25 0.5 1 2.5 5 0.1 50" in text
    assert " 2.5 50 50 100 75 100 100 3 50 100 " in text
    assert r"method.beta \ method.alpha 0.1 0.25 0.5 0.75 1 0.1 50" in text
    assert " 10 75 100 100 100 50* 20 100 100 100 50* 50* " in text
    assert "Baseline: 100.0 on xor:train and 50.0 on xor:test, over 1 seed." in text
    assert "72 of 72 cells" in text
    assert "60 of 60 cells" in text
    assert "13 of the 13 cells" in text
    assert "cells that disagree" not in text


def test_cells_are_means_over_seeds_and_differences_are_listed(tmp_path, drawn):
    def accuracies(settings):
        lucky = settings["seed"] < {3: 1, 10: 3, 7: 2}[settings["method.beta"]]
        return (50, 100) if lucky else (100, 50)

    folder = synthetic_run(tmp_path, method_grid("method2", [0.5], [3.0, 7.0, 10.0], range(4)), accuracies)
    text = flat(write_report(folder))
    assert "0.5 3 62.5 7 75* 10 87.5*" in text
    assert "0.5 3 25.0 7 28.9 10 25.0" in text
    assert "1 of 2 cells fall on the same side" in text
    assert "1 of the 2 cells where the paper does. It lacks 58 of the published cells." in text
    (row,) = read_table(folder, "method2-differing")
    assert (row["method.beta"], row["This run"], row["Published"], row["Underfit seeds"]) == (
        "3.0",
        "62.5",
        "100.0",
        "1",
    )
    ours, theirs, _ = drawn["method2-map"].panels
    assert [cell.outlined for (cell,) in ours.cells] == [True, False, False]
    assert theirs.title.startswith("Published")
