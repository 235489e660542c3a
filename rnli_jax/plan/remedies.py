"""Finds one config change that makes all oversized members fit in memory, and checks it by compiling."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rnli_jax.parallel.capacity import MB
from rnli_jax.plan.machine import Hardware
from rnli_jax.plan.planner import Planner
from rnli_jax.training.block import Block
from rnli_jax.util.settings import Settings

_COMPILED_VALUES = 2  # of each key
_SHORTEST_LIMIT = 32  # tokens: a lower limit would cut ordinary sentences

_Groups = Sequence[Sequence[Settings]]


class Remedy(NamedTuple):
    key: str
    value: int
    bytes_per_device: int


def _halvings(value: int, least: int = 1) -> Iterator[int]:
    while (value := value // 2) >= least:
        yield value


def _candidates(blocks: Sequence[Block], machine: Hardware) -> Iterator[tuple[str, Iterator[int]]]:
    """Each key to try, with falling values. Keys that do not affect the results come first."""

    def most(key: str) -> int:
        return max(block.settings[key] for block in blocks)

    if any(len(block.members) > 1 for block in blocks):
        room = min(machine.room(most("mesh.memory_mb")), 2 * machine.room())
        yield "mesh.memory_mb", _halvings(room // MB)
    for key in ("mesh.data", "mesh.grid"):
        yield key, iter([0] if most(key) else [])
    yield "train.batch_size", _halvings(max(block.batch_size for block in blocks))
    sides = (side for block in blocks for side in (block.train.premises, block.train.hypotheses))
    yield "model.max_length", _halvings(max(int(side.lengths.max()) for side in sides), _SHORTEST_LIMIT)
    yield "model.hidden", _halvings(most("model.hidden"))


def find_remedy(groups: _Groups, planner: Planner) -> Remedy | None:
    """None if no single setting is enough. A member whose own value is lower keeps it."""

    def lowered(key: str, value: int) -> _Groups:
        return [[{**each, key: min(each[key] or value, value)} for each in group] for group in groups]

    for key, values in _candidates([planner.blocks(group)[0] for group in groups], planner.machine):
        if (value := _highest_fit(list(values), functools.partial(lowered, key), planner)) is not None:
            blocks = (block for group in lowered(key, value) for block in planner.blocks(group))
            return Remedy(key, value, max(planner.memory_use(block).total for block in blocks))
    return None


def _highest_fit(values: Sequence[int], groups_with: Callable[[int], _Groups], planner: Planner) -> int | None:
    """The largest of the falling `values` that fits. Shapes overstate memory, so it searches up from where they fit."""

    def fits(value: int) -> bool:
        return all(planner.fits(block) for group in groups_with(value) for block in planner.blocks(group))

    likely = (value for value in values if all(_seems_to_fit(group, planner) for group in groups_with(value)))
    if (found := next(filter(fits, itertools.islice(likely, _COMPILED_VALUES)), None)) is None:
        return None
    return max(itertools.takewhile(fits, reversed(values[: values.index(found) + 1])))


def _seems_to_fit(group: Sequence[Settings], planner: Planner) -> bool:
    """An estimate from array shapes, which saves compiling hopeless candidates."""
    profile, machine = planner.profile(group[0]), planner.machine
    blocks = profile.blocks(group, machine)
    return all(profile.footprint.on_each_device(len(block.members), block.layout) <= machine.memory for block in blocks)
