"""How far each member of a run has come. It only reads, takes no lock, and imports no JAX."""

import collections
import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

from rnli_jax import storage
from rnli_jax.runs import heartbeat, results, saved_steps
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.training import schedule
from rnli_jax.training.progress import MemberProgress, Progress

STATES = ("finished", "stopped", "diverged", "running", "interrupted", "waiting")


@dataclasses.dataclass(frozen=True)
class _BlockStatus:
    """`state` is that of its members that have neither stopped early nor diverged."""

    members: Sequence[int]
    state: str
    progress: Progress | None = None
    seconds_per_step: float | None = None


def status(workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """What `rnli status --json` prints: the `state`, `step`, `best_dev` and `seconds_left` of each of the `members`."""
    folder = RunFolder(workdir)
    jobs = heartbeat.live_jobs(folder)  # first, so that a job that ends meanwhile does not seem to have died
    places = folder.blocks()
    record = folder.read_record()  # after the blocks, so that it has their members even if the sweep is growing
    running, queued = {tuple(job.block): job for job in jobs}, {member for job in jobs for member in job.queue}

    def inspect(place: BlockFolder) -> _BlockStatus:
        if stored := results.finished_results(place, record):
            progress = saved_steps.find_progress(place.checkpoints / str(stored["step"]))
            return _BlockStatus(place.members, "finished", progress or _as_scored(stored))
        saved = saved_steps.latest_progress(place.checkpoints)
        if job := running.get(tuple(place.members)):
            latest = max(filter(None, [saved, job.progress]), key=lambda each: each.step, default=None)
            return _BlockStatus(place.members, "running", latest, job.seconds_per_step)
        return _BlockStatus(place.members, "interrupted" if queued.isdisjoint(place.members) else "waiting", saved)

    blocks = folder.map(inspect, places)
    unplaced = set(range(len(record.members))).difference(*(block.members for block in blocks))
    blocks.append(_BlockStatus(sorted(unplaced), "waiting"))
    members = sorted((row for block in blocks for row in _rows(record, block)), key=lambda row: row["index"])
    counts = collections.Counter(row["state"] for row in members)
    left = [row["seconds_left"] for row in members if row["state"] == "running"]
    return storage.versioned(
        {
            "members": members,
            "counts": {state: counts[state] for state in STATES},
            "jobs": len(jobs),
            "complete": all(block.state == "finished" for block in blocks if block.members),
            "seconds_left": max(left) if left and None not in left else None,
        }
    )


def _as_scored(stored: dict[str, Any]) -> Progress:
    """What a block's scores tell, once its checkpoints have been deleted."""
    rows = [row for row in stored["rows"] if "dev" in row["roles"]]
    members = [
        MemberProgress(0.0, False, best_accuracy=row["accuracy"], stopped="diverged" if row["diverged"] else None)
        for row in rows
    ]
    return Progress(stored["step"], members)


def _rows(record: Record, block: _BlockStatus) -> Iterator[dict[str, Any]]:
    progress = block.progress or Progress.at_start([record.members[index] for index in block.members])
    for index, own in zip(block.members, progress.members, strict=True):
        settings, (train,) = record.members[index], record.provenance(index).sets["data.train"]
        epoch = math.ceil(train["n"] / settings["train.batch_size"])
        planned, state, step = schedule.planned_steps(settings, epoch), block.state, progress.step
        if own.diverged_at or own.stopped == "diverged":
            state, step = "diverged", own.diverged_at or step
        elif own.stopped:  # its block may have gone on without it
            step = min(step, (own.best_step or 0) + own.stale_epochs * settings["train.dev_epochs"] * epoch)
            state = "stopped" if step < planned else state
        pace = block.seconds_per_step if state == "running" else None
        yield {
            "index": index,
            "member": record.names[index],
            "state": state,
            "step": step,
            "planned_steps": planned,
            "best_dev": own.best_accuracy,
            "seconds_left": None if pace is None else round((planned - step) * pace, 1),
        }
