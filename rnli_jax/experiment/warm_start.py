"""`train.init_from`: a block starts from the weights of another run's member, or of an earlier one in its sweep."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from flax import traverse_util

from rnli_jax.config import components
from rnli_jax.config.sweeps import parent_of
from rnli_jax.data.featurizer import Featurizer
from rnli_jax.data.label_names import class_indices
from rnli_jax.evaluation.selection import find_member
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import LOCATION_KEYS, Record
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings

# The weights would not fit, or would mean something else, if any of these differed, or a key of the model's own.
_MUST_MATCH = ("model.name", "model.hidden", "model.classifier", "model.activation")


@dataclasses.dataclass(frozen=True, eq=False)
class StartingPoint:
    """The member to start from."""

    run: StoredRun
    member: int

    @classmethod
    def open(cls, settings: Settings, own: RunFolder) -> "StartingPoint":
        if (parent := parent_of(settings)) is not None:
            return cls(StoredRun(str(own.path), partial=True), parent)
        return cls.of_another_run(settings["train.init_from"])

    @classmethod
    def of_another_run(cls, text: str) -> "StartingPoint":
        member: str | None
        workdir, mark, member = text.rpartition("#")
        if not mark or os.path.isdir(text):  # noqa: PTH112 (unlike Path.is_dir, it does not raise on odd names)
            workdir, member = text, None
        try:
            run = StoredRun(workdir)
            if member is None and len(run.record.sweep) > 1:
                raise UserError(f"It has {len(run.record.sweep):,} members. Name one, as in {workdir}#0.")
            return cls(run, find_member(run, member or 0))
        except UserError as error:
            raise UserError(f"train.init_from={text}: {error}") from error

    def carry_over(self, fresh: Any, classes: Sequence[str], featurizer: Featurizer) -> Any:
        """A block's stacked fresh weights, overwritten wherever the source has the same layer, class or word."""
        record = self.run.record
        old = traverse_util.flatten_dict(self.run.read_weights([self.member])[1])
        old_classes = record.provenance(self.member).classes
        old_words = {word: row for row, word in enumerate(self.run.featurizer(self.member).trained_words)}
        class_rows = np.array(class_indices(classes, old_classes))
        output_layer = f"layer_{len(record.members[self.member]['model.classifier'])}"

        new, fresh_parts = traverse_util.flatten_dict(fresh), []
        for path, leaf in new.items():
            if path not in old:
                fresh_parts.append(path[path[0] == "model"])
                continue
            new[path], rows = np.array(leaf), None
            if path[-2] == output_layer and (path[0] != "model" or path[1] == "classifier"):
                rows = class_rows
            elif path[-1] == "words":
                rows = np.array([old_words.get(word, -1) for word in featurizer.trained_words])
            if rows is not None and leaf.shape[2:] == old[path].shape[2:]:
                new[path][:, rows >= 0] = old[path][0, rows[rows >= 0]]
            elif leaf.shape[1:] == old[path].shape[1:]:
                new[path][:] = old[path]
            else:  # a head of the same name, in another method or with other settings
                fresh_parts.append(path[path[0] == "model"])

        fresh_parts += [f"the output for {name}" for name, row in zip(classes, class_rows, strict=True) if row < 0]
        rest = f", but afresh for {', '.join(dict.fromkeys(fresh_parts))}" if fresh_parts else ""
        console.note(f"starting from {record.label(self.member)} of {self.run.folder}{rest}")
        return traverse_util.unflatten_dict(new)


def with_pretrained(fresh: Any, pretrained: Any) -> Any:
    """A block's stacked fresh weights, with a pretrained model's in place of those that it has."""
    new = traverse_util.flatten_dict(fresh)
    for path, leaf in traverse_util.flatten_dict({"model": pretrained}).items():
        if path in new:  # a method with a classifier of its own may not use the model's
            new[path] = np.broadcast_to(leaf, new[path].shape)
    return traverse_util.unflatten_dict(new)


def check_fit(record: Record, member: int, own: RunFolder) -> None:
    """Refuses a member whose source is missing or is another kind of model, before any training."""
    settings = record.members[member]
    if (index := parent_of(settings)) is not None:
        source = record
    else:
        opened = StartingPoint.open(settings, own)
        source, index = opened.run.record, opened.member
    check_same_shape(settings, source.members[index])
    theirs, ours = source.provenance(index).vectors, record.provenance(member).vectors
    if theirs["checksum"] != ours["checksum"]:
        key = featurizer_class(settings).source_key
        raise _misfit(settings, f"it was trained with other {key} ({theirs['name']}) than {ours['name']}")


def check_same_shape(settings: Settings, source: Settings) -> None:
    model = components.find("model", settings["model.name"])
    own = (name for name, key in model.keys.items() if not key.traced and name not in model.value.tunable_keys)
    source = {**{name: key.default for name, key in model.keys.items()}, **source}  # it may be older than a key
    for key in (*_MUST_MATCH, *own):
        if key not in LOCATION_KEYS and source[key] != settings[key]:
            raise _misfit(settings, f"{key} is {source[key]!r} there and {settings[key]!r} here")


def _misfit(settings: Settings, reason: str) -> UserError:
    return UserError(f"train.init_from={settings['train.init_from']} does not fit: {reason}.")
