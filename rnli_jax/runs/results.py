"""`results.json`: one row for each member and each scored set."""

import itertools
from collections.abc import Sequence
from typing import Any

from rnli_jax import storage
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import Record

Row = dict[str, Any]
# The role of a set that `rnli evaluate` added to a finished run.
ADDED = "added"


def as_results(rows: Sequence[Row], missing: Sequence[int] = ()) -> dict[str, Any]:
    """`missing` are the members of the sweep that have no rows yet."""
    return storage.versioned({"rows": sorted(rows, key=lambda row: row["index"]), "missing": list(missing)})


def write_block_results(block: BlockFolder, rows: Sequence[Row], step: int, epochs: int) -> None:
    storage.write_json(block.results, {"step": step, "epochs": epochs, "rows": list(rows)})


def _find_whole(path: storage.Location, *keys: str) -> dict[str, Any] | None:
    """Damaged results count as none, since training's command makes them again from the checkpoints."""
    try:
        return storage.find_json(path, *keys)
    except storage.DamagedError:
        return None


def finished_results(block: BlockFolder, record: Record) -> dict[str, Any] | None:
    """The block's `step` and `rows`, or None if it has not run to the end of its configured epochs."""
    stored = _find_whole(block.results, "step", "epochs", "rows")
    if not stored or block.members[0] >= len(record.members):  # another job may have added members since
        return None
    return stored if stored["epochs"] == record.members[block.members[0]]["train.epochs"] else None


def _finished_blocks(folder: RunFolder, record: Record) -> list[tuple[BlockFolder, dict[str, Any]]]:
    blocks = folder.blocks()
    found = folder.map(lambda block: finished_results(block, record), blocks)
    return [(block, stored) for block, stored in zip(blocks, found, strict=True) if stored]


def finished_members(folder: RunFolder, record: Record) -> set[int]:
    return {member for block, _ in _finished_blocks(folder, record) for member in block.members}


def added_rows(folder: RunFolder, block: BlockFolder, record: Record) -> list[Row]:
    """A row for each set that was added after the run began, to the block or else to the members like its own."""

    def is_added(row: Row) -> bool:
        if ADDED in row["roles"]:
            return True
        member, own = row["index"], record.members[block.members[0]]["data.train"]
        if member >= len(record.members) or record.members[member]["data.train"] != own:
            return False
        configured = itertools.chain(*record.provenance(member).sets.values())
        return not any(each["name"] == row["data"] or each["fingerprint"] == row["fingerprint"] for each in configured)

    stored = _find_whole(block.results, "rows") or _find_whole(folder.results, "rows")
    return list({row["data"]: row for row in stored["rows"] if is_added(row)}.values()) if stored else []


def merge_results(folder: RunFolder, unwritten: Record | None = None) -> dict[str, Any]:
    """Gathers the rows of every finished block, whichever job ran it, into `results.json`.

    Args:
        unwritten: The record of a folder that has none yet. Any other is read afresh, since the sweep may have grown.
    """
    results: dict[str, Any] = {}

    def gather() -> dict[str, Any]:
        record = unwritten or folder.read_record()
        rows = [row for _, stored in _finished_blocks(folder, record) for row in stored["rows"]]
        rows = [{**row, "member": record.names[row["index"]]} for row in rows]  # later members may have added keys
        results.update(as_results(rows, sorted(set(range(len(record.sweep))) - {row["index"] for row in rows})))
        return results

    with folder.shared_files():
        storage.revise_json(folder.results, gather)
    return results
