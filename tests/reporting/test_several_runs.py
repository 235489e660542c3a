"""`rnli report` over several folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rnli_jax
from rnli_jax.config import grid
from rnli_jax.data import summary
from rnli_jax.data.inputs import Inputs
from rnli_jax.main import main
from rnli_jax.runs.folder import RunFolder
from tests.reporting.browser import opened
from tests.reporting.made_up import answering, baselines, dataset, flat, hans, make_run, read_table, snli_inputs
from tests.reporting.test_main_table import HOSTILE, wide_run
from tests.support import contents

OUT = "--to=out"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch, drawn):
    monkeypatch.chdir(tmp_path)


def run(name, method, accuracy, inputs=None, **facts):
    sweep = grid({"seed": [0, 1]}, over=[{"method.name": method}])
    inputs = inputs or snli_inputs(test=[hans()])
    return make_run(name, sweep, inputs, lambda own, data: answering(data, accuracy + 5 * own["seed"]), **facts)


def report(capsys, *words):
    assert main(["report", *(word if word.startswith("--") else f"--workdir={word}" for word in words)]) == 0
    return flat(capsys.readouterr().out)


def table(name, *columns):
    return [tuple(row[column] for column in columns) for row in read_table(RunFolder("out"), name)]


def test_two_runs_are_compared_pair_by_pair_and_left_as_they_are(capsys):
    run("a", "baseline", 40), run("b", "poe", 80, config={"model.hidden": 7})
    before = contents("a"), contents("b")
    text = report(capsys, "a", "b", OUT)
    assert "Product of experts scores highest on hans:test: 82.50, which is 40.00 points above Baseline." in text
    assert "The runs differ in model.hidden," in text
    assert table("comparisons", "Set", "System", "Baseline", "Difference") == [
        (name, "Product of experts", "Baseline", "40.0") for name in ("snli:test", "hans:test")
    ]
    assert "<title>Comparison of a and b on snli:test and hans:test<" in Path("out/report.html").read_text()
    assert report(capsys, "a", "b") == text
    assert (contents("a"), contents("b")) == before


def test_rows_of_one_title_name_their_folders_and_keep_their_own_baseline(capsys):
    run("x/run", "baseline", 40)
    make_run("y/run", [*baselines(1), {"method.name": "poe"}], snli_inputs())
    report(capsys, "x/run", "y/run", OUT)
    assert table("comparisons", "System", "Baseline") == [
        ("Baseline [y/run]", "Baseline [x/run]"),
        ("Product of experts [y/run]", "Baseline [x/run]"),
        ("Product of experts [y/run]", "Baseline [y/run]"),
    ]


def test_sets_of_one_name_with_other_pairs_get_columns_of_their_own(capsys):
    for name, size in (("a", 120), ("b", 90)):
        run(name, "baseline", 40, snli_inputs(test=[dataset("mine.csv", size)]))
    assert "Sets called mine hold different pairs or labels" in report(capsys, "a", "b", OUT)
    assert sum(key.startswith("mine") and key.endswith("(sd)") for key in read_table(RunFolder("out"), "main")[0]) == 2
    assert table("comparisons", "Set") == [("snli:test",)]


def test_predictions_for_the_same_pairs_in_another_order_and_file_share_the_column(capsys):
    run("a", "baseline", 50)
    order = np.random.default_rng(0).permutation(120)
    rows = list(summary.rows(hans().pairs.take(order, "")))
    Path("copy.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    other = {"entailment": "neutral", "not_entailment": "entailment"}
    for name, right in (("0.txt", order < 60), ("1.txt", order < 66)):  # just as the run's two seeds
        labels = (row["label"] if own else other[row["label"]] for row, own in zip(rows, right, strict=True))
        Path(name).write_text("".join(f"{label.replace('not_entailment', 'neutral')}\n" for label in labels))
    rnli_jax.evaluate("theirs", predictions="Theirs=0.txt,1.txt", data="copy.jsonl")
    assert "an earlier set has the same pairs: copy." in report(capsys, "a", "theirs", OUT)
    assert table("comparisons", "Set", "System", "Difference") == [("hans:test", "Theirs", "0.0")]
    ours, theirs = (list(row.values())[1:] for row in read_table(RunFolder("out"), "main-heuristics-hans-test"))
    assert ours == theirs


def test_a_run_that_picked_on_anothers_test_set_is_flagged_there(capsys):
    run("a", "baseline", 40)
    run(
        "b", "poe", 80, Inputs(dataset("snli:train"), hans(), [], [dataset("snli:test")]), config={"train.keep": "best"}
    )
    assert "Product of experts was picked on hans:test" in report(capsys, "a", "b", OUT)


def test_a_run_that_shares_no_set_is_not_ranked(capsys):
    run("a", "baseline", 40), run("b", "poe", 80)
    run("c", "focal", 90, Inputs(dataset("sick:train"), dataset("sick:dev"), [], []))
    assert "a comparable score on the same pairs: Focal loss." in report(capsys, "a", "b", "c")


def test_an_export_has_scores_and_no_test(capsys):
    run("a", "baseline", 40)
    shutil.rmtree(make_run("b", [{"method.name": "poe"}], snli_inputs(), exported=True).path / "sets")
    assert "An export has no predictions" in report(capsys, "b", "a", OUT)


def test_one_run_may_be_reported_elsewhere(capsys):
    before = contents(run("a", "baseline", 40).path)
    report(capsys, "a", OUT)
    assert contents("a") == before
    report(capsys, "a", "--to=a/")
    assert Path("out/report.html").read_bytes() == Path("a/report.html").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--workdir=a --workdir=./a/ --to=out", "is the same folder as"),
        ("--workdir=a --workdir=none --to=out", "none is not a run folder"),
        ("--workdir=a --workdir=waiting --to=out", "No member of waiting has finished"),
        ("--workdir=a --workdir=b --to=a", "a holds results and their own report"),
        ("--workdir=a --workdir=b --to=mine", "that `rnli report` did not write"),
        ("--workdir=a --workdir=b --to=mine/report.html", "Cannot write"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(words, message, tmp_path, capsys):
    run("a", "baseline", 40), run("b", "poe", 80), run("waiting", "poe", 80, missing=[0, 1])
    Path("mine").mkdir()
    Path("mine/report.html").write_text("mine")
    before = contents(tmp_path)
    assert main(["report", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_in_a_browser_wide_and_narrow(capsys):
    run("a", "baseline", 40), wide_run("b", HOSTILE)
    report(capsys, "a", "b", OUT)
    with opened(Path("out/report.html").resolve()) as page:
        assert page.locator("#main table").is_visible()
        assert not page.locator("#comparisons table").is_visible()
        weights = page.locator("#main .best span:first-child").evaluate_all(
            "all => all.map(each => getComputedStyle(each).fontWeight)"
        )
        assert set(weights) == {"700"}
        for unfolded in (False, True):
            page.locator("details").evaluate_all("(all, open) => all.forEach(each => each.open = open)", unfolded)
            for width in (1280, 400):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#comparisons table").is_visible()
