"""`metrics.jsonl` and TensorBoard events."""

import json
import math
import struct
import time
from collections.abc import Collection, Iterator, Mapping

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from rnli_jax import storage
from rnli_jax.parallel import processes
from rnli_jax.runs.folder import RunFolder

_SECONDS_BETWEEN_UPLOADS = 60.0


def _framed(event: Event) -> bytes:
    """A TFRecord. A `SummaryWriter` would hold a thread and an open file for each of hundreds of members."""
    body = event.SerializeToString()
    head = struct.pack("<Q", len(body))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (head, body))


def _lines_to_keep(folder: RunFolder, members: Collection[int], step: int) -> Iterator[bytes]:
    for line in folder.metrics.read_bytes().splitlines():
        try:
            row = json.loads(line)
        except ValueError:  # cut short by a kill
            continue
        if row["member"] not in members or row["step"] <= step:
            yield line.rstrip() + b"\n"


class MetricsLog:
    """The log of one block's members. Only the leading process writes.

    On a disk each entry is written at once. For a bucket they are buffered, so that a step seldom waits for it.
    """

    def __init__(self, folder: RunFolder, members: Collection[int], first_step: int) -> None:
        """Drops what these members logged after `first_step`, since those steps are about to run again."""
        name, now = f"events.out.tfevents.{time.time_ns()}", time.time()
        self._folder, self._written_at = folder, time.monotonic()
        self._event_files = {member: storage.GrowingFile(folder.events(member) / name) for member in members}
        start = Event(wall_time=now, step=first_step + 1, session_log=SessionLog(status=SessionLog.START))
        opening = _framed(Event(wall_time=now, file_version="brain.Event:2")) + _framed(start)
        self._lines: list[str] = []
        self._events = dict.fromkeys(members, opening)
        if not processes.is_leader():
            return
        if any(folder.map(lambda member: folder.events(member).exists(), members)):
            with folder.shared_files():
                if folder.metrics.is_file():
                    storage.revise(folder.metrics, lambda: b"".join(_lines_to_keep(folder, members, first_step)))
        self._write_if_due()

    def write(self, split: str, step: int, epoch: float, values: Mapping[int, Mapping[str, float]]) -> None:
        """Logs some metrics for each member that has any."""
        if not processes.is_leader():
            return
        now = time.time()
        for member, metrics in values.items():
            if not metrics:
                continue
            place = {"member": member, "split": split, "step": step, "epoch": round(epoch, 4), "time": now}
            finite = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
            self._lines.append(json.dumps(storage.versioned({**place, **finite})) + "\n")
            scalars = [Summary.Value(tag=f"{split}/{name}", simple_value=value) for name, value in metrics.items()]
            event = Event(wall_time=now, step=step, summary=Summary(value=scalars))
            self._events[member] = self._events.get(member, b"") + _framed(event)
        self._write_if_due()

    def flush(self) -> None:
        """Writes what is buffered. Every process must call it, since it raises if a newer job has taken over."""
        if self._folder.in_bucket:
            processes.on_leader(self._write_buffers)

    def _write_if_due(self) -> None:
        if not self._folder.in_bucket or time.monotonic() - self._written_at > _SECONDS_BETWEEN_UPLOADS:
            self._write_buffers()

    def _write_buffers(self) -> None:
        self._folder.check_claim()
        # The events come first, since they are what tells a resume that there may be lines to drop.
        self._folder.map(lambda member: self._event_files[member].append(self._events[member]), self._events)
        if self._lines:
            with self._folder.shared_files():
                storage.append(self._folder.metrics, "".join(self._lines).encode())
        self._lines, self._events, self._written_at = [], {}, time.monotonic()
