"""Each member's learning rate, stopping point and best epoch. They depend only on dev accuracy."""

import dataclasses

from rnli_jax.training.progress import MemberProgress
from rnli_jax.util.settings import Settings


def planned_steps(settings: Settings, steps_per_epoch: int) -> int:
    steps = settings["train.epochs"] * steps_per_epoch
    return min(steps, settings["train.max_steps"] or steps)


def after_epoch(member: MemberProgress, dev_accuracy: float, step: int, settings: Settings) -> MemberProgress:
    """InferSent's rule: shrink the rate if dev did not improve, stop if it is too low, then decay it."""
    member = dataclasses.replace(member, dev_accuracy=dev_accuracy)
    if member.diverged_at is not None:
        return dataclasses.replace(member, stopped="diverged")

    rate, stale, stopped = member.learning_rate, member.stale_epochs + 1, None
    if member.best_accuracy is None or dev_accuracy > member.best_accuracy:
        member, stale = dataclasses.replace(member, best_accuracy=dev_accuracy, best_step=step), 0
    else:
        if stale % settings["train.plateau_epochs"] == 0:
            rate /= settings["train.plateau_divisor"]
        if rate < settings["train.min_learning_rate"]:
            stopped = "its learning rate fell below train.min_learning_rate"
        elif 0 < settings["train.patience"] <= stale:
            stopped = f"dev did not improve for train.patience={stale} evaluations"
    rate *= settings["train.epoch_decay"] ** settings["train.dev_epochs"]
    return dataclasses.replace(member, learning_rate=rate, stale_epochs=stale, stopped=stopped)
