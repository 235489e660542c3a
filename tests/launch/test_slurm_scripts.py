"""A shard's script, run in bash with stand-ins for Slurm and Python, and what it asks of Python."""

import dataclasses
import json
import random
import shutil
import subprocess
import sys

import pytest

from rnli_jax.config.shards import Shard
from rnli_jax.launch import job_commands, slurm, slurm_scripts
from rnli_jax.launch.slurm_options import Resources
from rnli_jax.launch.slurm_scripts import JobEnvironment
from rnli_jax.runs.folder import RunFolder
from tests.launch.slurm_stand_ins import StandIns

# The ID of an array's last task is the array's own.
_JOB = {"SLURM_JOB_ID": "41", "SLURM_ARRAY_JOB_ID": "41", "SLURM_ARRAY_TASK_ID": "1", "SLURM_JOB_NODELIST": "n1"}
_WARN = "kill -USR1 $PPID"
_UNTIL_TOLD = "until [[ -e told ]]; do sleep 0.01; done"
_SAVE = "echo 20 >progress"
_PIECES = [*" \t\n\r'\"`$%;&|<>*?!#~=,:{}()[]\\-aé", "\r\n", "$(touch hit)", "`touch hit`", "%j", "\udcff", "\nEND\n"]


def _resources(*flags):
    return Resources.checked(slurm._parse(["--config=baseline", "--shards=2", *flags]))


@pytest.fixture
def stand_ins(tmp_path):
    stand_ins = StandIns(tmp_path / "bin")
    stand_ins.define("scancel", "touch told")
    return stand_ins


def _bash(script, stand_ins, **variables):
    path = stand_ins.folder / "script"
    path.write_text(script)
    options = {"capture_output": True, "text": True, "errors": "surrogateescape", "timeout": 60}
    return subprocess.run(["bash", path], cwd=stand_ins.folder, env=stand_ins.environment | _JOB | variables, **options)


def _shard(stand_ins, srun, setup=(), resources=None, **variables):
    stand_ins.define("srun", srun)
    python = stand_ins.define("python", "cat progress 2>/dev/null; true")
    environment = JobEnvironment(python, str(stand_ins.folder.parent), "/run", setup)
    return _bash(slurm_scripts.shard_script(environment, resources or _resources(), "c.py"), stand_ins, **variables)


@pytest.mark.parametrize(
    ("srun", "status", "requeued"),
    [
        pytest.param(_SAVE, 0, False, id="finishes"),
        pytest.param(f"{_SAVE}; exit 2", 2, False, id="fails"),
        pytest.param(f"{_SAVE}; exit 143", 143, False, id="is stopped by hand"),
        pytest.param(f"{_WARN}; {_UNTIL_TOLD}; {_SAVE}; exit 143", 0, True, id="is warned"),
        pytest.param(f"{_SAVE}; {_WARN}; {_UNTIL_TOLD}; exit 137", 0, True, id="is warned between blocks"),
        pytest.param(f"{_WARN}; {_UNTIL_TOLD}; {_SAVE}", 0, False, id="finishes just in time"),
        pytest.param(f"kill $PPID; sleep 0.1; {_SAVE}; exit 7", 7, False, id="is cancelled, and given time to save"),
        pytest.param(
            f"{_WARN}; {_UNTIL_TOLD}; {_SAVE}; kill $PPID; exit 143", 143, False, id="is cancelled as it saves"
        ),
    ],
)
def test_only_a_warned_and_unfinished_shard_is_requeued(stand_ins, srun, status, requeued):
    done = _shard(stand_ins, srun)
    assert (done.returncode, done.stderr) == (status, "")
    assert stand_ins.calls("scontrol") == [["requeue", "41_1"]] * requeued
    assert stand_ins.calls("scancel") == [["--signal=TERM", "41_1"]] * (_WARN in srun)


@pytest.mark.parametrize(
    ("srun", "setup", "preempt_time", "status", "requeued"),
    [
        pytest.param("exit 143", [], "2026-01-02T03:04:05", 0, True, id="only the tasks are signalled"),
        pytest.param("kill $PPID; exit 143", [], "2026-01-02T03:04:05", 0, True, id="the script is signalled too"),
        pytest.param(f"{_WARN}; {_UNTIL_TOLD}; exit 143", [], "2026-01-02T03:04:05", 0, True, id="send_user_signal"),
        pytest.param("", ["kill $$"], "2026-01-02T03:04:05", 0, True, id="before it trains"),
        pytest.param("", [], "2026-01-02T03:04:05", 0, False, id="it finishes within the grace"),
        pytest.param("exit 143", [], "N/A", 143, False, id="it is not preempted"),
    ],
)
def test_a_shard_that_stops_in_a_grace_time_is_requeued(stand_ins, srun, setup, preempt_time, status, requeued):
    stand_ins.define("squeue", f"echo '{preempt_time} '")
    assert _shard(stand_ins, srun, setup).returncode == status
    assert stand_ins.calls("scontrol") == [["requeue", "41_1"]] * requeued


@pytest.mark.parametrize("setup", [[], ["kill -USR1 $$"]])
def test_a_limit_too_short_to_save_anything_new_fails(stand_ins, tmp_path, setup):
    (tmp_path / "progress").write_text("20\n")
    done = _shard(stand_ins, f"{_WARN}; {_UNTIL_TOLD}; {_SAVE}; exit 143", setup)
    assert (done.returncode, stand_ins.calls("scontrol")) == (1, [])
    assert "Raise --time" in done.stderr
    assert len(stand_ins.calls("srun")) == (not setup)


def test_a_shard_that_will_not_stop_is_requeued_before_its_limit(stand_ins):
    stand_ins.define("scancel")
    done = _shard(stand_ins, f"{_SAVE}; {_WARN}; exec sleep 100", resources=dataclasses.replace(_resources(), time=1))
    assert "did not stop in time" in done.stdout
    assert stand_ins.calls("scontrol") == [["requeue", "41_1"]]


def test_a_refused_requeue_fails(stand_ins):
    stand_ins.define("scontrol", "exit 1")
    done = _shard(stand_ins, f"{_WARN}; {_UNTIL_TOLD}; {_SAVE}; exit 143")
    assert (done.returncode, "would not requeue" in done.stderr) == (1, True)


def test_setup_lines_run_in_order_and_cannot_derail_the_script(stand_ins, tmp_path):
    setup = ["export A=$(echo one)  # a comment", "set -eu; A+=two; cd /"]
    done = _shard(stand_ins, f'echo "$A in $PWD"; {_WARN}; {_UNTIL_TOLD}; {_SAVE}; exit 143', setup)
    assert f"onetwo in {tmp_path}\n" in done.stdout
    assert stand_ins.calls("scontrol")


@pytest.mark.parametrize("line", ["false", "echo 'unclosed"])
def test_a_setup_line_that_fails_stops_the_job(stand_ins, line):
    done = _shard(stand_ins, "", [line])
    assert (done.returncode, stand_ins.calls("srun")) == (1, [])
    assert f"--setup failed: {line}" in done.stderr


@pytest.mark.parametrize(
    ("flags", "tasks", "platforms"),
    [([], 1, "cpu"), (["--ntasks-per-node=2"], 2, "cpu"), (["--nodes=2", "--gpus-per-node=a100:4"], 8, "cuda,cpu")],
)
def test_each_gpu_or_process_is_a_task(stand_ins, flags, tasks, platforms):
    tell = 'echo "[$JAX_PLATFORMS $RNLI_PROCESSES $RNLI_COORDINATOR]"'
    resources = _resources(*flags, "--cpus-per-task=3")
    done = _shard(stand_ins, tell, resources=resources, JAX_PLATFORMS="tpu", RNLI_COORDINATOR="stale")
    assert f"[{platforms} {tasks} ]" in done.stdout
    [words] = stand_ins.calls("srun")
    assert words[:2] == [f"--ntasks={tasks}", "--cpus-per-task=3"]
    assert ("--distributed" in words, words[-1]) == (tasks > 1, "--shard=1/2")


@pytest.mark.parametrize("seed", range(5))
def test_any_path_stays_text_in_both_scripts(stand_ins, tmp_path, seed):
    def text():
        return "x" + "".join(rng.choices(_PIECES, k=rng.randint(8, 16)))

    rng = random.Random(seed)
    directory, workdir, config = tmp_path / text(), text(), text()
    directory.mkdir()
    python = stand_ins.define("python", folder=directory)
    environment = JobEnvironment(python, str(directory), workdir, ["true"])
    for script in (
        slurm_scripts.shard_script(environment, _resources(), config),
        slurm_scripts.report_script(environment),
    ):
        assert "\r" not in script  # sbatch refuses it
        assert _bash(script, stand_ins).returncode == 0

    progress, train, report = stand_ins.records()
    job_command = [str(directory), "python", "-m", "rnli_jax.launch.job_commands"]
    assert (progress, report) == ([*job_command, "progress", workdir, "1/2"], [*job_command, "report", workdir])
    command = [python, "-m", "rnli_jax.main", "train", f"--config={config}", f"--workdir={workdir}", "--shard=1/2"]
    assert (train[0], train[-len(command) :]) == (str(directory), command)
    assert not list(tmp_path.rglob("hit"))


def _add_a_member(workdir):
    path = workdir / "run.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"sweep": [{"seed": 0}, {"seed": 1}], "member_provenances": [0, 0]}))


def test_progress_is_a_shards_own_steps_and_scores(finished_run, tmp_path):
    _add_a_member(finished_run)
    folder, first = RunFolder(finished_run), Shard(0, 2)
    assert job_commands.progress(RunFolder(tmp_path / "new"), first) == []
    assert job_commands.progress(folder, Shard(1, 2)) == []
    assert job_commands.progress(folder, first) == [(0, 30, True)]
    (finished_run / "blocks/0/results.json").unlink()
    assert job_commands.progress(folder, first) == [(0, 30, False)]
    (finished_run / "blocks/0/checkpoints/30").rename(finished_run / "blocks/0/checkpoints/30.tmp")
    assert job_commands.progress(folder, first) == [(0, 28, False)]


@pytest.mark.slow
def test_a_job_script_can_run_the_commands_as_a_module(finished_run):
    command = [sys.executable, "-m", "rnli_jax.launch.job_commands", "progress", finished_run, "0/1"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[(0, 30, True)]\n"


@pytest.mark.slow
@pytest.mark.parametrize(("unfinished", "missing"), [("one", [1]), ("all", [0, 1])])
def test_the_report_gathers_what_a_killed_shard_left_and_fails_for_the_rest(finished_run, capsys, unfinished, missing):
    _add_a_member(finished_run)
    for name in ("results.json", "report.html"):
        (finished_run / name).unlink()
    if unfinished == "all":
        shutil.rmtree(finished_run / "blocks")
    assert job_commands.report(RunFolder(finished_run)) != 0
    assert json.loads((finished_run / "results.json").read_text())["missing"] == missing
    assert f"{len(missing)} of the 2 members have not finished" in capsys.readouterr().err
    assert unfinished == "all" or (finished_run / "report.html").exists()
