"""Labelled sentence pairs, as text."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.hashes import Hashes, combined, sentence_hashes
from rnli_jax.data.label_names import MAX_CLASSES, NLI_LABELS, class_indices, is_nli, label_key
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import listed

NO_LABEL = -1
TWO_WAY_NEUTRAL = "two-way neutral"  # the tag of a pair that says neutral, but is used as not_entailment

ColumnValues = Mapping[str, Sequence[str]]


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """The usable rows of one data set, in the order of its source.

    Attributes:
        name: `NAME:SPLIT` for a named corpus; otherwise the SPEC as typed.
        labels: For each pair, an index into `label_names`, or `NO_LABEL`.
        dropped: How many rows of the source were left out, by reason.
        categories: Each pair's value in each category column, such as `genre`.
            The empty string is no value, and `;` separates several.
        tags: The same for other facts of each pair, such as its `id` and its `split`.
        label_names: `NLI_LABELS`, or the user's own labels in the order of their `label_key`.
    """

    name: str
    premises: Sequence[str]
    hypotheses: Sequence[str]
    labels: NDArray[np.int8]
    dropped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    categories: ColumnValues = dataclasses.field(default_factory=dict)
    tags: ColumnValues = dataclasses.field(default_factory=dict)
    label_names: tuple[str, ...] = NLI_LABELS

    @classmethod
    def join(cls, parts: Sequence["Pairs"], name: str) -> "Pairs":
        """Concatenates the parts, matching their labels by name."""
        label_names = _joint_label_names(parts)

        def joined(tables: list[ColumnValues]) -> ColumnValues:
            sized = list(zip(tables, map(len, parts), strict=True))
            names = dict.fromkeys(name for table in tables for name in table)
            return {name: [value for table, size in sized for value in table.get(name, [""] * size)] for name in names}

        return cls(
            name,
            [premise for part in parts for premise in part.premises],
            [hypothesis for part in parts for hypothesis in part.hypotheses],
            np.concatenate([part.relabelled(label_names).labels for part in parts]),
            dict(sum((collections.Counter(part.dropped) for part in parts), collections.Counter())),
            joined([part.categories for part in parts]),
            joined([part.tags for part in parts]),
            label_names,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def ids(self) -> Sequence[str] | None:
        """The pairs' ids, or None if the source has none. A pair without one has the empty string."""
        return self.tags.get("id")

    @property
    def written_labels(self) -> list[str | None]:
        """Each pair's label by name, or None if it has none."""
        return [None if label == NO_LABEL else self.label_names[label] for label in self.labels.tolist()]

    @functools.cached_property
    def premise_hashes(self) -> Hashes:
        return sentence_hashes(self.premises)

    @functools.cached_property
    def hypothesis_hashes(self) -> Hashes:
        return sentence_hashes(self.hypotheses)

    @functools.cached_property
    def hashes(self) -> Hashes:
        """One hash a pair, of its two sentences."""
        return combined(self.premise_hashes, self.hypothesis_hashes)

    @functools.cached_property
    def category_rows(self) -> dict[str, dict[str, NDArray[np.intp]]]:
        """For each category column, the pairs in each of its categories. An `item` is no kind of pair."""
        found = {}
        for column in (column for column in self.categories if column.lower() != "item"):
            rows = collections.defaultdict(list)
            for index, value in enumerate(self.categories[column]):
                for category in {part.strip() for part in value.split(";")} - {""}:
                    rows[category].append(index)
            found[column] = {category: np.array(rows[category]) for category in sorted(rows)}
        return found

    def take(self, rows: NDArray[np.integer], name: str) -> "Pairs":
        """The pairs at the given indices. `dropped` still describes the whole source."""
        indices = rows.tolist()

        def chosen(values: Sequence[str]) -> list[str]:
            return [values[row] for row in indices]

        categories, tags = ({key: chosen(each[key]) for key in each} for each in (self.categories, self.tags))
        sentences = chosen(self.premises), chosen(self.hypotheses)
        return Pairs(name, *sentences, self.labels[rows], self.dropped, categories, tags, self.label_names)

    def relabelled(self, label_names: tuple[str, ...]) -> "Pairs":
        """The same pairs with their labels as indices into `label_names`, which must have all that occur."""
        indices = np.array([*class_indices(self.label_names, label_names), NO_LABEL], np.int8)
        return dataclasses.replace(self, labels=indices[self.labels], label_names=label_names)


def label_counts(labels: NDArray[np.integer], names: Sequence[str]) -> dict[str, int]:
    """The number of pairs with each label that occurs."""
    counts = np.bincount(labels[labels != NO_LABEL])
    return {names[index]: int(counts[index]) for index in np.flatnonzero(counts).tolist()}


def quoted_labels(names: Iterable[str]) -> str:
    return listed(map(repr, names))


def _joint_label_names(parts: Sequence[Pairs]) -> tuple[str, ...]:
    """The union of the parts' labels, each spelt as in the first part that has it."""
    if not (own := [part for part in parts if not is_nli(part.label_names)]):
        return NLI_LABELS
    spellings = {label_key(name): name for part in reversed(own) for name in part.label_names}
    for part in (part for part in parts if part not in own):
        used = label_counts(part.labels, part.label_names)
        if -1 not in class_indices(used, list(spellings.values())):
            continue
        if list(used) != ["neutral"]:  # which is read as NLI for lack of any other label
            raise UserError(
                f"{part.name} has the NLI labels {quoted_labels(used)}, so it cannot be joined with {own[0].name}, "
                f"which has {quoted_labels(own[0].label_names)}. Rename either's labels, as in :labels=OLD=NEW."
            )
        spellings["neutral"] = "neutral"
    if len(spellings) > MAX_CLASSES:
        raise UserError(f"The joined sets have {len(spellings)} labels. The limit is {MAX_CLASSES}.")
    return tuple(spellings[key] for key in sorted(spellings))
