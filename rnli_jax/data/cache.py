"""Parsed forms of source files, kept on disk so that each file is parsed once.

An entry is the folder `KIND/LOCATION/STATE`, where the last two are digests of where the source is and
of what state it is in. A changed source so finds no entry, and its new one replaces the old.
`KIND/LOCATION/sources.json` names the source, so that its text can be dropped once the source is gone.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import platformdirs

from rnli_jax.data.files import TextFile, reporting_faults
from rnli_jax.storage import absolute_path
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_T = TypeVar("_T")

_FORMAT = 1
_MANIFEST = "manifest.json"
_SOURCES = "sources.json"
_PARTIAL = "partial"
_LARGEST_HASHED_FILE = 16 << 20

_PRIVATE = 0o700
# The folders of the cache: parsed sources, copies of what is in buckets, and those that hold nobody's text.
_PARSED, _COPIED, _OTHERS = ("pairs", "vectors", "wordnet"), ("buckets", "tfds"), ("data", "tpu", "xla")
# Beside the copy NAME is `.NAME.generation` or `.NAME.stamp`, which is touched whenever the copy is used.
_STAMPS = ("buckets/**/.*.generation", "tfds/*/.*.stamp")
_DAYS_UNUSED = 30
_DIGEST = re.compile(r"[0-9a-f]{24}")
_SIDE_FILE = re.compile(r"\.(.+)\.(lock|generation|stamp|checksum|partial|version)")


def cache_dir() -> Path:
    """`$RNLI_CACHE_DIR`, or else a folder in the user's cache folder. It may not exist yet."""
    folder = os.environ.get("RNLI_CACHE_DIR")
    return absolute_path(folder) if folder else platformdirs.user_cache_path("rnli_jax")


def cached(
    kind: str,
    version: str,
    source: TextFile,
    write: Callable[[Path], None],
    read: Callable[[Path], _T],
    *,
    variant: str = "",
    companions: Sequence[Path] = (),
) -> _T:
    """Calls `read` on the cache entry for `source`, after calling `write` to fill it if it is missing.

    Args:
        kind: The folder of the cache that holds entries of this sort.
        version: Must change whenever `write` would store something else for the same source.
        read: Must open every file that it needs, since the folder may be gone later.
        variant: Tells apart the entries of a source that is read in several ways, such as one split at a time.
        companions: The other files that `write` reads.
    """
    _tidy_once(cache_dir())
    paths = [source.path, *companions]
    state = _state(paths, version)
    entry = cache_dir() / kind / _digest(source.path.resolve(), source.member, variant) / state

    def write_unchanged(folder: Path) -> None:
        write(folder)
        if _state(paths, version) != state:
            raise UserError(f"{source} changed while it was being read. Try again once it is complete.")

    with contextlib.suppress(OSError):  # another process may be replacing the entry
        if _is_whole(entry):
            return read(entry)
    try:
        with locked(private_folder(kind) / entry.parent.name, f"read {source}"):
            if not _is_whole(entry):
                _replace(entry, paths, write_unchanged)
            return read(entry)
    except OSError as error:
        advice = f"The cache in {cache_dir()} cannot be written ({error}). Set RNLI_CACHE_DIR to another folder."
    console.warn(f"{advice} Until then {source} is parsed on every run.")
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            write_unchanged(Path(folder))
            return read(Path(folder))
    except OSError as error:
        raise UserError(f"{advice} A temporary folder failed too ({error}).") from error


def locked(path: Path, task: str | None) -> contextlib.AbstractContextManager[object]:
    """Lets one process at a time work on `path`. The lock dies with its process.

    Args:
        task: What the lock's holder does, to show while waiting. With None, `TimeoutError` replaces waiting.
    """
    import filelock  # slow to import, and not needed once the cache is full

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        return lock.acquire(timeout=1 if task else 0)
    except filelock.Timeout:
        if not task:
            raise
        console.note(f"waiting for another process to {task}")
        return lock.acquire()


def private_folder(kind: str) -> Path:
    """A folder of the cache, ready to be written to."""
    root = cache_dir()
    root.mkdir(_PRIVATE, parents=True, exist_ok=True)
    (root / kind).mkdir(_PRIVATE, exist_ok=True)
    _make_private(root)
    return root / kind


def tidy() -> None:
    """Makes the cache private, and drops what it holds of sources that are gone. It never creates the cache."""
    root = cache_dir()
    _make_private(root)
    # A bucket is not asked whether it still has an object: that would cost every command a connection.
    for pattern in _STAMPS:
        with contextlib.suppress(OSError):
            for stamp in root.glob(pattern):
                _drop_if(_is_unused, stamp, _drop_copy, stamp.with_name(stamp.stem[1:]))
    for kind in _PARSED:
        with contextlib.suppress(OSError):
            for location in root.glob(f"{kind}/*"):
                _drop_if(_is_orphan, location, shutil.rmtree, location)


@functools.cache
def _tidy_once(root: Path) -> None:
    """Tidies once a process for library users. The command line tidies as each command starts."""
    tidy()


def _drop_if(is_stale: Callable[[Path], bool], path: Path, drop: Callable[[Path], None], guarded: Path) -> None:
    """Drops `path` if it is stale. One that is locked or cannot be removed is left for the next time."""
    with contextlib.suppress(OSError, UnicodeError):  # the source's name may be one that this locale cannot spell
        if is_stale(path) and _is_mine(path):
            with locked(guarded, None):
                if is_stale(path):
                    drop(path)


def _is_unused(stamp: Path) -> bool:
    is_old = time.time() - stamp.stat().st_mtime > _DAYS_UNUSED * 24 * 3600
    return is_old and bool(re.fullmatch(rb"[0-9. ]+", stamp.read_bytes()))


def _drop_copy(stamp: Path) -> None:
    stamp.with_name(stamp.stem[1:]).unlink(missing_ok=True)
    stamp.unlink()


def _is_orphan(location: Path) -> bool:
    """Whether this is a cache entry whose source is gone, rewritten or unrecorded."""
    if not _DIGEST.fullmatch(location.name):
        return False
    try:
        recorded = json.loads((location / _SOURCES).read_bytes())
    except (FileNotFoundError, ValueError):  # the entry does not name its source
        return all(path.name in (_PARTIAL, _SOURCES) or _is_entry(path) for path in location.iterdir())
    if not (isinstance(recorded, dict) and isinstance(recorded.get("sources"), dict)):
        return False
    try:
        return recorded != _sources(recorded["sources"])
    except (FileNotFoundError, NotADirectoryError):
        return True


def _is_entry(folder: Path) -> bool:
    return bool(_DIGEST.fullmatch(folder.name)) and (folder / _MANIFEST).is_file()


def _sources(paths: Iterable[Path | str]) -> dict[str, object]:
    statuses = {str(path): Path(path).stat() for path in paths}
    return {"sources": {path: [status.st_size, status.st_mtime_ns] for path, status in statuses.items()}}


def _make_private(root: Path) -> None:
    """Makes the cache private. If it shares a folder such as `/tmp`, only its own subfolders are changed."""
    with contextlib.suppress(OSError):  # some file systems have no modes
        if not (mode := root.stat().st_mode) & ~_PRIVATE & 0o777:
            return
        names = {path.name for path in root.iterdir()}
        ours = {name for name in names.intersection(_PARSED + _COPIED + _OTHERS) if _holds_only_ours(root / name)}
        is_ours = not os.environ.get("RNLI_CACHE_DIR") or (names == ours and not mode & stat.S_ISVTX)
        for folder in [root] if is_ours and _is_mine(root) else [root / name for name in ours.difference(_OTHERS)]:
            if _is_mine(folder):
                folder.chmod(_PRIVATE)


def _holds_only_ours(folder: Path) -> bool:
    """Whether everything in a folder is a cache entry, or has a side file such as `.NAME.lock`."""
    if folder.name in ("tpu", "xla"):
        return True
    try:
        names = {path.name for path in folder.iterdir()}
        side_files = list(filter(None, map(_SIDE_FILE.fullmatch, names)))
        rest = names - {_SOURCES, *(match[0] for match in side_files), *(match[1] for match in side_files)}
        return all(_is_entry(folder / name) or _holds_only_ours(folder / name) for name in rest)
    except OSError:  # such as for a file that is not ours
        return False


def _is_mine(path: Path) -> bool:
    return not hasattr(os, "geteuid") or path.stat().st_uid == os.geteuid()


def _replace(entry: Path, sources: Sequence[Path], write: Callable[[Path], None]) -> None:
    shutil.rmtree(entry.parent, ignore_errors=True)  # stale entries, and what a killed process left
    entry.parent.mkdir(_PRIVATE, exist_ok=True)
    entry.with_name(_SOURCES).write_text(json.dumps(_sources(map(Path.resolve, sources))))
    (partial := entry.with_name(_PARTIAL)).mkdir()
    try:
        write(partial)
        for path in partial.iterdir():
            with path.open("rb+") as stream:
                os.fsync(stream.fileno())
        (partial / _MANIFEST).write_text(json.dumps(_manifest(partial)))
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_whole(entry: Path) -> bool:
    try:
        return bool(json.loads((entry / _MANIFEST).read_bytes()) == _manifest(entry))
    except (OSError, ValueError):
        return False


def _manifest(folder: Path) -> dict[str, object]:
    files = {path.name: _stamp(path) for path in folder.iterdir() if path.name != _MANIFEST}
    return {"format": _FORMAT, "files": files}


def _state(paths: Sequence[Path], version: str) -> str:
    stamps = []
    for path in paths:
        with reporting_faults(path):
            stamps.append(_stamp(path))
    return _digest(version, *stamps)


def _stamp(path: Path) -> str:
    """Text that changes whenever the file does.

    A small file can be rewritten within one tick of the file system's clock, so it is hashed. A large
    one is known by its times, among them the change time, which `cp -p` and `touch` cannot set back.
    """
    status = path.stat()
    if status.st_size <= _LARGEST_HASHED_FILE:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]
