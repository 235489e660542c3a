"""`--distributed`: joins this process to the others of its job. Nothing here runs unless it is asked for."""

import itertools
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any

import jax
import psutil

from rnli_jax.parallel import runtime
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_WAIT_SECONDS = 300


def _number(name: str, least: int) -> int | None:
    if (text := os.environ.get(name)) is None:
        return None
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text) >= least):
        raise UserError(f"{name} must be a whole number from {least} up, not {text!r}.")
    return int(text)


def _give_up(seconds: int) -> None:
    """Exits with a message. JAX's own deadline would abort with a native stack trace, which cannot be caught."""
    console.note(
        f"error: --distributed could not join the other processes within {seconds} s. Check that all of them were "
        "started, and can reach the first. RNLI_WAIT_SECONDS sets the wait."
    )
    os._exit(2)


def _keep_native_output_out_of_results() -> None:
    """Gloo, which links CPU processes, reports its connections on standard output."""
    sys.stdout.flush()
    sys.stdout = console.Output(os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors))
    os.dup2(2, 1)


def _visible_gpus() -> int:
    """The number of GPUs, counted without starting CUDA."""
    if runtime.has_only_a_cpu():
        return 0
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA stops at the first entry that names no card, such as -1.
        return len(list(itertools.takewhile(re.compile(r" *([0-9]|GPU-|MIG-)").match, listed.split(","))))
    return len(list(Path("/dev").glob("nvidia[0-9]*")))


def _neighbours() -> list[int]:
    """The numbers of this job's processes that are on this machine and see the same GPUs, this one's included."""
    names = ("RNLI_COORDINATOR", "CUDA_VISIBLE_DEVICES")
    environments = [os.environ, *(process.info["environ"] or {} for process in psutil.process_iter(["environ"]))]
    alike = (each for each in environments if all(each.get(name) == os.environ.get(name) for name in names))
    return sorted({int(each["RNLI_PROCESS"]) for each in alike if each.get("RNLI_PROCESS", "").isdecimal()})


def own_gpus(index: int) -> list[int] | None:
    """This process's equal share of the GPUs, or None to leave them as they are. All processes must have started."""
    if "JAX_LOCAL_DEVICE_IDS" in os.environ or not (gpus := _visible_gpus()):
        return None
    neighbours = _neighbours()
    if gpus % len(neighbours):
        raise UserError(
            f"The {len(neighbours)} processes on this machine cannot share its {gpus} GPUs equally. Start another "
            "number of them, or give each its own with CUDA_VISIBLE_DEVICES."
        )
    share = gpus // len(neighbours)
    return [neighbours.index(index) * share + place for place in range(share)]


def join() -> None:
    """Uses `RNLI_COORDINATOR`, `RNLI_PROCESSES` and `RNLI_PROCESS`, or else what JAX detects of the cluster."""
    address = os.environ.get("RNLI_COORDINATOR")
    count, index = _number("RNLI_PROCESSES", 1), _number("RNLI_PROCESS", 0)
    seconds = _number("RNLI_WAIT_SECONDS", 1) or _WAIT_SECONDS
    given: dict[str, Any] = {}
    if address:
        if not address.rpartition(":")[2].isdecimal():
            raise UserError(f"RNLI_COORDINATOR must be HOST:PORT, not {address!r}.")
        if count is None or index is None or index >= count:
            raise UserError("RNLI_COORDINATOR needs RNLI_PROCESSES, and RNLI_PROCESS from 0 to one less than that.")
        given = {
            "coordinator_address": address,
            "coordinator_bind_address": address,  # by default it would listen on every interface
            "num_processes": count,
            "process_id": index,
            "cluster_detection_method": "deactivate",
        }
        console.note(f"process {index} is waiting up to {seconds} s for all {count} to reach {address}")

    jax.config.update("jax_enable_preemption_service", False)  # the training loop answers SIGTERM itself
    _keep_native_output_out_of_results()
    deadline = threading.Timer(seconds, _give_up, [seconds])
    deadline.start()
    try:
        jax.distributed.initialize(
            **given, initialization_timeout=2 * seconds + 10, heartbeat_timeout_seconds=min(seconds, 100)
        )
    except (ValueError, RuntimeError) as error:
        raise UserError(
            f"--distributed could not join the other processes ({str(error).splitlines()[0]}). Outside a TPU pod, "
            "Slurm or MPI, set RNLI_COORDINATOR=HOST:PORT, RNLI_PROCESSES and RNLI_PROCESS."
        ) from error
    finally:
        deadline.cancel()
    if address and index is not None and (gpus := own_gpus(index)):  # under Slurm or MPI, JAX deals them out itself
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, gpus)))
    if count is not None and count != jax.process_count():
        raise UserError(f"RNLI_PROCESSES is {count}, but JAX joined {jax.process_count()}.")
    console.note(
        f"process {jax.process_index()} of {jax.process_count()} has {jax.local_device_count()} "
        f"of the {jax.device_count()} devices"
    )
