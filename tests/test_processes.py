"""Two real processes, of two devices each, joined on loopback."""

import contextlib
import json
import os
import signal
import socket
import time

import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.parallel import cluster
from tests.support import (
    BAG,
    HARDEST_METHODS,
    LARGE,
    assert_trees_close,
    member_weights,
    metrics,
    saved_steps,
    start_rnli,
    tiny_config,
    tiny_flags,
    write_pairs,
)

METHODS = ("hypothesis_only", *HARDEST_METHODS)


def _environment(index, port, **extra):
    cluster = {"RNLI_COORDINATOR": f"127.0.0.1:{port}", "RNLI_PROCESSES": "2", "RNLI_PROCESS": str(index)}
    return {**os.environ, "JAX_NUM_CPU_DEVICES": "2", "RNLI_WAIT_SECONDS": "30", **cluster, **extra}


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def _pair(flags, flags_of_second=(), **variables_of_second):
    port = _free_port()
    pair = [
        start_rnli(*flags, *own, "--distributed", "--json", env=_environment(index, port, **variables))
        for index, (own, variables) in enumerate([((), {}), (flags_of_second, variables_of_second)])
    ]
    try:
        yield pair
    finally:
        for process in pair:
            process.kill()
            process.communicate()


def _finish(pair, status=0):
    outputs = [process.communicate(timeout=400) for process in pair]
    assert [process.returncode for process in pair] == [status, status], outputs
    return outputs


def _wait_for_step(workdir, step, pair):
    while max(saved_steps(workdir), default=0) < step:
        assert all(process.poll() is None for process in pair), [process.communicate() for process in pair]
        time.sleep(0.01)


@pytest.mark.slow
def test_each_method_gives_the_weights_of_one_process_and_checkpoints_move_both_ways(tmp_path):
    sweep = [{"method.name": name, "seed": seed} for name in METHODS for seed in range(3)]
    changes = {key: value for key, value in LARGE.items() if key != "model.hidden"} | BAG
    changes |= {"train.epochs": 3, "train.checkpoint_steps": 0}
    rnli_jax.train(tiny_config(changes), tmp_path / "one", sweep=sweep)

    rnli_jax.train(tiny_config({**changes, "train.epochs": 1}), tmp_path / "two", sweep=sweep)
    flags = tiny_flags(tmp_path / "two", {**changes, "train.epochs": 2, "mesh.grid": 2, "mesh.data": 2})
    flags = [flag for flag in flags if not flag.startswith("--config.method.name")]
    with _pair([*flags, "--sweep", f"method.name={','.join(METHODS)}", "--sweep", "seed=0,1,2"]) as pair:
        (results, notes), (silence, other_notes) = _finish(pair)
    assert len(json.loads(results)["rows"]) == 3 * len(sweep)
    assert notes.count("resuming from step 10") == len(METHODS)
    assert (silence, "resuming" in other_notes) == ("", False)

    rnli_jax.train(tiny_config(changes), tmp_path / "two", sweep=sweep)
    assert_trees_close(member_weights(tmp_path / "two"), member_weights(tmp_path / "one"), 1e-4)
    assert len(metrics(tmp_path / "two", "dev")) == 3 * len(sweep)


@pytest.mark.slow
def test_a_preemption_or_a_kill_of_one_process_loses_nothing_that_was_saved(tmp_path):
    """Here the batch is split across the processes."""
    changes = {**LARGE, "method.name": "method2", "train.learning_rate": 0.05, "train.epochs": 5}
    workdir = tmp_path / "two"
    flags = [*tiny_flags(workdir, {**changes, "mesh.grid": 1, "mesh.data": 4}), "--sweep", "seed=0,1"]
    with _pair(flags) as pair:
        _wait_for_step(workdir, 4, pair)
        pair[1].send_signal(signal.SIGTERM)
        (_, notes), _ = _finish(pair, 128 + signal.SIGTERM)
    preempted = saved_steps(workdir)[-1]
    assert f"saved step {preempted};" in notes

    with _pair(flags) as pair:
        _wait_for_step(workdir, preempted + 4, pair)
        pair[1].kill()
        _, notes = pair[0].communicate(timeout=200)
    assert pair[0].returncode != 0
    assert f"resuming from step {preempted}\n" in notes
    killed = saved_steps(workdir)[-1]
    assert preempted < killed < 50

    with _pair(flags) as pair:
        (_, notes), _ = _finish(pair)
    assert f"resuming from step {killed}\n" in notes
    rnli_jax.train(tiny_config(changes), tmp_path / "one", sweep=[{"seed": 0}, {"seed": 1}])
    assert_trees_close(member_weights(workdir), member_weights(tmp_path / "one"), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "message"),
    [("--config.seed=1", "The processes differ"), ("--config.data.dev=nowhere.csv", "In process 1: ")],
)
def test_a_fault_in_one_process_stops_both(tmp_path, flag, message):
    with _pair(tiny_flags(tmp_path, {"mesh.data": 4}), [flag]) as pair:
        assert all(message in notes for _, notes in _finish(pair, 2))


@pytest.mark.slow
def test_a_corpus_that_only_one_process_has_is_skipped_by_both(tmp_path):
    (tmp_path / "data/sick").mkdir(parents=True)
    write_pairs(tmp_path / "data/sick/test.jsonl", [("a", "b", "neutral")])
    changes = {**BAG, "mesh.data": 4, "train.max_steps": 1, "data.skip_absent": True, "data.test": "sick:test"}
    with _pair(tiny_flags(tmp_path / "run", changes), RNLI_DATA_DIR=str(tmp_path / "data")) as pair:
        _finish(pair)
    assert json.loads((tmp_path / "run/run.json").read_text())["absent"] == ["sick:test"]


@pytest.mark.slow
def test_a_process_that_never_comes_is_an_error(tmp_path):
    environment = _environment(0, _free_port(), RNLI_WAIT_SECONDS="2")
    alone = start_rnli(*tiny_flags(tmp_path / "run"), "--distributed", env=environment)
    _, notes = alone.communicate(timeout=100)
    assert (alone.returncode, "Traceback" in notes) == (2, False), notes
    assert "could not join" in notes
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"RNLI_COORDINATOR": "127.0.0.1"}, "HOST:PORT"),
        ({"RNLI_PROCESS": "2"}, "RNLI_PROCESS from 0"),
        ({"RNLI_PROCESSES": "two"}, "RNLI_PROCESSES must be a whole number"),
    ],
)
def test_bad_variables_are_refused(monkeypatch, variables, message):
    for name, value in {
        "RNLI_COORDINATOR": "127.0.0.1:1",
        "RNLI_PROCESSES": "2",
        "RNLI_PROCESS": "0",
        **variables,
    }.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=message):
        cluster.join()


@pytest.mark.slow
def test_two_processes_fit_a_weak_model_and_a_teacher_as_one_does(tmp_path):
    changes = {**BAG, "method.name": "conf_reg", "method.bias": "weak", "train.optimizer": "sgd", "train.epochs": 1}
    rnli_jax.train(tiny_config(changes), tmp_path / "one")
    with _pair(tiny_flags(tmp_path / "two", {**changes, "mesh.data": 4})) as pair:
        _finish(pair)
    assert_trees_close(member_weights(tmp_path / "two"), member_weights(tmp_path / "one"), 1e-3)
