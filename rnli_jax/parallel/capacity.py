"""How much memory there is, on the host and on each device."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import jax
import psutil

MB = 1 << 20
# The rest is left to fragmentation and, on a CPU, to the runtime and whatever else the machine runs.
_USABLE_SHARE = {"cpu": 0.8, "gpu": 0.9, "tpu": 0.9}
# By a hierarchy's controller, which cgroup v2 leaves blank: its limit, and the line of `memory.stat` with its use.
_CGROUP_NAMES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def size_of(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def free_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """What is left under each limit on this process. Slurm puts `--mem` on the job, several levels above a task."""
    with contextlib.suppress(FileNotFoundError):  # only Linux has them
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller not in _CGROUP_NAMES:
                continue
            (limit, used), own = _CGROUP_NAMES[controller], PurePosixPath(name.lstrip("/"))
            for group in (own, *own.parents):
                folder = root / "sys/fs/cgroup" / controller / group
                with contextlib.suppress(OSError, ValueError):  # it is hidden from a container, or has no limit
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield int((folder / limit).read_text()) - int(counts.get(used, 0))


def free_on_host() -> int:
    return min([psutil.virtual_memory().available, *free_in_cgroups()])


def device_memory() -> int:
    """The bytes of each of this machine's devices. CPU devices share what the host has free."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit or free_on_host() // jax.local_device_count()


def room(memory_mb: int, device_bytes: int, platform: str) -> int:
    """The bytes that a block may fill on each device, given `mesh.memory_mb`."""
    return memory_mb * MB or int(_USABLE_SHARE[platform] * device_bytes)
