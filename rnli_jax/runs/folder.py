"""The layout of a run folder, on a disk or in a bucket, and how jobs share it."""

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import filelock

from rnli_jax import storage
from rnli_jax.config.shards import Shard
from rnli_jax.runs import claims
from rnli_jax.runs.record import Provenance, Record
from rnli_jax.storage import Location
from rnli_jax.storage.bucket_path import BucketPath, in_parallel
from rnli_jax.util.errors import UserError

_T = TypeVar("_T")
_R = TypeVar("_R")

_OWN_ENTRIES = (
    "blocks",
    "metrics.jsonl",
    "report",
    "report.html",
    "results.json",
    "seen",
    "sets",
    "tensorboard",
    "vocabularies",
)
_LOCKS = ".locks"
_NAME_LENGTH = 16
_WHOLE = Shard()


@dataclasses.dataclass(frozen=True)
class BlockFolder:
    """The files of members that are trained together. `members` are indices into the run's sweep."""

    path: Location
    members: Sequence[int]
    shard: Shard = _WHOLE  # the job that began it

    @property
    def checkpoints(self) -> Location:
        return self.path / "checkpoints"

    @property
    def results(self) -> Location:
        return self.path / "results.json"

    def logits(self, fingerprint: str) -> Location:
        return self.path / "logits" / f"{fingerprint[:_NAME_LENGTH]}.npz"


def check_bucket_name(url: str) -> None:
    # Orbax would read them as a URL's query, and gcsfs as a pattern.
    if odd := re.search(r"[#?*\[\]]", url):
        raise UserError(f"A run folder in a bucket cannot have {odd[0]} in its name, as {url} does.")


class RunFolder:
    def __init__(self, workdir: str | os.PathLike[str] | BucketPath) -> None:
        self._typed = str(workdir) if isinstance(workdir, BucketPath) else os.fspath(workdir)
        if not self._typed:
            raise UserError("A run folder must be a local path or a gs:// URL, not ''.")
        self.path = storage.locate(workdir)
        if self.in_bucket:
            check_bucket_name(self._typed)
        self._claim: claims.BucketClaim | None = None

    @property
    def in_bucket(self) -> bool:
        return isinstance(self.path, BucketPath)

    def __str__(self) -> str:
        return self._typed

    @property
    def results(self) -> Location:
        return self.path / "results.json"

    @property
    def metrics(self) -> Location:
        return self.path / "metrics.jsonl"

    def pairs(self, fingerprint: str) -> Location:
        return self.path / "sets" / f"{fingerprint[:_NAME_LENGTH]}.json"

    def seen(self, digest: str) -> Location:
        return self.path / "seen" / f"{digest[:_NAME_LENGTH]}.npz"

    def events(self, member: int) -> Location:
        return self.path / "tensorboard" / f"member-{member}"

    def vocabulary(self, provenance: Provenance) -> Location:
        return self.path / "vocabularies" / provenance.digest

    @property
    def _record(self) -> Location:
        return self.path / "run.json"

    def find_record(self) -> Record | None:
        """The run that is here, or None if one may be started here."""
        # In this order, since another job may be starting the folder, and it writes its record first.
        found = [name for name, there in zip(_OWN_ENTRIES, self.map(self._has, _OWN_ENTRIES), strict=True) if there]
        if self._has(self._record.name):
            return self.read_record()
        if found:
            raise UserError(f"{self} has a {found[0]} but no run.json, so it is not ours. Choose another --workdir.")
        return None

    def _has(self, name: str) -> bool:
        path = self.path / name
        return path.exists() if isinstance(path, BucketPath) else os.path.lexists(path)

    def map(self, task: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
        """Does a small task in the folder for each item. In a bucket they overlap, to hide their round trips."""
        return in_parallel(task, items) if self.in_bucket else list(map(task, items))

    def read_record(self) -> Record:
        if not self._has(self._record.name):
            raise UserError(f"{self} is not a run folder: there is no {self._record}.")
        content = storage.read_json(self._record)
        try:
            return Record.from_json(content)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{self._record} is damaged: {error!r}.") from error

    def write_record(self, record: Record) -> None:
        storage.write_json(self._record, record.to_json())

    def revise_record(self, record: Record, check: Callable[[Record], None]) -> None:
        """Writes the record, unless `check` refuses the one that is there. The caller must be in `shared_files`."""

        def checked() -> dict[str, object]:
            if stored := self.find_record():
                check(stored)
            return record.to_json()

        storage.revise_json(self._record, checked)

    def blocks(self) -> list[BlockFolder]:
        parent = self.path / "blocks"
        paths: list[Location] = list(parent.iterdir() if isinstance(parent, BucketPath) else parent.glob("*"))
        return sorted(filter(None, self.map(_find_block, paths)), key=lambda block: block.members[0])

    def block(self, members: Sequence[int]) -> BlockFolder:
        return BlockFolder(self.path / "blocks" / str(members[0]), members)

    def add_block(self, members: Sequence[int], shard: Shard = _WHOLE) -> BlockFolder:
        self.check_claim()
        block = self.block(members)
        storage.write_json(block.path / "block.json", {"members": list(members), "shard": shard})
        return block

    def drop_block(self, block: BlockFolder) -> None:
        """Removes a block that saved nothing. The caller must be in `shared_files`."""
        if isinstance(block.path, BucketPath):
            # Another job may drop it too, and begin its own there. Only the objects of the old one may go.
            objects = block.path.objects()
            if _find_block(block.path) == block:
                for path, generation in objects.items():
                    path.unlink(generation)
        else:
            with storage.reporting_write_faults(block.path):
                shutil.rmtree(block.path)

    @contextlib.contextmanager
    def claim(self, shard: Shard = _WHOLE) -> Iterator[None]:
        """Holds one shard of a local folder, or refuses at once. In a bucket, see `take_over`."""
        with contextlib.ExitStack() as stack:
            if not isinstance(self.path, BucketPath):
                with self.shared_files():
                    stack.enter_context(claims.lock_shard(self.path / _LOCKS, shard, self))
            yield

    def take_over(self, shard: Shard) -> None:
        """In a bucket, tells any older job on these members to stop. It is for a job that has passed every check."""
        if isinstance(self.path, BucketPath):
            self._claim = claims.BucketClaim(self.path / _LOCKS, shard)
            self._claim.take()

    def check_claim(self) -> None:
        """Stops a job from which another has taken over."""
        if self._claim:
            self._claim.check()

    @contextlib.contextmanager
    def shared_files(self, kind: str = "shared") -> Iterator[None]:
        """Waits for a turn at some files that all the jobs in this folder write.

        A bucket has no turns, so each write to such a file must also be conditional, as `storage.revise_json` is.
        """
        if isinstance(self.path, BucketPath):
            yield
        else:
            with storage.reporting_write_faults(self.path), filelock.FileLock(self.path / _LOCKS / kind):
                yield


def _find_block(path: Location) -> BlockFolder | None:
    listing = storage.find_json(path / "block.json", "members")
    return BlockFolder(path, listing["members"], Shard(*listing.get("shard", ()))) if listing else None
