"""Which job trains each member, and with which others. It depends only on the sweep, so jobs need not talk."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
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


def shard_numbers(
    members: Sequence[Settings], totals: Iterable[int], grown_at: Sequence[int] = ()
) -> Iterator[list[int]]:
    """For each number of shards, each member's shard.

    Shares cut across as few groups as they can, so that each job compiles few programs. A member that starts from
    another's weights goes wherever that one does. Each addition to a sweep is shared out on its own, so that every job
    gets some of it, and no member passes from a job that is still running to another.
    """
    roots: list[int] = []
    for index, parent in enumerate(map(parent_of, members)):
        roots.append(index if parent is None else roots[parent])
    middles: dict[int, Fraction] = {}
    for start, end in itertools.pairwise([0, *grown_at, len(members)]):
        sizes, before = collections.Counter(root for root in roots[start:end] if root >= start), 0
        whole = sizes.total()
        for index in itertools.chain.from_iterable(group(members, sizes)):
            middles[index] = Fraction(2 * before + sizes[index] - 1, 2 * whole)
            before += sizes[index]
    for total in totals:
        yield [middles[root].numerator * total // middles[root].denominator for root in roots]


def share(members: Sequence[Settings], shard: Shard, grown_at: Sequence[int] = ()) -> list[int]:
    """A shard's members."""
    (numbers,) = shard_numbers(members, [shard.total], grown_at)
    return [index for index, number in enumerate(numbers) if number == shard.number]


def split_evenly(indices: Sequence[int], most: int) -> list[Sequence[int]]:
    """The fewest parts of at most `most`. All but the last are of one size, and so share a compiled program."""
    size = math.ceil(len(indices) / math.ceil(len(indices) / most))
    return [indices[start : start + size] for start in range(0, len(indices), size)]
