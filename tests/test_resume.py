"""Stops, faults and changes, and what a second start makes of them."""

import json
import os
import resource
import shutil
import signal

import numpy as np
import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.data import demo
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.main import main
from rnli_jax.runs.logs import MetricsLog
from tests.support import (
    contents,
    metrics,
    saved_steps,
    start_rnli,
    stored_parts,
    tiny_config,
    tiny_flags,
    wait_for,
    write_pairs,
)


def _assert_same_run(first, second):
    (progress, parts), (other_progress, other_parts) = stored_parts(first), stored_parts(second)
    assert progress == other_progress
    np.testing.assert_equal(parts, other_parts)
    assert (first / "results.json").read_text() == (second / "results.json").read_text()
    for split in ("train", "dev"):
        steps = [row["step"] for row in metrics(first, split)]
        assert steps == sorted(set(steps))
    assert [row["accuracy"] for row in metrics(first, "dev")] == [row["accuracy"] for row in metrics(second, "dev")]


@pytest.mark.slow
@pytest.mark.optimized
def test_kills_at_several_points_change_no_bit(tmp_path, capsys):
    """Method 2 with dropout and a plateau schedule, so that every source of state is in play."""
    changes = {"method.name": "method2", "train.epochs": 6, "train.plateau_divisor": 2.0}
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    reference = start_rnli(*tiny_flags(whole, changes))
    assert "error" not in reference.communicate()[1]

    def saved(step):
        return lambda: max(saved_steps(broken), default=0) >= step

    def in_mid_save():
        return saved(12)() and any(broken.glob("blocks/0/checkpoints/*tmp*"))

    stops = [
        (saved(4), signal.SIGKILL),
        (in_mid_save, signal.SIGKILL),
        (saved(30), signal.SIGKILL),
        (saved(40), signal.SIGTERM),
    ]
    for condition, number in stops:
        process = start_rnli(*tiny_flags(broken, changes))
        wait_for(condition, process)
        if number == signal.SIGTERM:  # held still, while a second process tries the folder
            process.send_signal(signal.SIGSTOP)
            assert main(tiny_flags(broken, changes)) == 2
            assert "Another process is training" in capsys.readouterr().err
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        messages = process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    assert f"saved step {saved_steps(broken)[-1]};" in messages

    step = saved_steps(broken)[-1]
    assert f"resuming from step {step}\n" in start_rnli(*tiny_flags(broken, changes)).communicate()[1]
    _assert_same_run(broken, whole)


@pytest.fixture
def at_step(monkeypatch):
    """Runs an action once, when the given step is logged."""
    real, actions = MetricsLog.write, {}

    def write(log, split, step, *rest):
        real(log, split, step, *rest)
        actions.pop(step, lambda: None)()

    monkeypatch.setattr(MetricsLog, "write", write)
    return actions.__setitem__


@pytest.mark.parametrize(("signalled", "saved"), [(5, 8), (10, 10), (30, 30)])
def test_ctrl_c_saves_and_exits(signalled, saved, finished_run, tmp_path, at_step):
    handler = signal.getsignal(signal.SIGINT)
    at_step(signalled, lambda: signal.raise_signal(signal.SIGINT))
    assert main(tiny_flags(tmp_path / "stopped")) == 130
    assert saved_steps(tmp_path / "stopped")[-1] == saved
    assert signal.getsignal(signal.SIGINT) is handler
    assert rnli_jax.load(tmp_path / "stopped").predict(["a"], ["b"])[0]["label"] in THREE_WAY
    assert main(tiny_flags(tmp_path / "stopped", {"train.checkpoint_steps": 0, "train.log_steps": 3})) == 0
    _assert_same_run(tmp_path / "stopped", finished_run)


def test_saves_are_throttled_by_time_but_the_first_and_the_last_are_made(finished_run, tmp_path):
    rnli_jax.train(tiny_config({"train.checkpoint_minutes": 60}), tmp_path / "seldom")
    assert saved_steps(tmp_path / "seldom") == [4, 30]
    _assert_same_run(tmp_path / "seldom", finished_run)


def test_a_second_start_on_a_folder_in_use_is_refused(tmp_path, at_step, capsys):
    statuses = []
    at_step(1, lambda: statuses.append(main(tiny_flags(tmp_path, {"train.max_steps": 1}))))
    assert [main(tiny_flags(tmp_path, {"train.max_steps": 1})), *statuses] == [0, 2]
    assert "Another process is training" in capsys.readouterr().err


def test_a_finished_run_is_left_alone(finished_run, capsys):
    before, written = contents(finished_run), (finished_run / "run.json").stat().st_mtime_ns
    assert main(tiny_flags(finished_run)) == 0
    assert (finished_run / "run.json").stat().st_mtime_ns == written
    assert "nothing to train" in capsys.readouterr().err
    assert contents(finished_run) == before


def _truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def _flip_bits(path):
    path.write_bytes(bytes(byte ^ (index % 7 == 0) for index, byte in enumerate(path.read_bytes())))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("weights/**/d/*", _truncate),
        ("trainer/**/d/*", _flip_bits),
        ("best/**/d/*", lambda path: path.unlink()),
        ("_CHECKPOINT_METADATA", _truncate),
    ],
)
def test_a_torn_checkpoint_gives_way_to_the_one_before(pattern, damage, finished_run, tmp_path, capsys):
    run = tmp_path / "torn"
    rnli_jax.train(tiny_config({"train.epochs": 2}), run)
    for path in list((run / "blocks/0/checkpoints/20").glob(pattern)):
        damage(path)
    rnli_jax.train(tiny_config(), run)
    messages = capsys.readouterr().err
    assert "checkpoints/20 cannot be read" in messages
    assert "resuming from step 16" in messages
    assert any(run.glob("blocks/0/checkpoints/damaged-20-*"))
    _assert_same_run(run, finished_run)


@pytest.mark.slow
def test_a_finished_run_with_a_torn_checkpoint_is_mended_without_a_traceback(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "torn")
    for path in list(run.glob("blocks/0/checkpoints/30/*/**/d/*")):
        _flip_bits(path)
    messages = start_rnli(*tiny_flags(run)).communicate()[1]
    assert "resuming from step 28" in messages
    assert "Traceback" not in messages
    _assert_same_run(run, finished_run)


def test_ctrl_c_saves_though_standard_error_has_lost_its_reader(tmp_path, at_step, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    at_step(10, lambda: signal.raise_signal(signal.SIGINT))
    with os.fdopen(writer, "w") as broken, monkeypatch.context() as patch:
        patch.setattr("sys.stderr", broken)
        assert main(tiny_flags(tmp_path)) == 130
    assert saved_steps(tmp_path)[-1] == 10


def test_with_no_good_checkpoint_nothing_is_overwritten(finished_run):
    for path in list(finished_run.glob("blocks/0/checkpoints/*/weights")):
        shutil.rmtree(path)
    before = contents(finished_run / "blocks")
    with pytest.raises(UserError, match="cannot be read"):
        rnli_jax.train(tiny_config({"train.epochs": 4}), finished_run)
    assert contents(finished_run / "blocks") == before


def test_a_failed_write_costs_no_good_checkpoint(finished_run, tmp_path, at_step, capsys):
    """A limit on file size makes writes fail as they do on a full disk."""
    run, limits = tmp_path / "full", resource.getrlimit(resource.RLIMIT_FSIZE)
    rnli_jax.train(tiny_config({"train.epochs": 1}), run)
    at_step(12, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1])))
    try:
        with pytest.raises(UserError, match=r"Cannot write a checkpoint.*File too large"):
            rnli_jax.train(tiny_config(), run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved_steps(run) == [8, 10]
    rnli_jax.train(tiny_config(), run)
    _assert_same_run(run, finished_run)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.hidden", 7),
        ("method.alpha", 0.5),
        ("train.epochs", 2),
        ("data.max_train", 200),
        ("data.vectors", "random:9"),
        ("data.train", "demo:unbiased"),
        ("data.test", ("demo:test",)),
    ],
)
def test_a_changed_config_is_refused_by_name(key, value, finished_run, capsys):
    before = contents(finished_run)
    assert main(tiny_flags(finished_run, {key: value})) == 2
    assert f"holds another run: {key} was" in capsys.readouterr().err
    assert contents(finished_run) == before


def test_a_grid_with_no_stored_member_and_a_longer_linear_schedule_are_refused(finished_run, tmp_path):
    with pytest.raises(UserError, match=r"seed was 0 and is now 1\..* sweep the old value too"):
        rnli_jax.train(tiny_config(), finished_run, sweep=[{"seed": 1}, {"seed": 2}])
    rnli_jax.train(tiny_config({"train.schedule": "linear", "train.epochs": 1}), tmp_path / "linear")
    with pytest.raises(UserError, match=r"train\.epochs.*depends on its length"):
        rnli_jax.train(tiny_config({"train.schedule": "linear"}), tmp_path / "linear")


def test_data_may_move_but_not_change(finished_run, tmp_path):
    pairs = demo.generate("dev")
    rows = list(zip(pairs.premises, pairs.hypotheses, [THREE_WAY[label] for label in pairs.labels], strict=True))
    moved = write_pairs(tmp_path / "dev.jsonl", rows)
    rnli_jax.train(tiny_config({"data.dev": moved, "train.epochs": 4}), finished_run)
    assert saved_steps(finished_run)[-1] == 40
    write_pairs(tmp_path / "dev.jsonl", [("Another premise.", *rows[0][1:]), *rows[1:]])
    with pytest.raises(UserError, match=r"data\.dev was .* with other contents"):
        rnli_jax.train(tiny_config({"data.dev": moved, "train.epochs": 4}), finished_run)


def test_a_folder_of_other_results_is_not_taken_over(tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(UserError, match="not ours"):
        rnli_jax.train(tiny_config(), tmp_path)
    assert contents(tmp_path) == {"results.json": b"mine"}


def test_a_later_format_is_refused(finished_run):
    path = finished_run / "run.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 2}))
    with pytest.raises(UserError, match="format 2"):
        rnli_jax.load(finished_run)
