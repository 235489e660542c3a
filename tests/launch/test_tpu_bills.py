"""No bill is open-ended: slices delete themselves, and the launcher deletes a request as soon as it can."""

import json

import pytest

from rnli_jax.launch.tpu import slices, watch
from tests.launch.tpu_support import LOCATION, NAMES, UNTIL_RELEASED, fake_cloud  # noqa: F401

FIRST, SECOND, _ = NAMES
_SAVES = f"trap 'echo saved; exit 143' TERM; {UNTIL_RELEASED}"


def _finish(cloud, name):
    cloud.release()
    cloud.signal_job(name, 0, 0)  # only waits for the job's end


def _after_the_start(cloud, story, starts=1):
    yield from cloud.started(starts)
    yield from story()


def _put(cloud, path, text):
    cloud.write("objects", cloud.object_name(path), {"url": f"{LOCATION.workdir}/{path}", "text": text})


@pytest.mark.parametrize(
    ("program", "missing", "status", "message"),
    [
        ("", [], 0, "finished, and deleted itself"),
        ("", [2], 1, "1 have no results"),
        ("exit 3", [], 1, f"status 3, and it deleted itself. Its logs are {LOCATION.workdir}/tpu/slice-0-"),
    ],
)
def test_while_the_laptop_sleeps_a_slice_whose_job_ends_deletes_itself(cloud, program, missing, status, message):
    def story():
        _finish(cloud, FIRST)
        (cloud.path / "objects/slice-0-host-0-w-0.log").unlink()  # as if the job's own upload had failed
        assert cloud.pass_time(FIRST, hours=1) == 10
        _put(cloud, "results.json", json.dumps({"missing": missing}))
        yield from ()

    cloud.set_program(f"{UNTIL_RELEASED}; {program}")
    done = cloud.run(story=_after_the_start(cloud, story))
    assert (done.status, message in done.err) == (status, True)
    assert (len(cloud.calls("create")), cloud.calls("delete")) == (1, [])
    assert cloud.stored("slice-0-host-0-w-0.log").endswith("step 7\n")


def test_every_log_is_in_the_bucket_before_the_launcher_deletes_a_slice(cloud):
    cloud.set_program("echo the end")
    assert cloud.run(workers=2).status == 0
    assert [cloud.stored(f"slice-0-host-0-w-{worker}.log")[-8:] for worker in (0, 1)] == ["the end\n"] * 2


def test_a_job_that_never_ends_saves_and_goes_after_a_day_which_a_reboot_does_not_prolong(cloud):
    def story():
        assert cloud.pass_time(FIRST, hours=12, worker=1, step_minutes=720) is None
        assert cloud.stored("slice-0-host-0-w-1.log").endswith("step 7\n")
        assert cloud.pass_time(FIRST, hours=48, worker=1, since=22, step_minutes=60) == 24 * 60
        yield from ()

    cloud.set_program(_SAVES)
    done = cloud.run(workers=2, story=_after_the_start(cloud, story, starts=2))
    assert (done.status, "reached its --max-hours" in done.err, len(cloud.calls("create"))) == (1, True, 1)
    assert cloud.stored("slice-0-host-0-w-1.log").endswith("saved\n")


def test_a_request_granted_while_the_laptop_sleeps_deletes_itself_and_is_made_again(cloud):
    def story():
        cloud.grant(FIRST)
        assert 30 <= cloud.pass_time(FIRST, hours=1) <= 35
        yield from cloud.until(lambda: len(cloud.calls("create")) == 2)
        cloud.grant(FIRST)

    done = cloud.run("--queued", story=story())
    assert (done.status, len(cloud.starts), cloud.existing) == (0, 1, [])
    assert "retry 1 of 10, since it was left with nothing to do" in done.err


def test_a_kept_slice_has_a_deadline_too_even_if_the_bucket_refuses_its_logs(cloud):
    assert cloud.run("--keep", "--max-hours=2").status == 0
    cloud.set_project({"denied to workers": ["cp"]})
    assert 120 <= cloud.pass_time(FIRST, hours=9, step_minutes=30) <= 120 + 5 * 30


def test_attaching_without_keep_withdraws_it(cloud):
    def story():
        _finish(cloud, FIRST)
        assert cloud.pass_time(FIRST, hours=1) == 10
        raise KeyboardInterrupt
        yield

    cloud.run_and_detach("--keep")
    assert cloud.run(story=story()).status == 130


def test_a_slice_that_finished_and_deleted_itself_is_not_made_again(cloud):
    def story():
        cloud.release()
        yield from ()

    cloud.run_and_detach("--slices=2", starts=2)
    cloud.signal_job(FIRST, 0)
    (cloud.path / f"homes/{FIRST}/0/rnli/exit").write_text("0\n")
    assert cloud.pass_time(FIRST, hours=1) == 10
    done = cloud.run("--slices=2", story=story())
    assert (done.status, done.out, len(cloud.calls("create"))) == (0, "the report\n", 2)


def test_the_note_of_an_earlier_machine_does_not_explain_a_later_ones_absence(cloud):
    def story():
        cloud.remove_node(FIRST)
        yield from ()

    _put(cloud, "tpu/slice-0.ended", "old idle - 1\n")
    done = cloud.run(story=story())
    assert (done.status, "someone else" in done.err, len(cloud.calls("create"))) == (1, True, 1)


def test_a_request_that_its_own_deletion_has_suspended_is_not_taken_for_one_stopped_by_hand(cloud):
    def story():
        serial = cloud.read("queued-resources", FIRST)["tpu"]["nodeSpec"][0]["node"]["labels"]["rnli-serial"]
        _put(cloud, "tpu/slice-0.ended", f"{serial} deadline - 1\n")
        cloud.change_request(FIRST, "SUSPENDED", stateInitiator="USER")
        yield from ()

    done = cloud.run("--queued", story=story())
    assert ("reached its --max-hours" in done.err, cloud.existing) == (True, [])


def test_a_slice_that_could_not_delete_itself_is_given_no_training(cloud):
    cloud.set_project({"denied to workers": ["delete"]})
    done = cloud.run()
    assert (done.status, cloud.starts, cloud.existing) == (1, [], [])
    assert "could not delete itself. Give its service account roles/tpu.admin" in done.err


def _provisioning_for_long(cloud):
    cloud.change_request(FIRST, "PROVISIONING")
    for _ in range(slices.MAX_GCLOUD_FAILURES + 2):
        yield
    assert cloud.existing == [FIRST]
    cloud.grant(FIRST)


def test_delete_outwaits_a_request_that_is_provisioning_and_takes_the_others_first(cloud, monkeypatch):
    monkeypatch.setattr(slices, "MAX_GCLOUD_FAILURES", 2)
    monkeypatch.setattr(watch, "MAX_GCLOUD_FAILURES", 2)
    cloud.run_and_detach("--queued", "--slices=2", starts=0)
    cloud.change_request(FIRST, "PROVISIONING")
    done = cloud.launch("delete", "--yes", story=_provisioning_for_long(cloud))
    assert (done.status, cloud.existing, done.err.count("as soon as the cloud allows")) == (0, [], 1)


def test_run_outwaits_it_too(cloud, monkeypatch):
    def story():
        cloud.spoil("delete")
        cloud.change_request(FIRST, "FAILED")
        yield
        yield from _provisioning_for_long(cloud)

    monkeypatch.setattr(slices, "MAX_GCLOUD_FAILURES", 2)
    assert (cloud.run("--queued", story=story()).status, cloud.existing) == (1, [])
