"""Builds the startup script by which a slice deletes itself (`watchdog.sh`), and reads the record that it leaves."""

import dataclasses
import shlex
from pathlib import Path

from rnli_jax.launch.tpu import calls
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.specs import SliceSpec, TpuLocation

# On a worker.
FOLDER, HOMES = "/var/lib/rnli", "/home"
# After a job ends, a running launcher has this long to restart it, or to write the report.
ENDED_SECONDS = 600
IDLE_SECONDS = 1800
_SLOWEST_UPLOAD = 500_000  # bytes a second
_BODY = Path(__file__).with_suffix(".sh").read_text()  # read once, so that later edits do not affect a run


def script(location: TpuLocation, spec: SliceSpec, project: str, upload_bytes: int, number: int, serial: str) -> str:
    """`upload_bytes` is what each worker is sent. `serial` tells this machine from earlier ones of the same name."""
    settings = {
        "name": location.slice_name(number),
        "number": number,
        "slices": spec.slices,
        "serial": serial,
        "queued": int(spec.queued),
        "zone": location.zone,
        "project": project,
        "logs": location.logs,
        "max_seconds": round(spec.max_hours * 3600),
        "idle_seconds": IDLE_SECONDS + upload_bytes * spec.workers * spec.slices // _SLOWEST_UPLOAD,
        "ended_seconds": ENDED_SECONDS,
        "folder": FOLDER,
        "homes": HOMES,
    }
    lines = (f"{name}={shlex.quote(str(value))}" for name, value in settings.items())
    return "\n".join(["#!/bin/bash", *lines, _BODY])


@dataclasses.dataclass(frozen=True)
class DeletionRecord:
    """Why a slice deleted itself. `state` is `deadline`, or that of a `WorkerStatus`."""

    serial: str
    state: str
    stamp: str
    slices: int


def read_deletion_record(gcloud: Gcloud, location: TpuLocation, number: int) -> DeletionRecord | None:
    """The last record that a slice of this number left, if there is one and it can be read."""
    try:
        serial, state, stamp, slices = gcloud(calls.read(f"{location.logs}/slice-{number}.ended")).split()
        return DeletionRecord(serial, state, stamp, int(slices))
    except (GcloudError, ValueError):
        return None
