"""The GPUs that a plan can target, with the specifications that XLA's compiler needs. Imports no JAX."""

import re
from typing import NamedTuple

from rnli_jax.util.errors import UserError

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
