"""Assigns a sweep's members to shards, and searches for the most efficient number and size of slices."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rnli_jax.experiment import planning
from rnli_jax.plan.chips import GpuTopology, Topology
from rnli_jax.plan.machine import Hardware
from rnli_jax.plan.planner import GroupProfile, Planner
from rnli_jax.reporting.grouping import group_by
from rnli_jax.util.settings import Settings

_MOST_SHARDS = 64
# Advice must cut the product of the time and the cost by this much, since both are only estimates.
_ADVICE_THRESHOLD = 0.8

# The groups of members in each non-empty shard.
Assignment = Mapping[int, Sequence[Sequence[int]]]


class SliceOption(NamedTuple):
    """One slice per shard, with the estimated cost. Each slice is paid for until its own shard is done."""

    topology: Topology | GpuTopology
    shards: int
    seconds: float
    device_seconds: float
    idle_devices: int

    @property
    def time_times_cost(self) -> float:
        return self.seconds * self.device_seconds


def assign_shards(members: Sequence[Settings], totals: Sequence[int]) -> Iterator[Assignment]:
    """The assignment that training would make for each number of shards in `totals`."""
    indices = range(len(members))
    group_of = {index: group[0] for group in planning.group(members, indices) for index in group}
    for numbers in planning.shard_numbers(members, totals):
        shares = group_by(indices, numbers.__getitem__)
        yield {number: list(group_by(shares[number], group_of.__getitem__).values()) for number in sorted(shares)}


def better_option(members: Sequence[Settings], planner: Planner, asked: SliceOption) -> SliceOption | None:
    """The option that minimizes time x cost, on the same chip and with no more devices in all. Compiles nothing."""
    budget, profiles = asked.shards * asked.topology.devices, list(map(planner.profile, members))
    group_cost = functools.cache(functools.partial(_seconds_and_idle, planner.machine))

    def priced(topology: Topology | GpuTopology, assignment: Assignment) -> SliceOption | None:
        seconds, idle, devices = [], 0, topology.devices
        for groups in assignment.values():
            costs = [cost for group in groups if (cost := group_cost(profiles[group[0]], len(group), devices))]
            if len(costs) < len(groups):
                return None
            seconds.append(sum(cost[0] for cost in costs))
            idle += max(cost[1] for cost in costs)
        return SliceOption(topology, len(assignment), max(seconds), sum(seconds) * devices, idle)

    totals = range(1, min(len(members), budget, _MOST_SHARDS) + 1)
    options = [
        option
        for total, assignment in zip(totals, assign_shards(members, totals), strict=True)
        for topology in asked.topology.sizes_up_to()
        if len(assignment) == total and total * topology.devices <= budget and (option := priced(topology, assignment))
    ]
    best = min(options, key=lambda option: option.time_times_cost, default=asked)
    return best if best.time_times_cost < _ADVICE_THRESHOLD * asked.time_times_cost else None


def _seconds_and_idle(machine: Hardware, profile: GroupProfile, count: int, devices: int) -> tuple[float, int] | None:
    """The time and idle devices of `count` members on `devices` devices, or None if they cannot run there."""
    settings = profile.sample.settings
    if max(settings["mesh.grid"], 1) * max(settings["mesh.data"], 1) > devices:
        return None
    blocks = profile.blocks([settings] * count, dataclasses.replace(machine, devices=machine.devices[:devices]))
    if profile.footprint.on_each_device(len(blocks[0].members), blocks[0].layout) > machine.room():
        return None
    idle = max(block.layout.idle_devices(len(block.members), block.batch_size) for block in blocks)
    return sum(profile.seconds(block, machine) for block in blocks), idle
