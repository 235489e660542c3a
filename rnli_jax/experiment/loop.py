"""The loop that trains one block: steps, logs, dev evaluations and checkpoints."""

import contextlib
import dataclasses
import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.encoding import Encoded
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.scoring import block_logits
from rnli_jax.experiment.interrupts import StopRequest, deferred_signals
from rnli_jax.experiment.snapshot import Snapshot
from rnli_jax.parallel.mesh import fetch
from rnli_jax.runs import checkpoints
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.logs import MetricsLog
from rnli_jax.training import schedule
from rnli_jax.training.arguments import abstract_state, hyperparams, zero_sums
from rnli_jax.training.block import Block
from rnli_jax.training.dispatch import Dispatcher
from rnli_jax.training.progress import MemberProgress, Progress
from rnli_jax.util import console


class Trained(NamedTuple):
    """`weights` are each member's best or last. `dev_logits` are theirs, if the last evaluation was of them all."""

    progress: Progress
    weights: Any
    dev_logits: NDArray[np.float32] | None


def train_block(
    block: Block,
    dev: Encoded,
    folder: RunFolder,
    place: BlockFolder,
    labels: Sequence[str],
    warm_start: Callable[[Any], Any] | None = None,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> Trained:
    """Trains from the latest checkpoint to the end.

    Args:
        labels: What to call each member in messages.
        warm_start: Turns freshly drawn weights into those to start from.
        on_progress: Is called after each dispatch and each evaluation.
    """
    with deferred_signals() as stop:
        like = abstract_state(block) if checkpoints.has_any(place.checkpoints) else None
        restore = functools.partial(Snapshot.restore, block, like)
        snapshot = checkpoints.read_latest(place.checkpoints, restore) or Snapshot.fresh(block, warm_start)
        if step := snapshot.progress.step:
            console.note(f"resuming from step {step}")
        log = MetricsLog(folder, place.members, step)
        with contextlib.closing(checkpoints.Saver(place.checkpoints, snapshot.state.params, step)) as saver:
            named = dict(zip(place.members, labels, strict=True))
            loop = _Loop(block, dev, snapshot, saver, log, stop, named, on_progress)
            loop.run()
        if stop.is_due():
            if step := snapshot.progress.step:
                console.note(f"saved step {step}; run the same command to resume")
            stop.leave()
    log.flush()  # this also stops a job that another has replaced, before it writes results
    progress = snapshot.progress
    keeps_last = all(not each.uses_best or each.best_step == progress.step for each in progress.members)
    return Trained(progress, snapshot.into_kept_weights(block), loop.dev_logits if keeps_last else None)


class _Loop:
    def __init__(
        self,
        block: Block,
        dev: Encoded,
        snapshot: Snapshot,
        saver: checkpoints.Saver,
        log: MetricsLog,
        stop: StopRequest,
        labels: dict[int, str],
        on_progress: Callable[[Progress], None],
    ) -> None:
        self._block, self._dev, self._snapshot, self._on_progress = block, dev, snapshot, on_progress
        self._saver, self._log, self._stop, self._labels = saver, log, stop, labels
        self._epoch_steps = block.batcher.steps_per_epoch
        self._batches, self._dispatcher = block.batcher.batches(self._step), Dispatcher(block)
        self.dev_logits: NDArray[np.float32] | None = None
        self._saved_step = self._step
        self._zero_sums = self._sums = zero_sums(block)

    @property
    def _step(self) -> int:
        return self._snapshot.progress.step

    @property
    def _members(self) -> Sequence[MemberProgress]:
        return self._snapshot.progress.members

    def _update(self, **changes: Any) -> None:
        self._snapshot.progress = dataclasses.replace(self._snapshot.progress, **changes)
        self._on_progress(self._snapshot.progress)

    def run(self) -> None:
        """Returns at the end of training or on a stop request, with a save of the last step under way."""
        while self._step < self._block.planned_steps and any(each.stopped is None for each in self._members):
            if self._stop.is_due():
                break
            stretch = self._epoch_steps * self._block.settings["train.dev_epochs"]
            end = min((self._step // stretch + 1) * stretch, self._block.planned_steps)
            epochs = (math.ceil(step / self._epoch_steps) for step in (end, self._block.planned_steps))
            title, started = "epoch {}/{}".format(*epochs), time.monotonic()
            if self._train_until(end, title):
                self._end_epoch(title, started)
                self._save_unless_too_soon()
        if self._step != self._saved_step:
            self._save()

    def _train_until(self, end: int, title: str) -> bool:
        """False if a stop request cut the epoch short."""
        settings, snapshot = self._block.settings, self._snapshot
        hparams = hyperparams(self._block, snapshot.progress)
        intervals = settings["train.checkpoint_steps"], settings["train.log_steps"]
        with console.progress(title, self._block.planned_steps, "step", initial=self._step) as bar:
            while True:
                count = min(
                    self._dispatcher.most_steps, end - self._step, *(n - self._step % n for n in intervals if n)
                )
                previous, batches = self._sums, list(itertools.islice(self._batches, count))
                snapshot.state, self._sums = self._dispatcher.run(snapshot.state, previous, hparams, batches)
                # The host stays one dispatch ahead: enough to hide its work, and the bar and a stop stay prompt.
                jax.block_until_ready(previous)
                self._update(step=self._step + count)
                bar.update(count)

                stopping = self._stop.is_due(after_steps=count)
                saving, logging = (_is_multiple(self._step, interval) for interval in intervals)
                if self._step == end or stopping or saving or logging:
                    bar.set_postfix(self._flush_metrics(), refresh=False)
                # A checkpoint at an epoch's last step must come after its evaluation.
                if self._step == end or not any(map(_is_running, self._members)):
                    return True
                if stopping:
                    return False
                if saving:
                    self._save_unless_too_soon()

    def _flush_metrics(self) -> dict[str, float]:
        """Logs each member's means since the last time, notes any divergence, and returns a summary."""
        state = self._snapshot.state
        sums, steps, diverged = fetch((self._sums, state.steps, state.diverged))
        self._sums = self._zero_sums
        means = {
            member: {name: float(mean.total[row] / mean.weight[row]) for name, mean in sums.items() if mean.weight[row]}
            for row, member in enumerate(self._labels)
        }
        self._log.write("train", self._step, self._step / self._epoch_steps, means)

        members = list(self._members)
        for row, label in enumerate(self._labels.values()):
            if diverged[row] and members[row].diverged_at is None:
                members[row] = dataclasses.replace(members[row], diverged_at=int(steps[row]) + 1)
                console.warn(
                    f"{label} diverged: its loss or gradient was not finite at step {steps[row] + 1}. It stops "
                    f"there and keeps its {'best' if members[row].uses_best else 'last finite'} weights. A lower "
                    "train.learning_rate may help."
                )
        self._update(members=members)
        shown = {name: [each[name] for each in means.values() if name in each] for name in _SHOWN_IN_BAR}
        return {name: statistics.fmean(values) for name, values in shown.items() if values}

    def _end_epoch(self, title: str, started: float) -> None:
        wanted = [member.stopped is None for member in self._members]
        logits = block_logits(self._block, self._snapshot.state.params, self._dev, wanted)
        self.dev_logits = logits if all(wanted) else None
        accuracies = metrics.accuracies(logits, self._block.classes, self._dev)
        members, scored = list(self._members), {}
        for row, (member, label) in enumerate(self._labels.items()):
            if members[row].stopped is None:
                scored[member] = accuracies[row]
                members[row] = schedule.after_epoch(members[row], accuracies[row], self._step, self._block.settings)
                if members[row].stopped and members[row].diverged_at is None:
                    console.note(f"{label} stops early: {members[row].stopped}")
        self._update(members=members)
        self._snapshot.remember_best(self._block)
        if self._block.settings["train.plateau_restores"]:
            self._snapshot.return_to_best(
                self._block, [_is_running(each) and each.stale_epochs > 0 for each in members]
            )

        values = {member: {"accuracy": accuracy} for member, accuracy in scored.items()}
        self._log.write("dev", self._step, self._step / self._epoch_steps, values)
        low, high = min(scored.values()), max(scored.values())
        spread = f"{high:.2f}" if len(scored) == 1 else f"{low:.2f} to {high:.2f} over {len(scored)} members"
        console.note(f"{title}: {self._dev.name} {spread}, step {self._step}, {time.monotonic() - started:.1f} s")

    def _save_unless_too_soon(self) -> None:
        if not self._saver.is_too_soon(self._block.settings["train.checkpoint_minutes"]):
            self._save()

    def _save(self) -> None:
        self._saved_step = self._step
        self._log.flush()  # a resume logs nothing again from before its checkpoint
        self._saver.save(self._snapshot.progress, self._snapshot.parts())


_SHOWN_IN_BAR = ("loss", "accuracy", "adversary_accuracy", "bias_accuracy")


def _is_multiple(step: int, interval: int) -> bool:
    return interval > 0 and step % interval == 0


def _is_running(member: MemberProgress) -> bool:
    return member.stopped is None and member.diverged_at is None
