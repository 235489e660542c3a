"""`rnli evaluate` on a finished run: new sets join its stored results, with no training."""

from collections.abc import Sequence
from typing import Any

from rnli_jax import storage
from rnli_jax.data.dataset import Dataset
from rnli_jax.evaluation.scored import Scored
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.runs import predictions, results
from rnli_jax.runs.folder import BlockFolder
from rnli_jax.training.progress import Progress
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_Sets = Sequence[tuple[Scored, list[results.Row]]]


def evaluate_and_add(run: StoredRun, datasets: Sequence[Dataset]) -> tuple[list[results.Row], bool]:
    """Every member's rows on the sets, and whether the run's results have changed."""
    scores = []
    for members, progress, sets in run.score_unseen(datasets):
        block = run.block_of(members[0])
        scores.append((block, progress, [(each, each.rows(run.record, members, progress)) for each in sets]))
    rows = [row for _, _, sets in scores for _, set_rows in sets for row in set_rows]
    try:
        with run.folder.shared_files():
            changed = [_add(run, *each) for each in scores]
        results.merge_results(run.folder)
    except UserError as error:
        console.warn(f"These results are not added to the run. {error}")
        return rows, False
    return rows, any(changed)


def _add(run: StoredRun, block: BlockFolder, progress: Progress, sets: _Sets) -> bool:
    before = run.stored_rows(block, progress.step)
    after = before

    def revised() -> dict[str, Any]:
        nonlocal after
        stored = storage.read_json(block.results, "step", "rows")
        if stored["step"] != progress.step:
            return stored
        after = _with_sets(run, block, stored["rows"], sets)
        return {**stored, "rows": after}

    if before:  # or else training has gone on since
        storage.revise_json(block.results, revised)
    return after != before


def _with_sets(run: StoredRun, block: BlockFolder, rows: list[results.Row], sets: _Sets) -> list[results.Row]:
    """The rows with the sets added. An added set can be replaced, and a configured one only to remove a leak."""
    for scored, set_rows in sets:
        namesakes = [row for row in rows if row["data"] == scored.dataset.name]
        same = namesakes and namesakes[0]["fingerprint"] == scored.dataset.fingerprint
        if same and not run.record.exported:  # it may have gained ids
            predictions.save_pairs(run.folder, scored.dataset.fingerprint, scored.dataset.pairs)
        roles = namesakes[0]["roles"] if namesakes else [results.ADDED]
        # A run that has no record of its pairs may have scored some that it was trained on.
        corrects = namesakes and scored.seen.count and "seen" not in namesakes[0]
        if results.ADDED not in roles and not corrects:
            if not same and not scored.seen.count:
                console.warn(f"{scored.dataset.name} has changed since training. The run keeps its earlier rows.")
            continue
        if same and namesakes[0].get("seen") == scored.seen.count:
            continue
        if not run.record.exported:  # which is made to be passed on, and so holds no text
            scored.save(run.folder, block)
        added = [{**row, "roles": roles} for row in set_rows]
        rows = [row for row in rows if row["data"] != scored.dataset.name] + added
    return rows
