"""Keeping two jobs from training the same members of a run folder.

Jobs that run at the same time must have different shards of the same number, or their shares would overlap.
"""

import contextlib
import dataclasses
import uuid

import filelock

from rnli_jax.config.shards import Shard
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError


def _name(shard: Shard) -> str:
    return f"shard-{shard.number}-of-{shard.total}"


def _is_of_another_split(name: str, shard: Shard) -> bool:
    return name.startswith("shard-") and not name.endswith(f"-of-{shard.total}")


def lock_shard(locks: Location, shard: Shard, folder: object) -> contextlib.AbstractContextManager[object]:
    """On a disk, the first job holds a lock that dies with its process, and any other is refused at once."""

    def acquire(name: str) -> contextlib.AbstractContextManager[object]:
        try:
            return filelock.FileLock(str(locks / name)).acquire(blocking=False)
        except filelock.Timeout:
            part = "" if name == _name(Shard()) else f"{name.replace('-', ' ')} "
            raise UserError(
                f"Another process is training {part}in {folder}. Wait for it, or choose another --workdir."
            ) from None

    for path in locks.glob("shard-*-of-*"):
        if _is_of_another_split(path.name, shard):
            with acquire(path.name):
                pass
    return acquire(_name(shard))


@dataclasses.dataclass(frozen=True)
class BucketClaim:
    """A token in a bucket, where a lock would outlive a killed job. The newest job's token wins, and others stop."""

    locks: Location
    shard: Shard
    token: bytes = dataclasses.field(default_factory=lambda: uuid.uuid4().hex.encode())

    @property
    def _path(self) -> Location:
        return self.locks / _name(self.shard)

    def take(self) -> None:
        self._path.write_bytes(self.token)
        for path in self.locks.iterdir():
            if _is_of_another_split(path.name, self.shard):
                path.unlink()

    def check(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self._path.read_bytes() == self.token:
                return
        raise UserError(
            f"A newer job has taken over {self.locks.parent}, with the same shard or another number of shards, "
            "so this one stops."
        )
