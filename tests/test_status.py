"""`rnli status`, for each state that a member can be in."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest

import rnli_jax
from rnli_jax.config import grid
from rnli_jax.config.shards import Shard
from rnli_jax.main import main
from rnli_jax.runs import heartbeat
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.logs import MetricsLog
from tests.support import BAG, ROOT, metrics, tiny_config

pytestmark = pytest.mark.usefixtures("drawn")

# The first block has one member that goes the whole way, one that cannot improve, and one that blows up.
CHANGES = {**BAG, "train.epochs": 3, "train.patience": 1, "train.optimizer": "sgd", "train.clip_norm": 0.0}
CHANGES |= {"model.activation": "none", "train.checkpoint_steps": 0}
SWEEP = [*grid({"train.learning_rate": [0.1, 1e-30, 1e30]}), {"data.seed": 1}]


def shown(workdir, *fields):
    return [tuple(member[field] for field in fields) for member in rnli_jax.status(workdir)["members"]]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Ctrl-C at step 25 of 30, and the status just before it."""
    workdir, real, seen = tmp_path_factory.mktemp("status") / "run", MetricsLog.write, []

    def write(log, split, step, *rest):
        real(log, split, step, *rest)
        if step == 25:
            while (found := rnli_jax.status(workdir))["members"][0]["step"] < step:
                time.sleep(0.01)
            seen.append(found)
            signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(MetricsLog, "write", write)
        patch.setattr(heartbeat, "_SECONDS_ON_A_DISK", 0.05)
        rnli_jax.train(tiny_config(CHANGES), workdir, sweep=SWEEP)
    return workdir, seen[0]


@pytest.fixture
def interrupted(watched, tmp_path):
    return shutil.copytree(watched[0], tmp_path / "run")


def test_while_a_job_runs(watched):
    workdir, found = watched
    first, *others = members = found["members"]
    assert [each["state"] for each in members] == ["running", "stopped", "diverged", "waiting"]
    assert [(each["step"], each["planned_steps"]) for each in members] == [(25, 30), (20, 30), (2, 30), (0, 30)]
    so_far = [row["accuracy"] for row in metrics(workdir, "dev") if row["member"] == 0 and row["step"] <= 25]
    assert first["best_dev"] == max(so_far)
    assert found["seconds_left"] == first["seconds_left"] is not None
    assert [each["seconds_left"] for each in others] == [None] * 3


def test_after_an_interruption_and_at_the_end(interrupted, capsys):
    assert shown(interrupted, "state", "step")[::3] == [("interrupted", 30), ("waiting", 0)]
    assert main(["status", "--workdir", str(interrupted)]) == 0
    assert "4 members: 1 stopped, 1 diverged, 1 interrupted, 1 waiting. No job is running." in capsys.readouterr().out

    rnli_jax.train(tiny_config(CHANGES), interrupted, sweep=SWEEP[:3])
    expected = [("finished", 30), ("stopped", 20), ("diverged", 2), ("waiting", 0)]
    assert shown(interrupted, "state", "step") == expected
    shutil.rmtree(interrupted / "blocks/0/checkpoints")
    assert shown(interrupted, "state")[::2] == [("finished",), ("diverged",)]


def test_it_imports_no_jax_and_writes_nothing(finished_run):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in finished_run.rglob("*")}

    before, code = stamps(), "import sys; from rnli_jax.main import main; main(); assert 'jax' not in sys.modules"
    command = [sys.executable, "-c", code, "status", "--workdir", finished_run, "--json"]
    found = json.loads(subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout)
    assert (found["complete"], found["members"][0]["state"], found["members"][0]["step"]) == (True, "finished", 30)
    assert stamps() == before


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        (lambda beat: {}, "running"),
        (lambda beat: {"time": beat["time"] - 1e6}, "interrupted"),  # a younger process has its number
        (lambda beat: {"machine": "another", "pid": 0}, "running"),
        (lambda beat: {"machine": "another", "time": beat["time"] - heartbeat.LONGEST_SILENCE}, "interrupted"),
        (lambda beat: {"block": [3]}, "waiting"),
        (lambda beat: {"progress": "damaged"}, "interrupted"),
    ],
)
def test_a_job_counts_as_alive_by_its_process_or_else_by_its_last_beat(changes, state, interrupted):
    folder = RunFolder(interrupted)
    job, path = heartbeat.Heartbeat(folder, Shard(), [0, 1, 2, 3]), folder.heartbeat(Shard())
    with job.beating():
        job.begin_block([0, 1, 2])
        beat = json.loads(path.read_text())
    assert not path.exists()
    path.write_text(json.dumps(beat | changes(beat)))
    assert shown(interrupted, "state", "seconds_left")[0] == (state, None)


@pytest.mark.slow
def test_a_shard_in_a_bucket_is_seen_by_reading_alone(bucket, interrupted):
    bucket.put_folder("run", interrupted)
    folder, url = RunFolder("gs://bucket/run"), "gs://bucket/run"
    assert rnli_jax.status(url) == rnli_jax.status(interrupted)
    folder.add_block([3], Shard(1, 2))
    job = heartbeat.Heartbeat(folder, Shard(1, 2), [3])
    with job.beating():
        job.begin_block([3])
        bucket.requests.clear()
        assert shown(url, "state")[::3] == [("interrupted",), ("running",)]
        assert {request.method for request in bucket.requests} == {"GET"}
    assert shown(url, "state", "step")[3] == ("interrupted", 0)


def test_the_pace_forgets_the_time_spent_compiling():
    pace = heartbeat.Pace()
    pace.record(100, 0.0)
    assert pace.seconds_per_step is None
    for step in range(101, 1000):
        pace.record(step, 30 + 0.5 * (step - 100))
    assert pace.seconds_per_step == pytest.approx(0.5)


def test_a_folder_that_is_no_run_is_named(tmp_path, capsys):
    assert main(["status", "--workdir", str(tmp_path / "none")]) == 2
    assert "is not a run folder" in capsys.readouterr().err
    assert not (tmp_path / "none").exists()
