"""How much memory a block needs on each device, and how a group of members is arranged to fill one."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax

from rnli_jax.data.shapes import round_up
from rnli_jax.evaluation.scoring import held_bytes
from rnli_jax.experiment import planning
from rnli_jax.models.configured import TRACED
from rnli_jax.parallel.capacity import MB, size_of
from rnli_jax.parallel.mesh import Layout
from rnli_jax.training.block import Block
from rnli_jax.training.cost import fills_a_device, one_on_each_device, working_bytes
from rnli_jax.training.word_rows import is_table

_TPU_TILE = (128, 8)  # from the last axis backwards
# Members that need less than this to work in, all batched, are not worth a compilation to learn the exact figure.
_NEGLIGIBLE = 64 * MB


def _tiled_size_of(tree: Any) -> int:
    """A TPU pads an array's last two axes to whole tiles."""

    def size(leaf: Any) -> int:
        sides = (round_up(side, tile) for side, tile in zip(reversed(leaf.shape), _TPU_TILE, strict=False))
        return math.prod((*leaf.shape[:-2], *sides)) * leaf.dtype.itemsize

    return sum(map(size, jax.tree.leaves(tree)))


def part(block: Block, places: Sequence[int]) -> Block:
    """A block of some of the members."""
    members = [block.members[place] for place in places]
    return block if len(members) == len(block.members) else dataclasses.replace(block, members=members)


def unpadded(block: Block) -> Block:
    """The same block on one device, so that its batches get no padding rows."""
    alone = [{**block.settings, "mesh.grid": 1, "mesh.data": 1}]
    return block if block.layout.data == 1 else dataclasses.replace(block, members=alone)


@dataclasses.dataclass(frozen=True)
class Footprint:
    """Bytes, for members like those of some block. All but `working` come from shapes alone.

    Attributes:
        shared: The word vectors.
        frozen: The model's frozen weights, which all members and sets share.
        state: One member's train state, as the device stores it.
        held: What each member keeps between steps: that and its best weights, and on a CPU the two copies that Orbax
            and TensorStore make while a checkpoint is written.
        saved: One member's share of a checkpoint.
        tables: The trained word vectors in one member's state, with their moments.
        weights: One member's weights.
        activations: What one member's forward pass leaves for its backward pass, on the widest whole batch.
        rows: Of that batch.
        scoring: What each member holds while a set is scored.
        working: The temporary arrays of one member's compiled step, once they are known.
    """

    shared: int
    frozen: int
    state: int
    held: int
    saved: int
    tables: int
    weights: int
    activations: int
    rows: int
    scoring: int
    working: int | None = None

    @classmethod
    def of(cls, block: Block) -> "Footprint":
        learner, batch, table = block.learner, unpadded(block).batcher.widest_batch(), block.train.table
        state, hparams = block.shapes.state, block.shapes.hparams

        def backward_pass(state: Any, *arguments: Any) -> Any:
            return jax.vjp(lambda params: learner.loss(params, state.steps, *arguments)[0], state.params)[1]

        # Frozen weights that the backward pass reads are among its residuals, but are not copied.
        residuals = jax.tree.leaves(jax.eval_shape(backward_pass, state, hparams, batch, table))
        frozen_shapes = {leaf.shape for leaf in jax.tree.leaves(table.weights)}
        platform = block.layout.platform
        stored_size_of = _tiled_size_of if platform == "tpu" else size_of
        kept = (state, state.params if block.settings["train.keep"] == "best" else None)
        return cls(
            shared=stored_size_of(table._replace(weights=None)),
            frozen=stored_size_of(table.weights),
            state=stored_size_of(state),
            held=stored_size_of(kept) * (3 if platform == "cpu" else 1),
            saved=size_of(kept),
            tables=stored_size_of([leaf for path, leaf in jax.tree.leaves_with_path(state) if is_table(path)]),
            weights=size_of(state.params),
            activations=size_of([leaf for leaf in residuals if leaf.shape not in frozen_shapes]),
            rows=block.batch_size,
            scoring=held_bytes(learner.method, {"params": state.params, TRACED: hparams.traced}, table),
        )

    def working_on(self, layout: Layout) -> int:
        if self.working is not None:
            return self.working
        # The backward pass needs as much again as the forward one; then there are the gradients and the update.
        return int(2 * self.activations * layout.share_of_rows(self.rows)) + 2 * self.weights

    def on_each_device(self, members: int, layout: Layout, in_turn: bool = True) -> int:
        local, working = layout.members_on_each(members), self.working_on(layout)
        # A turn works on a copy of the member's state, of which the word tables give only a few rows.
        stepping = working + self.state - self.tables if in_turn else local * working
        # A TPU transposes the frozen vectors in every step, and all the members' tables in the first after a resume.
        transposed = self.shared + local * self.tables if layout.platform == "tpu" else 0
        # A set that is being scored has a table of its own.
        scoring = self.shared + local * self.scoring * layout.data + working
        return self.shared + self.frozen + local * self.held + max(stepping + transposed, scoring)


@dataclasses.dataclass(frozen=True)
class Arrangement:
    """A group of members, in order, as the blocks that train one after another. `needed` is for all in one block."""

    blocks: list[Block]
    needed: int


def arrange(
    group: Block,
    footprint: Footprint,
    room: int,
    compile_one: Callable[[Block], int | None] = working_bytes,
    *,
    splits: bool = True,
) -> Arrangement:
    """Batches members that would not keep a device busy alone, in as few blocks as fit. Others take turns.

    One member alone is never refused, since the need is an estimate.

    Args:
        compile_one: Gives the working bytes of a block with one member on each device. If it cannot, they take turns.
        splits: False for a block that has a checkpoint, and so must stay whole.
    """
    count, layout, in_turn = len(group.members), group.layout, True
    if (local := layout.members_on_each(count)) > 1:
        guess = footprint.working_on(layout)
        working = guess if local * guess < _NEGLIGIBLE else compile_one(one_on_each_device(group))
        if working is not None:
            footprint = dataclasses.replace(footprint, working=working)
            fewest = 2 * layout.grid if splits else count
            in_turn = footprint.on_each_device(fewest, layout, in_turn=False) > room or fills_a_device(group, working)

    def need(size: int) -> int:
        return footprint.on_each_device(size, part(group, range(size)).layout, in_turn)

    parts = planning.split_evenly(range(count), count)
    # The last part may be smaller, and on another mesh.
    while splits and len(parts[0]) > 1 and max(map(need, set(map(len, parts)))) > room:
        parts = planning.split_evenly(range(count), len(parts[0]) - 1)
    return Arrangement([dataclasses.replace(part(group, places), in_turn=in_turn) for places in parts], need(count))
