"""TPU chips and the slices that they come in. This needs no JAX."""

import math
import re
from typing import NamedTuple

from rnli_jax.plan.cards import CARDS
from rnli_jax.util.errors import UserError, suggest

Shape = tuple[int, ...]

GIB = 1 << 30
_FLAT = ((1, 1), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_OLD = ((2, 2), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_SOLID = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4), (4, 4, 4), (4, 4, 8), (4, 8, 8), (8, 8, 8), (8, 8, 16))
_POD = ((8, 16, 16), (16, 16, 16))
_CUBE = 4


class Chip(NamedTuple):
    """The rates are Google's published peaks for a whole chip.

    Attributes:
        memory: The GiB of each device that XLA's compiler lets a program use.
        operations: A second, in bfloat16.
        bandwidth: Bytes a second, to and from its memory.
        cores: What gcloud's names count. JAX sees the two of a v4 or a v5p as one device.
    """

    memory: float
    operations: float
    bandwidth: float
    shapes: tuple[Shape, ...]
    cores: int = 1
    devices: int = 1


CHIPS = {
    "v2": Chip(7.48, 46e12, 700e9, _OLD, cores=2, devices=2),
    "v3": Chip(15.48, 123e12, 900e9, (*_OLD, (16, 32), (32, 32)), cores=2, devices=2),
    "v4": Chip(30.75, 275e12, 1200e9, (*_SOLID, *_POD), cores=2),
    "v5e": Chip(15.75, 197e12, 819e9, _FLAT),
    "v5p": Chip(95.74, 459e12, 2765e9, (*_SOLID, *_POD, (16, 16, 24)), cores=2),
    "v6e": Chip(31.25, 918e12, 1640e9, _FLAT),
    "tpu7x": Chip(94.74, 2307e12, 7380e9, (*_SOLID, *_POD, (16, 24, 24)), cores=2, devices=2),
}
_OTHER_NAMES = {"v5litepod": "v5e", "v7x": "tpu7x"}


class Topology(NamedTuple):
    generation: str
    shape: Shape

    @classmethod
    def parse(cls, text: str) -> "Topology":
        """From `CHIP:SHAPE`, or from one of gcloud's accelerator types.

        Example:
            >>> str(Topology.parse("v5litepod-16")), str(Topology.parse("v4-8"))
            ('v5e:4x4', 'v4:2x2x1')
        """
        found = re.fullmatch(r"(\w+)(?::([0-9]{1,5}(?:x[0-9]{1,5})*)|-([0-9]{1,5}))", text.strip().lower())
        if not found:
            raise UserError(
                "--topology takes CHIP:SHAPE as in v5e:4x4, a name such as v5litepod-16, or GPUs as in "
                f"{' or '.join(f'{kind}:8' for kind in CARDS)}, not {text!r}."
            )
        generation = _OTHER_NAMES.get(found[1], found[1])
        if generation not in CHIPS:
            raise UserError(f"--topology: there is no TPU or GPU called {found[1]}. {suggest(found[1], CHIPS | CARDS)}")
        chip = CHIPS[generation]
        by_cores = {math.prod(shape) * chip.cores: shape for shape in chip.shapes}
        shape = tuple(map(int, found[2].split("x"))) if found[2] else by_cores.get(int(found[3]), ())
        if shape not in chip.shapes and not _is_whole_cubes(shape, chip):
            choices = (f"{cls(generation, each)} ({found[1]}-{cores})" for cores, each in by_cores.items())
            raise UserError(f"--topology: there is no slice {text}. Choose from: {', '.join(choices)}.")
        return cls(generation, shape)

    @property
    def chip(self) -> Chip:
        return CHIPS[self.generation]

    @property
    def devices(self) -> int:
        return math.prod(self.shape) * self.chip.devices

    @property
    def in_cubes(self) -> bool:
        """Whether its links wrap around."""
        return _is_whole_cubes(self.shape, self.chip)

    def and_smaller(self) -> list["Topology"]:
        usual = (Topology(self.generation, shape) for shape in self.chip.shapes)
        return [*(each for each in usual if each.devices < self.devices), self]

    def __str__(self) -> str:
        return f"{self.generation}:{'x'.join(map(str, self.shape))}"


def _is_whole_cubes(shape: Shape, chip: Chip) -> bool:
    """A three-dimensional pod can be cut into any box of these."""
    pod = chip.shapes[-1]
    return len(shape) == len(pod) == 3 and not any(n % _CUBE for n in shape) and 0 < math.prod(shape) <= math.prod(pod)
