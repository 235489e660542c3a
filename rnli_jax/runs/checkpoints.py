"""Orbax checkpoints of a block. This is the only module that imports Orbax.

A checkpoint is one folder, named after its step. On a disk it gets that name once it is whole; in a bucket, it gets a
marker. Its parts are trees of arrays that lead with the member axis: `weights`, `trainer` (the rest of the train
state) and `best`. The progress record and a checksum of each member's share of each part go in its metadata.
"""

import contextlib
import dataclasses
import functools
import logging
import math
import re
import sys
import tempfile
import textwrap
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import tensorstore
from orbax.checkpoint import v1 as ocp

from rnli_jax import storage
from rnli_jax.parallel import capacity, processes
from rnli_jax.parallel.mesh import fetch
from rnli_jax.runs.saved_steps import newest_first
from rnli_jax.storage import Location, retention
from rnli_jax.training.progress import Progress
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_T = TypeVar("_T")

# The older one is the fallback if the latest is incomplete or damaged.
KEPT = 2
_BYTES_IN_FLIGHT = 64 << 20
# Arrays are stored in pieces of at most this, cut between members first, so that one member can be read alone.
_CHUNK_BYTES = 16 << 20
# A checkpoint holds at most the weights, two moments and the best weights, in at most three parts.
_COPIES_OF_WEIGHTS, _PARTS = 4, 3
_SHARE_OF_HOST = 0.5  # of its free memory, for the copy that is written in the background
# Each process writes a database of its own for each part. Orbax then merges their indexes into the part's manifest.
_OWN_DATABASES, _MANIFEST = "ocdbt.process_*", "manifest.ocdbt"


def _bits(array: Any) -> Any:
    return array.astype(np.uint32) if array.dtype == bool else array.view(np.uint32)


@jax.jit
def _sum_of_bits(tree: Any) -> jax.Array:
    """A wrapping sum for each member, which comes out the same on any mesh."""
    sums = (_bits(leaf).sum(axis=range(1, leaf.ndim), dtype=jnp.uint32) for leaf in jax.tree.leaves(tree))
    return functools.reduce(jnp.add, sums)


def _checksums(tree: Any, members: int) -> list[int]:
    return fetch(_sum_of_bits(tree))[:members].tolist()


def _in_flight(arrays: Any) -> int:
    """With no limit, Orbax buffers a copy of the whole checkpoint. It refuses a limit below its largest array."""
    return _BYTES_IN_FLIGHT + max(map(capacity.size_of, jax.tree.leaves(arrays)), default=0)


def _loading(arrays: Any = None) -> ocp.Context:
    context = ocp.Context()
    # The padding of the member axis depends on the mesh. The checksums catch any other change of shape.
    context.array.loading.enable_padding_and_truncation = True
    context.memory.read_concurrent_bytes = _in_flight(arrays)
    return context


def _saving(weights: Any, host_bytes: int | None) -> ocp.Context:
    """With `host_bytes`, arrays leave the devices only as they are written, so they must not change until the end."""
    context = ocp.Context()
    context.array.saving.use_compression = False  # trained weights hardly compress
    context.array.saving.storage_options.chunk_byte_size = _CHUNK_BYTES
    context.array.saving.storage_options.shard_axes = (0,)
    context.memory.write_concurrent_bytes = _in_flight(weights)
    if host_bytes is not None:
        context.memory.transfer_concurrent_bytes = max(host_bytes // _PARTS, _in_flight(weights))
        context.memory.is_prioritized_key_fn = lambda path: False  # the limit spares those that are
    return context


def _cause(error: BaseException) -> str:
    """The gist of an error from TensorStore, whose messages run to a screenful."""
    while error.__cause__:
        error = error.__cause__
    text = " ".join(str(error).split())
    found = re.search(r"No space left on device|Disk quota exceeded|File too large|Permission denied", text)
    return found[0] if found else textwrap.shorten(text, 160) or type(error).__name__


def silence_echoes() -> None:
    """For the whole process, hides the tracebacks that follow each fault that Orbax raises and we report."""

    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = hook
    for logger in ("absl", "asyncio"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    path: Location
    progress: Progress
    checksums: Mapping[str, list[int]]
    shapes: Mapping[str, Any]

    @classmethod
    def open(cls, path: Location) -> "Checkpoint":
        with _loading():
            stored = ocp.checkpointables_metadata(str(path))
        if not stored.custom_metadata:
            raise ValueError("it has no metadata")
        facts = storage.check_format(stored.custom_metadata, path)
        return cls(path, Progress.from_json(facts["progress"]), facts["checksums"], stored.metadata)

    def read(self, part: str, like: Any) -> Any:
        """One part of all the members, on devices, with the shapes and shardings of `like`."""
        with _loading((like, self.shapes[part])):
            tree = ocp.load_checkpointables(str(self.path), {part: like})[part]
        self._check(part, range(len(self.progress.members)), _checksums(tree, len(self.progress.members)))
        return tree

    def arrays(self, part: str, rows: Sequence[int]) -> Iterator[np.ndarray]:
        """Some members' rows of each array of a part. The checksums are checked after the last."""
        sums = np.zeros(len(rows), np.uint32)
        for store in _open_arrays(self.path / part, _array_names(self.shapes[part])):
            array = store[list(rows)].read().result()
            sums += _bits(array).reshape(len(rows), math.prod(array.shape[1:])).sum(axis=1, dtype=np.uint32)
            yield array
        self._check(part, rows, sums.tolist())

    def _check(self, part: str, rows: Sequence[int], sums: list[int]) -> None:
        if sums != [self.checksums[part][row] for row in rows]:
            raise ValueError(f"its {part} do not match their checksum")


def _array_names(tree: Any) -> list[str]:
    return [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in jax.tree.leaves_with_path(tree)]


def _open_database(folder: Location, context: tensorstore.Context | None = None) -> tensorstore.KvStore:
    return tensorstore.KvStore.open({"driver": "ocdbt", "base": storage.kvstore_spec(folder)}, context=context).result()


def _open_arrays(folder: Location, names: Sequence[str]) -> list[Any]:
    """Orbax reads only whole arrays, so rows come from TensorStore, in the layout that Orbax documents."""
    database = _open_database(folder)
    opening = [tensorstore.open({"driver": "zarr3"}, kvstore=database / f"{name}/", read=True) for name in names]
    return [each.result() for each in opening]


def _unmerged_parts(path: Path) -> list[Path]:
    """Parts with no merged index. Version 0.1.0 left every part so if the run's path had a `[` in it."""
    parts = {database.parent for database in path.glob(f"*/{_OWN_DATABASES}")}
    return [part for part in parts if not (part / _MANIFEST).exists()]


def _merge(part: Path) -> None:
    """Writes an index that points into each process's database. No array is copied."""
    context = tensorstore.Context()  # databases can refer to each other's files only within one context
    merged = _open_database(part, context)
    for database in sorted(part.glob(_OWN_DATABASES)):
        _open_database(database, context).experimental_copy_range_to(merged).result()


@contextlib.contextmanager
def _readable(path: Location) -> Iterator[Location]:
    """The checkpoint, or links to its files in a folder that Orbax can read. The run itself may be read-only."""
    if not isinstance(path, Path) or (storage.is_plain(path := path.resolve()) and not _unmerged_parts(path)):
        yield path
    else:
        with tempfile.TemporaryDirectory(prefix="rnli-") as scratch:
            links = Path(scratch, path.name)
            for file in filter(Path.is_file, path.rglob("*")):
                (link := links / file.relative_to(path)).parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
            for part in _unmerged_parts(links):
                _merge(part)
            yield links


def whole_step(checkpoint: Checkpoint) -> int:
    """The checkpoint's step, once it has been read and found whole. Each process reads a share of the members."""
    if rows := range(jax.process_index(), len(checkpoint.progress.members), jax.process_count()):
        for part in checkpoint.checksums:
            for _ in checkpoint.arrays(part, rows):
                pass
    return checkpoint.progress.step


def has_any(directory: Location) -> bool:
    return bool(newest_first(directory))


def _attempt(path: Location, read: Callable[[Checkpoint], _T]) -> tuple[_T | None, str | None]:
    """Returns `read(checkpoint)` and None, or None and the cause if it failed in any process."""
    try:
        with _readable(path) as readable:
            result, fault = read(Checkpoint.open(readable)), None
    except (UserError, MemoryError, jax.errors.JaxRuntimeError):
        raise  # no fault of the checkpoint's
    except Exception as error:  # Orbax and TensorStore raise many kinds, bare `Exception` among them
        result, fault = None, _cause(error)
    return (None, fault or "in another process") if processes.any_process(fault is not None) else (result, None)


def read_latest(directory: Location, read: Callable[[Checkpoint], _T]) -> _T | None:
    """Returns `read(checkpoint)` for the newest readable checkpoint, or None if there has been no checkpoint."""
    faults: list[str] = []
    for path in newest_first(directory):
        result, fault = _attempt(path, read)
        if fault:  # Orbax's errors do not tell damage from a refusal or a transient error
            processes.together(functools.partial(storage.check_readable, path))
            result, fault = _attempt(path, read)
        if not fault:
            for message in faults:
                console.warn(f"{message} Using the one from step {path.name}.")
            return result
        faults.append(f"The checkpoint {path} cannot be read ({fault}).")
    if faults:
        raise UserError(" ".join(faults))
    return None


class Saver:
    """Writes checkpoints in the background, reads each back, and removes an old one only once a new one is whole."""

    def __init__(self, directory: Location, weights: Any, latest_step: int = 0) -> None:
        """`weights` gives the arrays' sizes. Checkpoints after `latest_step` were unreadable, and are renamed."""
        self._directory, self._saved_at, self._saved_bytes = directory, -math.inf, 0
        self._unchecked: Checkpoint | None = None
        self._has_read_back = False
        budget = int(_SHARE_OF_HOST * capacity.free_on_host())
        self._waits = processes.any_process(
            _COPIES_OF_WEIGHTS * capacity.size_of(weights) / jax.process_count() > budget
        )

        def set_aside() -> None:
            with storage.reporting_write_faults(directory):
                for path in newest_first(directory):
                    if int(path.name) > latest_step:
                        storage.rename_folder(path, f"damaged-{path.name}-{uuid.uuid4().hex[:6]}")

        processes.on_leader(set_aside)
        with self._reporting_faults(), contextlib.ExitStack() as stack:
            directory.mkdir(parents=True, exist_ok=True)
            self._checkpointer = ocp.training.Checkpointer(
                str(stack.enter_context(storage.plain_name(directory))),
                context=_saving(weights, budget if self._waits else None),
                preservation_policy=ocp.training.preservation_policies.LatestN(KEPT),
                cleanup_tmp_directories=True,
            )
            stack.callback(self._checkpointer.close)
            self._closing = stack.pop_all()

    def is_too_soon(self, minutes: float) -> bool:
        """Whether to skip a periodic save. The first never is. Every process must ask, and all get the same answer."""
        if minutes <= 0:
            return False
        if processes.any_process(self._checkpointer.is_saving_in_progress()):
            return True
        self.wait()  # so that a bad save shows now, and not when the next is due
        minutes = retention.minutes_between_saves(self._directory, minutes, self._saved_bytes)
        return processes.any_process(time.monotonic() - self._saved_at < 60 * minutes)

    def save(self, progress: Progress, parts: Mapping[str, Any]) -> None:
        """Returns once the arrays are copied, after which they may be donated."""
        checksums = {name: _checksums(tree, len(progress.members)) for name, tree in parts.items()}
        facts = storage.versioned({"progress": progress.to_json(), "checksums": checksums})
        self.wait()
        with self._reporting_faults():
            self._checkpointer.save_checkpointables_async(progress.step, dict(parts), force=True, custom_metadata=facts)
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), dict(parts))
        self._unchecked = Checkpoint(self._directory / str(progress.step), progress, checksums, shapes)
        if self._waits:
            self.wait()
        self._saved_at, self._saved_bytes = time.monotonic(), capacity.size_of(parts)

    def wait(self) -> None:
        """Returns once the last save is written and read back. Every process must call it."""
        checkpoint, self._unchecked = self._unchecked, None
        if checkpoint:
            processes.together(functools.partial(self._finish, checkpoint))

    def close(self) -> None:
        try:
            if sys.exception() is None:  # or else the other processes may never get here
                self.wait()
        finally:
            with self._reporting_faults():
                self._closing.close()

    def _finish(self, checkpoint: Checkpoint) -> None:
        """Waits for a save and reads it back: one member of the first, and only the index of later ones, for speed."""
        with self._reporting_faults():
            self._checkpointer.wait()
        if not processes.is_leader():
            return
        with self._reporting_faults("it cannot be read back: "), _readable(checkpoint.path) as path:
            for part, shapes in checkpoint.shapes.items():
                if self._has_read_back:
                    _open_arrays(path / part, _array_names(shapes)[-1:])
                else:
                    for _ in dataclasses.replace(checkpoint, path=path).arrays(part, [0]):
                        pass
        self._has_read_back = True

    @contextlib.contextmanager
    def _reporting_faults(self, stage: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UserError(
                f"Cannot write a checkpoint in {self._directory} ({stage}{_cause(error)}). Earlier ones are intact: "
                "fix that, then run the same command to resume."
            ) from error
