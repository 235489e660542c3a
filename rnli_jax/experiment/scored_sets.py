"""The sets that a block is scored on when its training ends, and whether its stored scores are whole."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.labels import check_labels
from rnli_jax.data.splits import NO_OVERLAP, Overlap, Seen, unseen_part
from rnli_jax.experiment.absent import LateSets
from rnli_jax.parallel import processes
from rnli_jax.runs import predictions, results
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.util import console


class SetToScore(NamedTuple):
    dataset: Dataset
    roles: list[str]
    seen: Overlap


@dataclasses.dataclass
class ScoredSets:
    """`inputs` has an entry for each of the record's provenances."""

    record: Record
    inputs: Sequence[Inputs]
    late: LateSets
    folder: RunFolder
    _whole: set[str] = dataclasses.field(default_factory=set)

    def __post_init__(self) -> None:
        """Refuses a late set with other labels before any training, as the configured ones have been."""
        for number, settings in zip(self.record.member_provenances, self.record.members, strict=True):
            for dataset, _ in self.late.get(settings["data.train"], ()):
                check_labels(self.inputs[number].classes, dataset)

    def of(self, place: BlockFolder) -> list[SetToScore]:
        """The configured sets, those that came late, and those that `rnli evaluate` added for earlier weights."""
        sets = {each.dataset.name: each for each in self._configured(place)}
        for dataset, roles in self._late(place):
            unseen, overlap = unseen_part(dataset, self._seen())
            sets.setdefault(dataset.name, SetToScore(unseen, [], overlap)).roles.extend(roles)
        for row in processes.on_leader(lambda: results.added_rows(self.folder, place)):
            if (pairs := predictions.find_pairs(self.folder, row["fingerprint"], row["data"])) is None:
                console.warn(f"The run's copy of {row['data']} is damaged. Add it again with rnli evaluate.")
            elif row["data"] not in sets:
                unseen, overlap = unseen_part(Dataset.from_pairs(pairs), self._seen())
                overlap = Overlap(row["seen"], row["seen_share"], row["seen_unknown"]) if row.get("seen") else overlap
                sets[row["data"]] = SetToScore(unseen, [results.ADDED], overlap)
        return list(sets.values())

    def are_current(self, place: BlockFolder, rows: Sequence[results.Row]) -> bool:
        """False if a set has been added since, or if a score counts training pairs without saying so."""
        seen = {row["data"]: row.get("seen") for row in rows if results.ADDED not in row["roles"]}
        leaked = (each for each in self._configured(place) if each.seen.count and not seen.get(each.dataset.name))
        return not any(leaked) and all(dataset.name in seen for dataset, _ in self._late(place))

    def are_whole(self, place: BlockFolder, rows: Sequence[results.Row]) -> bool:
        """Whether the pairs and the logits behind these rows can be read."""
        for fingerprint, name in {row["fingerprint"]: row["data"] for row in rows}.items():
            if fingerprint not in self._whole and predictions.find_pairs(self.folder, fingerprint, name) is None:
                return False
            self._whole.add(fingerprint)
            if not predictions.has_logits(place, fingerprint):
                return False
        return True

    def _configured(self, place: BlockFolder) -> Iterator[SetToScore]:
        inputs = self.inputs[self.record.member_provenances[place.members[0]]]
        for dataset, roles in inputs.scored():
            if self.record.revision:
                yield SetToScore(dataset, roles, inputs.seen.get(dataset.name, NO_OVERLAP))
            else:  # its training set may have some of their pairs
                unseen, overlap = unseen_part(dataset, inputs.trained)
                yield SetToScore(unseen, roles, overlap)

    def _late(self, place: BlockFolder) -> Sequence[tuple[Dataset, Sequence[str]]]:
        return self.late.get(self.record.members[place.members[0]]["data.train"], ())

    def _seen(self) -> Seen:
        """The pairs that any member was trained on. All are left out, so that members are scored on the same pairs."""
        return Seen.union(pairs for each in self.inputs for pairs in (each.trained, each.earlier))
