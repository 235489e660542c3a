"""The uploaded code really trains: two slices of two CPU workers, a bucket on loopback, and a preemption."""

import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import sys
import threading

import pytest

import rnli_jax
from rnli_jax.launch.tpu import bundle
from tests.fake_gcs import RefusalError, fake_gcs
from tests.launch.tpu_support import LOCATION, NAMES, fake_cloud  # noqa: F401
from tests.support import BAG, ROOT, assert_trees_close, member_weights, metrics, tiny_config, tiny_flags

CHANGES = {**BAG, "mesh.grid": 0, "mesh.data": 0, "train.checkpoint_steps": 0}


def _free_ports(count):
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports


def _edited_checkout(folder):
    """One whose program says where it runs from."""
    shutil.copytree(ROOT / "rnli_jax", folder / "rnli_jax", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", folder)
    with (folder / "rnli_jax/util/console.py").open("a") as source:
        source.write('note(f"an uncommitted edit runs in {__file__}")\n')
    return folder / "rnli_jax"


@pytest.mark.slow
def test_a_sweep_over_two_slices_survives_a_preemption_and_matches_a_local_run(cloud, tmp_path, monkeypatch):
    flags = [*tiny_flags(tmp_path / "local", CHANGES), "--sweep=seed=0,1,2,3"]
    monkeypatch.setattr(bundle, "PACKAGE", _edited_checkout(tmp_path / "checkout"))
    midway, preempted = threading.Event(), threading.Event()

    meeting = threading.Barrier(2)

    def meddle(request):
        if request.action == "upload" and request.key.endswith("/run.json"):  # so that one slice must lose the race
            with contextlib.suppress(threading.BrokenBarrierError):  # a busy machine must not outlast the client
                meeting.wait(40)
            meeting.abort()
        is_marker = request.key.endswith("blocks/2/checkpoints/20/commit_success.txt")
        if request.action == "upload" and is_marker and not preempted.is_set():
            midway.set()
            preempted.wait()
            raise RefusalError(503)

    def story():
        yield from cloud.until(midway.is_set)
        cloud.preempt(NAMES[1])
        preempted.set()

    with fake_gcs() as environment:
        environment.store.before = meddle
        cloud.set_environment(**environment, XLA_FLAGS=os.environ["XLA_FLAGS"], RNLI_CACHE_DIR=str(tmp_path / "shared"))
        cloud.set_program(
            f"ports=({' '.join(map(str, _free_ports(2)))})\n"
            f'RNLI_COORDINATOR=127.0.0.1:${{ports[SLICE]}} exec {shlex.quote(sys.executable)} "$@"',
            preamble="",
        )
        cloud.poll_seconds, cloud.patience_seconds, cloud.sends_code = 2, 900, True
        del flags[2:4]  # the launcher has a --workdir of its own
        try:
            done = cloud.launch(*flags, "--accelerator-type=v4-16", "--slices=2", "--spot", "--yes", story=story())
        finally:
            preempted.set()
    pod = tmp_path / "pod"
    for name, content in environment.store.files(LOCATION.workdir.removeprefix("gs://bucket/")).items():
        (pod / name).parent.mkdir(parents=True, exist_ok=True)
        (pod / name).write_bytes(content)
    assert (done.status, cloud.existing, len(cloud.calls("create"))) == (0, [], 3), done.err
    assert "demo:test" in done.out

    for name in NAMES[:2]:
        for worker in (0, 1):
            home = cloud.last_home(name, worker)
            ran_in = re.search("an uncommitted edit runs in (.*)", (home / "rnli/log").read_text())[1]
            assert ran_in == f"{cloud.home(name, worker)}/rnli/bundle/code/rnli_jax/util/console.py"
    log = (cloud.last_home(NAMES[1], 1) / "rnli/log").read_text()
    assert re.search("(?m)^process 0 of 2 ", log)  # by which worker.sh knows the leader
    assert ("resuming from step 10" in log, "cannot be read" in log) == (True, False)
    assert not [request for request in environment.store.requests if re.search("checkpoints/(8|16)/", request.key)]
    assert list(pod.rglob("ocdbt.process_1"))

    rnli_jax.train(tiny_config(CHANGES), tmp_path / "local", sweep=[{"seed": seed} for seed in range(4)])
    ours, theirs = (json.loads((folder / "results.json").read_text()) for folder in (pod, tmp_path / "local"))
    assert ours == theirs
    assert (ours["missing"], {row["index"] for row in ours["rows"]}) == ([], {0, 1, 2, 3})
    assert_trees_close(member_weights(pod), member_weights(tmp_path / "local"))
    assert len(metrics(pod, "train")) == len(metrics(tmp_path / "local", "train"))
    assert (pod / "report.html").stat().st_size
