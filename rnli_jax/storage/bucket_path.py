"""An object or a folder in a bucket, with as much of `pathlib.Path` as makes sense there.

An object appears whole or not at all, and each write gives it a new *generation*. A write or a removal may depend on
that number, with 0 for "absent". That takes the place of locks, which would outlive a job that is killed.
"""

import contextlib
import dataclasses
import io
import posixpath
import random
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, Literal, Self, TypeVar

from rnli_jax.storage import access
from rnli_jax.storage.access import SCHEME, ChangedError
from rnli_jax.util.errors import UserError

_T = TypeVar("_T")
_R = TypeVar("_R")

_AT_ONCE = 8  # the client keeps ten connections, and makes some requests of its own
_ATTEMPTS = 40


def in_parallel(task: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """For requests, whose time is mostly spent waiting."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(task, items))


@dataclasses.dataclass(frozen=True, order=True)
class BucketPath:
    """It has no `__fspath__`, so that it cannot be taken for a local folder called `gs:`."""

    bucket: str
    key: str = ""

    @classmethod
    def parse(cls, url: str) -> Self:
        path = cls.named(url)
        access.prepare(url)
        return path

    @classmethod
    def named(cls, url: str) -> Self:
        """Checks the name alone, for a path that another machine will open."""
        bucket, _, key = url.removeprefix(SCHEME).partition("/")
        parts = [part for part in key.split("/") if part]
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*[a-z0-9]", bucket) or {".", ".."} & set(parts):
            raise UserError(f"{url} is not of the form gs://BUCKET/PATH, with a lower-case BUCKET and no . or .. part.")
        if not key.isprintable():
            raise UserError(f"{url!r} has a character that an object's name cannot have.")
        return cls(bucket, "/".join(parts))

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str) -> Self:
        return dataclasses.replace(self, key=posixpath.join(self.key, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def parent(self) -> Self:
        return dataclasses.replace(self, key=posixpath.dirname(self.key))

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def relative_to(self, folder: Self) -> str:
        return self.key.removeprefix(folder._prefix)

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    def _blob(self) -> Any:
        return access.client().bucket(self.bucket).blob(self.key)

    def _list(self, **options: Any) -> Any:
        return access.client().list_blobs(self.bucket, prefix=self._prefix, retry=access.retry(), **options)

    def status(self) -> tuple[int, int]:
        """The object's generation and size, which are both 0 if there is none."""
        if self.key:
            with contextlib.suppress(FileNotFoundError), access.reporting_faults(self, "read"):
                blob = self._blob()
                blob.reload(retry=access.retry())
                return blob.generation, blob.size
        return 0, 0

    def generation(self) -> int:
        return self.status()[0]

    def is_file(self) -> bool:
        return bool(self.generation())

    def is_dir(self) -> bool:
        with access.reporting_faults(self, "list"):
            return any(True for _ in self._list(max_results=1))

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> list[Self]:
        """A folder that is absent is empty."""
        with access.reporting_faults(self, "list"):
            listing = self._list(delimiter="/")
            keys = {blob.name for blob in listing} | listing.prefixes
        return [dataclasses.replace(self, key=key.rstrip("/")) for key in sorted(keys - {self._prefix})]

    def objects(self) -> dict[Self, int]:
        """The generation of every object in the folder, at any depth, but for the markers of empty folders."""
        with access.reporting_faults(self, "list"):
            blobs = [blob for blob in self._list() if not blob.name.endswith("/")]
        return {dataclasses.replace(self, key=blob.name): blob.generation for blob in blobs}

    def read_bytes(self) -> bytes:
        with access.reporting_faults(self, "read"):
            return self._blob().download_as_bytes(retry=access.retry())

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return io.BytesIO(self.read_bytes())

    def download(self, stream: IO[bytes], generation: int) -> None:
        with access.reporting_faults(self, "read"):
            self._blob().download_to_file(stream, if_generation_match=generation, retry=access.retry())

    def write_bytes(self, content: bytes, generation: int | None = None) -> None:
        kind = {".html": "text/html", ".json": "application/json"}.get(posixpath.splitext(self.key)[1])
        with access.reporting_faults(self, "write"):
            self._blob().upload_from_string(
                content, kind or "application/octet-stream", if_generation_match=generation, retry=access.retry()
            )

    def copy(self, target: Self) -> None:
        """On the server, which may take several requests."""
        with access.reporting_faults(self, "copy"):
            source, copy, token = self._blob(), target._blob(), None
            while token := copy.rewrite(source, token, retry=access.retry())[0]:
                pass

    def unlink(self, generation: int | None = None) -> None:
        """Does nothing if the object is gone, or has another generation than the one given."""
        with contextlib.suppress(FileNotFoundError, ChangedError), access.reporting_faults(self, "remove"):
            self._blob().delete(if_generation_match=generation, retry=access.retry())

    def attempts(self) -> Iterator[None]:
        """Turns at a change to this object that other jobs may forestall."""
        for attempt in range(_ATTEMPTS):
            yield
            time.sleep(random.uniform(0, min(0.05 * 2**attempt, 5)))
        raise UserError(f"Cannot write {self}: other jobs keep changing it. Run the same command again.")

    def revise(self, make: Callable[[], bytes]) -> None:
        """Writes what `make` returns. If another job writes the object meanwhile, `make` is called again."""
        for _ in self.attempts():
            generation, size = self.status()
            content = make()
            with contextlib.suppress(ChangedError):
                if not generation or size != len(content) or self.read_bytes() != content:
                    self.write_bytes(content, generation)
                return

    def append(self, content: bytes) -> None:
        """Once, whichever other jobs append too. The server joins the two parts, so the old one does not travel."""
        tail = self.with_name(f".{self.name}.{uuid.uuid4().hex}")
        tail.write_bytes(content)
        for _ in self.attempts():
            generation, size = self.status()
            try:
                with access.reporting_faults(self, "append to"):
                    parts = [self._blob(), tail._blob()] if generation else [tail._blob()]
                    self._blob().compose(parts, if_generation_match=generation, retry=access.retry())
                break
            except ChangedError:
                # A request whose answer was lost is sent again, and then finds its own change in the way.
                if self.holds(content, size):
                    break
        tail.unlink()

    def holds(self, content: bytes, start: int) -> bool:
        """Whether the object has these bytes at that place. Only they are fetched."""
        end = start + len(content)
        if self.status()[1] < end:
            return False
        with access.reporting_faults(self, "read"):
            return content == self._blob().download_as_bytes(
                start=start, end=end - 1, checksum=None, retry=access.retry()
            )
