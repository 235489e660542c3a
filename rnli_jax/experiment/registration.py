"""A job's entries in a run folder that other jobs may be filling too."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from rnli_jax.config.shards import Shard
from rnli_jax.experiment import planning
from rnli_jax.experiment.growth import Growth
from rnli_jax.experiment.prepared_data import PreparedData
from rnli_jax.runs import checkpoints, results, seen
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.util.errors import UserError


class Work(NamedTuple):
    """A job's members: the blocks that have been begun, which stay as they are, and groups that have not."""

    begun: Sequence[Sequence[int]]
    new: Sequence[Sequence[int]]


class _OvertakenError(Exception):
    """Another job has started or changed the folder's sweep since this one read it."""


def register(
    growth: Growth, stored: Record | None, prepared: Sequence[PreparedData], folder: RunFolder, shard: Shard
) -> Work | None:
    """Stores the run's description, and finds this job's work. The caller must hold the shard.

    Returns:
        None, with nothing written, if the folder's record is no longer `stored`, nor the one to be written.
    """
    record = growth.record

    def check(current: Record | None) -> None:
        if current and current != stored and current.identity != record.identity:
            raise _OvertakenError
        for block in folder.blocks():
            if len(planning.group(record.members, block.members)) > 1:
                raise UserError(
                    f"Members {', '.join(map(str, block.members))} of {folder} train together, so train.epochs "
                    "and the other untraced keys must stay the same for all of them."
                )

    def drop_if_empty(block: BlockFolder) -> None:
        """A block that saved nothing is planned anew, for today's memory and shards, unless it may be under way."""
        others = block.shard.total == shard.total and block.shard != shard
        if not (others or checkpoints.has_any(block.checkpoints) or block.results.exists()):
            folder.drop_block(block)

    trained = {pairs for each in prepared for pairs in (each.inputs.trained, each.inputs.earlier)}
    with folder.shared_files():
        try:
            folder.revise_record(record, check)
        except _OvertakenError:
            return None
        folder.take_over(shard)
        for provenance, each in zip(record.provenances, prepared, strict=True):
            if not each.is_saved:
                each.featurizer.save(folder.vocabulary(provenance))
        folder.map(functools.partial(seen.save, folder), list(trained))
        folder.map(drop_if_empty, folder.blocks())
        kept = [block.members for block in folder.blocks()]
        # Those that the command does not name are never trained, but finished ones are scored on any new set.
        wanted = {*growth.named, *results.finished_members(folder, record)}
    if stored and len(record.sweep) > len(stored.sweep) and folder.results.exists():
        results.merge_results(folder)  # so that it lists the new members as missing

    mine = set(planning.share(record.members, shard, record.grown_at))
    begun = [members for members in kept if members[0] in mine and not wanted.isdisjoint(members)]
    return Work(begun, planning.group(record.members, sorted((mine & wanted).difference(*kept))))
