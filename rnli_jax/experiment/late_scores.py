"""Scores finished blocks on the sets that a config has gained. Their other rows stay exactly as they are."""

import dataclasses
import functools
from collections.abc import Sequence

from rnli_jax.evaluation.scored import Scored
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.experiment.scored_sets import ScoredSets
from rnli_jax.parallel import processes
from rnli_jax.runs import checkpoints, results
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.training.progress import Progress
from rnli_jax.util import console
from rnli_jax.util.wording import counted, listed


def score_late_sets(blocks: Sequence[Sequence[int]], sets: ScoredSets) -> None:
    """A block that is unfinished or damaged is left to its job, which scores it on every set."""
    folder, record = sets.folder, sets.record
    open_run = functools.cache(lambda: StoredRun(str(folder.path), partial=True))
    for place in map(folder.block, blocks if any(sets.late) else ()):
        stored = processes.on_leader(functools.partial(results.finished_results, place, record))
        lacking = sets.lacking(place, stored["rows"]) if stored and checkpoints.has_any(place.checkpoints) else []
        if not lacking:
            continue
        datasets = [each.dataset for each in lacking]
        console.note(f"scoring {counted(len(place.members), 'member')} on {listed(each.name for each in datasets)}")
        progress, outputs = open_run().score(place.members, datasets)
        cut = stored["rows"][0].get("cut_in_training")
        scored = [
            dataclasses.replace(output, roles=each.roles, seen=each.seen, cut_in_training=cut)
            for output, each in zip(outputs, lacking, strict=True)
        ]
        processes.on_leader(functools.partial(_add, folder, record, place, progress, scored))


def _add(folder: RunFolder, record: Record, place: BlockFolder, progress: Progress, scored: Sequence[Scored]) -> None:
    for each in scored:
        each.save(folder, place)
    names = {each.dataset.name for each in scored}
    rows = [row for each in scored for row in each.rows(record, place.members, progress)]
    with folder.shared_files():  # `rnli evaluate` may be adding a set too
        stored = results.finished_results(place, record)
        if stored and stored["step"] == progress.step:
            kept = [row for row in stored["rows"] if row["data"] not in names]
            results.write_block_results(place, kept + rows, stored["step"], stored["epochs"])
