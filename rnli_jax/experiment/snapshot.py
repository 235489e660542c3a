"""The state that a block needs to resume, and its conversion to and from a checkpoint."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rnli_jax.parallel.mesh import fetch
from rnli_jax.runs.checkpoints import Checkpoint
from rnli_jax.training.arguments import initial_state
from rnli_jax.training.block import Block
from rnli_jax.training.progress import Progress
from rnli_jax.training.step import TrainState


def _by_path(state: TrainState) -> dict[str, Any]:
    """All but the weights, as a flat mapping, so that what is stored names none of Optax's classes."""
    leaves = jax.tree.leaves_with_path(state._replace(params=None))
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}


@dataclasses.dataclass
class Snapshot:
    """`best` holds each member's best weights on dev. It is None until some member keeps any."""

    progress: Progress
    state: TrainState
    best: Any = None

    @classmethod
    def fresh(cls, block: Block, warm_start: Callable[[Any], Any] | None = None) -> "Snapshot":
        progress, state = Progress.at_start(block.members), initial_state(block)
        if warm_start:
            state = state._replace(params=block.layout.put_members(warm_start(fetch(state.params))))
        return cls(progress, state)

    @classmethod
    def restore(cls, block: Block, like: Any, checkpoint: Checkpoint) -> "Snapshot":
        trainer = checkpoint.read("trainer", _by_path(like))
        rest = jax.tree.unflatten(jax.tree.structure(like._replace(params=None)), map(trainer.get, _by_path(like)))
        state = rest._replace(params=checkpoint.read("weights", like.params))
        best = checkpoint.read("best", like.params) if "best" in checkpoint.checksums else None
        return cls(checkpoint.progress, state, best)

    def parts(self) -> dict[str, Any]:
        parts = {"weights": self.state.params, "trainer": _by_path(self.state)}
        return parts if self.best is None else {**parts, "best": self.best}

    def remember_best(self, block: Block) -> None:
        """Copies the weights of each member whose best step is this one."""
        improved = [each.uses_best and each.best_step == self.progress.step for each in self.progress.members]
        if any(improved):
            self._take_last(block, improved)

    def return_to_best(self, block: Block, chosen: list[bool]) -> None:
        """Gives some members their best weights back. The optimizer's state stays."""
        if any(chosen):
            params = block.program.keep_where(block.layout.put_members(np.array(chosen)), self.best, self.state.params)
            self.state = self.state._replace(params=params)

    def into_kept_weights(self, block: Block) -> Any:
        """Each member's best or last weights, as `train.keep` asks. The snapshot cannot be used afterwards."""
        if self.best is None:
            return self.state.params
        self._take_last(block, [not member.uses_best for member in self.progress.members])
        return self.best

    def _take_last(self, block: Block, chosen: list[bool]) -> None:
        old = jax.tree.map(jnp.zeros_like, self.state.params) if self.best is None else self.best
        self.best = block.program.keep_where(block.layout.put_members(np.array(chosen)), self.state.params, old)
