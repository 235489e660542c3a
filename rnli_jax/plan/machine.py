"""The hardware that a plan targets: this machine, or a TPU slice or GPUs that need not be present."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import topologies

from rnli_jax.experiment.estimate import product_rate
from rnli_jax.parallel import capacity, runtime
from rnli_jax.parallel.mesh import describe_machine
from rnli_jax.plan import compilers
from rnli_jax.plan.chips import GIB, GpuTopology, Topology

_ON_ONE_HOST = ((1, 1), (2, 4))  # of a v5e or a v6e. Any other slice has four chips to a host.


@dataclasses.dataclass(frozen=True)
class Hardware:
    """`memory` (bytes), `operations` (FLOP/s) and `bandwidth` (bytes/s) are per device."""

    name: str
    devices: Sequence[Any]
    memory: int
    operations: float
    bandwidth: float
    topology: Topology | GpuTopology | None = None

    @property
    def platform(self) -> str:
        return self.devices[0].platform

    def room(self, memory_mb: int = 0) -> int:
        return capacity.room(memory_mb, self.memory, self.platform)


def described(topology: Topology | GpuTopology) -> Hardware:
    return _gpus(topology) if isinstance(topology, GpuTopology) else _slice(topology)


def _gpus(gpus: GpuTopology) -> Hardware:
    spec, layout = gpus.spec, f"1x1x{gpus.devices}"
    with compilers.silenced_stderr():
        found = topologies.get_topology_desc(platform="cuda", target_config=spec.target_config(), topology=layout)
    memory = int(runtime.GPU_SHARE * spec.memory)
    return Hardware(str(gpus), found.devices, memory, spec.operations, spec.bandwidth, gpus)


def _slice(topology: Topology) -> Hardware:
    chip, options = topology.chip, dict[str, Any]()
    if topology.shape in _ON_ONE_HOST:
        options["chips_per_host_bounds"] = (*topology.shape, 1)
    if chip.cores > chip.devices:
        options["chip_config_name"] = "megacore"
    if topology.in_cubes:
        options["wrap"] = (True, True, True)
    with compilers.silenced_stderr():
        devices = topologies.get_topology_desc(str(topology), "tpu", **options).devices
    rates = chip.operations / chip.devices, chip.bandwidth / chip.devices
    return Hardware(str(topology), devices, int(chip.memory * GIB), *rates, topology)


def local() -> Hardware:
    """This machine, with measured rates. CPU devices share the cores."""
    on_cpu = jax.default_backend() == "cpu"
    operations = product_rate() / jax.device_count() if on_cpu else product_rate(size=8192)
    return Hardware(describe_machine(), jax.devices(), capacity.device_memory(), operations, _bandwidth())


def _bandwidth(numbers: int = 1 << 25, repeats: int = 3) -> float:
    negate, values, seconds = jax.jit(jnp.negative, donate_argnums=0), jnp.zeros(numbers), []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        values = negate(values).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return 2 * values.nbytes / min(seconds)
