"""Repeated flags, and output that cannot be written."""

import contextlib
import io
import shlex
from pathlib import Path

import pytest

from rnli_jax.launch import slurm
from rnli_jax.launch.tpu import main as tpu
from rnli_jax.main import main, parse
from rnli_jax.util import cli


@pytest.mark.parametrize(
    ("program", "command", "named"),
    [
        (main, "status --workdir A --workdir B", "--workdir is given twice, as 'A' and as 'B'"),
        (main, "predict --workdir A --data a.csv --data=b.csv", "--data is given twice"),
        (main, "probe --workdir A --pairs 50000 --pairs 10", "--pairs is given twice"),
        (main, "data demo --to-tfds A --to-tfds B", "--to-tfds is given twice"),
        (main, "--config bert --config baseline", "--config is given twice"),
        (main, "--config baseline --config.seed=1 --config.seed 2", "--config.seed is given twice, as '1' and as '2'"),
        (main, "--config baseline --sweep seed=0,1 --sweep seed=2", "seed is swept twice"),
        (slurm.main, "--config baseline --dry-run --shards 1 --shards 2", "--shards is given twice"),
        (tpu.main, "status --dry-run --workdir gs://bucket/a --zone a --zone b", "--zone is given twice"),
    ],
)
def test_no_repeated_flag_is_dropped(program, command, named, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert program(command.split()) == 2
    assert named in capsys.readouterr().err


def test_the_same_value_again_is_harmless_and_repeatable_flags_gather():
    words = shlex.split("--config baseline --config.seed=1 --sweep method.alpha=0,1 --sweep method.beta=2 --json")
    assert parse(words * 2) == parse(words)
    assert parse(words).sweep == ["method.alpha=0,1", "method.beta=2"]
    assert parse(shlex.split("evaluate --workdir A --data a --data b")).data == ["a", "b"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no /dev/full")
@pytest.mark.parametrize(
    "command",
    [
        "data demo:dev --rows",  # more than a buffer holds
        "data demo:dev --json",
        "--help",
        "predict --workdir {run} --data demo:dev",
    ],
)
def test_output_to_a_full_disk_is_one_message(command, finished_run, capsys):
    # Closing the file would raise if anything were left to flush, as Python does at exit.
    with Path("/dev/full").open("w") as full, contextlib.redirect_stdout(full):
        assert main([word.format(run=finished_run) for word in command.split()]) == 2
    assert capsys.readouterr().err == "error: Cannot write to standard output: No space left on device.\n"


def test_a_fault_of_another_file_is_not_blamed_on_the_output(tmp_path):
    with pytest.raises(FileNotFoundError):
        cli.exit_status((tmp_path / "absent").read_text)


def test_a_name_that_the_terminal_cannot_show_is_escaped():
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")) as output:
        assert cli.exit_status(lambda: print("café.csv")) == 0
    assert output.buffer.getvalue() == b"caf\\xe9.csv\n"
