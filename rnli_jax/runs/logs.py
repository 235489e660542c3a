"""`metrics.jsonl` and TensorBoard events."""

import json
import math
import struct
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from rnli_jax import processes, storage
from rnli_jax.runs.folder import RunFolder


def _framed(event: Event) -> bytes:
    """A TFRecord. A `SummaryWriter` would hold a thread and an open file for each of hundreds of members."""
    body = event.SerializeToString()
    head = struct.pack("<Q", len(body))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (head, body))


def _append(path: Path, content: bytes) -> None:
    with storage.reporting_write_faults(path), path.open("ab") as stream:
        stream.write(content)


class MetricsLog:
    """The log of one block's members. Only the leading process writes."""

    def __init__(self, folder: RunFolder, members: Collection[int], first_step: int) -> None:
        """Drops what these members logged after `first_step`, since those steps are about to run again."""
        self._folder = folder
        self._events_name = f"events.out.tfevents.{time.time_ns()}"
        if not processes.is_leader():
            return
        if any(folder.events(member).exists() for member in members):
            self._drop_lines_after(first_step, set(members))
        now = time.time()
        opening = _framed(Event(wall_time=now, file_version="brain.Event:2")) + _framed(
            Event(wall_time=now, step=first_step + 1, session_log=SessionLog(status=SessionLog.START))
        )
        for member in members:
            with storage.reporting_write_faults(folder.events(member)):
                folder.events(member).mkdir(parents=True, exist_ok=True)
            _append(folder.events(member) / self._events_name, opening)

    def _drop_lines_after(self, step: int, members: Collection[int]) -> None:
        def stays(line: bytes) -> bool:
            try:
                row = json.loads(line)
            except ValueError:  # cut short by a kill
                return False
            return row["member"] not in members or row["step"] <= step

        path = self._folder.metrics
        with self._folder.shared_files():
            if path.exists():
                with path.open("rb") as lines, storage.replacing(path) as stream:
                    stream.writelines(line.rstrip() + b"\n" for line in lines if stays(line))

    def write(self, split: str, step: int, epoch: float, values: Mapping[int, Mapping[str, float]]) -> None:
        """Logs some metrics for each member that has any."""
        if not processes.is_leader():
            return
        now, lines = time.time(), []
        for member, metrics in values.items():
            if not metrics:
                continue
            place = {"member": member, "split": split, "step": step, "epoch": round(epoch, 4), "time": now}
            finite = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
            lines.append(json.dumps(storage.versioned({**place, **finite})) + "\n")
            scalars = [Summary.Value(tag=f"{split}/{name}", simple_value=value) for name, value in metrics.items()]
            event = Event(wall_time=now, step=step, summary=Summary(value=scalars))
            _append(self._folder.events(member) / self._events_name, _framed(event))
        with self._folder.shared_files():
            _append(self._folder.metrics, "".join(lines).encode())
