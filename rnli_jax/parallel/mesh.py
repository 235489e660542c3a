"""The `grid` x `data` device mesh. Members are spread along `grid`, and a batch's rows along `data`."""

import dataclasses
import functools
import math
import os
import platform
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import mesh_utils, multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rnli_jax.data.batching import Batch, Tokens
from rnli_jax.data.shapes import round_up
from rnli_jax.util.errors import UserError

Tree = TypeVar("Tree")


def mesh_shape(devices: int, members: int, grid: int = 0, data: int = 0, accelerated: bool = False) -> tuple[int, int]:
    """The devices along each axis, choosing those given as zero.

    Members need no communication, so by default `grid` is long. On CPUs it is as long as it can be without filling
    more than an eighth of its places with padding. An accelerator gains little from a thinner slice of a batch, since
    it must still read every weight and then sum the gradients, so there each device gets as few members as it can.
    """
    if max(grid, 1) * max(data, 1) > devices:
        raise UserError(
            f"mesh.grid={grid} and mesh.data={data} need {max(grid, 1) * max(data, 1)} devices, but JAX sees {devices}."
        )
    divisors = [size for size in range(1, devices + 1) if devices % size == 0]
    if not grid and data:
        grid = min(members, devices // data)
    elif not grid and accelerated:
        grid = min(divisors, key=lambda size: math.ceil(members / size))
    elif not grid:
        grid = max(size for size in divisors if 8 * members >= 7 * round_up(members, size))
    return grid, data or devices // grid


def describe_machine() -> str:
    if jax.default_backend() == "cpu":
        return f"{os.cpu_count()} CPU cores ({platform.machine()})"
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where each kind of array lives on a mesh of the first `grid * data` devices."""

    grid: int
    data: int
    devices: tuple[Any, ...]

    @classmethod
    def choose(cls, members: int, grid: int = 0, data: int = 0, devices: Sequence[Any] | None = None) -> "Layout":
        """On the given devices, which need only be described and not attached, or else on all that JAX sees."""
        devices = tuple(devices or jax.devices())
        return cls(*mesh_shape(len(devices), members, grid, data, devices[0].platform != "cpu"), devices)

    @functools.cached_property
    def mesh(self) -> Mesh:
        shape, used = (self.grid, self.data), self.devices[: self.grid * self.data]
        if {device.process_index for device in used} != {device.process_index for device in self.devices}:
            raise UserError(f"A mesh of {self.grid} x {self.data} leaves some process with no device to run on.")
        if used == self.devices and self.platform == "tpu":
            return Mesh(mesh_utils.create_device_mesh(shape, used, allow_split_physical_axes=True), ("grid", "data"))
        return Mesh(np.reshape(used, shape), ("grid", "data"))

    @property
    def platform(self) -> str:
        return self.devices[0].platform

    @property
    def is_accelerated(self) -> bool:
        return self.platform != "cpu"

    def members_on_each(self, members: int) -> int:
        return math.ceil(members / self.grid)

    def share_of_rows(self, batch_size: int) -> float:
        """How much of a batch each device works on."""
        return math.ceil(batch_size / self.data) / batch_size

    def _places_in_use(self, members: int, batch_size: int) -> tuple[int, int]:
        rows_on_each = math.ceil(batch_size / self.data)
        return math.ceil(members / self.members_on_each(members)), math.ceil(batch_size / rows_on_each)

    def idle_devices(self, members: int, batch_size: int) -> int:
        """How many devices are outside the mesh, or have nothing but padding to work on."""
        return len(self.devices) - math.prod(self._places_in_use(members, batch_size))

    def describe_waste(self, members: int, batch_size: int) -> str | None:
        """Says how many devices would be idle, and why."""
        filled, fed = self._places_in_use(members, batch_size)
        idle, visible = self.idle_devices(members, batch_size), len(self.devices)
        causes = {
            f"mesh.grid x mesh.data is only {self.grid} x {self.data}": self.grid * self.data < visible,
            f"the block's members fill {filled} of the {self.grid} places along grid": filled < self.grid,
            f"a batch of {batch_size} fills {fed} of the {self.data} places along data": fed < self.data,
        }
        why = "; ".join(cause for cause, holds in causes.items() if holds)
        return f"{idle} of {visible} devices will sit idle: {why}." if idle else None

    def along(self, *axes: str | None) -> NamedSharding:
        """Splits an array's leading axes over the named mesh axes. With none, every device has it all."""
        return NamedSharding(self.mesh, PartitionSpec(*axes))

    def of_tokens(self, *leading: None) -> Tokens:
        """The shardings of `Tokens`, given a None for each axis that comes before the batch axis."""
        whole, rows = self.along(), self.along(*leading, "data")
        return Tokens(words=whole, word_count=whole, positions=rows, lengths=rows, longest=whole)

    def of_batch(self, random_premises: bool, *leading: None) -> Batch:
        tokens, rows = self.of_tokens(*leading), self.along(*leading, "data")
        return Batch(tokens, tokens, rows, rows, tokens if random_premises else None, rows)

    def put_tokens(self, tokens: Tokens) -> Tokens:
        return put(tokens.static() if self.is_accelerated else tokens, self.of_tokens())

    def describe_members(self, tree: Any) -> Any:
        """The shapes and shardings that `put_members` would give, with no arrays behind them."""

        def describe(leaf: Any) -> jax.ShapeDtypeStruct:
            shape = (round_up(leaf.shape[0], self.grid), *leaf.shape[1:])
            return jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=self.along("grid"))

        return jax.tree.map(describe, tree)

    def put_members(self, tree: Any) -> Any:
        """Places host arrays that lead with the member axis, padded with zeros to divide along `grid`."""

        def pad(array: np.ndarray) -> np.ndarray:
            missing = -len(array) % self.grid
            return np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1)) if missing else array

        return put(jax.tree.map(pad, tree), self.along("grid"))


def put(tree: Tree, shardings: Any) -> Tree:
    """Places host arrays on devices. Each process has the whole arrays, and feeds only its own share."""
    if jax.process_count() == 1:
        return jax.device_put(tree, shardings)

    def place(array: Any, sharding: NamedSharding) -> jax.Array:
        return jax.make_array_from_callback(np.shape(array), sharding, np.asarray(array).__getitem__)

    return jax.tree.map(place, tree, jax.tree.broadcast(shardings, tree))


def fetch(tree: Tree) -> Tree:
    """Device arrays as whole NumPy arrays. With several processes, all of them must call it."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)
