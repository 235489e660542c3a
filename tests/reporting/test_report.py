"""The plain report, its files, and the command."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rnli_jax.cli import report as command
from rnli_jax.config import grid
from rnli_jax.data.inputs import Inputs
from rnli_jax.reporting import terminal
from rnli_jax.reporting.formats.page import MOST_ROWS
from rnli_jax.reporting.report import write_report
from rnli_jax.runs import predictions
from rnli_jax.util.errors import UserError
from tests.reporting.made_up import (
    answering,
    baselines,
    dataset,
    flat,
    log_curves,
    make_run,
    method_grid,
    read_table,
    snli_inputs,
)

SWEEP = [*baselines(2), *method_grid("method1")]


def report_files(folder):
    paths = [folder.path / "report.html", *(folder.path / "report").iterdir()]
    return {path.name: path for path in paths}


def test_another_process_writes_the_same_bytes_elsewhere_without_jax(tmp_path):
    here, there = (make_run(tmp_path / name, SWEEP, snli_inputs()) for name in ("here", "there"))
    for folder in (here, there):
        log_curves(folder, range(6))
    printed = write_report(here)
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nlines.linestyle: :\n")
    program = (
        "import sys; from rnli_jax.main import main; assert main(['report', '--workdir', sys.argv[1]]) == 0;"
        "sys.exit(', '.join({'jax', 'flax', 'matplotlib.pyplot'} & set(sys.modules)) or 0)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "1", "MATPLOTLIBRC": str(tmp_path / "matplotlibrc")}
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", program, there.path], cwd=root, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "snli:test" in done.stdout
    assert done.stdout == f"{printed}\n"
    ours, theirs = ({name: path.read_bytes() for name, path in report_files(each).items()} for each in (here, there))
    assert ours == theirs
    assert {"accuracy.csv", "accuracy.md", "accuracy.tex", "alpha-beta.svg", "curve-train-loss.pdf"} <= ours.keys()


@pytest.mark.usefixtures("drawn")
class TestFiles:
    def test_unchanged_files_are_left_alone(self, tmp_path):
        def identities():
            return {name: (path.stat().st_ino, path.stat().st_mtime_ns) for name, path in report_files(folder).items()}

        folder = make_run(tmp_path, SWEEP, snli_inputs())
        write_report(folder)
        before = identities()
        write_report(folder)
        assert identities() == before
        write_report(folder, "macro_f1")
        assert identities()["picked.csv"] != before["picked.csv"]
        assert identities()["accuracy.csv"] == before["accuracy.csv"]

    def test_stale_files_of_ours_go_and_no_others(self, tmp_path):
        folder = make_run(tmp_path, SWEEP, snli_inputs(), missing=[5])
        write_report(folder)
        assert read_table(folder, "missing") == [{"Member": "5", "Model": "Method 1 (alpha 1, beta 0.8)", "Seed": "0"}]
        (tmp_path / "report" / "mine.csv").write_text("mine")
        listing = json.loads((tmp_path / "report" / "files.json").read_text())
        (tmp_path / "report" / "files.json").write_text(
            json.dumps({**listing, "files": [*listing["files"], "../run.json"]})
        )
        write_report(make_run(tmp_path, SWEEP, snli_inputs()))
        assert not list(tmp_path.glob("report/missing.*"))
        assert (tmp_path / "report" / "mine.csv").exists()
        assert (tmp_path / "run.json").exists()

    def test_sets_with_one_name_or_like_names_are_kept_apart(self, tmp_path):
        inputs = [Inputs(dataset("t"), dataset("d"), [], [dataset("a b", size), dataset("A:B")]) for size in (30, 60)]
        folder = make_run(tmp_path, grid({"data.seed": [0, 1]}), lambda each: inputs[each["data.seed"]])
        write_report(folder)
        assert len(list(tmp_path.glob("report/confusion-*.csv"))) == 3
        assert len({row["Set"] for row in read_table(folder, "sets")}) == 4

    def test_a_long_table_says_that_the_page_has_only_its_start(self, tmp_path):
        size = MOST_ROWS + 1
        test = dataset("mine.csv", size, categories={"id": [f"kind {row:03}" for row in range(size)]})
        folder = make_run(tmp_path, [{}], snli_inputs(test=[test]))
        write_report(folder)
        assert len(read_table(folder, "categories-mine-csv")) == size
        assert f"the first {MOST_ROWS} of {size} rows" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("drawn")
class TestGeneralSections:
    def test_each_setting_is_compared_with_the_baseline_most_like_it(self, tmp_path):
        def logits(settings, data):
            return answering(data, settings["model.hidden"] + 20 * settings["method.alpha"] + 10 * settings["seed"])

        sweep = grid(
            {"model.hidden": [30, 60], "seed": [0, 1]}, over=[*baselines(1), *method_grid("method1", [1.0], [1.0])]
        )
        folder = make_run(tmp_path, sweep, snli_inputs(), logits)
        write_report(folder)
        assert [(row["Baseline"], row["Accuracy"], row["Difference"]) for row in read_table(folder, "differences")] == [
            ("Baseline (model.hidden 30)", "55.0", "20.0"),
            ("Baseline (model.hidden 60)", "85.0", "20.0"),
        ]

    def test_confusion_categories_and_errors(self, tmp_path):
        def logits(settings, data):
            answers = answering(data, 50)
            answers[-1] = np.nan
            return answers

        test = dataset("mine.csv", 6, categories={"kind": ["a", "a;b", "", "b", "b; c", "b"]})
        folder = make_run(tmp_path, [{}], snli_inputs(test=[test]), logits, diverged=[0], exported=True)
        write_report(folder)
        assert [list(row.values())[1:] for row in read_table(folder, "confusion-mine-csv")] == [
            ["entailment", "1", "1", "0", "0"],
            ["neutral", "1", "1", "0", "0"],
            ["contradiction", "0", "0", "1", "1"],
        ]
        categories = read_table(folder, "categories-mine-csv")
        assert [(row["Category"], row["Pairs"], row["Accuracy: Baseline"]) for row in categories] == [
            ("a", "2", "100.0"),
            ("b", "4", "25.0"),
            ("c", "1", "0.0"),
        ]
        assert [list(row.values())[1:] for row in read_table(folder, "errors-mine-csv")] == [
            ["Hypothesis 3.", "entailment", "neutral"],
            ["Hypothesis 4.", "neutral", "entailment"],
            ["Hypothesis 5.", "contradiction", "not finite"],
        ]
        page = (tmp_path / "report.html").read_text()
        assert "1 member diverged: 0." in page
        assert "exported from a run" in page

    def test_curves_are_of_the_picked_members_and_survive_a_torn_line(self, tmp_path, drawn):
        folder = make_run(tmp_path, SWEEP, snli_inputs(), lambda each, data: answering(data, 90 * each["method.alpha"]))
        log_curves(folder, range(6))
        with folder.metrics.open("a") as stream:
            stream.write('{"format": 1, "member": 4, "split": "tr')
        write_report(folder)
        assert {label: [point.y for point in points] for label, points in drawn["curve-dev-accuracy"].series} == {
            "Baseline": [60, 70, 80],
            "Method 1": [56, 66, 76],
        }
        assert "1 line of metrics.jsonl" in (tmp_path / "report.html").read_text()


def rewrite_row(folder, change):
    results = json.loads(folder.results.read_text())
    change(results["rows"][0])
    folder.results.write_text(json.dumps(results))


def shrink_logits(folder):
    predictions.save_logits(folder.blocks()[0], dataset("snli:test").fingerprint, np.zeros((1, 2, 3), np.float32))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: folder.results.unlink(), "has no results yet"),
        (lambda folder: rewrite_row(folder, lambda row: row.pop("interval")), "a row has no 'interval'"),
        (lambda folder: rewrite_row(folder, lambda row: row.update(index=7)), "no member 7"),
        (lambda folder: [path.unlink() for path in folder.path.glob("blocks/0/logits/*")], "npz is missing"),
        (lambda folder: (folder.path / "blocks/0/block.json").unlink(), "holds member 0"),
        (shrink_logits, r"its shape is \(1, 2, 3\)"),
        (lambda folder: (folder.path / "report").write_text(""), "Cannot write"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    folder = make_run(tmp_path, [{}], snli_inputs())
    damage(folder)
    with pytest.raises(UserError, match=message):
        command.run(argparse.Namespace(workdir=[tmp_path], to=None, select_by=None))


def test_the_command_leaves_nothing_in_a_folder_that_is_no_run(tmp_path):
    with pytest.raises(UserError, match="not a run folder"):
        command.run(argparse.Namespace(workdir=[tmp_path], to=None, select_by=None))
    assert not list(tmp_path.iterdir())


def test_an_unknown_metric_is_refused(tmp_path):
    with pytest.raises(UserError, match="Did you mean macro_f1"):
        write_report(make_run(tmp_path, [{}], snli_inputs()), "macro-f1")


def test_the_terminal_names_missing_members_briefly():
    assert terminal.results_text({"rows": [], "missing": [0, 1, 2, 9]}) == "No results yet for 4 members: 0-2, 9."
    strided = terminal.results_text({"rows": [], "missing": list(range(0, 2000, 2))})
    assert flat(strided).endswith("20, 22 and more, which results.json lists.")
