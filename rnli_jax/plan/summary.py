"""Builds the plan that `rnli plan --json` prints. Its keys are a public interface, listed in docs/plan.md."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

from rnli_jax.config.components import traced_keys
from rnli_jax.config.sweeps import telling_keys
from rnli_jax.plan import slices, timing
from rnli_jax.plan.machine import Hardware
from rnli_jax.plan.planner import Planner
from rnli_jax.plan.remedies import find_remedy
from rnli_jax.plan.sweep_plan import SweepPlan
from rnli_jax.runs import checkpoints
from rnli_jax.training.block import Block
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings

Json = dict[str, Any]

_FORMAT = 1


def summarize(planned: SweepPlan, machine: Hardware, shards: int = 1) -> Json:
    members, planner = planned.members, Planner(machine, planned.inherited)
    _check_meshes(members, machine)
    (assignment,) = slices.assign_shards(members, [shards])
    blocks = _blocks(planned, assignment, planner)

    seconds, idle = collections.Counter[int](), collections.Counter[int]()
    for block in blocks:
        seconds[block["shard"]] += block["estimated_seconds"]
        idle[block["shard"]] = max(idle[block["shard"]], block["idle_devices"])
    devices = len(machine.devices)
    cost = (max(seconds.values()), devices * seconds.total(), idle.total() + devices * (shards - len(assignment)))
    fits, advice = all(block["fits"] for block in blocks), None
    if machine.topology and fits:
        advice = slices.better_option(members, planner, slices.SliceOption(machine.topology, shards, *cost))
    assumed = (line for settings in members for line in planner.profile(settings).assumptions)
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
        "assumptions": [*dict.fromkeys([*planned.assumptions, *assumed]), *timing.assumptions(machine)],
    }


def _blocks(planned: SweepPlan, assignment: slices.Assignment, planner: Planner) -> list[Json]:
    traced = traced_keys()
    telling = telling_keys(planned.members, (key for key in planned.swept if key not in traced))
    blocks, too_large = [], []
    for shard, groups in assignment.items():
        for group in groups:
            own, indices = [planned.members[index] for index in group], iter(group)
            parts, settings = planner.blocks(own), {key: own[0][key] for key in telling}
            for part in parts:
                place = {"shard": shard, "indices": list(itertools.islice(indices, len(part.members)))}
                blocks.append({**place, "settings": settings, **_describe(part, planner)})
            too_large += [] if all(map(planner.fits, parts)) else [own]
    found = find_remedy(too_large, planner) if too_large else None
    remedy = found and {**found._asdict(), "swept": found.key in planned.swept}
    return [{**block, "remedy": None if block["fits"] else remedy} for block in blocks]


def _check_meshes(members: Sequence[Settings], machine: Hardware) -> None:
    for grid, data in {(settings["mesh.grid"], settings["mesh.data"]) for settings in members}:
        if (needed := max(grid, 1) * max(data, 1)) > len(machine.devices):
            raise UserError(
                f"mesh.grid={grid} and mesh.data={data} need {needed} devices, but the plan is for "
                f"{len(machine.devices)} ({machine.name})."
            )


def _cost(seconds: float, device_seconds: float, idle_devices: int) -> Json:
    return {"idle_devices": idle_devices, "estimated_seconds": seconds, "estimated_device_seconds": device_seconds}


def _describe(block: Block, planner: Planner) -> Json:
    profile, use = planner.profile(block.settings), planner.memory_use(block)
    layout, members = block.layout, len(block.members)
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
        "compiles": not use.compile_failed,
        "bytes_per_device": use.total,
        "step_bytes_per_device": use.step,
        # The padding along `grid` is saved too.
        "checkpoint_bytes": checkpoints.KEPT * layout.grid * local * profile.footprint.saved,
        "operations_per_step": profile.step_cost.operations_of(members),
        "steps": profile.sample.planned_steps,
        "estimated_seconds": profile.seconds(block, planner.machine),
    }
