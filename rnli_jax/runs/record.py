"""`run.json`: what a run was asked to do, and with which data."""

import collections
import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import platform
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from rnli_jax.config import sweeps
from rnli_jax.config.experiment import Experiment
from rnli_jax.config.keys import DEFAULTS, FREE
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import Inputs
from rnli_jax.runs.declarations import UNRECORDED, Declaration, Declarations, declarations_of
from rnli_jax.util.settings import Settings
from rnli_jax.util.wording import as_list, ranges

# Their values say where data is. The data itself is compared instead, so it may move.
LOCATION_KEYS = ("data.train", "data.dev", "data.select", "data.test", "data.vectors", "model.pretrained")
# The lists of sets that are only scored, and the role of each.
SCORED_KEYS = {"data.select": "select", "data.test": "test"}
_MOST_NAMED = 3
_LIBRARIES = ("rnli-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclasses.dataclass(frozen=True)
class Provenance:
    """The data and outside resources that some of a run's members read.

    Attributes:
        sets: For each `data.*` key, the `name`, size `n`, `fingerprint` and `labels` (counts) of each set.
        vectors: The `name` and `checksum` of the vector file, or of the pretrained model.
        tokenizer: The version that splits every text that these members read, in training and ever after.
        featurizer: The kind of featurizer that was built from it.
        inherits: The `train.init_from` whose tuned words it keeps, if any.
        seen: The digests of the hashes of the pairs that it is `trained` on, and that were trained on `earlier`.
        earlier_unknown: Whether it started from weights whose training pairs could not all be found.
    """

    sets: Mapping[str, Sequence[Mapping[str, Any]]]
    vectors: Mapping[str, str]
    classes: Sequence[str]
    tokenizer: int
    featurizer: str
    inherits: str
    seen: Mapping[str, str] = dataclasses.field(default_factory=dict)
    earlier_unknown: bool = False

    @classmethod
    def of(cls, inputs: Inputs, vectors: Mapping[str, str], featurizer: str, inherits: str) -> "Provenance":
        def facts(dataset: Dataset) -> dict[str, Any]:
            counts = collections.Counter(dataset.labels.tolist())
            labels = {name: counts[index] for index, name in enumerate(dataset.label_names) if counts[index]}
            return {"name": dataset.name, "n": len(dataset), "fingerprint": dataset.fingerprint, "labels": labels}

        sets = {key: list(map(facts, datasets)) for key, datasets in inputs.by_key().items()}
        seen = {"trained": inputs.trained.digest, "earlier": inputs.earlier.digest}
        tokenizer = inputs.train.tokenizer
        return cls(sets, vectors, inputs.classes, tokenizer, featurizer, inherits, seen, inputs.earlier.unknown)

    @property
    def contents(self) -> dict[str, Any]:
        """What must stay the same on a resume, by the key that it comes from."""
        fingerprints = {key: [each["fingerprint"] for each in sets] for key, sets in self.sets.items()}
        return {**fingerprints, "data.vectors": self.vectors["checksum"], "the tokenizer": self.tokenizer}

    @property
    def digest(self) -> str:
        digest = hashlib.sha256((json.dumps(self.contents) + self.inherits).encode()).hexdigest()[:12]
        return digest if self.featurizer == "words" else f"{self.featurizer}-{digest}"

    def describe(self, key: str) -> str:
        if key in self.sets:
            return ", ".join(f"{each['name']} ({each['n']:,} pairs)" for each in self.sets[key]) or "nothing"
        return self.vectors["name"] if key == "data.vectors" else f"version {self.tokenizer}"


@dataclasses.dataclass(frozen=True)
class Record:
    """A run's config and sweep, and for each member an index into `provenances`.

    Attributes:
        absent: The SPECs that `data.skip_absent` has taken out of the config and the sweep.
        grown_at: The first member of each later addition to the sweep.
        machine: What the run was started on.
        precisions: What a value of `model.precision` stands for in this run, where that is another value.
        revision: Of the defaults and of how data is cut. It is 0 for a run of commit 14bc65c, and 1 until
            settings had one order.
        components: Those that its members use.
        pinned, chosen: As in the `Experiment`. They are not stored.
    """

    config: Settings
    sweep: Sequence[Settings]
    provenances: Sequence[Provenance] = ()
    member_provenances: Sequence[int] = ()
    versions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    exported: bool = False
    absent: Sequence[str] = ()
    machine: str = ""
    precisions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    grown_at: Sequence[int] = ()
    revision: int = 2
    components: Declarations = dataclasses.field(default_factory=lambda: UNRECORDED)
    pinned: frozenset[str] = frozenset()
    chosen: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, experiment: Experiment) -> "Record":
        used = declarations_of({**experiment.config, **overrides} for overrides in experiment.sweep)
        return cls(
            experiment.config, experiment.sweep, components=used, pinned=experiment.pinned, chosen=experiment.chosen
        )

    def component(self, kind: str, name: str) -> Declaration:
        return self.components.get(kind, {}).get(name) or Declaration(name)

    @functools.cached_property
    def as_given(self) -> list[dict[str, Any]]:
        return sweeps.member_settings(self.config, self.sweep)

    @functools.cached_property
    def members(self) -> list[dict[str, Any]]:
        """Each member's settings, with the precision that it is trained in."""
        return [
            {**each, "model.precision": self.precisions.get(each["model.precision"], each["model.precision"])}
            for each in self.as_given
        ]

    @functools.cached_property
    def names(self) -> list[dict[str, Any]]:
        return sweeps.member_names(self.as_given, self.sweep)

    @functools.cached_property
    def specs(self) -> set[str]:
        """All the data, vectors and pretrained models that its members name."""
        return {spec for each in self.members for key in LOCATION_KEYS for spec in as_list(each[key])}

    @property
    def identity(self) -> list[Any]:
        """What is computed, wherever the data lies."""
        settings = [[value for key, value in each.items() if key not in LOCATION_KEYS] for each in self.members]
        checksums = [each.checksum for named in self.components.values() for each in named.values()]
        digests = [each.digest for each in self.provenances]
        return [settings, checksums, digests, self.member_provenances, list(self.grown_at)]

    def provenance(self, member: int) -> Provenance:
        return self.provenances[self.member_provenances[member]]

    def by_setting(self, members: Iterable[int], apart_from: Collection[str] = ()) -> list[list[int]]:
        """Groups of members that differ only in their seed, and in the keys `apart_from`."""
        keys = [key for key in self.names[0] if key != "seed" and key not in FREE and key not in apart_from]

        def setting(member: int) -> tuple[Any, ...]:
            values = {key: self.members[member][key] for key in keys}
            if (parent := sweeps.parent_of(values)) is not None:  # each seed may start from a seed of its own
                values["train.init_from"] = setting(parent)
            return tuple(values.values())

        groups: dict[tuple[Any, ...], list[int]] = {}
        for member in members:
            groups.setdefault(setting(member), []).append(member)
        return list(groups.values())

    def label(self, member: int) -> str:
        return f"member {member} ({sweeps.describe({key: self.names[member][key] for key in self._label_keys})})"

    def labels(self, members: Sequence[int]) -> str:
        named, rest = members[:_MOST_NAMED], members[_MOST_NAMED:]
        return ", ".join(map(self.label, named)) + f", and members {', '.join(ranges(rest))}" * bool(rest)

    @functools.cached_property
    def _label_keys(self) -> list[str]:
        return list(dict.fromkeys([*sweeps.ALWAYS_SHOWN, *sweeps.telling_keys(self.members, self.names[0])]))

    def to_json(self) -> dict[str, Any]:
        content = {key: value for key, value in dataclasses.asdict(self).items() if key not in ("pinned", "chosen")}
        for provenance in content["provenances"]:
            provenance["lexicon"] = provenance.pop("featurizer")
        return content

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Record":
        def restored(settings: Settings) -> dict[str, Any]:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in settings.items()}

        # A key added since the run was stored has a default that leaves the run as it was.
        config = {**DEFAULTS, **restored(content["config"])}
        sweep, components = list(map(restored, content["sweep"])), content.get("components", {})
        return cls(
            config,
            sweep,
            [Provenance(featurizer=each.pop("lexicon"), **each) for each in map(dict, content["provenances"])],
            content["member_provenances"],
            content["versions"],
            content["exported"],
            content["absent"],
            content["machine"],
            content["precisions"] if "precisions" in content else _first_precisions(config, sweep),
            content.get("grown_at", ()),
            content.get("revision", 0),
            {kind: {name: Declaration(**each[name]) for name in each} for kind, each in components.items()}
            or UNRECORDED,
        )


def _first_precisions(config: Settings, sweep: Sequence[Settings]) -> dict[str, str]:
    """Of a run that records none. Its arrays were all float32, and `bfloat16` gave a CPU's or TPU's usual products."""
    used = {each.get("model.precision", config["model.precision"]) for each in sweep}
    return {name: "default" for name in ("auto", "bfloat16") if name in used}


def library_versions() -> dict[str, str]:
    def version(library: str) -> str:
        try:
            return importlib.metadata.version(library)
        except importlib.metadata.PackageNotFoundError:  # run from a checkout
            return "not installed"

    return {"python": platform.python_version(), **{library: version(library) for library in _LIBRARIES}}
