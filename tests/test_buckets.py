"""Paths in a bucket: which are refused, what a fault looks like, and writes that other jobs get in the way of."""

import asyncio
import os
import sys
import types
from pathlib import Path

import jax.numpy as jnp
import pytest

from rnli_jax import UserError, storage
from rnli_jax.config.shards import Shard
from rnli_jax.runs import checkpoints
from rnli_jax.runs.folder import RunFolder
from rnli_jax.storage import access, retention
from tests.fake_gcs import RefusalError


def refuse(status, when=lambda request: True, times=None):
    left = [times]

    def hook(request):
        if when(request) and left[0] != 0:
            left[0] = left[0] and left[0] - 1
            raise RefusalError(status)

    return hook


def once(action, when):
    actions = [action]
    return lambda request: when(request) and actions and actions.pop()()


@pytest.fixture
def no_backoff(bucket, monkeypatch):
    monkeypatch.setattr("gcsfs.retry.asyncio", types.SimpleNamespace(sleep=lambda seconds: asyncio.sleep(0)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s3://bucket/run", "neither a local path nor in a gs:// bucket"),
        ("https://example.invalid/run", "neither a local path nor in a gs:// bucket"),
        (Path("gs://bucket/run"), "pathlib.Path drops one"),
        ("gs://", "not of the form"),
        ("gs://Bucket/run", "not of the form"),
        ("gs://bucket/a/../b", "not of the form"),
        ("gs://bucket/a\nb", "cannot have"),
        ("gs://bucket/run#1", "cannot have #"),
    ],
)
def test_a_bad_url_is_refused(text, cause, bucket):
    with pytest.raises(UserError, match=cause):
        RunFolder(text)
    assert not bucket.requests


@pytest.mark.parametrize("emulator", ["", "emulator.invalid:80", "http://127.0.0.1@emulator.invalid", "http://["])
def test_offline_only_a_stand_in_on_loopback_is_allowed(emulator, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulator)
    with pytest.raises(UserError, match="RNLI_OFFLINE forbids contacting"):
        storage.locate("gs://bucket/run")


def test_naming_the_emulator_is_enough_to_keep_every_client_to_it(bucket, monkeypatch):
    wanted = {name: os.environ[name] for name in access.emulator_environment("")}
    for name in wanted:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", wanted["STORAGE_EMULATOR_HOST"].removeprefix("http://"))
    storage.locate("gs://bucket/run")  # which makes no connection
    assert {name: os.environ.get(name) for name in wanted} == wanted


def test_a_missing_library_names_the_extra(bucket, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(UserError, match=r"pip install '.\[gcs\]'"):
        storage.locate("gs://bucket/run")


def test_files_are_written_read_and_listed(bucket):
    folder, names = storage.locate("gs://bucket//a b/"), [f"é+{number}%.json" for number in range(9)]
    for name in names:
        storage.write_json(folder / name, {"name": name})
    large = os.urandom(9 << 20)  # over the limit of an upload in one request
    storage.write_bytes(folder / "more" / "large", large)
    assert [path.name for path in folder.iterdir()] == ["more", *names]
    assert storage.read_json(folder / names[0]) == {"format": 1, "name": names[0]}
    assert bucket.files()["a b/more/large"] == large
    assert (folder.exists(), folder.with_name("a").exists(), storage.find_json(folder / "none")) == (True, False, None)


@pytest.mark.usefixtures("no_backoff")
def test_a_passing_fault_is_outlasted_and_a_lasting_one_never_passes_for_absence(bucket, monkeypatch):
    bucket.before = refuse(503, times=8)  # more than gcsfs's own six tries
    storage.write_json(storage.locate("gs://bucket/run/a.json"), {})
    assert list(bucket.files()) == ["run/a.json"]

    monkeypatch.setattr(access, "RETRY_SECONDS", 0.05)
    for status, cause in [(503, "keeps failing .*Service Unavailable"), (403, "access is denied")]:
        bucket.before = refuse(status)
        with pytest.raises(UserError, match=f"Cannot read gs://bucket/run/.*{cause}"):
            RunFolder("gs://bucket/run").find_record()
        with pytest.raises(UserError, match=f"^Cannot read gs://bucket/a.npz: .*{cause}"):
            storage.read_arrays(storage.locate("gs://bucket/a.npz"), "a")
    with pytest.raises(UserError, match="no such bucket"):
        RunFolder("gs://other/run").find_record()


def test_a_folder_marker_is_not_listed_as_an_entry(bucket):
    for key in ("top/", "top/empty/", "top/a"):
        bucket.put(key, b"")
    folder = storage.locate("gs://bucket/top")
    assert [path.name for path in folder.iterdir()] == ["a", "empty"]
    assert (list(folder.objects()), (folder / "empty").is_dir(), (folder / "a").iterdir()) == ([folder / "a"], True, [])


def test_a_revision_that_another_job_forestalls_is_made_again(bucket):
    path = storage.locate("gs://bucket/count.json")
    storage.write_json(path, {"count": 1})
    bucket.before = once(lambda: bucket.put(path.key, b'{"format": 1, "count": 10}'), lambda r: r.action == "upload")
    storage.revise_json(path, lambda: {"count": storage.read_json(path)["count"] + 1})
    assert storage.read_json(path)["count"] == 11


@pytest.mark.usefixtures("no_backoff")
def test_an_append_happens_once_despite_a_rival_or_a_lost_answer(bucket):
    path = storage.locate("gs://bucket/log")
    bucket.before = once(lambda: bucket.put("log", b"theirs "), lambda request: request.action == "compose")
    path.append(b"one ")
    bucket.after = refuse(503, lambda request: request.action == "compose", times=1)
    path.append(b"two")
    assert bucket.files() == {"log": b"theirs one two"}


@pytest.mark.parametrize(("newer", "stops"), [(Shard(0, 2), True), (Shard(1, 2), False), (Shard(1, 3), True)])
def test_the_newest_job_takes_over_the_members_that_it_may_share(newer, stops, bucket):
    old, new = RunFolder("gs://bucket/run"), RunFolder("gs://bucket/run")
    old.take_over(Shard(0, 2))
    new.take_over(newer)
    new.add_block([1])
    if stops:
        with pytest.raises(UserError, match="A newer job has taken over gs://bucket/run"):
            old.add_block([0])
    else:
        old.add_block([0])
    assert len(new.blocks()) == 2 - stops


@pytest.mark.parametrize("action", ["list", "delete"])
def test_dropping_a_block_spares_the_one_that_another_job_begins_in_its_place(action, bucket):
    folder = RunFolder("gs://bucket/run")
    stale = folder.add_block([0, 1])
    bucket.before = once(lambda: folder.add_block([0], Shard(0, 2)), lambda request: request.action == action)
    folder.drop_block(stale)
    (block,) = folder.blocks()
    assert block.members == [0]
    folder.drop_block(block)
    assert not bucket.files()


@pytest.fixture
def minutes_for(bucket):
    """The time between saves of a checkpoint of so many GiB."""
    retention.keeps_deleted.cache_clear()
    yield lambda gib, minutes=5, folder="gs://bucket/run": retention.minutes_between_saves(
        storage.locate(folder), minutes, int(gib * 2**30)
    )
    retention.keeps_deleted.cache_clear()


def test_a_default_bucket_gets_large_checkpoints_less_often_and_is_not_changed(bucket, minutes_for, tmp_path):
    assert (minutes_for(0.5), minutes_for(26, 0), minutes_for(26, 90), minutes_for(26, 5, tmp_path)) == (5, 0, 90, 5)
    assert not bucket.requests
    assert (minutes_for(3), minutes_for(26)) == (15, 60)  # the latter is a block of transfer:paper
    assert [request.method for request in bucket.requests] == ["GET"]


_NO_SOFT_DELETE = {"softDeletePolicy": {"retentionDurationSeconds": "0"}}


@pytest.mark.parametrize(
    ("settings", "denied", "minutes"),
    [
        (_NO_SOFT_DELETE, [], 5),
        ({"softDeletePolicy": {}, "versioning": {"enabled": True}}, [], 60),
        (_NO_SOFT_DELETE, ["bucket"], 5),
        ({}, ["bucket"], 60),
        (_NO_SOFT_DELETE, ["bucket", "list"], 60),
    ],
)
def test_only_a_bucket_known_to_keep_nothing_gets_every_checkpoint(bucket, minutes_for, settings, denied, minutes):
    bucket.settings |= settings
    bucket.before = refuse(403, lambda request: request.action in denied)
    assert minutes_for(26) == minutes


def test_a_run_in_a_default_bucket_saves_a_large_checkpoint_hourly(bucket, minutes_for, monkeypatch):
    monkeypatch.setattr(retention, "_GIB", 1)  # so that these weights count as large
    weights, now = {"w": jnp.zeros((1, 8))}, [0.0]
    monkeypatch.setattr(checkpoints, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    saver = checkpoints.Saver(storage.locate("gs://bucket/run/checkpoints"), weights)
    saver.save(types.SimpleNamespace(step=1, members=[0], to_json=dict), {"weights": weights})
    saver.wait()
    answers = []
    for minutes in (59, 2):
        now[0] += 60 * minutes
        answers.append(saver.is_too_soon(5))
    saver.close()
    assert answers == [True, False]
