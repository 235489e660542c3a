"""Run folders as earlier releases wrote them. Never regenerate one: add an archive for each new format.

`format-1.zip` is two epochs of `tiny_config()`. `commands.py` has the flags of the others, which keep only their last
checkpoint. All are without their report, and have Orbax's `commit_success.txt` emptied of its path.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rnli_jax
from rnli_jax.config import grid, strengths
from rnli_jax.config.files import from_flags
from rnli_jax.data import format1
from rnli_jax.data.inputs import load_labelled
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import interval
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.experiment.growth import grow
from rnli_jax.experiment.stored_data import UnreadData
from rnli_jax.main import main, parse
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.report import build_report
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.migrations import as_started
from rnli_jax.runs.record import Record
from tests.releases.archives import unpack
from tests.releases.commands import FORMER_DEFAULTS, RUNS
from tests.support import contents, metrics, read_rows, tiny_config

HERE = Path(__file__).parent


@pytest.fixture
def workdir(tmp_path):
    shutil.unpack_archive(HERE / "format-1.zip", tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def model_run(name, tmp_path, request):
    if name == "kim":
        request.getfixturevalue("wordnet")
    return unpack(f"format-1-models/{name}", tmp_path / "run")


def test_its_weights_give_its_scores_and_its_report_is_written(workdir, capsys):
    (stored,) = (row for row in json.loads((workdir / "results.json").read_text())["rows"] if "dev" in row["roles"])
    assert main(["evaluate", "--workdir", str(workdir), "--member", "0", "--data", stored["data"], "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert (row["fingerprint"], row["accuracy"]) == (stored["fingerprint"], stored["accuracy"])
    assert row["accuracy"] > row["majority"] + 20

    assert main(["report", "--workdir", str(workdir)]) == 0
    assert f"{stored['accuracy']:.2f}" in (workdir / "report.html").read_text()


def test_it_can_be_trained_further(workdir, capsys):
    before = metrics(workdir, "dev")
    rnli_jax.train(tiny_config({"train.epochs": 3}), workdir)
    assert "resuming from step 20" in capsys.readouterr().err
    *kept, added = metrics(workdir, "dev")
    assert (kept, added["step"]) == (before, 30)


@pytest.mark.parametrize("name", RUNS)
def test_every_model_gives_the_logits_that_it_stored(model_run):
    """`bilstm_max` asked for bfloat16 when that left its arrays in float32, and must stay so."""
    run = StoredRun(model_run)
    ((block, _),), dev = run.blocks, format1.load_inputs(run.record.members[0], load_labelled).dev
    _, (scored,) = run.score(block.members, [dev])
    stored = predictions.load_logits(block, dev.fingerprint)
    assert stored.std(axis=1).max() > 5e-5
    np.testing.assert_allclose(scored.logits, stored, rtol=0, atol=2e-6)


@pytest.mark.parametrize("name", RUNS)
def test_every_model_is_reported_with_intervals_that_allow_for_shared_hypotheses(model_run):
    run = FinishedRun(RunFolder(model_run))
    (dev,), stored = run.sets, json.loads((model_run / "results.json").read_text())["rows"][0]["interval"]
    expected = interval(run.sample([0], dev), Groups.of(run.pairs(dev)))
    assert expected != pytest.approx(stored, abs=0.01)
    (table,) = (each for each in build_report(run).tables if each.name == "accuracy")
    shown = table.cells[0][2].fields
    assert (shown["low"], shown["high"]) == interval(run.sample(run.members, dev), run.groups(dev))
    assert run.score([0], dev).interval == expected


@pytest.fixture
def former(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("format-1-defaults", tmp_path))


def accuracies(workdir):
    return [(row["index"], row["data"], row["accuracy"]) for row in read_rows(workdir)]


@pytest.mark.parametrize("name", ["own", "study", "bare", "diverged"])
def test_a_changed_default_neither_blocks_a_resume_nor_changes_a_score(name, former, drawn, capsys):
    before = accuracies(name)
    for results in Path(name).glob("blocks/*/results.json"):
        results.unlink()  # as if it had been stopped after its last save
    assert main([*FORMER_DEFAULTS[name].split(), "--workdir", name]) == 0
    assert "resuming from step" in capsys.readouterr().err
    assert accuracies(name) == before
    assert main([*FORMER_DEFAULTS[name].split(), "--workdir", name]) == 0
    assert "nothing to train" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--config.method.alpha=0.5", "--config.data.batching=auto"])
def test_asking_for_the_new_default_is_asking_for_another_run(flag, former, capsys):
    assert main([*FORMER_DEFAULTS["own"].split(), flag, "--workdir", "own"]) == 2
    assert "holds another run" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "seeds"), [("own", "0,1"), ("study", "0,1,2")])
def test_new_seeds_get_the_defaults_that_the_run_was_started_with(name, seeds, former):
    stored = RunFolder(name).read_record()
    wanted = Record.of(from_flags(parse([*FORMER_DEFAULTS[name].split(), f"--sweep=seed={seeds}"])))
    members = grow(stored, wanted, UnreadData(), name).record.members
    for old, new in zip(stored.members, members, strict=False):
        assert old.items() <= new.items()
    assert {**members[0], "seed": int(seeds[-1])} in members[len(stored.members) :]


@pytest.mark.slow
def test_it_grows_and_keeps_its_scores(workdir, drawn):
    before, files = read_rows(workdir), contents(workdir / "blocks/0")
    sweep = grid({"seed": [1, 0], "method.alpha": [5, 0.4]})
    rows = rnli_jax.train(tiny_config({"train.epochs": 2}), workdir, sweep=sweep)["rows"]
    assert (rows[: len(before)], contents(workdir / "blocks/0")) == (before, files)
    assert [block.members for block in RunFolder(workdir).blocks()] == [[0], [1, 2, 3]]
    assert {each["state"] for each in rnli_jax.status(workdir)["members"]} == {"finished"}


@pytest.mark.parametrize(("name", "state", "step"), [("diverged", "diverged", 5), ("own", "finished", 4)])
def test_its_status_is_read_from_its_checkpoints(name, state, step, former):
    (member,) = rnli_jax.status(name)["members"]
    assert (member["state"], member["step"]) == (state, step)
    assert member["best_dev"] == max(row["accuracy"] for row in metrics(name, "dev"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda lines: lines, (24, 96, False)),
        (lambda lines: [*lines, "new x,h1 w1,neutral"], (25, 96, False)),
        (lambda lines: [lines[0], "new x,h1 w1,neutral", *lines[1:]], (24, 97, True)),
        (lambda lines: [lines[0], "new x,h1 w1,neutral"], (1, 0, True)),
    ],
    ids=["the same", "grown", "changed", "unrelated"],
)
def test_what_it_was_trained_on_is_found_again_in_a_moved_file_or_else_its_rows_are_marked(former, change, expected):
    Path("own.csv").rename("moved.csv").write_text("\n".join(change(Path("moved.csv").read_text().splitlines())))
    (row,) = StoredRun("own").evaluate([load_labelled("moved.csv")])
    assert (row["n"], row["seen"], row["seen_unknown"]) == expected


def test_a_run_that_starts_from_it_is_scored_on_none_of_its_pairs_or_is_marked(former, drawn):
    Path("own.csv").rename("moved.csv")
    words = FORMER_DEFAULTS["own"].replace("own.csv", "moved.csv").split()
    assert main([*words, "--config.train.init_from=own", "--workdir", "tuned"]) == 0
    old, new = (FinishedRun(RunFolder(name)) for name in ("own", "tuned"))
    before, after = ({premise for each in run.sets for premise in run.pairs(each).premises} for run in (old, new))
    assert after <= before

    words = FORMER_DEFAULTS["own"].replace("own.csv", "demo --config.data.max_train=64").split()
    assert main([*words, "--config.train.init_from=own", "--workdir", "other"]) == 0
    assert StoredRun("other").evaluate([load_labelled("demo:dev")])[0]["seen_unknown"]
    assert "may be trained on" in Path("other/report.html").read_text()


@pytest.mark.parametrize("command", ["evaluate --data own.csv", FORMER_DEFAULTS["leaked"]])
def test_a_stored_score_on_training_pairs_is_mended(former, command, drawn):
    assert read_rows("leaked")[-1]["n"] == 120
    assert main([*command.split(), "--workdir", "leaked"]) == 0
    assert [(row["roles"], row["n"], row["seen"]) for row in read_rows("leaked")[1:]] == [(["test"], 12, 108)]


def test_a_sweep_of_ones_own_keeps_the_strength_that_was_the_default(former):
    stored = RunFolder("own").read_record()
    stored = dataclasses.replace(stored, sweep=[{"method.alpha": 1.0}])
    wanted = Record(stored.config, [strengths("poe", "small")], pinned=frozenset({"report.study"}))
    assert as_started(wanted, stored).members == stored.members
