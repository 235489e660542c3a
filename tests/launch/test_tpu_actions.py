"""The TPU launcher's command line: its checks, its questions, and `status`, `logs` and `delete`."""

import io
import os
import signal
import subprocess
import sys
import time

import pytest

from rnli_jax.launch.tpu import calls, machines, workers
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import Phase
from rnli_jax.launch.tpu.main import main
from rnli_jax.launch.tpu.specs import TpuLocation
from rnli_jax.launch.tpu.workers import JobState, WorkerStatus
from tests.launch.tpu_support import DELETE, LOCATION, NAMES, UNTIL_RELEASED, fake_cloud, overridden, run_words  # noqa: F401
from tests.support import ROOT

FIRST, SECOND, THIRD = NAMES


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--workdir=runs/here", "folder in a bucket"),
        ("--workdir=gs://bucket", "folder in a bucket"),
        ("--workdir=gs://bucket/run#1", "cannot have #"),
        ("--workdir=gs://bucket/a/../b", "no . or .. part"),
        ("--workdir=gs://bucket/a\tb", "cannot have"),
        ("--config.data.train=s3://bucket/a.csv", "neither a local path nor in a gs:// bucket"),
        ("--config.data.vectors=gs://Bucket/v.txt", "lower-case BUCKET"),
        ("--zone=us-west4", "--zone must be"),
        ("--accelerator-type=v5e:4x4", "such as v5litepod-16"),
        ("--accelerator-type=v5e-16", "v5litepod-16"),
        ("--accelerator-type=v5lite-8", "Give --runtime-version"),
        ("--accelerator-type=tpu7x-8", "does not serve TPU7x"),
        ("--accelerator-type=v7x-8", "does not serve TPU7x"),
        ("--max-hours=0", "above 0"),
        ("--max-hours=nan", "above 0"),
        ("--create-flag=--metadata=a=b,startup-script=true", "cannot set a startup-script"),
        ("--slices=0", "at least 1"),
        ("--slices=4", "3 members cannot be shared"),
        ("--retries=-1", "at least 0"),
        ("--create-flag=--labels=a=b", "cannot be --labels"),
        ("--create-flag=reserved", "whole flag"),
        ("--config.train.epoch=3", "Did you mean train.epochs"),
        ("--config.data.train=missing.csv", "missing.csv"),
        ("--config.data.test=snil", "Did you mean snli"),
        ("--config.data.vectors=missing.txt", "does not exist"),
        ("--config.data.train=tfds:snli:train", "--to-tfds"),
        ("--config.train.init_from=runs/earlier", "Copy that run to a bucket"),
    ],
)
def test_bad_input_is_refused_before_any_call(cloud, capsys, flag, cause):
    assert main(overridden([*run_words(), f"--workdir={LOCATION.workdir}", *LOCATION.flags, "--yes"], flag)) == 2
    assert cause in capsys.readouterr().err
    assert not cloud.calls()


def test_a_slice_that_would_get_no_member_is_refused(cloud):
    refused = cloud.launch("--config=method1", "--sweep=train.init_from=,#0", "--accelerator-type=v4-8", "--slices=2")
    assert (refused.status, "would be idle" in refused.err) == (2, True)


def test_a_missing_elmo_folder_is_not_taken_for_a_name(cloud):
    refused = cloud.run("--config.model.name=esim_elmo", "--config.model.pretrained=my_elmo")
    assert (refused.status, "my_elmo, which does not exist" in refused.err, cloud.calls()) == (2, True, [])


def test_a_mistyped_action_and_a_missing_gcloud_are_named(capsys, monkeypatch, tmp_path):
    assert main(["stats"]) == 2
    assert "Did you mean status" in capsys.readouterr().err
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["status", f"--workdir={LOCATION.workdir}", *LOCATION.flags]) == 2
    assert "no gcloud on the PATH" in capsys.readouterr().err
    (tmp_path / "gcloud").touch(0o755)
    assert main(["status", f"--workdir={LOCATION.workdir}", *LOCATION.flags]) == 2
    assert f"Cannot run {tmp_path}/gcloud" in capsys.readouterr().err


def test_the_user_is_told_what_is_sent_and_what_is_downloaded(cloud, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vectors.txt").write_bytes(bytes(200_000))
    dry = cloud.run("--config=method1:small", "--config.data.vectors=vectors.txt", "--keep", "--dry-run")
    assert "sent 1 local file, of 0.2 MB" in dry.err
    assert "Each worker downloads snli" in dry.err
    assert ("files/vectors.txt" in dry.out, f" delete {FIRST}" in dry.out) == (True, False)


def test_the_user_is_warned_of_a_corpus_that_workers_cannot_download(cloud, monkeypatch):
    monkeypatch.delenv("RNLI_DATA_DIR", raising=False)
    dry = cloud.run("--config=method1:small", "--config.data.train=qqp", "--config.data.test=paws_qqp", "--dry-run")
    assert "Workers cannot download paws_qqp:test" in dry.err
    assert "paws_qqp" not in dry.err.partition("Each worker downloads")[2]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--accelerator-type=v4-32"], "--version=tpu-ubuntu2204-base "),
        (["--accelerator-type=v5litepod-16"], "--version=v2-alpha-tpuv5-lite "),
        (["--accelerator-type=v6e-8", "--queued"], "--runtime-version=v2-alpha-tpuv6e "),
        (["--accelerator-type=v5p-8", "--runtime-version=mine"], "--version=mine "),
    ],
)
def test_the_runtime_follows_the_chip(cloud, flags, expected):
    assert expected in cloud.run(*flags, "--dry-run").out


@pytest.mark.parametrize("action", ["status", "logs", "delete"])
def test_every_action_has_a_dry_run_in_the_given_project(cloud, action):
    lines = cloud.launch(action, "--dry-run", "--project=mine").out.splitlines()
    assert len(lines) > 3
    assert all("--project=mine" in line for line in lines if not line.startswith("#"))
    assert not cloud.calls()


def test_nothing_is_bought_or_deleted_without_a_yes(cloud, monkeypatch):
    def answering(stream, *words):
        monkeypatch.setattr(sys, "stdin", stream)
        return cloud.launch(*words)

    piped = answering(io.StringIO("y\n"), *run_words())
    assert (piped.status, "Give --yes" in piped.err) == (2, True)
    assert answering(Terminal("\n"), *run_words()).status == 2
    assert not cloud.calls("create")
    agreed = answering(Terminal("y\n"), *run_words(), "--keep")
    assert (agreed.status, "Pay for 1 v4-8 slice in us-west4-a" in agreed.err) == (0, True)

    assert [answering(stream, "delete").status for stream in (io.StringIO("y\n"), Terminal("no\n"))] == [2, 2]
    assert cloud.existing == [FIRST]
    assert (answering(Terminal("yes\n"), "delete").status, cloud.existing) == (0, [])


def test_status_logs_and_delete_see_this_run_and_no_other(cloud):
    assert "There is no TPU" in cloud.launch("status").err
    cloud.run_and_detach("--slices=2", workers=2, starts=4)
    cloud.preempt(SECOND)
    other = TpuLocation("gs://bucket/other/My Run", LOCATION.zone)
    cloud.add_node(THIRD, {"acceleratorType": "v4-8"})
    cloud.add_node(other.slice_name(0), {"acceleratorType": "v4-8", "labels": {"rnli-run": other.label}})

    shown = cloud.launch("status")
    assert shown.out == f"{FIRST}  READY  running on 2 workers  step 7\n{SECOND}  PREEMPTED\n"
    assert DELETE in shown.err
    logs = cloud.launch("logs")
    assert logs.out.startswith(f"==> {FIRST}, host-0-w-1 <==\ninstalling")
    assert logs.out.endswith("\nprocess 0 of 2 has 4 devices\nstep 7\n")
    assert f"{SECOND} is PREEMPTED" in logs.err
    cloud.spoil("ssh", times=2)
    assert [cloud.launch(action).status for action in ("status", "logs")] == [1, 1]

    cloud.spoil(f"delete {FIRST}")
    partly = cloud.launch("delete", "--yes")
    assert (partly.status, f"{FIRST} was not deleted" in partly.err, SECOND in cloud.existing) == (2, True, False)
    assert cloud.launch("delete", "--yes").status == 0
    assert cloud.existing == sorted([THIRD, other.slice_name(0)])


def test_a_request_that_is_still_waiting_is_found_and_deleted(cloud):
    assert cloud.run_and_detach("--queued", starts=0).status == 130
    assert cloud.launch("status").out == f"{FIRST}  WAITING_FOR_RESOURCES\n"
    assert (cloud.launch("delete", "--yes").status, cloud.existing) == (0, [])


def test_a_strangers_machine_of_the_same_name_is_refused(cloud):
    cloud.add_node(FIRST, {"acceleratorType": "v4-8"})
    refused = cloud.run()
    assert (refused.status, "did not make it" in refused.err) == (2, True)
    assert cloud.calls() == cloud.calls("list")


def test_with_nothing_to_delete_nothing_is_asked(cloud):
    nothing = cloud.launch("delete")
    assert (nothing.status, "There is no TPU" in nothing.err, DELETE in nothing.err) == (0, True, False)
    assert cloud.calls() == cloud.calls("list")


def test_under_nohup_a_hangup_stays_ignored(cloud):
    def story():
        yield from cloud.started(1)
        signal.raise_signal(signal.SIGHUP)
        cloud.release()

    cloud.set_program(UNTIL_RELEASED)
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert (cloud.run(story=story()).status, cloud.existing) == (0, [])
    finally:
        signal.signal(signal.SIGHUP, before)


def test_once_cancelled_no_more_commands_start(cloud):
    gcloud = Gcloud()
    gcloud.cancel()
    with pytest.raises(GcloudError, match="was cancelled"):
        gcloud(calls.delete(LOCATION, FIRST, False))
    assert not cloud.calls()


def test_an_ended_slice_that_is_being_deleted_is_waited_for_and_not_deleted_again(cloud):
    def story():
        yield from cloud.until(lambda: cloud.calls("delete"))
        cloud.change(FIRST, state="DELETING")
        yield
        yield
        cloud.remove_node(FIRST)

    cloud.spoil("delete")
    assert (cloud.run(story=story()).status, len(cloud.calls("delete"))) == (0, 1)


@pytest.mark.slow
def test_a_signal_during_a_create_says_how_to_delete_and_no_backend_was_started(cloud):
    cloud.spoil("create", how="hang")
    command = [
        sys.executable,
        ROOT / "launch/tpu.py",
        *run_words(),
        f"--workdir={LOCATION.workdir}",
        *LOCATION.flags,
        "--yes",
    ]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "JAX_PLATFORMS": "no_such_backend"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as launcher:
        while launcher.poll() is None and not cloud.calls("create"):
            time.sleep(0.02)
        launcher.send_signal(signal.SIGTERM)
        assert DELETE in launcher.communicate(timeout=30)[1]
    assert launcher.returncode == 143


@pytest.mark.parametrize(
    ("states", "job"),
    [
        ("idle idle", JobState.IDLE),
        ("idle running", JobState.INTERRUPTED),
        ("lost 1", JobState.INTERRUPTED),
        ("143 134", JobState.INTERRUPTED),
        ("137 running", JobState.FAILED),
        ("0 2", JobState.FAILED),
        ("0 running", JobState.RUNNING),
        ("0 0", JobState.FINISHED),
    ],
)
def test_the_job_is_told_from_all_its_workers(states, job):
    assert workers.job_state([WorkerStatus("host", state) for state in states.split()]) is job


def test_answers_are_found_among_banners_and_repeats_and_the_first_failure_is_the_cause():
    statuses = workers.parse(
        "Welcome\nrnli-worker b running s 0 0 \nrnli-worker a 1 s 10 1 x y\nrnli-worker b 2 s 9 0 \n"
    )
    assert statuses == [WorkerStatus("a", "1", "s", 10, True, "x y"), WorkerStatus("b", "2", "s", 9)]
    assert workers.first_to_fail(statuses).host == "b"


def test_listings_are_read_as_gcloud_reads_them():
    node = {"name": "a/b", "state": "READY", "networkEndpoints": [{}] * 8, "networkConfigs": [{}] * 2}
    assert machines.from_node(node).workers == 4
    assert machines.from_node({"name": "a/b", "state": "READY"}).phase is Phase.WAITING
    by_hand = {"name": "a/b", "state": {"state": "SUSPENDED", "stateInitiator": "USER"}}
    assert machines.from_request(by_hand, None).phase is Phase.STOPPED
    active = {"name": "a/b", "state": {"state": "ACTIVE"}}
    phases = [
        machines.from_request(active, machines.from_node(node | {"state": s})).phase for s in ("PREEMPTED", "DELETING")
    ]
    assert phases == [Phase.LOST, Phase.WAITING]
