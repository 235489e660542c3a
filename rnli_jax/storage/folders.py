"""Searching, locking, creating and removing folders."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import TypeVar

from rnli_jax.storage import access
from rnli_jax.storage.bucket_path import BucketPath
from rnli_jax.storage.files import reporting_write_faults
from rnli_jax.storage.locations import Location

_T = TypeVar("_T")
_R = TypeVar("_R")

_THREADS = 32


def map_requests(folder: Location, task: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """Does a small task in the folder for each item. In a bucket they overlap, to hide their round trips."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(task, items) if isinstance(folder, BucketPath) else map(task, items))


def searcher(folder: Location) -> Callable[[str], Sequence[Location]]:
    """Like `folder.glob`, but sorted. A folder in a bucket is listed once, whatever the number of patterns."""
    if not isinstance(folder, BucketPath):
        return lambda pattern: sorted(folder.glob(pattern))
    # The leading slashes make a pattern match the whole name, not just its end.
    objects = {path: PurePosixPath(f"/{path.relative_to(folder)}") for path in sorted(folder.objects())}
    return lambda pattern: [path for path, name in objects.items() if name.match(f"/{pattern}")]


def check_readable(folder: Location) -> None:
    """Raises `UserError` if a bucket denies or fails to serve any object in the folder."""
    if isinstance(folder, BucketPath):
        map_requests(folder, lambda path: path.holds(b"\0", 0), folder.objects())


@contextlib.contextmanager
def lock(folder: Location, name: str) -> Iterator[None]:
    """Waits for a lock file in the folder. A bucket has no locks, so writes under one must use `revise` or `append`."""
    import filelock  # slow to import

    if isinstance(folder, BucketPath):
        yield
    else:
        with reporting_write_faults(folder), filelock.FileLock(folder / name):
            yield


def until_stable(source: Location, task: Callable[[], _R]) -> _R:
    """Runs a task that reads `source` under a `lock`. In a bucket, it runs again if the source changes meanwhile."""
    if not isinstance(source, BucketPath):
        return task()
    for _ in source.attempts():
        before, result = source.status(), task()
        if source.status() == before:
            break
    return result


@contextlib.contextmanager
def building(folder: Location) -> Iterator[Location]:
    """Yields where to write a new folder. On a disk it is renamed into place at the end; a bucket has no renames."""
    if isinstance(folder, BucketPath):
        yield folder
        return
    with reporting_write_faults(folder := folder.resolve()):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
            yield (partial := Path(scratch, "folder"))
            partial.replace(folder)


def rename_folder(folder: Location, name: str) -> None:
    """In a bucket, the objects move one by one."""
    if isinstance(folder, BucketPath):
        access.request(folder, "move", lambda gcs: gcs.mv(str(folder), str(folder.with_name(name)), recursive=True))
    else:
        folder.rename(folder.with_name(name))


def remove_folder(folder: Location, is_unchanged: Callable[[], bool]) -> None:
    """Removes a folder under a `lock`. In a bucket, another job may meanwhile remove it and begin its own there.

    So only the objects that were listed before `is_unchanged` confirmed the folder are removed.
    """
    if not isinstance(folder, BucketPath):
        with reporting_write_faults(folder):
            shutil.rmtree(folder)
    elif (objects := folder.objects()) and is_unchanged():
        for path, generation in objects.items():
            path.unlink(generation)
