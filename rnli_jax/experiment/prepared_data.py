"""Loads everything that a run's members read, once each, so that any fault shows before training starts."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from rnli_jax import storage
from rnli_jax.config import components
from rnli_jax.config.sweeps import parent_of
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.featurizer import FeatureSource, Featurizer, FindSource, OpenSource
from rnli_jax.data.inputs import Inputs
from rnli_jax.experiment.warm_start import StartingPoint
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Provenance, Record
from rnli_jax.runs.tokens import source_for
from rnli_jax.training.block import Block
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


@dataclasses.dataclass(frozen=True, eq=False)
class PreparedData:
    """What the members of one provenance read. `is_saved` says that the run folder has the featurizer already."""

    inputs: Inputs
    featurizer: Featurizer
    find_source: FindSource
    source_checksum: str
    is_saved: bool = False
    _encoded: dict[tuple[Dataset, int], Encoded] = dataclasses.field(default_factory=dict)

    def encoded(self, dataset: Dataset, settings: Settings) -> Encoded:
        key = (dataset, settings["model.max_length"])
        if key not in self._encoded:
            self.featurizer.check_can_train()
            own = dataset.tokenized_by(self.inputs.train.tokenizer)
            self._encoded[key] = self.featurizer.encode(own, settings["model.max_length"], self.find_source)
        return self.featurizer.with_frozen(self._encoded[key], settings, self.find_source)

    def block(self, members: Sequence[Settings]) -> Block:
        return Block(members, self.inputs.classes, self.encoded(self.inputs.train, members[0]))


class _Origin(NamedTuple):
    """A kind of featurizer, and where its vectors or pretrained model are."""

    kind: type[Featurizer]
    spec: str

    @classmethod
    def of(cls, settings: Settings) -> "_Origin":
        kind = featurizer_class(settings)
        return cls(kind, settings[kind.source_key])


def with_provenances(
    record: Record, inputs: Sequence[Inputs], stored: Record | None, folder: RunFolder, open_source: OpenSource
) -> Record:
    """The record with what each member reads. Members that read the same share a provenance."""

    def reads(member: int) -> tuple[Inputs, _Origin, str]:
        settings = record.members[member]
        trains_words = components.find("model", settings["model.name"]).value.trains_words
        return inputs[member], _Origin.of(settings), settings["train.init_from"] if trains_words else ""

    def provenance(member: int) -> Provenance:
        own, origin, inherits = reads(member)
        if not (vectors := _stored_source(stored, member, origin, folder)):
            vectors = {"name": open_source(*origin).name, "checksum": open_source(*origin).checksum}
        return Provenance.of(own, vectors, origin.kind.name, inherits)

    firsts: dict[object, int] = {}
    first_alike = [firsts.setdefault(reads(member), member) for member in range(len(inputs))]
    numbers = {member: number for number, member in enumerate(firsts.values())}
    return dataclasses.replace(
        record, provenances=list(map(provenance, numbers)), member_provenances=[numbers[each] for each in first_alike]
    )


def _stored_source(stored: Record | None, member: int, origin: _Origin, folder: RunFolder) -> dict[str, str] | None:
    """What the run recorded of a source that is gone. It has its own copy of the vectors, so it can still resume."""
    if not stored or member >= len(stored.sweep) or origin != _Origin.of(stored.members[member]):
        return None
    known, (place, _) = stored.provenance(member), origin.kind.split_options(origin.spec)
    is_gone = Featurizer.is_saved(folder.vocabulary(known)) and not storage.locate(place).exists()
    return dict(known.vectors) if is_gone else None


def prepare_data(
    record: Record, inputs: Sequence[Inputs], folder: RunFolder, open_source: OpenSource
) -> list[PreparedData]:
    """For each provenance, with its featurizer read from the run folder, or else built."""
    prepared: list[PreparedData] = []

    def find_source(member: int, why: str) -> FeatureSource:
        origin, provenance = _Origin.of(record.members[member]), record.provenance(member)
        if open_source(*origin).checksum != provenance.vectors["checksum"]:
            raise UserError(f"{why}, but {origin.spec} has changed since {folder} was started.")
        return source_for(provenance, open_source(*origin))

    def inherited_words(settings: Settings) -> Sequence[str]:
        if (parent := parent_of(settings)) is not None:  # an earlier member, and so an earlier provenance
            return prepared[record.member_provenances[parent]].featurizer.trained_words
        start = StartingPoint.open(settings, folder)
        return start.run.featurizer(start.member).trained_words

    for number, provenance in enumerate(record.provenances):
        member = record.member_provenances.index(number)
        kind, find = featurizer_class(record.members[member]), functools.partial(find_source, member)
        if saved := _saved_featurizer(kind, folder.vocabulary(provenance)):
            prepared.append(PreparedData(inputs[member], saved, find, provenance.vectors["checksum"], is_saved=True))
            continue
        source = find("The vocabulary must be built")
        featurizer = kind.build(inputs[member], source)
        if provenance.inherits:  # or the words that only the earlier run trained would go back to their frozen vectors
            featurizer = featurizer.with_trained(inherited_words(record.members[member]), source)
        prepared.append(PreparedData(inputs[member], featurizer, find, provenance.vectors["checksum"]))
    for settings, number in zip(record.members, record.member_provenances, strict=True):
        prepared[number].featurizer.check_settings(settings)
    return prepared


def _saved_featurizer(kind: type[Featurizer], place: storage.Location) -> Featurizer | None:
    try:
        return kind.load(place) if kind.is_saved(place) else None
    except storage.DamagedError as error:
        console.warn(f"{error} It is built again.")
        return None
