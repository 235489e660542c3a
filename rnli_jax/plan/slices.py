"""Deals a sweep out to shards, and looks for the slices that would waste least on it."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rnli_jax.experiment import planning
from rnli_jax.plan.cards import Cards
from rnli_jax.plan.chips import Topology
from rnli_jax.plan.planner import Kind, Planner
from rnli_jax.util.settings import Settings

_MOST_SHARDS = 64
# Advice must cut the product of the time and the cost by this much, since both are only estimates.
_WORTH_SAYING = 0.8

# For each shard that has members, its groups.
Shares = Mapping[int, Sequence[Sequence[int]]]


class Rental(NamedTuple):
    """Slices, one for each shard. Each is paid for until its own shard is done."""

    topology: Topology | Cards
    shards: int
    seconds: float
    device_seconds: float
    idle_devices: int

    @property
    def burden(self) -> float:
        return self.seconds * self.device_seconds


def deal(members: Sequence[Settings], totals: Sequence[int]) -> Iterator[Shares]:
    """For each number of shards, who would train what."""
    groups = planning.group(members, range(len(members)))
    for numbers in planning.shard_numbers(members, totals):
        shares: dict[int, dict[int, list[int]]] = collections.defaultdict(lambda: collections.defaultdict(list))
        for group in groups:
            for index in group:
                shares[numbers[index]][group[0]].append(index)
        yield {number: sorted(share.values()) for number, share in sorted(shares.items())}


def better_rental(members: Sequence[Settings], planner: Planner, asked: Rental) -> Rental | None:
    """The slices of the same chip, with no more devices in all, that give the least time multiplied by cost."""
    budget, pricer = asked.shards * asked.topology.devices, _Pricer(members, planner)
    totals = range(1, min(len(members), budget, _MOST_SHARDS) + 1)
    rentals = [
        rental
        for total, shares in zip(totals, deal(members, totals), strict=True)
        for topology in asked.topology.and_smaller()
        if len(shares) == total and total * topology.devices <= budget and (rental := pricer.rental(topology, shares))
    ]
    best = min(rentals, key=lambda rental: rental.burden, default=asked)
    return best if best.burden < _WORTH_SAYING * asked.burden else None


class _Pricer:
    """Goes by shapes alone, and compiles nothing."""

    def __init__(self, members: Sequence[Settings], planner: Planner) -> None:
        self._members, self._machine, self._kinds = members, planner.machine, list(map(planner.kind, members))
        self._known: dict[tuple[Kind, int, int], tuple[float, int] | None] = {}

    def rental(self, topology: Topology | Cards, shares: Shares) -> Rental | None:
        """None if some block could not run there."""
        seconds, idle = [], 0
        for groups in shares.values():
            costs = [cost for group in groups if (cost := self._cost(group, topology.devices))]
            if len(costs) < len(groups):
                return None
            seconds.append(sum(cost[0] for cost in costs))
            idle += max(cost[1] for cost in costs)
        return Rental(topology, len(shares), max(seconds), sum(seconds) * topology.devices, idle)

    def _cost(self, group: Sequence[int], devices: int) -> tuple[float, int] | None:
        key = (self._kinds[group[0]], len(group), devices)
        if key not in self._known:
            self._known[key] = self._seconds_and_idle(*key)
        return self._known[key]

    def _seconds_and_idle(self, kind: Kind, count: int, devices: int) -> tuple[float, int] | None:
        settings, machine = kind.sample.settings, self._machine
        if max(settings["mesh.grid"], 1) * max(settings["mesh.data"], 1) > devices:
            return None
        blocks = kind.blocks([settings] * count, dataclasses.replace(machine, devices=machine.devices[:devices]))
        if kind.footprint.on_each_device(len(blocks[0].members), blocks[0].layout) > machine.room():
            return None
        idle = max(block.layout.idle_devices(len(block.members), block.batch_size) for block in blocks)
        return sum(kind.seconds(block, machine) for block in blocks), idle
