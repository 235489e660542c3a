"""How far a block has come: the part of a checkpoint that is not arrays."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from rnli_jax.util.settings import Settings


@dataclasses.dataclass(frozen=True)
class MemberProgress:
    """One member's schedule so far.

    Attributes:
        dev_accuracy: At the member's latest evaluation.
        stale_epochs: Evaluations since the best one.
        stopped: Why the member stopped before the planned end, if it did.
        diverged_at: The step whose loss or gradient was not finite.
        keeps_best: Whether `train.keep` asks for the best weights rather than the last.
    """

    learning_rate: float
    keeps_best: bool
    dev_accuracy: float | None = None
    best_accuracy: float | None = None
    best_step: int | None = None
    stale_epochs: int = 0
    stopped: str | None = None
    diverged_at: int | None = None

    @property
    def uses_best(self) -> bool:
        """Whether its best weights are the ones to score and load. If not, its last finite ones are."""
        return self.keeps_best and self.best_step is not None

    @property
    def kept_accuracy(self) -> float | None:
        return self.best_accuracy if self.uses_best else self.dev_accuracy


@dataclasses.dataclass(frozen=True)
class Progress:
    step: int
    members: Sequence[MemberProgress]

    @classmethod
    def at_start(cls, members: Sequence[Settings]) -> "Progress":
        return cls(0, [MemberProgress(each["train.learning_rate"], each["train.keep"] == "best") for each in members])

    def to_json(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "best_outlasts_divergence": True}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Progress":
        members = [MemberProgress(**member) for member in content["members"]]
        if "best_outlasts_divergence" not in content:  # its scores are those of its last finite weights, and stay so
            members = [dataclasses.replace(each, keeps_best=False) if each.diverged_at else each for each in members]
        return cls(content["step"], members)
