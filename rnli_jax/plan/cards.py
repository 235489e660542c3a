"""The GPUs that a plan can be made for, and what XLA's compiler needs to know of them. This needs no JAX."""

import re
from typing import NamedTuple

from rnli_jax.util.errors import UserError

_MOST_CARDS = 1024


class Card(NamedTuple):
    """NVIDIA's published figures for the SXM model with 80 GB.

    Attributes:
        memory: Bytes, as the driver reports them.
        operations: A second, in dense bfloat16.
        bandwidth: Bytes a second, to and from its memory.
        capability: Its major compute capability.
        shared_memory: The KiB of each core.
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


CARDS = {
    "a100": Card("NVIDIA A100-SXM4-80GB", 84_987_740_160, 312e12, 2039e9, 8, 108, 64, 1.41, 40, 164),
    "h100": Card("NVIDIA H100 80GB HBM3", 84_942_979_072, 989e12, 3352e9, 9, 132, 128, 1.98, 50, 228),
}


class Cards(NamedTuple):
    """Some GPUs of one kind, as one job has them."""

    kind: str
    devices: int

    @classmethod
    def parse(cls, text: str) -> "Cards | None":
        """From `KIND[:COUNT]`, or None if the text does not start with a GPU's name.

        Example:
            >>> str(Cards.parse("H100")), str(Cards.parse("a100:8")), Cards.parse("v5e:2x2")
            ('h100:1', 'a100:8', None)
        """
        kind, colon, count = text.strip().lower().partition(":")
        if kind not in CARDS:
            return None
        if colon and not (re.fullmatch("[0-9]{1,4}", count) and 1 <= int(count) <= _MOST_CARDS):
            raise UserError(f"--topology takes {kind} or {kind}:N, for 1 to {_MOST_CARDS:,} GPUs, not {text!r}.")
        return cls(kind, int(count or 1))

    @property
    def card(self) -> Card:
        return CARDS[self.kind]

    def and_smaller(self) -> list["Cards"]:
        return [*(Cards(self.kind, 1 << power) for power in range((self.devices - 1).bit_length())), self]

    def __str__(self) -> str:
        return f"{self.kind}:{self.devices}"
