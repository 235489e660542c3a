"""One job's blocks: fits each to the memory, trains it, scores it and stores its results."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Sequence

from rnli_jax.config.shards import Shard
from rnli_jax.config.sweeps import parent_of
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.evaluation.scored import Scored
from rnli_jax.evaluation.scoring import block_logits
from rnli_jax.experiment import memory
from rnli_jax.experiment.fixed_logits import FixedLogits
from rnli_jax.experiment.loop import train_block
from rnli_jax.experiment.prepared_data import PreparedData
from rnli_jax.experiment.registration import Work
from rnli_jax.experiment.scored_sets import ScoredSets
from rnli_jax.experiment.starting import starting_weights
from rnli_jax.methods.bias import Logits
from rnli_jax.parallel import capacity, processes
from rnli_jax.runs import checkpoints, results
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.heartbeat import Heartbeat
from rnli_jax.runs.record import Record
from rnli_jax.training.block import Block
from rnli_jax.training.cost import working_bytes
from rnli_jax.util import console
from rnli_jax.util.settings import AUTO

# Merging reads every block's results, so a sweep of many quick blocks does not do it after each.
_SECONDS_BETWEEN_MERGES = 30.0
_WORTH_A_NOTE = 100 * capacity.MB


@dataclasses.dataclass
class Job:
    record: Record
    prepared: Sequence[PreparedData]
    folder: RunFolder
    shard: Shard
    sets: ScoredSets
    heartbeat: Heartbeat
    _merged_at: float = -_SECONDS_BETWEEN_MERGES

    def run(self, work: Work) -> int:
        """Returns how many blocks were left to train."""
        resumed = [(members, self._resume) for members in work.begun if not self._is_finished(members)]
        left = resumed + [(members, self._start) for members in work.new]
        # In the sweep's order, since a member may start from an earlier one.
        for members, train in sorted(left, key=lambda entry: entry[0][0]):
            train(members)
        return len(left)

    def _resume(self, members: Sequence[int]) -> None:
        (block,) = arranged(self._block(members), splits=False)
        self._train(block, self.folder.block(members))

    def _start(self, members: Sequence[int]) -> None:
        """Trains a group, in as few blocks as the memory allows."""
        if self._waits(members):
            return
        indices = iter(members)
        for block in arranged(self._block(members), splits=True):
            self._train(block, self._add(list(itertools.islice(indices, len(block.members)))))

    def _add(self, members: Sequence[int]) -> BlockFolder:
        processes.on_leader(lambda: self.folder.add_block(members, self.shard).members)
        return self.folder.block(members)

    def _prepared(self, members: Sequence[int]) -> PreparedData:
        return self.prepared[self.record.member_provenances[members[0]]]

    def _block(self, members: Sequence[int]) -> Block:
        return self._prepared(members).block([self.record.members[index] for index in members])

    def _is_finished(self, members: Sequence[int]) -> bool:
        """False too if a set has been added since, or if the scores or their checkpoint are damaged."""
        place = self.folder.block(members)

        def inspect() -> tuple[int | None, bool]:
            stored = results.finished_results(place, self.record)
            if stored is None or not self.sets.are_whole(place, stored["rows"]):
                return None, False
            return stored["step"], self.sets.are_current(place, stored["rows"])

        step, complete = processes.on_leader(inspect)
        if step is None:
            return False
        saved = checkpoints.read_latest(place.checkpoints, checkpoints.whole_step)
        if saved is None and not complete:
            console.warn(f"{place.path} has no checkpoint to score again. Remove it to train its members again.")
        return saved is None or (saved == step and complete)

    def _waits(self, members: Sequence[int]) -> bool:
        """Whether they start from a member that another job has yet to finish, as after a change of shards."""
        parent = parent_of(self.record.members[members[0]])

        def is_ready() -> bool:
            with self.folder.shared_files():
                return parent in results.finished_members(self.folder, self.record)

        if parent is None or processes.on_leader(is_ready):
            return False
        console.warn(f"{self.record.label(members[0])} waits for member {parent}. Run this again once that is done.")
        return True

    def _train(self, block: Block, place: BlockFolder) -> None:
        self.heartbeat.begin_block(place.members)
        record, prepared = self.record, self._prepared(place.members)
        settings, inputs = block.settings, prepared.inputs
        sets = [(each, prepared.encoded(each.dataset, settings)) for each in self.sets.of(place)]
        labels = [record.label(index) for index in place.members]
        if roles := block.learner.method.fixed_logits:
            fixed = FixedLogits(settings, prepared, self.folder, self.shard)
            block = dataclasses.replace(block, fixed={role: fixed.get(role) for role in roles})
        _announce(block, labels)

        dev, start = prepared.encoded(inputs.dev, settings), starting_weights(block, prepared, self.folder)
        progress, weights, on_dev = train_block(block, dev, self.folder, place, labels, start, self.heartbeat.advance)

        def score(data: Encoded) -> Logits:
            return on_dev if on_dev is not None and data.name == dev.name else block_logits(block, weights, data)

        logits = _logits([(each.dataset, data) for each, data in sets], score)
        scored = [
            Scored(
                dataset,
                roles,
                data.coverage,
                own,
                data.cut,
                block.train.cut,
                overlap,
                inputs.left_out.get(dataset.name, 0),
            )
            for ((dataset, roles, overlap), data), own in zip(sets, logits, strict=True)
        ]

        def publish() -> None:
            for each in scored:
                each.save(self.folder, place)
            rows = [row for each in scored for row in each.rows(record, place.members, progress)]
            results.write_block_results(place, rows, progress.step, settings["train.epochs"])
            if time.monotonic() - self._merged_at > _SECONDS_BETWEEN_MERGES:
                results.merge_results(self.folder)
                self._merged_at = time.monotonic()

        processes.on_leader(publish)


def _logits(sets: Sequence[tuple[Dataset, Encoded]], score: Callable[[Encoded], Logits]) -> list[Logits]:
    """For each set. One that is part of an earlier one, as a hard subset is, is not scored again."""
    scored: list[tuple[dict[tuple[str, str], int], Logits]] = []
    for dataset, data in sets:
        pairs = list(zip(dataset.pairs.premises, dataset.pairs.hypotheses, strict=True))
        wholes = ((rows, logits) for rows, logits in scored if all(pair in rows for pair in pairs))
        own = next((logits[:, [rows[pair] for pair in pairs]] for rows, logits in wholes), None)
        scored.append(({pair: row for row, pair in enumerate(pairs)}, score(data) if own is None else own))
    return [logits for _, logits in scored]


def arranged(group: Block, *, splits: bool) -> list[Block]:
    """Splits a group into blocks that fit this machine's memory."""
    members, layout = len(group.members), group.layout
    if members == 1:
        return [group]
    asked = group.settings["mesh.memory_mb"]
    room = processes.on_leader(lambda: capacity.room(asked, capacity.device_memory(), layout.platform))

    def compile_one(block: Block) -> int | None:
        own = working_bytes(block)  # every process compiles, but all must use the same figure
        return processes.on_leader(lambda: own)

    found = memory.arrange(group, memory.Footprint.of(group), room, compile_one, splits=splits)
    advice = f", so they train in {len(found.blocks)} blocks" if len(found.blocks) > 1 else ""
    if advice or found.needed > _WORTH_A_NOTE:
        console.note(
            f"{members} members need about {found.needed / capacity.MB:,.0f} MB on each device, which has room for "
            f"{room / capacity.MB:,.0f} MB{advice}"
        )
    return found.blocks


def _announce(block: Block, labels: Sequence[str]) -> None:
    who = labels[0] if len(labels) == 1 else f"{len(labels)} members of {block.settings['method.name']}"
    layout, train = block.layout, block.train
    manner = (", in turn" if block.in_turn else ", batched") * (layout.members_on_each(len(labels)) > 1)
    console.note(
        f"training {who} on {train.name}: {len(train):,} pairs, {train.coverage:.1f}% of tokens with a vector, "
        f"{block.planned_steps:,} steps, mesh {layout.grid} x {layout.data} ({layout.platform}), "
        f"precision {block.precision}{manner}"
    )
    if block.settings["data.batching"] == AUTO and not block.by_length:
        console.note(f"The lengths of {train.name}'s sentences tell their labels, so its batches are shuffled.")
    if waste := layout.describe_waste(len(labels), block.batch_size):
        console.warn(waste)
