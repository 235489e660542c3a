"""Files on a disk or in a bucket that are whole or absent, and that carry a format version."""

import contextlib
import io
import json
import os
import re
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from rnli_jax.storage.access import SCHEME
from rnli_jax.storage.bucket_path import BucketPath
from rnli_jax.util.errors import UserError

FORMAT = 1

Location = Path | BucketPath


class DamagedError(UserError):
    """A file of ours is not as we wrote it."""


def is_url(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+://|gs:/", text))


def check_scheme(url: str) -> None:
    if url.startswith(SCHEME):
        return
    if url.startswith("gs:"):
        raise UserError(f"{url} lacks a slash of gs://. In Python, give a str: pathlib.Path drops one.")
    raise UserError(f"{url} is neither a local path nor in a gs:// bucket. Copy it to one of those.")


def absolute_path(text: str) -> Path:
    """A path as a user typed it. Unlike Path.expanduser, this leaves alone a `~name` that is no user."""
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111


def locate(text: str | os.PathLike[str] | BucketPath) -> Location:
    """A local path or a `gs://` URL, as a user typed it. It makes no connection."""
    if isinstance(text, BucketPath):
        return text
    if not is_url(text := os.fspath(text)):
        return absolute_path(text)
    check_scheme(text)
    return BucketPath.parse(text)


def is_plain(path: Path) -> bool:
    """Whether every library takes this resolved path literally.

    Orbax and TFDS take `[`, `*` and `?` for patterns, TensorStore takes a backslash for a slash and needs UTF-8, and
    etils takes `/gs/...` for a bucket.
    """
    return bool(re.fullmatch(r"(?!/(gs|s3|az|hf)/)[\w /.=,+@-]+", str(path)))


@contextlib.contextmanager
def plain_name(folder: Path) -> Iterator[Path]:
    """A name for the folder that is safe to give to a library: its own, or else a temporary link to it."""
    if is_plain(folder := folder.resolve()):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="rnli-") as scratch:
        (link := Path(scratch, "folder")).symlink_to(folder, target_is_directory=True)
        yield link


@contextlib.contextmanager
def reporting_write_faults(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def replacing(path: Location) -> Iterator[IO[bytes]]:
    """A stream whose contents replace `path` only once they are all stored."""
    if isinstance(path, BucketPath):
        yield (buffer := io.BytesIO())
        path.write_bytes(buffer.getvalue())
        return
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    with reporting_write_faults(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def versioned(content: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, **content}


def check_format(content: object, origin: object, *keys: str) -> dict[str, Any]:
    """The stored content, once it is known to be in a format that this version reads."""
    if not isinstance(content, dict) or "format" not in content:
        raise DamagedError(f"{origin} is damaged: it has no format number.")
    if content["format"] != FORMAT:
        raise UserError(
            f"{origin} is in format {content['format']}, but this version of rnli_jax reads format {FORMAT}. "
            "Upgrade rnli_jax."
        )
    if missing := [key for key in keys if key not in content]:
        raise DamagedError(f"{origin} is damaged: it has no {missing[0]!r}.")
    return content


def write_bytes(path: Location, content: bytes) -> None:
    """Leaves alone a file that already holds the content, so that a finished run is not written to again."""
    with contextlib.suppress(OSError):
        if path.read_bytes() == content:
            return
    with replacing(path) as stream:
        stream.write(content)


def _json_bytes(content: Mapping[str, Any]) -> bytes:
    return json.dumps(versioned(content), indent=1, allow_nan=False).encode() + b"\n"


def write_json(path: Location, content: Mapping[str, Any]) -> None:
    write_bytes(path, _json_bytes(content))


def revise_json(path: Location, make: Callable[[], Mapping[str, Any]]) -> None:
    """Writes a file that other jobs write too, from what `make` finds in the folder.

    On a disk, the caller must hold a lock. In a bucket, `make` is called again if another job gets in first.
    """
    if isinstance(path, BucketPath):
        path.revise(lambda: _json_bytes(make()))
    else:
        write_json(path, make())


def read_json(path: Location, *keys: str) -> dict[str, Any]:
    """What `write_json` wrote, which must have the given keys."""
    if (content := find_json(path, *keys)) is None:
        raise UserError(f"Cannot read {path}: No such file or directory.")
    return content


def find_json(path: Location, *keys: str) -> dict[str, Any] | None:
    """As `read_json`, but None if there is no such file."""
    try:
        text = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged: {error}.") from error
    return check_format(content, path, *keys)


def read_arrays(path: Location, *names: str) -> list[np.ndarray]:
    """Some arrays of an `.npz` file."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            return [arrays[name] for name in names]
    except UserError:  # a fault of the bucket's, not of the file's
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise DamagedError(f"{path} is missing or damaged: {error}.") from error
