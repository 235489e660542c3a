"""A whole plan, as `rnli plan --json` prints it. docs/plan.md lists the keys, which are promised to stay."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

from rnli_jax.config.keys import TRACED
from rnli_jax.config.sweeps import telling_keys
from rnli_jax.plan import slices, timing
from rnli_jax.plan.lineup import Lineup
from rnli_jax.plan.machine import Machine
from rnli_jax.plan.planner import Planner
from rnli_jax.plan.remedies import find_remedy
from rnli_jax.runs import checkpoints
from rnli_jax.training.block import Block
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings

Facts = dict[str, Any]

_FORMAT = 1


def summarize(lineup: Lineup, machine: Machine, shards: int = 1) -> Facts:
    members, planner = lineup.members, Planner(machine, lineup.inherited)
    _check_meshes(members, machine)
    (shares,) = slices.deal(members, [shards])
    blocks = _blocks(lineup, shares, planner)

    seconds, idle = collections.Counter[int](), collections.Counter[int]()
    for block in blocks:
        seconds[block["shard"]] += block["estimated_seconds"]
        idle[block["shard"]] = max(idle[block["shard"]], block["idle_devices"])
    devices = len(machine.devices)
    cost = (max(seconds.values()), devices * seconds.total(), idle.total() + devices * (shards - len(shares)))
    fits, advice = all(block["fits"] for block in blocks), None
    if machine.topology and fits:
        advice = slices.better_rental(members, planner, slices.Rental(machine.topology, shards, *cost))
    assumed = (line for settings in members for line in planner.kind(settings).assumptions)
    return {
        "format": _FORMAT,
        "machine": machine.name,
        "devices": devices,
        "shards": shards,
        "members": len(members),
        "fits": fits,
        "bytes_per_device": max(block["bytes_per_device"] for block in blocks),
        "capacity_per_device": machine.memory,
        "checkpoint_bytes": sum(block["checkpoint_bytes"] for block in blocks),
        **_cost(*cost),
        "advice": advice and {"topology": str(advice.topology), "shards": advice.shards, **_cost(*advice[2:])},
        "compilations": planner.compilations,
        "blocks": blocks,
        "assumptions": [*dict.fromkeys([*lineup.assumptions, *assumed]), *timing.assumptions(machine)],
    }


def _blocks(lineup: Lineup, shares: slices.Shares, planner: Planner) -> list[Facts]:
    telling = telling_keys(lineup.members, (key for key in lineup.swept if key not in TRACED))
    blocks, too_large = [], []
    for shard, groups in shares.items():
        for group in groups:
            own, indices = [lineup.members[index] for index in group], iter(group)
            parts, settings = planner.blocks(own), {key: own[0][key] for key in telling}
            for part in parts:
                place = {"shard": shard, "indices": list(itertools.islice(indices, len(part.members)))}
                blocks.append({**place, "settings": settings, **_describe(part, planner)})
            too_large += [] if all(map(planner.fits, parts)) else [own]
    found = find_remedy(too_large, planner) if too_large else None
    remedy = found and {**found._asdict(), "swept": found.key in lineup.swept}
    return [{**block, "remedy": None if block["fits"] else remedy} for block in blocks]


def _check_meshes(members: Sequence[Settings], machine: Machine) -> None:
    for grid, data in {(settings["mesh.grid"], settings["mesh.data"]) for settings in members}:
        if (needed := max(grid, 1) * max(data, 1)) > len(machine.devices):
            raise UserError(
                f"mesh.grid={grid} and mesh.data={data} need {needed} devices, but the plan is for "
                f"{len(machine.devices)} ({machine.name})."
            )


def _cost(seconds: float, device_seconds: float, idle_devices: int) -> Facts:
    return {"idle_devices": idle_devices, "estimated_seconds": seconds, "estimated_device_seconds": device_seconds}


def _describe(block: Block, planner: Planner) -> Facts:
    kind, need, layout, members = planner.kind(block.settings), planner.need(block), block.layout, len(block.members)
    local = layout.members_on_each(members)
    return {
        "model": block.settings["model.name"],
        "method": block.settings["method.name"],
        "members": members,
        "mesh": {"grid": layout.grid, "data": layout.data},
        "members_per_device": local,
        "in_turn": block.in_turn and local > 1,
        "precision": block.precision,
        "idle_devices": layout.idle_devices(members, block.batch_size),
        "fits": planner.fits(block),
        "compiles": not need.refused,
        "bytes_per_device": need.total,
        "step_bytes_per_device": need.step,
        # The padding along `grid` is saved too.
        "checkpoint_bytes": checkpoints.KEPT * layout.grid * local * kind.footprint.saved,
        "operations_per_step": members * kind.effort.operations,
        "steps": kind.sample.planned_steps,
        "estimated_seconds": kind.seconds(block, planner.machine),
    }
