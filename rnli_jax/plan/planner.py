"""Cuts groups of members into blocks as training would, and works out what each block takes."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence

import jax

from rnli_jax.config.keys import TRACED
from rnli_jax.experiment import memory
from rnli_jax.plan.compiling import Compiled, compile_step
from rnli_jax.plan.machine import Machine
from rnli_jax.plan.stand_ins import stand_in
from rnli_jax.plan.timing import Effort
from rnli_jax.training.block import Block
from rnli_jax.util import console
from rnli_jax.util.settings import Settings


@dataclasses.dataclass(frozen=True, eq=False)
class Kind:
    """What holds for any block of members that differ only in traced settings. `sample` is a block of one."""

    sample: Block
    assumptions: Sequence[str]

    @functools.cached_property
    def footprint(self) -> memory.Footprint:
        return memory.Footprint.of(self.sample)

    @functools.cached_property
    def effort(self) -> Effort:
        return Effort.of(self.sample)

    def blocks(
        self,
        members: Sequence[Settings],
        machine: Machine,
        compile_one: Callable[[Block], int | None] = lambda block: None,
    ) -> list[Block]:
        """With no `compile_one`, it goes by shapes alone."""
        whole = dataclasses.replace(self.sample, members=members, devices=machine.devices)
        return memory.arrange(whole, self.footprint, machine.room(whole.settings["mesh.memory_mb"]), compile_one).blocks

    def seconds(self, block: Block, machine: Machine) -> float:
        return self.sample.planned_steps * self.effort.step_seconds(block, machine)


@dataclasses.dataclass(frozen=True)
class Need:
    """Bytes on each device: for the step, its arguments included, and for what is kept outside it."""

    step: int
    outside: int
    refused: bool

    @property
    def total(self) -> int:
        return self.step + self.outside


class Planner:
    def __init__(self, machine: Machine, inherited: Mapping[str, int] | None = None) -> None:
        """`inherited` is a `Lineup`'s."""
        self.machine, self._inherited = machine, inherited or {}
        self._kinds: dict[Hashable, Kind] = {}
        self._compiled: dict[Hashable, Compiled] = {}
        self._programs: dict[Hashable, Hashable] = {}

    @property
    def compilations(self) -> int:
        return len(self._compiled)

    def kind(self, settings: Settings) -> Kind:
        key = tuple(value for name, value in settings.items() if name not in TRACED)
        if key not in self._kinds:
            train, classes, assumptions = stand_in(settings, self._inherited.get(settings["train.init_from"], 0))
            self._kinds[key] = Kind(Block([settings], classes, train, self.machine.devices), assumptions)
        return self._kinds[key]

    def blocks(self, members: Sequence[Settings]) -> list[Block]:
        """Of one group."""
        return self.kind(members[0]).blocks(members, self.machine, lambda block: self._compile(block).working)

    def need(self, block: Block) -> Need:
        footprint, layout = self.kind(block.settings).footprint, block.layout
        local, compiled = layout.members_on_each(len(block.members)), self._compile(block)
        # A set that is being scored has a table of its own.
        outside = local * (footprint.held - footprint.state) + footprint.shared
        if compiled.working is not None:
            return Need(compiled.bytes or 0, outside, refused=False)
        estimated = footprint.on_each_device(len(block.members), layout, block.in_turn) - outside
        return Need(max(compiled.bytes or estimated, local * footprint.state), outside, refused=True)

    def fits(self, block: Block) -> bool:
        need = self.need(block)
        return not need.refused and need.total <= self.machine.memory

    def _compile(self, block: Block) -> Compiled:
        """Blocks with one learner, one layout and arguments of the same shapes have one program."""
        layout, local = block.layout, block.layout.members_on_each(len(block.members))
        mapped = (layout, local, block.in_turn or local == 1)
        alike = (block.train, block.learner, block.batch_size, block.settings["data.batching"], *mapped)
        if alike not in self._programs:
            shapes = tuple(leaf.shape for leaf in jax.tree.leaves((block.batcher.widest_batch(), block.train.table)))
            self._programs[alike] = (block.learner, *mapped, shapes)
        if (program := self._programs[alike]) not in self._compiled:
            names = f"{block.settings['model.name']} with {block.settings['method.name']}"
            console.note(f"compiling {names} for a mesh of {layout.grid} x {layout.data}, {local:,} on each device")
            self._compiled[program] = compile_step(block)
        return self._compiled[program]
