"""Splits groups of members into blocks as training would, and works out each block's memory and time."""

import dataclasses
import functools
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import jax

from rnli_jax.config.components import traced_keys
from rnli_jax.evaluation.dry_run import check_plugins_trace
from rnli_jax.experiment import memory
from rnli_jax.plan import compilers
from rnli_jax.plan.machine import Hardware
from rnli_jax.plan.stand_ins import stand_in
from rnli_jax.plan.timing import StepCost
from rnli_jax.training.block import Block
from rnli_jax.training.cost import trace_step
from rnli_jax.util import console
from rnli_jax.util.settings import Settings
from rnli_jax.util.wording import counted

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


class Compiled(NamedTuple):
    """Bytes per device: the total, and the part for temporary arrays.

    If compilation ran out of memory, `working` is None and `bytes` is the size in the error message, if it has one.
    """

    bytes: int | None
    working: int | None


def _compile_step(block: Block) -> Compiled:
    """Compiles the real training step ahead of time, to measure the memory that it needs."""
    lowered = trace_step(block).lower()
    try:
        with compilers.silenced_stderr():
            sizes = lowered.compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return Compiled(_bytes_in_error(str(error)), None)
    assert sizes is not None
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return Compiled(held + sizes.temp_size_in_bytes + sizes.generated_code_size_in_bytes, sizes.temp_size_in_bytes)


def _bytes_in_error(message: str) -> int | None:
    """
    >>> _bytes_in_error("the total memory required for HLO temporaries (1.50G) exceeds available HBM (1.00G).")
    1610612736
    """
    found = re.search(r"(?:Used |temporaries \()([0-9.]+)([KMGT])", message)
    return int(float(found[1]) * _UNITS[found[2]]) if found else None


@dataclasses.dataclass(frozen=True, eq=False)
class GroupProfile:
    """The costs shared by members that differ only in traced settings. `sample` is a block with one of them."""

    sample: Block
    assumptions: Sequence[str]

    @functools.cached_property
    def footprint(self) -> memory.Footprint:
        return memory.Footprint.of(self.sample)

    @functools.cached_property
    def step_cost(self) -> StepCost:
        return StepCost.of(self.sample)

    def blocks(
        self,
        members: Sequence[Settings],
        machine: Hardware,
        compile_one: Callable[[Block], int | None] = lambda block: None,
    ) -> list[Block]:
        """The blocks that training would form. Without `compile_one`, memory is estimated from array shapes."""
        whole = dataclasses.replace(self.sample, members=members, devices=machine.devices)
        return memory.arrange(whole, self.footprint, machine.room(whole.settings["mesh.memory_mb"]), compile_one).blocks

    def seconds(self, block: Block, machine: Hardware) -> float:
        return self.sample.planned_steps * self.step_cost.step_seconds(block, machine)


@dataclasses.dataclass(frozen=True)
class MemoryUse:
    """Bytes per device: for the step and its arguments, and for arrays kept outside the step."""

    step: int
    outside: int
    compile_failed: bool

    @property
    def total(self) -> int:
        return self.step + self.outside


class Planner:
    def __init__(self, machine: Hardware, inherited: Mapping[str, int] | None = None) -> None:
        """`inherited` is a `SweepPlan`'s."""
        self.machine, self._inherited = machine, inherited or {}
        self._profiles: dict[Hashable, GroupProfile] = {}
        self._compiled: dict[Hashable, Compiled] = {}
        self._programs: dict[Hashable, Hashable] = {}

    @property
    def compilations(self) -> int:
        return len(self._compiled)

    def profile(self, settings: Settings) -> GroupProfile:
        traced = traced_keys()
        key = tuple(value for name, value in settings.items() if name not in traced)
        if key not in self._profiles:
            train, classes, assumptions = stand_in(settings, self._inherited.get(settings["train.init_from"], 0))
            check_plugins_trace(block := Block([settings], classes, train, self.machine.devices))
            if block.learner.method.fixed_logits:
                assumptions += ("the time leaves out the teachers and fixed bias models, which are fitted first",)
            self._profiles[key] = GroupProfile(block, assumptions)
        return self._profiles[key]

    def blocks(self, members: Sequence[Settings]) -> list[Block]:
        """The blocks of one group of members."""
        return self.profile(members[0]).blocks(members, self.machine, lambda block: self._compile(block).working)

    def memory_use(self, block: Block) -> MemoryUse:
        footprint, layout = self.profile(block.settings).footprint, block.layout
        local, compiled = layout.members_on_each(len(block.members)), self._compile(block)
        # A set that is being scored has a table of its own.
        outside = local * (footprint.held - footprint.state) + footprint.shared
        if compiled.working is not None:
            return MemoryUse(compiled.bytes or 0, outside, compile_failed=False)
        estimated = footprint.on_each_device(len(block.members), layout, block.in_turn) - outside
        return MemoryUse(max(compiled.bytes or estimated, local * footprint.state), outside, compile_failed=True)

    def fits(self, block: Block) -> bool:
        use = self.memory_use(block)
        return not use.compile_failed and use.total <= self.machine.memory

    def _compile(self, block: Block) -> Compiled:
        """Compiles once for all blocks with the same learner, layout and argument shapes."""
        layout, local = block.layout, block.layout.members_on_each(len(block.members))
        mapped = (layout, local, block.in_turn or local == 1)
        alike = (block.train, block.learner, block.batch_size, block.settings["data.batching"], *mapped)
        if alike not in self._programs:
            shapes = tuple(leaf.shape for leaf in jax.tree.leaves((block.batcher.widest_batch(), block.train.table)))
            self._programs[alike] = (block.learner, *mapped, shapes)
        if (program := self._programs[alike]) not in self._compiled:
            names = f"{block.settings['model.name']} with {block.settings['method.name']}"
            console.note(
                f"compiling {names} for a mesh of {layout.grid} x {layout.data}, {counted(local, 'member')} per device"
            )
            self._compiled[program] = _compile_step(block)
        return self._compiled[program]
