"""Turns what a user typed into a `Location`, and a `Location` into a name that another library accepts."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rnli_jax.storage import access
from rnli_jax.storage.bucket_path import BucketPath
from rnli_jax.util.errors import UserError

Location = Path | BucketPath


def is_url(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+://|gs:/", text))


def check_url(url: str) -> BucketPath:
    """Checks the form of a URL alone, so it also serves for one that another machine will open."""
    if not url.startswith("gs:"):
        raise UserError(f"{url} is neither a local path nor in a gs:// bucket. Copy it to one of those.")
    if not url.startswith(access.SCHEME):
        raise UserError(f"{url} lacks a slash of gs://. In Python, give a str: pathlib.Path drops one.")
    bucket, _, key = url.removeprefix(access.SCHEME).partition("/")
    parts = [part for part in key.split("/") if part]
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*[a-z0-9]", bucket) or {".", ".."} & set(parts):
        raise UserError(f"{url} is not of the form gs://BUCKET/PATH, with a lower-case BUCKET and no . or .. part.")
    if not key.isprintable():
        raise UserError(f"{url!r} has a character that an object's name cannot have.")
    return BucketPath(bucket, "/".join(parts))


def absolute_path(text: str) -> Path:
    """A path as a user typed it. Unlike Path.expanduser, this leaves alone a `~name` that is no user."""
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111


def locate(text: str | os.PathLike[str] | Location) -> Location:
    """A local path or a `gs://` URL, as a user typed it. It makes no connection."""
    if not is_url(text := os.fspath(text) if isinstance(text, os.PathLike) else str(text)):
        return absolute_path(text)
    path = check_url(text)
    access.prepare(text)
    return path


def in_bucket(path: Location) -> bool:
    """For choices that depend on a bucket's lack of locks and atomic renames, or on the cost of a request."""
    return isinstance(path, BucketPath)


def lexists(path: Location) -> bool:
    """Like `path.exists()`, but a broken link counts."""
    return path.exists() if isinstance(path, BucketPath) else os.path.lexists(path)


def kvstore_spec(folder: Location) -> dict[str, str]:
    """The folder as a TensorStore key-value store."""
    if isinstance(folder, BucketPath):
        return {"driver": "gcs", "bucket": folder.bucket, "path": f"{folder.key}/"}
    return {"driver": "file", "path": f"{folder}/"}


def is_plain(path: Path) -> bool:
    """Whether every library takes this resolved path literally.

    Orbax and TFDS take `[`, `*` and `?` for patterns, TensorStore takes a backslash for a slash and needs UTF-8, and
    etils takes `/gs/...` for a bucket.
    """
    return bool(re.fullmatch(r"(?!/(gs|s3|az|hf)/)[\w /.=,+@-]+", str(path)))


@contextlib.contextmanager
def plain_name(folder: Location) -> Iterator[Any]:
    """A name for the folder that is safe to give to a library: its own, or else a temporary link to it."""
    if isinstance(folder, BucketPath) or is_plain(folder := folder.resolve()):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="rnli-") as scratch:
        (link := Path(scratch, "folder")).symlink_to(folder, target_is_directory=True)
        yield link
