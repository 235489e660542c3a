"""Whether other SPECs give the data that a stored member has: a file may have moved, or a list may have grown."""

import dataclasses
from collections.abc import Callable
from typing import Any

from rnli_jax.config.sweeps import parent_of
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.featurizer import OpenSource
from rnli_jax.data.own_splits import own_part
from rnli_jax.data.splits import NOTHING, scored_sample, unseen_part
from rnli_jax.experiment.matching import locations
from rnli_jax.experiment.member_inputs import load_member_inputs
from rnli_jax.experiment.prepared_data import with_provenances
from rnli_jax.experiment.same_run import data_difference
from rnli_jax.runs import seen
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.util import console
from rnli_jax.util.settings import Settings

# Which rows of a file with a split column serve under each key.
SPLITS = {"data.select": "dev", "data.test": "test"}


class UnreadData:
    """For a check that may read no data. Any other SPEC is taken for one that has moved."""

    def has_set(self, member: int, key: str, spec: str) -> bool:
        """Whether a SPEC gives one of the sets that a stored member has under a key."""
        return True

    def difference(self, member: int, settings: Settings) -> str | None:
        """How the data of these settings differs from a stored member's, if it does."""
        return None


@dataclasses.dataclass
class StoredData(UnreadData):
    stored: Record
    folder: RunFolder
    load: Callable[[str], Dataset]
    open_source: OpenSource
    _known: dict[tuple[Any, ...], Any] = dataclasses.field(default_factory=dict)

    def has_set(self, member: int, key: str, spec: str) -> bool:
        def look() -> bool:
            whole, provenance = self.load(spec), self.stored.provenance(member)
            with console.muted():
                part = own_part(whole, SPLITS[key])
            unseen, _ = unseen_part(part, seen.find(self.folder, provenance, "earlier") or NOTHING)
            sample = scored_sample(unseen, self.stored.members[member]["data.max_test"])
            prints = {each.fingerprint for each in (whole, part, unseen, sample)}
            sets = provenance.sets[key]  # a part of a set is called NAME#PART
            return any(
                each["fingerprint"] in prints or f"{each['name']}#".startswith(f"{whole.name}#") for each in sets
            )

        return self._once(look, member, key, spec)

    def difference(self, member: int, settings: Settings) -> str | None:
        def look() -> str | None:
            old, new = self._alone(member, self.stored.members[member]), self._alone(member, settings)
            inputs = load_member_inputs(new, old, self.folder, self.load)
            return data_difference(old, with_provenances(new, inputs, old, self.folder, self.open_source), 0)

        return self._once(look, member, locations(settings))

    def _once(self, look: Callable[[], Any], member: int, *question: Any) -> Any:
        """Members with one provenance have one answer."""
        if (key := (self.stored.member_provenances[member], *question)) not in self._known:
            self._known[key] = look()
        return self._known[key]

    def _alone(self, member: int, settings: Settings) -> Record:
        """A run of one member, in that one's place. Its provenance has what the member's source was trained on."""
        config = settings if parent_of(settings) is None else {**settings, "train.init_from": ""}
        provenances = [self.stored.member_provenances[member]]
        return dataclasses.replace(self.stored, config=config, sweep=[{}], member_provenances=provenances)
