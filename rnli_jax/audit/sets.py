"""The training, dev and test sets of an audit. Those not given are found as training finds them."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Literal

from rnli_jax.config.keys import KEYS
from rnli_jax.data import splits
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.labels import check_labels, label_space, to_classes
from rnli_jax.data.own_splits import own_part, own_parts
from rnli_jax.data.pairs import label_counts
from rnli_jax.data.relatives import are_related
from rnli_jax.data.sources import sibling_split
from rnli_jax.data.spec import training_spec
from rnli_jax.reporting.titles import shortener, titles
from rnli_jax.util.errors import UserError

Origin = Literal["given", "corpus", "held_out"]

SEED = KEYS["data.seed"].default


@dataclasses.dataclass(frozen=True, eq=False)
class AuditSets:
    """An audit's sets. `whole` is all of `--train`, and `by_role` has `train`, any `dev`, and `test`.

    Attributes:
        spec: The SPEC that reads `whole`.
        specs: For each role, the SPEC that reads its set, unless that is only a part of `whole`.
    """

    whole: Dataset
    by_role: Mapping[str, Dataset]
    origins: Mapping[str, Origin]
    specs: Mapping[str, str]
    spec: str

    def to_json(self) -> dict[str, Any]:
        return {
            role: {
                "data": each.name,
                "title": self.title(role),
                "origin": self.origins[role],
                "n": len(each),
                "labels": class_counts(each),
                "fingerprint": each.fingerprint,
            }
            for role, each in self.by_role.items()
        }

    def short(self, name: str) -> str:
        return shortener(each.name for each in (self.whole, *self.by_role.values()))(name)

    @functools.cached_property
    def _titles(self) -> dict[str, str]:
        return titles(each.name for each in (self.whole, *self.by_role.values()))

    def title(self, role: str) -> str:
        return self._titles[self.by_role[role].name]

    @property
    def label(self) -> str:
        return self._titles[self.whole.name]

    def description(self, role: str) -> str:
        dataset = self.by_role[role]
        if self.origins[role] == "held_out":
            return f"{len(dataset):,} pairs held out of {self.label}, by premise, with seed {SEED}"
        if role not in self.specs:
            return f"the other {len(dataset):,} pairs of {self.label}"
        own = "the corpus's own " * (self.origins[role] == "corpus")
        return f"{own}{self.title(role)} ({len(dataset):,} pairs)"


def class_counts(dataset: Dataset) -> dict[str, int]:
    """The number of pairs in each class that occurs. A set with any two-way label is counted two-way."""
    classes = label_space(dataset)
    return label_counts(to_classes(dataset, classes), classes)


def load_sets(train: str, dev: str | None, test: str | None) -> AuditSets:
    whole = load_labelled(train := training_spec(train))
    if len(labels := class_counts(whole)) < 2:
        raise UserError(f"Every pair of {whole.name} is {next(iter(labels))}. An audit needs at least two labels.")

    given = {role: spec for role, spec in (("dev", dev), ("test", test)) if spec is not None}
    marked, specs = own_parts(whole), {"train": train, **given}
    found = {"train": marked["train"]} | {role: own_part(load_labelled(spec), role) for role, spec in given.items()}
    origins: dict[str, Origin] = dict.fromkeys(found, "given")
    for role in ("test", "dev"):
        if role not in found and (own := train if role in marked else sibling_split(train, role)):
            dataset = marked[role] if role in marked else load_labelled(own)
            if role == "test" or "test" not in found or not _overlap(dataset, found["test"]):
                specs[role], found[role], origins[role] = own, dataset, "corpus"
    for role in found.keys() - {"train"}:  # so that the report spells each label in one way
        check_labels(label_space(whole), found[role])
        found[role] = dataclasses.replace(found[role], pairs=found[role].pairs.relabelled(whole.label_names))
    for role in found.keys() - {"dev"} if "dev" in found else ():
        if found[role].fingerprint == found["dev"].fingerprint:
            raise UserError(f"The dev set, {found['dev'].name}, is the {role} set too. Give another, or no --dev.")

    if parts := _hold_out(found["train"], [role for role in ("dev", "test") if role not in found]):
        found |= parts
        origins |= dict.fromkeys(parts.keys() - {"train"}, "held_out")
        del specs["train"]
    by_role: dict[str, Dataset] = {role: found[role] for role in ("train", "dev", "test") if role in found}
    return AuditSets(whole, by_role, origins, specs, train)


def _overlap(dev: Dataset, test: Dataset) -> bool:
    """Whether two sets have the same content, share a part of their SPECs, or were cut from one another."""
    shared = set(dev.name.split("+")) & set(test.name.split("+"))
    return dev.fingerprint == test.fingerprint or bool(shared) or are_related(dev.name, test.name)


def _hold_out(whole: Dataset, roles: list[str]) -> dict[str, Dataset]:
    """Holds out sets for these roles. With too few premises it omits `dev`, which only the hard subset needs."""
    if not roles:
        return {}
    try:
        return splits.hold_out(whole, dict.fromkeys(roles, splits.HELD_OUT_SHARE), SEED)
    except UserError as error:
        if "dev" in roles:
            return _hold_out(whole, [role for role in roles if role != "dev"])
        raise UserError(f"{error} Give a test set with --test.") from error
