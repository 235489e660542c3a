"""A run folder opened for use: its members' weights, its vocabulary and its vector files."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from rnli_jax import storage
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.featurizer import FeatureSource, Featurizer, FindSource
from rnli_jax.data.labels import check_labels
from rnli_jax.data.splits import unseen_part
from rnli_jax.evaluation.scored import Scored
from rnli_jax.evaluation.scoring import Scorer, held_bytes, member_variables, scorer_for
from rnli_jax.methods.base import Method
from rnli_jax.methods.building import build_method
from rnli_jax.models.featurizers import featurizer_class, open_source
from rnli_jax.parallel import capacity, processes
from rnli_jax.parallel.mesh import Layout
from rnli_jax.runs import checkpoints, results, tokens
from rnli_jax.runs.declarations import check_plugins
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import Provenance
from rnli_jax.runs.seen import seen_by
from rnli_jax.training.progress import Progress
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_T = TypeVar("_T")

# As `vectors`: go on without the vector file.
NO_VECTORS = "none"


@dataclasses.dataclass(frozen=True, eq=False)
class Members:
    """Some members of one block, with their kept weights and traced values on devices."""

    progress: Progress
    weights: Any
    scorer: Scorer


class StoredRun:
    """A run opened for scoring. It only reads the folder, which may be read-only or still in training.

    Args:
        vectors: Where the run's vector file is now, or `NO_VECTORS`. It is opened only for new words.
        partial: Whether the run is expected to be unfinished, so that it needs no warning.

    Attributes:
        missing: The members that have no checkpoint. `lost` are those of them that had finished.
    """

    def __init__(
        self, workdir: str | os.PathLike[str], vectors: str | os.PathLike[str] | None = None, *, partial: bool = False
    ) -> None:
        self.folder = RunFolder(workdir)
        self.record = self.folder.read_record()
        check_plugins(self.record.components, self.folder)
        self._vectors = None if vectors is None else os.fspath(vectors)
        self._load_featurizer = functools.cache(self._read_featurizer)
        self._open_source = functools.cache(open_source)

        found = ((block, checkpoints.read_latest(block.checkpoints, _progress)) for block in self.folder.blocks())
        self.blocks = [(block, progress) for block, progress in found if progress]
        if not self.blocks:
            raise UserError(f"{self.folder} has no checkpoint yet. Run its training command to make one.")
        self.progress = {
            member: state
            for block, progress in self.blocks
            for member, state in zip(block.members, progress.members, strict=True)
        }
        self.missing = [member for member in range(len(self.record.sweep)) if member not in self.progress]
        finished = results.finished_members(self.folder, self.record)
        self.finished = len(finished) == len(self.record.sweep)
        self.lost = [member for member in self.missing if member in finished]
        if self.lost:
            console.warn(f"{self.folder} no longer has the checkpoints of {self.record.labels(self.lost)}.")
        if not self.finished and not partial:
            waiting = [member for member in self.missing if member not in finished]
            without = f", and none for {self.record.labels(waiting)}" if waiting else ""
            console.warn(f"{self.folder} has not finished training. Using the checkpoints that it has so far{without}.")

    def block_of(self, member: int) -> BlockFolder:
        return next(block for block, _ in self.blocks if member in block.members)

    def stored_rows(self, block: BlockFolder, step: int) -> list[results.Row]:
        """The block's results, if they are those of its checkpoint at this step."""
        stored = results.finished_results(block, self.record)
        return stored["rows"] if stored and stored["step"] == step else []

    def featurizer(self, member: int) -> Featurizer:
        return self._load_featurizer(self.record.member_provenances[member])

    def _kind(self, provenance: Provenance) -> type[Featurizer]:
        number = self.record.provenances.index(provenance)
        return featurizer_class(self.record.members[self.record.member_provenances.index(number)])

    def _read_featurizer(self, number: int) -> Featurizer:
        provenance = self.record.provenances[number]
        find_source = functools.partial(self._source, provenance)
        try:
            return self._kind(provenance).load(self.folder.vocabulary(provenance), find_source)
        except storage.DamagedError as error:
            raise UserError(f"{error} The run's training command builds it again.") from error

    def _read_latest(self, member: int, read: Callable[[checkpoints.Checkpoint], _T]) -> _T:
        block = self.block_of(member)
        if (found := checkpoints.read_latest(block.checkpoints, read)) is None:
            raise UserError(f"The checkpoints in {block.checkpoints} are gone.")
        return found

    def read_weights(self, members: Sequence[int]) -> tuple[Progress, Any]:
        """The kept weights of some members of one block, stacked, as NumPy arrays."""
        places = {member: row for row, member in enumerate(self.block_of(members[0]).members)}
        return self._read_latest(members[0], functools.partial(_kept_weights, [places[each] for each in members]))

    def load(self, members: Sequence[int]) -> Members:
        progress, weights = self.read_weights(members)
        # One pair at a time is the usual load on a single member, and that is not worth splitting.
        layout = Layout.choose(len(members), data=1 if len(members) == 1 else 0)
        variables = member_variables(
            layout.put_members(weights), [self.record.members[each] for each in members], layout
        )
        return Members(progress, variables, scorer_for(self.method(members[0], standalone=False), layout))

    def method(self, member: int, *, standalone: bool = True) -> Method:
        classes, featurizer = self.record.provenance(member).classes, self.featurizer(member)
        sizes = len(classes), len(featurizer.trained_words), featurizer.architecture
        return build_method(self.record.members[member], *sizes, standalone=standalone)

    def encode(self, dataset: Dataset, member: int) -> Encoded:
        provenance = self.record.provenance(member)
        dataset = dataset.tokenized_by(tokens.tokenizer_of(provenance))
        featurizer, settings, find_source = self.featurizer(member), self.record.members[member], self.finder(member)
        data = featurizer.encode(dataset, settings["model.max_length"], find_source)
        return featurizer.with_frozen(data, settings, find_source)

    def finder(self, member: int) -> FindSource:
        return functools.partial(self._source, self.record.provenance(member))

    def moved_source(self, provenance: Provenance) -> str | None:
        """The name of the source that `--vectors` gives, once it is known to be the right one."""
        source = self._source(provenance, f"{self.folder} is given --vectors") if self._vectors else None
        return source.name if source else None

    def _source(self, provenance: Provenance, why: str) -> FeatureSource | None:
        """Where `--vectors` says, or else where it was in training: a sweep may have several sources."""
        if self._vectors == NO_VECTORS:
            return None
        name, faults = provenance.vectors["name"], []
        optional = self._kind(provenance).source_key == "data.vectors"
        kind = "vectors" if optional else "weights"
        for spec in dict.fromkeys([self._vectors or name, name]):
            try:
                source = self._open_source(self._kind(provenance), spec)
            except UserError as error:
                faults.append(str(error))
                continue
            if source.checksum == provenance.vectors["checksum"]:
                return tokens.source_for(provenance, source)
            faults.append(f"{spec} holds other {kind}.")
        advice = f", or go on without them with --vectors {NO_VECTORS}" * optional
        raise UserError(
            f"{why}, so it needs the {kind} that it was trained with ({name}). "
            f"Say where they are with --vectors PATH{advice}. ({faults[0]})"
        )

    def evaluate(self, datasets: Sequence[Dataset], only: int | None = None) -> list[results.Row]:
        """The rows of every member that has a checkpoint, or of one, on each set."""
        return [
            row
            for members, progress, scored in self.score_unseen(datasets, only)
            for each in scored
            for row in each.rows(self.record, members, progress)
        ]

    def score_unseen(
        self, datasets: Sequence[Dataset], only: int | None = None
    ) -> Iterator[tuple[Sequence[int], Progress, list[Scored]]]:
        """Block by block, on the pairs that none of the members has seen, so that all can be compared."""
        groups = [block.members for block, _ in self.blocks] if only is None else [[only]]
        for members, dataset in itertools.product(groups, datasets):
            check_labels(self.record.provenance(members[0]).classes, dataset)
        trained = seen_by(self.folder, self.record, itertools.chain(*groups), datasets)
        parts, overlaps = zip(*(unseen_part(dataset, trained) for dataset in datasets), strict=True)
        for members in groups:
            progress, scored = self.score(members, parts)
            stored = self.stored_rows(self.block_of(members[0]), progress.step)
            revised = functools.partial(
                dataclasses.replace, cut_in_training=stored[0].get("cut_in_training") if stored else None
            )
            yield members, progress, [revised(each, seen=seen) for each, seen in zip(scored, overlaps, strict=True)]

    def score(self, members: Sequence[int], datasets: Sequence[Dataset]) -> tuple[Progress, list[Scored]]:
        """The outputs of some members of one block on each set."""
        sets = [self.encode(dataset, members[0]) for dataset in datasets]
        shapes = self._read_latest(members[0], _weight_shapes)
        most = processes.on_leader(lambda: self._most_at_once(members[0], shapes, sets))
        groups, outputs = zip(
            *(self._logits(members[start : start + most], sets) for start in range(0, len(members), most)), strict=True
        )
        # A run that is still training may have saved again between two groups.
        progress = Progress(min(each.step for each in groups), [member for each in groups for member in each.members])
        logits = map(np.concatenate, zip(*outputs, strict=True))
        return progress, [
            Scored(dataset, (), data.coverage, each, data.cut)
            for dataset, data, each in zip(datasets, sets, logits, strict=True)
        ]

    def _logits(self, members: Sequence[int], sets: Sequence[Encoded]) -> tuple[Progress, list[Any]]:
        loaded = self.load(members)
        return loaded.progress, [loaded.scorer.logits(loaded.weights, data, [True] * len(members)) for data in sets]

    def _most_at_once(self, member: int, shapes: Any, sets: Sequence[Encoded]) -> int:
        """How many members fit in memory. The block may have trained on more or larger devices than these."""
        weights, tables = capacity.size_of(shapes), max(capacity.size_of(data.table) for data in sets)
        room = capacity.room(0, capacity.device_memory(), jax.default_backend())
        room = min(room, self.record.members[member]["mesh.memory_mb"] * capacity.MB or room)
        # Twice the weights, since they pass through the host and a turn copies some.
        each = 2 * weights + held_bytes(self.method(member), {"params": shapes}, sets[0].table)
        return max(min((room - tables) // each * jax.device_count(), capacity.free_on_host() // (2 * weights)), 1)


def _progress(checkpoint: checkpoints.Checkpoint) -> Progress:
    return checkpoint.progress


def _weight_shapes(checkpoint: checkpoints.Checkpoint) -> Any:
    """Of one member."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), checkpoint.shapes["weights"])


def _kept_weights(rows: Sequence[int], checkpoint: checkpoints.Checkpoint) -> tuple[Progress, Any]:
    members = [checkpoint.progress.members[row] for row in rows]
    parts = np.array(["best" if member.uses_best else "weights" for member in members])
    weights = jax.tree.map(lambda leaf: np.empty((len(rows), *leaf.shape), leaf.dtype), _weight_shapes(checkpoint))
    for part in set(parts.tolist()):
        arrays = checkpoint.arrays(part, np.array(rows)[parts == part].tolist())
        for array, leaf in zip(arrays, jax.tree.leaves(weights), strict=True):
            leaf[parts == part] = array
    return Progress(checkpoint.progress.step, members), weights
