"""A TPU slice for the parts of a plan that build no mesh, and so need no libtpu."""

from typing import NamedTuple

from rnli_jax.plan.chips import GIB
from rnli_jax.plan.machine import Hardware


class _Device(NamedTuple):
    id: int
    platform: str = "tpu"


def pretended(topology):
    chip, devices = topology.chip, list(map(_Device, range(topology.devices)))
    return Hardware(str(topology), devices, int(chip.memory * GIB), chip.operations, chip.bandwidth, topology)
