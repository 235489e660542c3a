"""The layout of a run folder, on a disk or in a bucket, and how jobs share it."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rnli_jax import storage
from rnli_jax.config.shards import Shard
from rnli_jax.runs import claims
from rnli_jax.runs.record import Provenance, Record
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError

_T = TypeVar("_T")
_R = TypeVar("_R")

_OWN_ENTRIES = (
    "blocks",
    "fixed",
    "metrics.jsonl",
    "report",
    "report.html",
    "results.json",
    "seen",
    "sets",
    "systems.json",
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
    def __init__(self, workdir: str | os.PathLike[str] | Location) -> None:
        self._typed = os.fspath(workdir) if isinstance(workdir, os.PathLike) else str(workdir)
        if not self._typed:
            raise UserError("A run folder must be a local path or a gs:// URL, not ''.")
        self.path = storage.locate(workdir)
        self.in_bucket = storage.in_bucket(self.path)
        if self.in_bucket:
            check_bucket_name(self._typed)
        self._claim: claims.BucketClaim | None = None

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

    def fixed_logits(self, digest: str) -> Location:
        return self.path / "fixed" / f"{digest[:_NAME_LENGTH]}.npz"

    def events(self, member: int) -> Location:
        return self.path / "tensorboard" / f"member-{member}"

    def heartbeat(self, shard: Shard) -> Location:
        return self.path / _LOCKS / f"job-{shard.number}-of-{shard.total}.json"

    def heartbeats(self) -> list[Location]:
        return list((self.path / _LOCKS).glob("job-*.json"))

    def vocabulary(self, provenance: Provenance) -> Location:
        return self.path / "vocabularies" / provenance.digest

    @property
    def _record(self) -> Location:
        return self.path / "run.json"

    def find_record(self) -> Record | None:
        """The folder's `run.json`, or None if a new run may be started here."""
        # In this order, since another job may be starting the folder, and it writes its record first.
        found = [name for name, there in zip(_OWN_ENTRIES, self.map(self._has, _OWN_ENTRIES), strict=True) if there]
        if self._has(self._record.name):
            return self.read_record()
        if found:
            raise UserError(f"{self} has a {found[0]} but no run.json, so it is not ours. Choose another --workdir.")
        return None

    def _has(self, name: str) -> bool:
        return storage.lexists(self.path / name)

    def map(self, task: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
        return storage.map_requests(self.path, task, items)

    def read_record(self) -> Record:
        if not self._has(self._record.name):
            raise UserError(
                f"{self} is not a run folder: there is no {self._record}. A new run writes it once its data is read."
            )
        content = storage.read_json(self._record)
        try:
            return Record.from_json(content)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{self._record} is damaged: {error!r}.") from error

    def write_record(self, record: Record) -> None:
        storage.write_json(self._record, record.to_json())

    def revise_record(self, record: Record, check: Callable[[Record | None], None]) -> None:
        """Writes the record, unless `check` refuses what is there. The caller must be in `shared_files`."""

        def checked() -> dict[str, object]:
            check(self.find_record())
            return record.to_json()

        storage.revise_json(self._record, checked)

    def blocks(self) -> list[BlockFolder]:
        paths: Iterable[Location] = (self.path / "blocks").glob("*")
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
        storage.remove_folder(block.path, lambda: _find_block(block.path) == block)

    def claim(self, shard: Shard = _WHOLE) -> contextlib.AbstractContextManager[object]:
        """Locks one shard of a local folder, or raises at once if another job has it. In a bucket, see `take_over`."""
        if self.in_bucket:
            return contextlib.nullcontext()
        with self.shared_files():
            return claims.lock_shard(self.path / _LOCKS, shard, self)

    def take_over(self, shard: Shard) -> None:
        """In a bucket, tells any older job on these members to stop. Call it only once every check has passed."""
        if self.in_bucket:
            self._claim = claims.BucketClaim(self.path / _LOCKS, shard)
            self._claim.take()

    def check_claim(self) -> None:
        """Raises if a newer job has taken over."""
        if self._claim:
            self._claim.check()

    def shared_files(self, kind: str = "shared") -> contextlib.AbstractContextManager[None]:
        """The `storage.lock` for a kind of files that all the jobs in this folder write."""
        return storage.lock(self.path, f"{_LOCKS}/{kind}")


def _find_block(path: Location) -> BlockFolder | None:
    listing = storage.find_json(path / "block.json", "members", "shard")
    return BlockFolder(path, listing["members"], Shard(*listing["shard"])) if listing else None
