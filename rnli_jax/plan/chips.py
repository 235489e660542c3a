"""TPU chips and their slice topologies. Imports no JAX."""

import math
import re
from typing import NamedTuple

from rnli_jax.plan.gpus import GPUS
from rnli_jax.util.errors import UserError, suggest

Shape = tuple[int, ...]

GIB = 1 << 30
_SHAPES_2D = ((1, 1), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_SHAPES_V2 = ((2, 2), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_SHAPES_3D = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4), (4, 4, 4), (4, 4, 8), (4, 8, 8), (8, 8, 8), (8, 8, 16))
_POD = ((8, 16, 16), (16, 16, 16))
_CUBE = 4


class Chip(NamedTuple):
    """The rates are Google's published peaks for a whole chip.

    Attributes:
        memory: The GiB of each device that XLA's compiler lets a program use.
        operations: Peak FLOP/s in bfloat16.
        bandwidth: Memory bandwidth, in bytes/s.
        cores: TensorCores per chip, which gcloud's names count. JAX sees the two of a v4 or a v5p as one device.
    """

    memory: float
    operations: float
    bandwidth: float
    shapes: tuple[Shape, ...]
    cores: int = 1
    devices: int = 1


CHIPS = {
    "v2": Chip(7.48, 46e12, 700e9, _SHAPES_V2, cores=2, devices=2),
    "v3": Chip(15.48, 123e12, 900e9, (*_SHAPES_V2, (16, 32), (32, 32)), cores=2, devices=2),
    "v4": Chip(30.75, 275e12, 1200e9, (*_SHAPES_3D, *_POD), cores=2),
    "v5e": Chip(15.75, 197e12, 819e9, _SHAPES_2D),
    "v5p": Chip(95.74, 459e12, 2765e9, (*_SHAPES_3D, *_POD, (16, 16, 24)), cores=2),
    "v6e": Chip(31.25, 918e12, 1640e9, _SHAPES_2D),
    "tpu7x": Chip(94.74, 2307e12, 7380e9, (*_SHAPES_3D, *_POD, (16, 24, 24)), cores=2, devices=2),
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
                f"{' or '.join(f'{kind}:8' for kind in GPUS)}, not {text!r}."
            )
        generation = _OTHER_NAMES.get(found[1], found[1])
        if generation not in CHIPS:
            raise UserError(f"--topology: there is no TPU or GPU called {found[1]}. {suggest(found[1], CHIPS | GPUS)}")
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
        """Whether the slice is made of whole 4x4x4 cubes, so that its links wrap around."""
        return _is_whole_cubes(self.shape, self.chip)

    def sizes_up_to(self) -> list["Topology"]:
        usual = (Topology(self.generation, shape) for shape in self.chip.shapes)
        return [*(each for each in usual if each.devices < self.devices), self]

    def __str__(self) -> str:
        return f"{self.generation}:{'x'.join(map(str, self.shape))}"


def _is_whole_cubes(shape: Shape, chip: Chip) -> bool:
    """A three-dimensional pod can be sliced into any box of whole cubes."""
    pod = chip.shapes[-1]
    return len(shape) == len(pod) == 3 and not any(n % _CUBE for n in shape) and 0 < math.prod(shape) <= math.prod(pod)
