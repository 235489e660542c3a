"""An object or a folder in a bucket, with as much of `pathlib.Path` as makes sense there.

An object appears whole or not at all, and each write gives it a new *generation*. A write or a removal may depend on
that number, with 0 for "absent". That takes the place of locks, which would outlive a job that is killed.
"""

import contextlib
import dataclasses
import fnmatch
import io
import posixpath
import random
import time
import uuid
from collections.abc import Callable, Iterator
from typing import IO, Any, Literal, Self

from rnli_jax.storage.access import SCHEME, ChangedError, request
from rnli_jax.util.errors import UserError

_ATTEMPTS = 40
_CONTENT_TYPES = {".html": "text/html", ".json": "application/json"}


@dataclasses.dataclass(frozen=True, order=True)
class BucketPath:
    """It has no `__fspath__`, so that it cannot be taken for a local folder called `gs:`."""

    bucket: str
    key: str = ""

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

    def _call(self, action: str, method: str, route: str = "", **options: Any) -> Any:
        """One request of the JSON API. gcsfs's `rm_file` and `merge` take no condition, and its `info` makes three."""
        route = "b/{}/o/{}" + route
        return request(self, action, lambda gcs: gcs.call(method, route, self.bucket, self.key, **options))

    def _list(self, method: Literal["ls", "find"], **options: Any) -> Any:
        """By prefix, since gcsfs's listing of a path does not tell a missing bucket from a missing folder."""
        return request(self, "list", lambda gcs: getattr(gcs, method)(self.bucket, prefix=self._prefix, **options))

    def _at(self, name: str) -> Self:
        """The path that gcsfs calls `BUCKET/KEY`."""
        return dataclasses.replace(self, key=name.partition("/")[2])

    def status(self) -> tuple[int, int]:
        """The object's generation and size, which are both 0 if there is none."""
        if self.key:
            with contextlib.suppress(FileNotFoundError):
                info = self._call("read", "GET", json_out=True)
                return int(info["generation"]), int(info["size"])
        return 0, 0

    def is_file(self) -> bool:
        return bool(self.status()[0])

    def is_dir(self) -> bool:
        return bool(self._list("ls", max_results=1))

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> list[Self]:
        """A folder that is absent is empty."""
        return [path for path in map(self._at, self._list("ls")) if path.key]  # a folder's own marker has no key

    def glob(self, pattern: str) -> list[Self]:
        """Matches only the folder's own entries."""
        return [path for path in self.iterdir() if fnmatch.fnmatchcase(path.name, pattern)]

    def objects(self) -> dict[Self, int]:
        """The generation of every object in the folder, at any depth, but for the markers of empty folders."""
        found = self._list("find", detail=True)
        return {self._at(name): int(info["generation"]) for name, info in found.items() if not name.endswith("/")}

    def read_bytes(self) -> bytes:
        return request(self, "read", lambda gcs: gcs.cat_file(str(self)))

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return io.BytesIO(self.read_bytes())

    def download(self, file: str, generation: int) -> None:
        request(self, "fetch", lambda gcs: gcs.get_file(str(self), file, generation=generation, concurrency=1))

    def write_bytes(self, content: bytes, generation: int | None = None) -> None:
        options = {"content_type": _CONTENT_TYPES.get(posixpath.splitext(self.key)[1])}
        request(self, "write", lambda gcs: gcs.pipe_file(str(self), content, if_generation_match=generation, **options))

    def mkdir(self, parents: bool, exist_ok: bool) -> None:
        """Does nothing: a folder exists once it has an object."""

    def unlink(self, generation: int | None = None) -> None:
        """Does nothing if the object is gone, or has another generation than the one given."""
        with contextlib.suppress(FileNotFoundError, ChangedError):
            self._call("remove", "DELETE", ifGenerationMatch=generation)

    def attempts(self) -> Iterator[None]:
        """Yields once for each try at a conditional change to this object, with a random backoff in between."""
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
        """Appends exactly once, even if other jobs append too. Only the new part is uploaded."""
        tail = self.with_name(f".{self.name}.{uuid.uuid4().hex}")
        tail.write_bytes(content)
        for _ in self.attempts():
            generation, size = self.status()
            sources = [{"name": part.key} for part in ([self, tail] if generation else [tail])]
            body = {"sourceObjects": sources, "destination": {"name": self.key}}
            try:
                self._call("append to", "POST", "/compose", json=body, ifGenerationMatch=generation)
                break
            except ChangedError:
                # A request whose answer was lost is sent again, and then conflicts with its own change.
                if self.holds(content, size):
                    break
        tail.unlink()

    def holds(self, content: bytes, start: int) -> bool:
        """Whether the object has these bytes at that offset. Only they are fetched."""
        end = start + len(content)
        with contextlib.suppress(FileNotFoundError):
            if self.status()[1] >= end:
                return content == request(self, "read", lambda gcs: gcs.cat_file(str(self), start, end))
        return False
