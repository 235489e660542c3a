"""Where named data is kept, and fetching what is missing from there."""

import contextlib
import dataclasses
import hashlib
import os
import re
import time
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rnli_jax import storage
from rnli_jax.data.cache import cache_dir, locked
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData
from rnli_jax.util.offline import is_offline

if TYPE_CHECKING:
    import requests

_TIMEOUT_SECONDS = 30.0
_PAUSE_SECONDS = (1.0, 4.0)  # before the second try and the third
_LONGEST_PAUSE_SECONDS = 60.0  # that a server may ask for
_BLOCK_BYTES = 1 << 18


@dataclasses.dataclass(frozen=True)
class Remote:
    """A published file.

    Attributes:
        checksum: `ALGORITHM:DIGEST`. Without one, that of the first download is recorded beside the
            file, and any later download must match it.
        mirrors: URLs to try in turn if `url` fails. Each has its own checksum, since it may be packed otherwise.
    """

    filename: str
    url: str
    checksum: str | None = None
    mirrors: Mapping[str, str | None] = dataclasses.field(default_factory=dict)


class _ServerError(Exception):
    """A failure of one address or of the network. `is_transient` means that a retry may succeed."""

    def __init__(self, cause: str, is_transient: bool = False, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.is_transient, self.retry_after = is_transient, retry_after


class _Partial:
    """A partial download from one address, and the version of the file. A later process can resume it."""

    def __init__(self, target: Path, url: str) -> None:
        stem = f".{target.name}.{hashlib.sha256(url.encode()).hexdigest()[:8]}"
        self.path, self._version = target.with_name(f"{stem}.partial"), target.with_name(f"{stem}.version")

    def version(self) -> str:
        return self._version.read_text("latin-1") if self._version.exists() else ""

    def kept_bytes(self) -> int:
        """The number of bytes that need not be fetched again."""
        return self.path.stat().st_size if self.version() and self.path.exists() else 0

    def begin(self, version: str) -> None:
        self.discard()
        self._version.write_text(version, "latin-1")

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._version.unlink(missing_ok=True)


def data_folders(name: str) -> list[storage.Location]:
    """Where to look for the files of `name`: in `$RNLI_DATA_DIR` if it is set, then in the cache."""
    chosen = os.environ.get("RNLI_DATA_DIR")
    roots = [storage.locate(chosen)] if chosen else []
    return [root / name for root in [*roots, cache_dir() / "data"]]


def download(remote: Remote, name: str) -> Path:
    """Fetches a file into the first of `data_folders(name)` that is on this machine and can be written."""
    folders = data_folders(name)
    advice = f"Get it from {' or '.join([remote.url, *remote.mirrors])} and put it in {folders[0]}."
    if is_offline():
        raise AbsentData(f"{remote.filename} is missing, and RNLI_OFFLINE forbids downloading it. {advice}")
    local = [folder for folder in folders if isinstance(folder, Path)]
    target = next(filter(_can_write, local), local[-1]) / remote.filename
    try:
        with locked(target, f"download {remote.filename}"):
            if not target.exists():
                _fetch_from_any(remote, target)
    except OSError as error:
        raise AbsentData(f"{remote.filename} could not be downloaded: {error}. {advice}") from error
    return target


def _can_write(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _fetch_from_any(remote: Remote, target: Path) -> None:
    checksums = {remote.url: remote.checksum, **remote.mirrors}
    partials = {url: _Partial(target, url) for url in checksums}
    faults = []
    for url, partial in partials.items():
        console.note(f"downloading {url} to {target.parent}")
        try:
            _fetch_with_retries(url, partial)
            _verify(checksums[url], partial, target.with_name(f".{target.name}.checksum"))
        except _ServerError as error:
            faults.append(f"{error} ({urlsplit(url).netloc})" if remote.mirrors else str(error))
            continue
        except OSError:  # the disk's fault, which no other address would mend
            partial.discard()
            raise
        partial.path.replace(target)
        for each in partials.values():
            each.discard()
        return
    raise OSError("; ".join(faults))


def _verify(published: str | None, partial: _Partial, record: Path) -> None:
    expected = published or (record.read_text().strip() if record.exists() else None)
    algorithm = published.partition(":")[0] if published else "sha256"
    with partial.path.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
    actual = f"{algorithm}:{digest.hexdigest()}"
    if not expected:
        record.write_text(f"{actual}\n")
    elif actual != expected:
        partial.discard()
        origin = "published" if published else f"recorded in {record}"
        raise _ServerError(f"its checksum is {actual}, not {expected} as {origin}")


def _fetch_with_retries(url: str, partial: _Partial) -> None:
    """Retries a download. Progress resets the count of tries, so a long download survives many breaks."""
    pauses, furthest = iter(_PAUSE_SECONDS), partial.kept_bytes()
    while True:
        try:
            return _fetch(url, partial)
        except _ServerError as error:
            if not (kept := partial.kept_bytes()):
                partial.discard()
            if kept > furthest:
                pauses, furthest = iter(_PAUSE_SECONDS), kept
            if not error.is_transient or (pause := next(pauses, None)) is None:
                raise
            pause = max(pause, min(error.retry_after, _LONGEST_PAUSE_SECONDS))
            console.note(f"{error}; trying again in {pause:g} s")
            time.sleep(pause)


def _fetch(url: str, partial: _Partial) -> None:
    """Saves what is at `url`, from where the last try stopped."""
    import requests  # slow to import, and seldom needed

    # Zenodo refuses the names that libraries and browsers send. Compression would shift the places of the bytes.
    headers = {"User-Agent": "rnli-jax", "Accept-Encoding": "identity"}
    if start := partial.kept_bytes():
        headers["Range"] = f"bytes={start}-"
    try:
        with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            _check_answer(response, partial, start)
            _save(response, partial, start if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0)
    except requests.RequestException as error:
        breaks = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
        raise _ServerError(str(_root_cause(error)), is_transient=isinstance(error, breaks)) from error


def _check_answer(response: "requests.Response", partial: _Partial, start: int) -> None:
    status, headers = response.status_code, response.headers
    if status in (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
        # Compared here, since not every server heeds If-Range.
        span = re.fullmatch(rf"bytes {start}-([0-9]+)/([0-9]+)", headers.get("Content-Range", ""))
        if not (start and span and int(span[1]) + 1 == int(span[2]) and _version(response) == partial.version()):
            partial.discard()
            raise _ServerError("the rest of the file does not fit its start", is_transient=True)
    elif status != HTTPStatus.OK:
        wait = headers.get("Retry-After", "")
        is_transient = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or status >= 500
        raise _ServerError(f"{status} {response.reason}", is_transient, int(wait) if wait.isdecimal() else 0)
    if headers.get("Content-Type", "").startswith("text/html"):
        raise _ServerError("the server sent a web page in its place")


def _save(response: "requests.Response", partial: _Partial, start: int) -> None:
    if not start:
        partial.begin(_version(response))
    length = response.headers.get("Content-Length", "")
    size = start + int(length) if length.isdecimal() else None
    with partial.path.open("ab") as stream, console.progress("downloading", size, "B", start) as bar:
        for block in response.iter_content(_BLOCK_BYTES):
            stream.write(block)
            bar.update(len(block))
        stream.flush()
        os.fsync(stream.fileno())


def _version(response: "requests.Response") -> str:
    """Text that changes whenever the file's bytes do. It is empty if the server promises none."""
    headers = response.headers
    if headers.get("Content-Encoding", "identity") != "identity":
        return ""
    tag = headers.get("ETag", "")
    return tag if tag and not tag.startswith("W/") else headers.get("Last-Modified", "")


def _root_cause(error: BaseException) -> BaseException:
    """The innermost exception, such as a refused connection, without the layers that `requests` adds."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
