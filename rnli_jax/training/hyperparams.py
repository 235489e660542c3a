"""The values in which the members of a block differ, as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rnli_jax.methods.building import traced_values
from rnli_jax.training.progress import Progress
from rnli_jax.util.settings import Settings


class Hyperparams(NamedTuple):
    """A member's traced settings. The host may change them between steps without a new compilation."""

    seed: Any
    traced: Any  # those that its components declare
    learning_rate: Any
    decay_per_step: Any  # the share of the rate lost at each step, or zero for a constant rate
    warmup_steps: Any
    active: Any

    @classmethod
    def of(cls, members: Sequence[Settings], progress: Progress, planned_steps: int) -> "Hyperparams":
        """On the host, with a leading member axis."""
        shared = members[0]
        return cls(
            seed=np.array([each["seed"] for each in members], np.uint32),
            traced=traced_values(members),
            learning_rate=np.array([each.learning_rate for each in progress.members], np.float32),
            decay_per_step=np.full(len(members), (shared["train.schedule"] == "linear") / planned_steps, np.float32),
            warmup_steps=np.full(len(members), int(shared["train.warmup"] * planned_steps), np.int32),
            active=np.array([each.stopped is None for each in progress.members]),
        )
