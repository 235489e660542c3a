"""The GPUs and TPUs that `--topology` can name, with the specifications that XLA's compiler needs. Imports no JAX."""

import math
import re
from typing import NamedTuple

from rnli_jax.util.errors import UserError, suggest

Shape = tuple[int, ...]

GIB = 1 << 30
_SHAPES_2D = ((1, 1), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_SHAPES_V2 = ((2, 2), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_SHAPES_3D = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4), (4, 4, 4), (4, 4, 8), (4, 8, 8), (8, 8, 8), (8, 8, 16))
_POD = ((8, 16, 16), (16, 16, 16))
_CUBE = 4
_MAX_GPUS = 1024


class GpuSpec(NamedTuple):
    """NVIDIA's published figures for the SXM model with 80 GB.

    Attributes:
        memory: Bytes, as the driver reports them.
        operations: Peak FLOP/s in dense bfloat16.
        bandwidth: Memory bandwidth, in bytes/s.
        capability: Its major compute capability.
        shared_memory: KiB per core.
    """

    name: str
    memory: int
    operations: float
    bandwidth: float
    capability: int
    cores: int
    lanes: int
    gigahertz: float
    cache_mib: int
    shared_memory: int

    def target_config(self) -> str:
        """As a `GpuTargetConfigProto` in text, with only the fields that every supported JAX knows."""
        fields = {
            "device_memory_size": self.memory,
            "memory_bandwidth": int(self.bandwidth),
            "core_count": self.cores,
            "fpus_per_core": self.lanes,
            "clock_rate_ghz": self.gigahertz,
            "l2_cache_size": self.cache_mib << 20,
            "shared_memory_per_core": self.shared_memory << 10,
            "shared_memory_per_block_optin": (self.shared_memory - 1) << 10,
            "shared_memory_per_block": 48 << 10,
            "threads_per_warp": 32,
            "threads_per_block_limit": 1024,
            "threads_per_core_limit": 2048,
            **{f"registers_per_{unit}_limit": 1 << 16 for unit in ("core", "block")},
            **{f"block_dim_limit_{axis}": (1 << bits) - 1 for axis, bits in zip("xyz", (31, 16, 16), strict=True)},
        }
        device = " ".join(f"{name}: {value}" for name, value in fields.items())
        return (
            f"gpu_device_info {{ {device} cuda_compute_capability {{ major: {self.capability} }} }} "
            f'platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 10 }} device_description_str: "{self.name}"'
        )


GPUS = {
    "a100": GpuSpec("NVIDIA A100-SXM4-80GB", 84_987_740_160, 312e12, 2039e9, 8, 108, 64, 1.41, 40, 164),
    "h100": GpuSpec("NVIDIA H100 80GB HBM3", 84_942_979_072, 989e12, 3352e9, 9, 132, 128, 1.98, 50, 228),
}


class GpuTopology(NamedTuple):
    """The number and kind of one job's GPUs."""

    kind: str
    devices: int

    @classmethod
    def parse(cls, text: str) -> "GpuTopology | None":
        """From `KIND[:COUNT]`, or None if the text does not start with a GPU's name.

        Example:
            >>> str(GpuTopology.parse("H100")), str(GpuTopology.parse("a100:8")), GpuTopology.parse("v5e:2x2")
            ('h100:1', 'a100:8', None)
        """
        kind, colon, count = text.strip().lower().partition(":")
        if kind not in GPUS:
            return None
        if colon and not (re.fullmatch("[0-9]{1,4}", count) and 1 <= int(count) <= _MAX_GPUS):
            raise UserError(f"--topology takes {kind} or {kind}:N, for 1 to {_MAX_GPUS:,} GPUs, not {text!r}.")
        return cls(kind, int(count or 1))

    @property
    def spec(self) -> GpuSpec:
        return GPUS[self.kind]

    def sizes_up_to(self) -> list["GpuTopology"]:
        return [*(GpuTopology(self.kind, 1 << power) for power in range((self.devices - 1).bit_length())), self]

    def __str__(self) -> str:
        return f"{self.kind}:{self.devices}"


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
