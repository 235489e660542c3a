"""What each job is doing now, for `rnli status`.

A lock cannot tell that: a bucket has none, and to test one is to hold it for a moment, which could refuse a job.
"""

import contextlib
import dataclasses
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from rnli_jax import storage
from rnli_jax.config.shards import Shard
from rnli_jax.runs.folder import RunFolder
from rnli_jax.training.progress import Progress
from rnli_jax.util.errors import UserError

_SECONDS_ON_A_DISK, _SECONDS_IN_A_BUCKET = 2.0, 20.0
# After this long a job on another machine counts as dead. It allows for a slow upload, and for clocks that differ.
LONGEST_SILENCE = 90.0


@dataclasses.dataclass(frozen=True)
class Beat:
    """One job at one moment.

    Attributes:
        queue: The members that it set out to train. `block` are those that it has in hand.
        progress: The block's, once it has taken a step.
    """

    machine: str
    pid: int
    time: float
    queue: Sequence[int]
    block: Sequence[int]
    progress: Progress | None
    seconds_per_step: float | None

    def is_alive(self) -> bool:
        if self.machine != _this_machine():
            return time.time() - self.time < LONGEST_SILENCE
        try:
            process = psutil.Process(self.pid)
            # One that is younger than the beat has only inherited the number.
            return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < self.time + 1
        except psutil.Error:
            return False


def _this_machine() -> str:
    """Alike only where process numbers are: containers may share a host name, and a user may not see another's."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {os.getuid()} {namespace.readlink() if namespace.exists() else ''}"


def live_jobs(folder: RunFolder) -> list[Beat]:
    return [beat for beat in folder.map(_find_beat, folder.heartbeats()) if beat and beat.is_alive()]


def _find_beat(path: storage.Location) -> Beat | None:
    """None if it is damaged, or its job has just ended."""
    with contextlib.suppress(storage.DamagedError, KeyError, TypeError):
        if content := storage.find_json(path):
            content["progress"] = content["progress"] and Progress.from_json(content["progress"])
            return Beat(*(content[field.name] for field in dataclasses.fields(Beat)))
    return None


class _Mark(NamedTuple):
    time: float
    step: int


class Pace:
    """The seconds that a step takes, with evaluations and saves.

    It is measured over the last half to three quarters of the time so far, since early steps wait for the compiler.
    """

    def __init__(self) -> None:
        self.seconds_per_step: float | None = None
        self._marks: tuple[_Mark, _Mark, _Mark] | None = None

    def record(self, step: int, now: float) -> None:
        latest = _Mark(now, step)
        first, older, newer = self._marks or (latest, latest, latest)
        if now - first.time >= 2 * (newer.time - first.time):
            older, newer = newer, latest
        self._marks = first, older, newer
        if step > older.step:
            self.seconds_per_step = (now - older.time) / (step - older.step)


class Heartbeat:
    """A job's beats. A thread writes them, so that they go on through a long compilation and cost a step no time."""

    def __init__(self, folder: RunFolder, shard: Shard, queue: Sequence[int]) -> None:
        self._path, self._queue = folder.heartbeat(shard), queue
        self._interval = _SECONDS_IN_A_BUCKET if folder.in_bucket else _SECONDS_ON_A_DISK
        self._block: Sequence[int] = ()
        self._progress: Progress | None = None
        self._pace = Pace()
        self._writing, self._is_on = threading.RLock(), False

    def begin_block(self, members: Sequence[int]) -> None:
        with self._writing:
            self._block, self._progress, self._pace = members, None, Pace()
            self._write()

    def advance(self, progress: Progress) -> None:
        self._progress = progress
        self._pace.record(progress.step, time.monotonic())

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        """Outside this, as in a process that is not the leader, nothing is written."""

        def repeat() -> None:
            while not ended.wait(self._interval):
                self._write()

        ended, thread = threading.Event(), threading.Thread(target=repeat, daemon=True)
        self._is_on = True
        self._write()
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self._is_on = False
            with contextlib.suppress(UserError, OSError):
                self._path.unlink()

    def _write(self) -> None:
        with self._writing, contextlib.suppress(UserError):  # a lost beat is no reason to stop training
            if self._is_on:
                storage.write_json(self._path, self._as_json())

    def _as_json(self) -> dict[str, Any]:
        progress, pace = self._progress, self._pace.seconds_per_step
        beat = Beat(_this_machine(), os.getpid(), time.time(), self._queue, self._block, progress, pace)
        return {**vars(beat), "progress": progress and progress.to_json()}
