"""Inputs that are in a bucket are read from copies in the cache, each fetched once for each generation.

The copies are laid out as in the bucket, so files that belong together stay side by side, and a message that names
a copy also names its object.
"""

import contextlib
import fnmatch
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from rnli_jax import storage
from rnli_jax.data.cache import cache_dir, locked, private_folder, tidy
from rnli_jax.data.formats.source_files import partner_names
from rnli_jax.storage import Location
from rnli_jax.storage.access import ChangedError
from rnli_jax.storage.bucket_path import BucketPath
from rnli_jax.util import console
from rnli_jax.util.errors import UserError


def local_file(path: Location) -> Path:
    """The file itself, or a cached copy of an object, with any companion file of labels or pairs beside it."""
    if isinstance(path, Path):
        return path
    if not _refresh(path):
        cause = " is a folder. Name a file in it." if path.is_dir() else ": there is no such file."
        raise UserError(f"{path}{cause}")
    for name in partner_names(path.name):
        _refresh(path.with_name(name))
    return _copy_of(path)


def local_folder(folder: Location, patterns: Sequence[str]) -> Path:
    """The folder itself, or a cached copy that has at least the files that match the patterns."""
    if isinstance(folder, Path):
        return folder
    copy = _copy_of(folder)
    names = {path.name for path in folder.iterdir()} | {path.name for path in copy.glob("*")}
    for name in sorted(names):
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
            _refresh(folder / name)
    return copy


def keep_copy(copy: Path, stamp: Path, version: str, size: int, fetch: Callable[[IO[bytes]], None]) -> None:
    """Has `fetch` write a private copy of an object, unless `stamp` shows that the copy is of this version."""

    def is_current() -> bool:
        return copy.is_file() and copy.stat().st_size == size and stamp.exists() and stamp.read_text() == version

    if is_current():
        with contextlib.suppress(OSError):
            stamp.touch()  # a copy that is long unused is dropped
        return
    with locked(copy, f"fetch {copy.name}"):
        if not is_current():
            with storage.replacing(copy, "partial", 0o600) as stream:  # one name, so killed jobs leave at most one
                fetch(stream)
            stamp.write_text(version)


def _copy_of(path: BucketPath) -> Path:
    if {"", ".", ".."} & set(path.key.split("/")) and path.key:  # an object may have any name
        raise UserError(f"{path} is refused: its copy would not lie in the cache under that name.")
    return cache_dir() / "buckets" / path.bucket / path.key


def _refresh(path: BucketPath) -> bool:
    """Updates or removes the cached copy of an object. Returns whether the object exists."""
    copy, (generation, size) = _copy_of(path), path.status()

    def fetch(stream: IO[bytes]) -> None:
        console.note(f"fetching {path}")
        try:
            path.download(stream.name, generation)
        except (ChangedError, FileNotFoundError):
            raise UserError(f"{path} changed while it was being read. Try again once it is complete.") from None

    with storage.reporting_write_faults(copy):
        if generation:
            private_folder("buckets")
            keep_copy(copy, copy.with_name(f".{copy.name}.generation"), str(generation), size, fetch)
        elif copy.is_file():
            copy.unlink(missing_ok=True)
            tidy()  # for what was parsed from it
    return bool(generation)
