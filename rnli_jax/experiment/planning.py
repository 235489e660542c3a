"""Which job trains each member, and with which others. It depends only on the sweep, so jobs need not talk."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rnli_jax.config.components import shared_keys, traced_keys
from rnli_jax.config.shards import Shard
from rnli_jax.config.sweeps import parent_of
from rnli_jax.util.settings import Settings


def group(members: Sequence[Settings], indices: Iterable[int]) -> list[list[int]]:
    """Members that differ only in traced settings go together."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    traced = traced_keys()
    for index in indices:
        free = traced - shared_keys(members[index])
        untraced = tuple(value for key, value in members[index].items() if key not in free)
        groups.setdefault(untraced, []).append(index)
    return list(groups.values())


def shard_numbers(members: Sequence[Settings], totals: Iterable[int]) -> Iterator[list[int]]:
    """For each number of shards, each member's shard.

    Shares cut across as few groups as they can, so that each job compiles few programs. A member that starts from
    another's weights goes wherever that one does.
    """
    roots: list[int] = []
    for index, parent in enumerate(map(parent_of, members)):
        roots.append(index if parent is None else roots[parent])
    sizes, twice_middles, before = collections.Counter(roots), {}, 0
    for index in itertools.chain.from_iterable(group(members, sizes)):
        twice_middles[index] = 2 * before + sizes[index] - 1
        before += sizes[index]
    for total in totals:
        yield [twice_middles[root] * total // (2 * len(members)) for root in roots]


def share(members: Sequence[Settings], shard: Shard) -> list[int]:
    """A shard's members."""
    (numbers,) = shard_numbers(members, [shard.total])
    return [index for index, number in enumerate(numbers) if number == shard.number]


def split_evenly(indices: Sequence[int], most: int) -> list[Sequence[int]]:
    """The fewest parts of at most `most`. All but the last are of one size, and so share a compiled program."""
    size = math.ceil(len(indices) / math.ceil(len(indices) / most))
    return [indices[start : start + size] for start in range(0, len(indices), size)]
