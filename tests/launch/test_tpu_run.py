"""The life of a run on the fake cloud: starting, failing, being preempted, and being attached to again."""

import re
import shlex
import signal
from pathlib import Path

import pytest

from rnli_jax.launch.tpu import gcloud, slices, watch
from tests.launch.tpu_support import DELETE, LOCATION, NAMES, UNTIL_RELEASED, fake_cloud  # noqa: F401

FIRST, SECOND, _ = NAMES


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(slices, "MAX_GCLOUD_FAILURES", 2)
    monkeypatch.setattr(watch, "MAX_GCLOUD_FAILURES", 2)


def once(action, *arguments, **options):
    """A story with one event, after the launcher's first look."""
    action(*arguments, **options)
    yield from ()


def test_one_command_does_what_the_dry_run_says_and_leaves_nothing(cloud):
    flags = ["--slices=2", "--spot", "--create-flag=--reserved"]
    dry = cloud.run(*flags, "--dry-run", workers=2)
    assert (dry.status, cloud.calls()) == (0, [])

    done = cloud.run(*flags, workers=2)
    assert (done.status, done.out, cloud.existing) == (0, "the report\n", [])
    assert DELETE not in done.err
    assert cloud.starts == [f"host-{i}-w-{worker} --shard={i}/2 2" for i in (0, 1) for worker in (0, 1)]
    home = cloud.last_home(SECOND, 1)
    assert (home / "train.words").read_text().split("\0")[2:-1] == [
        f"--workdir={LOCATION.workdir}",
        "--shard=1/2",
        "--distributed",
    ]
    assert re.fullmatch("python3 -m pip .*\nuv venv .*\nuv pip install .*pins.txt\n", (home / "installed").read_text())

    def comparable(calls):  # either slice may finish last
        lines = (" ".join(words).replace(SECOND, FIRST if "--worker=0" in words else SECOND) for words in calls)
        return {re.sub(r"(?<=serial=)\w+|(?<=startup-script=)\S+|(?<=get-iam-policy )\w+", "", line) for line in lines}

    printed = [shlex.split(line.replace("WORKERS", "2"))[1:] for line in dry.out.splitlines() if line[0] != "#"]
    assert comparable(printed) == comparable(cloud.calls())
    assert len(cloud.calls(" report")) == 1
    assert (home / "rnli/bundle/job.sh").read_text() in re.sub("(?m)^#   ", "", dry.out)


def test_a_preempted_slice_is_replaced_even_if_capacity_is_short_and_the_other_is_not_touched(cloud):
    def story():
        yield from cloud.started(2)
        cloud.spoil("create", message="no more capacity")
        cloud.preempt(SECOND)
        cloud.release()

    cloud.set_program(UNTIL_RELEASED)
    done = cloud.run("--slices=2", "--spot", story=story())
    assert (done.status, cloud.existing) == (0, [])
    assert cloud.starts == ["host-0-w-0 --shard=0/2 1", *["host-1-w-0 --shard=1/2 1"] * 2]
    assert "retry 1 of 10, since it is PREEMPTED" in done.err
    assert re.search("retry 2 of 10.*\n.*no more capacity", done.err)
    order = [" ".join(words) for words in cloud.calls() if "delete" in words or "report" in " ".join(words)]
    assert [FIRST in each for each in order] == [False, True, False, False]  # the finished one does not wait


def test_a_queued_slice_waits_its_turn_and_queues_again_after_a_preemption(cloud):
    def story():
        yield
        assert not cloud.calls("ssh")
        cloud.grant(FIRST)
        yield from cloud.started(1)
        cloud.preempt(FIRST)
        cloud.release()
        yield from cloud.until(lambda: len(cloud.calls("create")) == 2)
        cloud.change_request(FIRST, "FAILED")
        yield from cloud.until(lambda: len(cloud.calls("create")) == 3)
        cloud.grant(FIRST)

    cloud.set_program(UNTIL_RELEASED)
    done = cloud.run("--queued", "--spot", story=story())
    assert (done.status, cloud.existing, len(cloud.starts)) == (0, [], 2)
    assert "WAITING_FOR_RESOURCES" in done.err
    assert all("--spot" in words for words in cloud.calls("create"))


@pytest.mark.parametrize("next_blow", ["preemption", "no capacity", "SIGTERM"])
def test_retries_are_bounded(cloud, next_blow):
    def story():
        cloud.preempt(FIRST)
        cloud.spoil("create", times=int(next_blow == "no capacity"))
        yield from cloud.until(lambda: len(cloud.calls("create")) == 2)
        if next_blow == "preemption":
            cloud.preempt(FIRST)

    cloud.set_program("exit 143")
    done = cloud.run("--retries=1", story=story())
    assert (done.status, cloud.existing, len(cloud.calls("create"))) == (1, [], 2)
    assert len(cloud.starts) == (next_blow == "SIGTERM")
    assert "Giving up, since --retries is 1" in done.err


def test_a_failure_shows_the_log_of_the_worker_that_failed_and_is_not_retried(cloud):
    cloud.set_program(
        f"[[ $RNLI_PROCESS == 0 ]] || {{ seq 100; echo 'error: no such corpus'; exit 2; }}; {UNTIL_RELEASED}"
    )
    done = cloud.run(workers=2)
    assert (done.status, done.out, cloud.existing, len(cloud.starts)) == (1, "", [], 2)
    assert "host-0-w-1 was still running" in done.err
    assert re.search(r"(?s)host-0-w-0 ended with status 2.*\n100\nerror: no such corpus\n", done.err)
    assert "\n1\n2\n" not in done.err
    assert "\n1\n2\n" in Path(re.findall("All of it is in (.*)", done.err)[-1]).read_text()


def test_a_kept_slice_whose_install_failed_is_used_again(cloud, tmp_path):
    (cloud.path / "no-index").touch()
    (tmp_path / "cache/tpu" / LOCATION.name / "slice-0-host-0-w-0.log").mkdir(parents=True)  # blocks the log
    failed = cloud.run("--keep")
    assert (failed.status, cloud.existing, cloud.starts) == (1, [FIRST], [])
    assert "no solution found\n--- Cannot write" in failed.err
    assert DELETE in failed.err

    (cloud.path / "no-index").unlink()
    kept = cloud.run("--keep")
    assert (kept.status, len(cloud.starts)) == (0, 1)
    assert DELETE in kept.err
    longer = cloud.run("--config.train.epochs=99")
    assert (longer.status, len(cloud.starts), len(cloud.calls("create")), cloud.existing) == (0, 2, 1, [])


@pytest.mark.parametrize("cause", [{"state": "PREEMPTED"}, {"health": "UNHEALTHY_MAINTENANCE"}])
def test_a_crash_that_the_cloud_owns_up_to_only_later_is_no_failure(cloud, cause):
    def story():
        yield  # to start the job
        cloud.signal_job(FIRST, 0, 0)  # only waits for its end
        yield  # to see it crash
        cloud.change(FIRST, **cause)
        cloud.set_program("")

    cloud.set_program("exit 1")
    assert (cloud.run(story=story()).status, len(cloud.starts)) == (0, 2)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_when_one_worker_goes_down_all_start_again_on_the_same_machine(cloud, number):
    def story():
        yield from cloud.started(2)
        cloud.signal_job(FIRST, 0, number)
        cloud.set_program("")

    cloud.set_program(f"trap 'touch ~/saved; exit 143' TERM; {UNTIL_RELEASED}")
    done = cloud.run(workers=2, story=story())
    assert (done.status, len(cloud.starts), len(cloud.calls("create"))) == (0, 4, 1)
    assert (cloud.last_home(FIRST, 1) / "saved").exists()


def test_running_again_attaches_and_neither_starts_a_second_copy_nor_remakes_a_finished_slice(cloud):
    def sleeps():
        yield from cloud.until(lambda: cloud.calls("delete") and len(cloud.starts) == 2)
        raise KeyboardInterrupt

    def wakes():
        yield
        cloud.release()

    cloud.set_program(f"[[ $SLICE == 0 ]] || {{ {UNTIL_RELEASED}; }}")
    stopped = cloud.run("--slices=2", story=sleeps())
    assert (stopped.status, cloud.existing) == (130, [SECOND])
    assert DELETE in stopped.err
    done = cloud.run("--slices=2", story=wakes())
    assert (done.status, done.out, cloud.existing) == (0, "the report\n", [])
    assert (len(cloud.starts), len(cloud.calls("create"))) == (2, 2)
    assert "slice 1: step 7" in done.err

    assert cloud.run("--slices=2").status == 0  # the folder may have been emptied since
    assert len(cloud.starts) == 4


def test_a_running_sweep_is_not_mixed_with_another(cloud):
    cloud.run_and_detach()
    for flag, cause in [("--slices=2", "as 1-x-v4-8, not 2-x-v4-8"), ("--config.train.epochs=9", "other settings")]:
        refused = cloud.run(flag)
        assert refused.status == 2
        assert cause in refused.err
        assert DELETE in refused.err
    cloud.spoil("ssh")
    late = cloud.run("--config.train.epochs=9")
    assert (late.status, "other settings" in late.err) == (1, True)
    assert (len(cloud.starts), len(cloud.calls("create")), cloud.existing) == (1, 1, [FIRST])


def test_attaching_with_edited_code_says_so_and_a_repeated_start_does_nothing(cloud):
    def story():
        yield
        cloud.release()

    cloud.run_and_detach()
    gcloud.Gcloud()(cloud.calls(" start ")[0])
    stamp = Path(cloud.home(FIRST, 0), "rnli/stamp")
    stamp.write_text(f"{stamp.read_text().partition('.')[0]}.older\n")
    done = cloud.run(story=story())
    assert (done.status, len(cloud.starts)) == (0, 1)
    assert "with the code as it was" in done.err


def test_a_second_launcher_on_this_machine_is_refused(cloud):
    def story():
        second = cloud.run()
        assert (second.status, "already watching" in second.err) == (2, True)
        yield from ()

    assert cloud.run(story=story()).status == 0


@pytest.mark.parametrize(
    ("meddle", "message", "left"),
    [
        (lambda cloud: cloud.remove_node(FIRST), "deleted by someone else", []),
        (lambda cloud: cloud.change(FIRST, state="STOPPED"), "someone has made it STOPPED", [FIRST]),
        (lambda cloud: cloud.change(FIRST, labels={}), "not made by this launcher", [FIRST]),
    ],
)
def test_what_a_person_does_to_a_slice_is_not_undone(cloud, meddle, message, left):
    done = cloud.run(story=once(meddle, cloud))
    assert (done.status, cloud.existing, len(cloud.calls("create"))) == (1, left, 1)
    assert message in done.err


def test_a_finished_slice_is_deleted_even_if_the_launcher_cannot_write(cloud, tmp_path):
    def story():
        (notes := tmp_path / "cache/tpu" / LOCATION.name).rename(tmp_path / "moved")
        notes.touch()
        yield from ()

    done = cloud.run(story=story())
    assert (done.status, "Cannot write" in done.err, cloud.existing) == (2, True, [])


def test_a_refused_create_is_explained_and_not_repeated(cloud):
    cloud.spoil("create", message="Quota limit exceeded")
    done = cloud.run()
    assert (done.status, len(cloud.calls("create"))) == (1, 1)
    assert "Quota limit exceeded" in done.err


def test_a_failed_request_is_explained_and_deleted(cloud):
    details = {"failedData": {"error": {"message": "no such runtime"}}}
    done = cloud.run("--queued", story=once(cloud.change_request, FIRST, "FAILED", **details))
    assert (done.status, cloud.existing, len(cloud.calls("create"))) == (1, [], 1)
    assert "no such runtime" in done.err


def test_passing_faults_of_every_command_are_outlasted(cloud, monkeypatch):
    def story():
        cloud.spoil("list", how="print", message="<html>")
        cloud.spoil("status", how="print", message="")  # no worker answers
        yield from cloud.started(2)
        cloud.spoil("list", how="hang")
        monkeypatch.setitem(gcloud._SECONDS, "list", 0.3)
        yield
        monkeypatch.setitem(gcloud._SECONDS, "list", 60)
        cloud.release()

    cloud.set_program(UNTIL_RELEASED)
    cloud.spoil("create", how="fail afterwards")
    cloud.spoil("rnli-bundle.tar.gz", message="SSH Key is not present in the SSH agent")
    cloud.spoil("delete")
    done = cloud.run(workers=2, story=story())
    assert (done.status, cloud.existing, len(cloud.starts), len(cloud.calls("create"))) == (0, [], 2, 1)
    for fault in ("not JSON", "0 of its 2 workers answered", "no answer in time"):
        assert fault in done.err


@pytest.mark.parametrize(
    ("command", "after_starts", "status", "left"),
    [
        ("ssh", 0, 1, []),
        ("ssh", 1, 1, [FIRST]),
        ("list", 0, 2, [FIRST]),
        ("delete", 0, 1, [FIRST]),
        (" report", 0, 1, []),
    ],
)
def test_after_a_lasting_fault_a_machine_is_deleted_or_the_way_to_is_given(cloud, command, after_starts, status, left):
    def story():
        yield from cloud.started(after_starts)
        cloud.spoil(command, times=99)
        cloud.release()

    cloud.set_program(UNTIL_RELEASED)
    done = cloud.run(story=story())
    assert (done.status, cloud.existing, DELETE in done.err) == (status, left, bool(left))
    assert "the network is down" in done.err


def test_a_slice_that_maintenance_has_put_out_of_reach_is_replaced(cloud):
    def story():
        cloud.change(FIRST, health="UNHEALTHY_MAINTENANCE")
        cloud.spoil("ssh", times=2)
        yield from ()

    assert (cloud.run(story=story()).status, len(cloud.calls("create")), cloud.existing) == (0, 2, [])
