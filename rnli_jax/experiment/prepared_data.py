"""Loads everything that a run's members read, once each, so that any fault shows before training starts."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from rnli_jax import storage
from rnli_jax.config.sweeps import parent_of
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.featurizer import FeatureSource, Featurizer, FindSource, OpenSource
from rnli_jax.data.inputs import Inputs
from rnli_jax.experiment import warm_start
from rnli_jax.models import MODELS, featurizers
from rnli_jax.models.featurizers import featurizer_class, featurizer_name
from rnli_jax.parallel.mesh import describe_machine
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Provenance, Record, check_same_data, library_versions
from rnli_jax.runs.tokens import source_for
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


@dataclasses.dataclass(frozen=True, eq=False)
class PreparedData:
    """`is_saved` says that the run folder has a whole copy of the featurizer."""

    inputs: Inputs
    featurizer: Featurizer
    find_source: FindSource
    is_saved: bool = False
    _encoded: dict[tuple[Dataset, int], Encoded] = dataclasses.field(default_factory=dict)

    def encoded(self, dataset: Dataset, settings: Settings) -> Encoded:
        key = (dataset, settings["model.max_length"])
        if key not in self._encoded:
            self.featurizer.check_can_train()
            own = dataset.tokenized_by(self.inputs.train.tokenizer)
            self._encoded[key] = self.featurizer.encode(own, settings["model.max_length"], self.find_source)
        return self._encoded[key]


class _Origin(NamedTuple):
    """A kind of featurizer, and where its source is."""

    featurizer: str
    spec: str

    @classmethod
    def of(cls, settings: Settings) -> "_Origin":
        name = featurizer_name(settings)
        return cls(name, settings[featurizer_class(name).source_key])


def prepare_data(
    wanted: Record,
    member_inputs: Sequence[Inputs],
    stored: Record | None,
    folder: RunFolder,
    opener: OpenSource = featurizers.open_source,
) -> tuple[Record, list[PreparedData]]:
    """The record with its provenances filled in, and the prepared that go with each of them."""

    @functools.cache
    def open_source(origin: _Origin) -> FeatureSource:
        return opener(*origin)

    def source_facts(origin: _Origin, member: int) -> dict[str, str]:
        # The run has its own copy of the vectors that it needs, so a resume can do without the file.
        same = stored and member < len(stored.sweep) and origin == _Origin.of(stored.members[member])
        known = stored.provenance(member) if stored and same else None
        if known and Featurizer.is_saved(folder.vocabulary(known)) and not storage.locate(origin.spec).exists():
            return dict(known.vectors)
        return {"name": open_source(origin).name, "checksum": open_source(origin).checksum}

    keys = [
        (inputs, _Origin.of(settings), settings["train.init_from"] * MODELS[settings["model.name"]].trains_words)
        for inputs, settings in zip(member_inputs, wanted.members, strict=True)
    ]
    a_member_of = {key: member for member, key in enumerate(keys)}
    numbers = {key: number for number, key in enumerate(a_member_of)}
    record = dataclasses.replace(
        wanted,
        provenances=[
            Provenance.of(inputs, source_facts(origin, member), origin.featurizer, inherits)
            for (inputs, origin, inherits), member in a_member_of.items()
        ],
        member_provenances=[numbers[key] for key in keys],
        versions=stored.versions if stored else library_versions(),
        machine=stored.machine if stored else describe_machine(),
    )
    if stored:
        check_same_data(stored, record, folder)

    @functools.cache
    def prepared(number: int) -> PreparedData:
        (inputs, origin, inherits), member = list(a_member_of.items())[number]
        provenance = record.provenances[number]

        def find_source(why: str) -> FeatureSource:
            if open_source(origin).checksum != provenance.vectors["checksum"]:
                raise UserError(f"{why}, but {origin.spec} has changed since {folder} was started.")
            return source_for(provenance, open_source(origin))

        kind, place = featurizer_class(origin.featurizer), folder.vocabulary(provenance)
        if kind.is_saved(place):
            try:
                return PreparedData(inputs, kind.load(place), find_source, is_saved=True)
            except storage.DamagedError as error:
                console.warn(f"{error} It is built again.")
        source = source_for(provenance, open_source(origin))
        featurizer = kind.build(inputs, source)
        if inherits:  # or the words that only the source was trained on would go back to their frozen vectors
            featurizer = featurizer.with_trained(source_featurizer(wanted.members[member]).trained_words, source)
        return PreparedData(inputs, featurizer, find_source)

    def source_featurizer(settings: Settings) -> Featurizer:
        if (parent := parent_of(settings)) is not None:
            return prepared(record.member_provenances[parent]).featurizer
        source = warm_start.Source.open(settings, folder)
        return source.run.featurizer(source.member)

    return record, list(map(prepared, range(len(numbers))))
