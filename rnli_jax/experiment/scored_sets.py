"""The sets that a block is scored on when its training ends, and whether its stored scores are whole."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.labels import check_labels
from rnli_jax.data.own_splits import own_part
from rnli_jax.data.splits import NO_OVERLAP, Overlap, Seen, scored_sample, unseen_part
from rnli_jax.experiment.growth import Growth
from rnli_jax.experiment.stored_data import SPLITS
from rnli_jax.parallel import processes
from rnli_jax.runs import predictions, results
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import SCORED_KEYS, Record
from rnli_jax.util import console


class SetToScore(NamedTuple):
    dataset: Dataset
    roles: list[str]
    seen: Overlap


@dataclasses.dataclass
class ScoredSets:
    """`inputs` and `late` have an entry for each of the record's provenances."""

    record: Record
    inputs: Sequence[Inputs]
    late: Sequence[Sequence[SetToScore]]
    folder: RunFolder
    _whole: set[str] = dataclasses.field(default_factory=set)

    @classmethod
    def load(
        cls, growth: Growth, inputs: Sequence[Inputs], folder: RunFolder, load: Callable[[str], Dataset]
    ) -> "ScoredSets":
        """Refuses a late set with other labels before any training, as the configured ones have been."""
        record = growth.record

        @functools.cache
        def unseen(spec: str, key: str) -> tuple[Dataset, Overlap]:
            return unseen_part(own_part(load(spec), SPLITS[key]), _seen(inputs))

        def late(number: int) -> Iterator[SetToScore]:
            settings = record.members[record.member_provenances.index(number)]
            for key, specs in growth.late.get(settings["data.train"], {}).items():
                for dataset, overlap in (unseen(spec, key) for spec in specs):
                    check_labels(inputs[number].classes, dataset)
                    yield SetToScore(scored_sample(dataset, settings["data.max_test"]), [SCORED_KEYS[key]], overlap)

        return cls(record, inputs, [list(late(number)) for number in range(len(inputs))], folder)

    def of(self, place: BlockFolder) -> list[SetToScore]:
        """The sets that the command names, and those that earlier commands added, from the run's own copy."""
        sets = self._named(place)
        known = {each.dataset.fingerprint for each in sets.values()}
        for row in processes.on_leader(lambda: results.added_rows(self.folder, place, self.record)):
            if row["data"] in sets or (row["fingerprint"] in known and results.ADDED not in row["roles"]):
                continue
            if (pairs := predictions.find_pairs(self.folder, row["fingerprint"], row["data"])) is None:
                console.warn(f"The run's copy of {row['data']} is damaged. Add it again with rnli evaluate.")
                continue
            unseen, overlap = unseen_part(Dataset.from_pairs(pairs), _seen(self.inputs))
            overlap = Overlap(row["seen"], row["seen_share"], row["seen_unknown"]) if row.get("seen") else overlap
            sets[row["data"]] = SetToScore(unseen, row["roles"], overlap)
        return list(sets.values())

    def lacking(self, place: BlockFolder, rows: Sequence[results.Row]) -> list[SetToScore]:
        """The late sets that a block's rows do not have yet."""
        late = {each.dataset.name for each in self._late(place)}
        have = {(row["fingerprint"], role) for row in rows for role in row["roles"]}
        sets = (each for name, each in self._named(place).items() if name in late)
        return [each for each in sets if any((each.dataset.fingerprint, role) not in have for role in each.roles)]

    def are_current(self, place: BlockFolder, rows: Sequence[results.Row]) -> bool:
        """False if a set has been added since, or if a score counts training pairs without saying so."""
        seen = {row["data"]: row.get("seen") for row in rows if results.ADDED not in row["roles"]}
        leaked = (each for each in self._configured(place) if each.seen.count and not seen.get(each.dataset.name))
        return not any(leaked) and not self.lacking(place, rows)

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

    def _late(self, place: BlockFolder) -> Sequence[SetToScore]:
        return self.late[self.record.member_provenances[place.members[0]]]

    def _named(self, place: BlockFolder) -> dict[str, SetToScore]:
        sets: dict[str, SetToScore] = {}
        for each in (*self._configured(place), *self._late(place)):
            first = sets.setdefault(each.dataset.name, each)
            sets[each.dataset.name] = first._replace(roles=list(dict.fromkeys([*first.roles, *each.roles])))
        return sets


def _seen(inputs: Sequence[Inputs]) -> Seen:
    """The pairs that any member was trained on. All are left out, so that members are scored on the same pairs."""
    return Seen.union(pairs for each in inputs for pairs in (each.trained, each.earlier))
