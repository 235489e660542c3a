"""Probes the members of a run, each beside its own training heads, an untrained encoder and the majority rate."""

import dataclasses
import functools
import statistics
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.statistics import Sample, corrected, difference
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.models.base import PairModel
from rnli_jax.probe import encoders
from rnli_jax.probe.task import ProbeResult, ProbeTask
from rnli_jax.util import console
from rnli_jax.util.errors import UserError


def _adversary_accuracy(
    run: StoredRun, member: int, params: Any, task: ProbeTask, vectors: NDArray[np.float32]
) -> float | None:
    """The mean accuracy of the member's adversaries or bias models, if it has any."""
    method, scored = run.method(member), task.scored
    if method.needs_random_premises:
        others, loaded = scored.premises.take(np.random.default_rng(0).permutation(len(scored))), run.load([member])
        guesses: Any = loaded.scorer.logits(loaded.weights, dataclasses.replace(scored, premises=others))
    elif not (guesses := method.apply({"params": params}, vectors, method="bias_logits")):
        return None
    return statistics.fmean(metrics.accuracies(np.stack(guesses), run.record.provenance(member).classes, scored))


def _tasks(
    run: StoredRun, members: Sequence[int], train: str | None, data: str | None, pairs: int
) -> dict[int, ProbeTask]:
    """Each member's task. Members with the same data and length limit share one."""
    firsts: dict[tuple[int, int, bool], int] = {}
    task = functools.cache(lambda member: ProbeTask.of(run, member, train, data, pairs))

    def reading(member: int) -> tuple[int, int, bool]:
        settings, featurizer = run.record.members[member], run.featurizer(member)
        return run.record.member_provenances[member], settings["model.max_length"], featurizer.freezes(settings)

    return {member: task(firsts.setdefault(reading(member), member)) for member in members}


def probe(
    run: StoredRun, members: Sequence[int], train: str | None, data: str | None, pairs: int, picked: int | None = None
) -> dict[str, Any]:
    """A row for each member, as docs/choosing.md describes."""
    if pairs < 1:
        raise UserError(f"--pairs must be at least 1, not {pairs}.")
    tasks, rows, right = _tasks(run, members, train, data, pairs), {}, {}

    @functools.cache
    def untrained(task: ProbeTask, model: PairModel, seed: int) -> ProbeResult:
        params = encoders.untrained_weights(model, seed, task.train)
        return task.probe(model, params, task.scored_vectors(model, params))

    for member in members:
        console.note(f"probing {run.record.label(member)}")
        params = jax.tree.map(lambda leaf: leaf[0], run.read_weights([member])[1])
        task, model = tasks[member], run.method(member).model
        vectors = task.scored_vectors(model, params["model"])
        trained = task.probe(model, params["model"], vectors)
        control = untrained(task, model, run.record.members[member]["seed"])
        right[member] = ~trained.best.wrong, ~control.best.wrong
        rows[member] = {
            "member": run.record.names[member],
            "index": member,
            "picked": member == picked,
            "diverged": run.progress[member].diverged_at is not None,
            "fitted_on": task.train.name,
            "fitted_pairs": len(task.rows),
            "data": task.scored.name,
            "n": len(task.scored),
            "majority": 100 * int(np.bincount(trained.best.gold).max()) / len(task.scored),
            "adversary": _adversary_accuracy(run, member, params, task, vectors),
            "probe": task.figures(trained),
            "untrained": task.figures(control),
        }
    differences = {}
    for seeds in run.record.by_setting(members):
        ours, theirs = (Sample.of(np.stack(side)) for side in zip(*map(right.__getitem__, seeds), strict=True))
        differences[tuple(seeds)] = difference(ours, theirs, tasks[seeds[0]].groups)
    for setting, found in corrected(differences).items():
        for member in setting:
            rows[member]["over_untrained"] = {"points": found.points, "p": found.corrected_p, "seeds": len(setting)}
    return storage.versioned({"rows": [rows[member] for member in sorted(rows)]})
