"""`metrics.jsonl` and TensorBoard events."""

import json
import math
import struct
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from rnli_jax import storage
from rnli_jax.parallel import processes
from rnli_jax.runs.folder import RunFolder
from rnli_jax.storage.bucket_path import BucketPath, in_parallel

_SECONDS_BETWEEN_UPLOADS = 60.0


def _framed(event: Event) -> bytes:
    """A TFRecord. A `SummaryWriter` would hold a thread and an open file for each of hundreds of members."""
    body = event.SerializeToString()
    head = struct.pack("<Q", len(body))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (head, body))


def _append(path: Path, content: bytes) -> None:
    with storage.reporting_write_faults(path), path.open("ab") as stream:
        stream.write(content)


def _lines_that_stay(lines: Iterable[bytes], members: Collection[int], step: int) -> Iterator[bytes]:
    for line in lines:
        try:
            row = json.loads(line)
        except ValueError:  # cut short by a kill
            continue
        if row["member"] not in members or row["step"] <= step:
            yield line.rstrip() + b"\n"


class _DiskFiles:
    """Each entry goes straight to its file."""

    def __init__(self, folder: RunFolder, metrics: Path, events: Mapping[int, Path]) -> None:
        self._folder, self._metrics, self._events = folder, metrics, events

    def drop_lines_after(self, step: int) -> None:
        with self._folder.shared_files():
            if self._metrics.exists():
                with self._metrics.open("rb") as lines, storage.replacing(self._metrics) as stream:
                    stream.writelines(_lines_that_stay(lines, self._events, step))

    def start(self, opening: bytes) -> None:
        for path in self._events.values():
            with storage.reporting_write_faults(path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
            _append(path, opening)

    def add(self, lines: bytes, events: Mapping[int, bytes]) -> None:
        for member, event in events.items():
            _append(self._events[member], event)
        with self._folder.shared_files():
            _append(self._metrics, lines)


class _BucketFiles:
    """Entries gather in memory, so that a step seldom waits for the network."""

    def __init__(self, folder: RunFolder, metrics: BucketPath, events: Mapping[int, BucketPath]) -> None:
        self._folder, self._metrics, self._events = folder, metrics, events
        self._new_lines = bytearray()
        # An event file is small, and this job's alone, so writing all of it again takes the fewest requests.
        self._all_events: dict[int, bytearray] = {}
        self._changed: set[int] = set()
        self._flushed_at = time.monotonic()

    def drop_lines_after(self, step: int) -> None:
        if self._metrics.is_file():
            self._metrics.revise(lambda: b"".join(_lines_that_stay(self._metrics.open("rb"), self._events, step)))

    def start(self, opening: bytes) -> None:
        self._all_events = {member: bytearray(opening) for member in self._events}

    def add(self, lines: bytes, events: Mapping[int, bytes]) -> None:
        self._new_lines += lines
        for member, event in events.items():
            self._all_events[member] += event
        self._changed.update(events)
        if time.monotonic() - self._flushed_at > _SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        self._folder.check_claim()
        # The events come first, since they are what tells a resume that there may be lines to drop.
        in_parallel(lambda member: self._events[member].write_bytes(bytes(self._all_events[member])), self._changed)
        if self._new_lines:
            self._metrics.append(bytes(self._new_lines))
        self._new_lines, self._changed, self._flushed_at = bytearray(), set(), time.monotonic()


class MetricsLog:
    """The log of one block's members. Only the leading process writes."""

    def __init__(self, folder: RunFolder, members: Collection[int], first_step: int) -> None:
        """Drops what these members logged after `first_step`, since those steps are about to run again."""
        name = f"events.out.tfevents.{time.time_ns()}"
        kind: Any = _BucketFiles if folder.in_bucket else _DiskFiles
        self._files: _BucketFiles | _DiskFiles = kind(
            folder, folder.metrics, {member: folder.events(member) / name for member in members}
        )
        if not processes.is_leader():
            return
        if any(folder.map(lambda member: folder.events(member).exists(), list(members))):
            self._files.drop_lines_after(first_step)
        now = time.time()
        self._files.start(
            _framed(Event(wall_time=now, file_version="brain.Event:2"))
            + _framed(Event(wall_time=now, step=first_step + 1, session_log=SessionLog(status=SessionLog.START)))
        )

    def write(self, split: str, step: int, epoch: float, values: Mapping[int, Mapping[str, float]]) -> None:
        """Logs some metrics for each member that has any."""
        if not processes.is_leader():
            return
        now, lines, events = time.time(), [], {}
        for member, metrics in values.items():
            if not metrics:
                continue
            place = {"member": member, "split": split, "step": step, "epoch": round(epoch, 4), "time": now}
            finite = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
            lines.append(json.dumps(storage.versioned({**place, **finite})) + "\n")
            scalars = [Summary.Value(tag=f"{split}/{name}", simple_value=value) for name, value in metrics.items()]
            events[member] = _framed(Event(wall_time=now, step=step, summary=Summary(value=scalars)))
        self._files.add("".join(lines).encode(), events)

    def flush(self) -> None:
        """Stores what is still in memory. Every process must call it, since it stops a job that was taken over from."""
        if isinstance(self._files, _BucketFiles):
            processes.on_leader(self._files.flush)
