"""Atomic writes, and writes to a file that several jobs share."""

import contextlib
import io
import os
import uuid
from collections.abc import Callable, Iterator
from typing import IO

from rnli_jax.storage.bucket_path import BucketPath
from rnli_jax.storage.locations import Location
from rnli_jax.util.errors import UserError


@contextlib.contextmanager
def reporting_write_faults(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def replacing(path: Location, suffix: str = "", mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A stream whose contents replace `path` only once they are all stored.

    On a disk they go first to `.NAME.SUFFIX`, which is made with `mode`. The default suffix is random.
    """
    if isinstance(path, BucketPath):
        yield (buffer := io.BytesIO())
        path.write_bytes(buffer.getvalue())
        return
    partial = path.with_name(f".{path.name}.{suffix or uuid.uuid4().hex}")
    with reporting_write_faults(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch(mode)
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: Location, content: bytes) -> None:
    """Leaves alone a file that already holds the content, so that a finished run is not written to again."""
    with contextlib.suppress(OSError):
        if path.read_bytes() == content:
            return
    with replacing(path) as stream:
        stream.write(content)


def revise(path: Location, make: Callable[[], bytes]) -> None:
    """Writes what `make` returns to a file that other jobs write too. The caller must hold a `lock`.

    In a bucket, `make` is called again if another job writes the file meanwhile.
    """
    if isinstance(path, BucketPath):
        path.revise(make)
    else:
        write_bytes(path, make())


def append(path: Location, content: bytes) -> None:
    """Appends exactly once. If other jobs append too, the caller must hold a `lock`."""
    if isinstance(path, BucketPath):
        path.append(content)
        return
    with reporting_write_faults(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as stream:
            stream.write(content)


class GrowingFile:
    """A small new file that only this job appends to. A bucket gets all of it each time, in one request."""

    def __init__(self, path: Location) -> None:
        self._path, self._uploaded = path, b""

    def append(self, content: bytes) -> None:
        if isinstance(self._path, BucketPath):
            self._path.write_bytes(self._uploaded + content)
            self._uploaded += content
        else:
            append(self._path, content)
