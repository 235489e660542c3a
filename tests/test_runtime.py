"""Settings of the whole process, and what the machine has to offer."""

import os
import platform
import subprocess
import sys

import jax
import pytest

from rnli_jax import UserError
from rnli_jax.parallel import capacity, cluster, runtime
from tests.support import ROOT

# The pages that steps with a 100 MB buffer fault in: during a training from Python, and after it.
FAULTS = """
import resource, sys, threading, time

for _ in range(5):  # each has a heap of its own, as in Jupyter
    threading.Thread(target=lambda: (bytearray(100_000), time.sleep(99)), daemon=True).start()

import jax, jax.numpy as jnp
import rnli_jax
from rnli_jax.config import defaults
from rnli_jax.experiment import run

step = jax.jit(lambda x: jnp.full(25_000_000, x))

def count_faults(*_):
    for steps in (4, 8):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(steps):
            step(1.0).block_until_ready()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    return [None]

run.run = count_faults
rnli_jax.train(defaults("small"), sys.argv[1])
count_faults()
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_python_keeps_freed_memory_while_it_trains_and_no_longer(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    output = subprocess.check_output([sys.executable, "-c", FAULTS, str(tmp_path)], cwd=ROOT, env=environment)
    during, after = map(int, output.split())
    assert during < after / 3


@pytest.mark.parametrize(
    ("given", "share"),
    [({}, "0.9"), ({"XLA_PYTHON_CLIENT_MEM_FRACTION": ".3"}, ".3"), ({"XLA_CLIENT_MEM_FRACTION": ".3"}, None)],
)
def test_most_of_a_gpu_is_taken_unless_the_user_has_said_how_much(given, share, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(given))
    monkeypatch.setattr(runtime, "has_only_a_cpu", lambda: False)
    runtime.prepare_devices([])
    assert os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION") == share


@pytest.mark.parametrize(("backend", "processes", "cached"), [("gpu", 2, False), ("gpu", 1, True), ("tpu", 2, True)])
def test_gpu_processes_that_compile_together_all_go_without_the_cache(backend, processes, cached, monkeypatch, request):
    request.addfinalizer(lambda: jax.config.update("jax_enable_compilation_cache", True))
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(jax, "process_count", lambda: processes)
    with runtime.tuned_for([]):
        assert jax.config.jax_enable_compilation_cache == cached


_JOB = "slurm/uid_7/job_12"


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        (
            f"0::/{_JOB}/step_0/task_0\n",
            {
                f"{_JOB}/memory.max": "1000\n",
                f"{_JOB}/memory.stat": "anon 300\nfile 600\n",
                f"{_JOB}/step_0/task_0/memory.max": "max\n",
                f"{_JOB}/step_0/task_0/memory.stat": "anon 100\n",
            },
        ),
        (
            f"5:cpu,cpuacct:/elsewhere\n4:memory:/{_JOB}/step_0\n0::/\n",
            {f"memory/{_JOB}/memory.limit_in_bytes": "1000\n", f"memory/{_JOB}/memory.stat": "rss 0\ntotal_rss 300\n"},
        ),
        ("0::/hidden/from/a/container\n", {"memory.max": "1000\n", "memory.stat": "anon 300\n"}),
    ],
    ids=["v2", "v1", "container"],
)
def test_the_limit_of_a_nested_cgroup_is_seen(listing, files, tmp_path):
    assert list(capacity.free_in_cgroups(tmp_path)) == []
    for name, content in {"proc/self/cgroup": listing, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(capacity.free_in_cgroups(tmp_path)) == [700]


@pytest.fixture
def start_neighbour(monkeypatch, tmp_path):
    """Starts an idle process of this one's job, on a machine with four GPUs."""
    monkeypatch.setattr(runtime, "has_only_a_cpu", lambda: False)
    for name, value in {
        "RNLI_COORDINATOR": str(tmp_path),
        "RNLI_PROCESS": "5",
        "CUDA_VISIBLE_DEVICES": "4,5,6,7",
    }.items():
        monkeypatch.setenv(name, value)
    started = []

    def start(**variables):
        command = [sys.executable, "-c", "print(flush=True); input()"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, env={**os.environ, **variables}, **pipes))
        started[-1].stdout.readline()

    yield start
    for process in started:
        process.communicate(b"\n")


def test_processes_started_by_hand_on_one_machine_take_their_own_gpus(start_neighbour, monkeypatch):
    start_neighbour(RNLI_PROCESS="1", RNLI_COORDINATOR="another job")
    start_neighbour(RNLI_PROCESS="2", CUDA_VISIBLE_DEVICES="0")
    assert cluster.own_gpus(5) == [0, 1, 2, 3]
    start_neighbour(RNLI_PROCESS="4")
    assert (cluster.own_gpus(4), cluster.own_gpus(5)) == ([0, 1], [2, 3])
    start_neighbour(RNLI_PROCESS="6")
    with pytest.raises(UserError, match="3 processes on this machine cannot share its 4 GPUs"):
        cluster.own_gpus(5)
    for name, value in (("JAX_LOCAL_DEVICE_IDS", "1"), ("CUDA_VISIBLE_DEVICES", "-1")):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert cluster.own_gpus(5) is None
