"""Checkpoints that are larger than the device that reads them, or than the host that writes them."""

import contextlib
import shutil

import jax
import numpy as np
import pytest
import tensorstore

import rnli_jax
from rnli_jax import UserError
from rnli_jax.config import grid
from rnli_jax.data.inputs import load_labelled
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.parallel import capacity
from rnli_jax.runs import checkpoints
from rnli_jax.training.progress import MemberProgress, Progress
from tests.support import BAG, tiny_config

MEMBERS = 8


def _save(folder):
    rng = np.random.default_rng(0)
    weights = {"a": {"kernel": rng.normal(size=(MEMBERS, 256, 64)).astype(np.float32)}, "on": np.arange(MEMBERS) > 2}
    on_device = jax.device_put(weights)
    with contextlib.closing(checkpoints.Saver(folder, on_device)) as saver:
        saver.save(Progress(1, [MemberProgress(0.1, False)] * MEMBERS), {"weights": on_device})
        was_whole = checkpoints.has_any(folder)
        on_device["a"]["kernel"].delete()  # as the next step would
    return weights, was_whole


def _bytes_read():
    (metric,) = tensorstore.experimental_collect_matching_metrics("/tensorstore/kvstore/file/bytes_read")
    return metric["values"][0]["value"]


def test_one_member_is_read_alone_and_checked_on_the_host(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_CHUNK_BYTES", 256 * 64 * 4)
    weights, _ = _save(tmp_path)
    checkpoint, before = checkpoints.Checkpoint.open(tmp_path / "1"), _bytes_read()
    with jax.transfer_guard("disallow_explicit"):
        read = list(checkpoint.arrays("weights", [5]))
        assert _bytes_read() - before < 2 * weights["a"]["kernel"][5].nbytes
        assert checkpoints.whole_step(checkpoint) == 1
    np.testing.assert_equal(read, [leaf[[5]] for leaf in jax.tree.leaves(weights)])

    checkpoint.checksums["weights"][5] += 1
    list(checkpoint.arrays("weights", [4, 6]))
    with pytest.raises(ValueError, match="do not match their checksum"):
        list(checkpoint.arrays("weights", [4, 5]))


def test_a_save_that_the_host_could_not_hold_is_written_as_it_is_transferred(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "free_on_host", lambda: 1000)
    weights, was_whole = _save(tmp_path)
    assert was_whole
    read = checkpoints.Checkpoint.open(tmp_path / "1").arrays("weights", range(MEMBERS))
    np.testing.assert_equal(list(read), jax.tree.leaves(weights))


def _read(folder):
    return checkpoints.read_latest(folder, lambda checkpoint: list(checkpoint.arrays("weights", range(MEMBERS))))


@pytest.mark.parametrize("name", ["run[1]", "a**b", "a\\b", "link/../run", "gs:", "not utf-8 \udce9"])
def test_a_save_goes_whole_to_where_its_path_leads(name, tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep/er")
    weights, _ = _save(tmp_path / name)
    assert (tmp_path / name / "1/weights/manifest.ocdbt").exists()
    np.testing.assert_equal(_read(tmp_path / name), jax.tree.leaves(weights))


@pytest.mark.parametrize("bad_step", [1, 3])
@pytest.mark.parametrize("next_call", [checkpoints.Saver.close, lambda saver: saver.is_too_soon(5)])
def test_a_save_that_cannot_be_read_back_is_an_error_at_once(tmp_path, bad_step, next_call):
    weights = jax.device_put({"a": np.ones((MEMBERS, 2), np.float32)})
    with contextlib.closing(checkpoints.Saver(tmp_path, weights)) as saver:
        for step in range(1, bad_step + 1):
            saver.save(Progress(step, [MemberProgress(0.1, False)] * MEMBERS), {"weights": weights})
        saver._checkpointer.wait()
        for name in ("d", "ocdbt.process_0"):
            shutil.rmtree(tmp_path / f"{bad_step}/weights/{name}")
        with pytest.raises(UserError, match=r"Cannot write a checkpoint .*cannot be read back"):
            next_call(saver)
    if bad_step > 1:
        np.testing.assert_equal(_read(tmp_path), [weights["a"]])


def test_a_checkpoint_that_several_processes_left_unmerged_is_read(tmp_path):
    weights, _ = _save(tmp_path)
    part = tmp_path / "1/weights"
    first, second = (checkpoints._open_database(part / f"ocdbt.process_{index}") for index in range(2))
    for key in first.list().result()[::2]:
        second[key] = first[key]
        del first[key]
    (part / "manifest.ocdbt").unlink()
    np.testing.assert_equal(_read(tmp_path), jax.tree.leaves(weights))


@pytest.mark.parametrize("name", ["sub/../run", "a b%20#?é"])
def test_a_run_is_read_by_any_path_to_it(name, finished_run, monkeypatch):
    monkeypatch.chdir(finished_run.parent)
    (finished_run.parent / "sub").mkdir()
    expected = StoredRun(finished_run).read_weights([0])[1]
    finished_run.rename(name)
    np.testing.assert_equal(StoredRun(name).read_weights([0])[1], expected)


def test_a_block_too_large_for_this_machine_is_scored_a_few_members_at_a_time(tmp_path, monkeypatch):
    rnli_jax.train(tiny_config(BAG), tmp_path, sweep=grid({"seed": range(4)}))
    run, data = StoredRun(tmp_path), [load_labelled("demo:dev")]
    progress, (whole,) = run.score(range(4), data)

    sizes, real = [], run.load
    monkeypatch.setattr(run, "load", lambda members: sizes.append(len(members)) or real(members))
    monkeypatch.setattr(capacity, "device_memory", lambda: 1000)
    again, (parts,) = run.score(range(4), data)
    assert (sizes, again) == ([1] * 4, progress)
    np.testing.assert_allclose(parts.logits, whole.logits, atol=1e-5)
    assert np.abs(whole.logits[0] - whole.logits[1]).max() > 0.01
