"""Labelled sentence pairs, as text."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.hashes import Hashes, combined, sentence_hashes

LABELS = ("entailment", "neutral", "contradiction", "not_entailment")
NO_LABEL = -1
TWO_WAY_NEUTRAL = "two-way neutral"  # the tag of a pair that says neutral, but is used as not_entailment

Columns = Mapping[str, Sequence[str]]


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """The usable rows of one data set, in the order of its source.

    Attributes:
        name: `NAME:SPLIT` for a named corpus; otherwise the SPEC as typed.
        labels: For each pair, an index into `LABELS`, or `NO_LABEL`.
        dropped: How many rows of the source were left out, by reason.
        categories: For each column that sorts the pairs into kinds, such as `genre`, each pair's value there.
            The empty string is no value, and `;` separates several.
        tags: The same for what else a source says of each pair, such as its `id` and its `split`.
    """

    name: str
    premises: Sequence[str]
    hypotheses: Sequence[str]
    labels: NDArray[np.int8]
    dropped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    categories: Columns = dataclasses.field(default_factory=dict)
    tags: Columns = dataclasses.field(default_factory=dict)
    label_names: tuple[str, ...] = LABELS

    @classmethod
    def join(cls, parts: Sequence["Pairs"], name: str) -> "Pairs":
        """The pairs of all the parts, one part after another."""

        def joined(tables: list[Columns]) -> Columns:
            sized = list(zip(tables, map(len, parts), strict=True))
            names = dict.fromkeys(name for table in tables for name in table)
            return {name: [value for table, size in sized for value in table.get(name, [""] * size)] for name in names}

        return cls(
            name,
            [premise for part in parts for premise in part.premises],
            [hypothesis for part in parts for hypothesis in part.hypotheses],
            np.concatenate([part.labels for part in parts]),
            dict(sum((collections.Counter(part.dropped) for part in parts), collections.Counter())),
            joined([part.categories for part in parts]),
            joined([part.tags for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def ids(self) -> Sequence[str] | None:
        """None if the source has none. A pair without one has the empty string."""
        return self.tags.get("id")

    @functools.cached_property
    def premise_hashes(self) -> Hashes:
        return sentence_hashes(self.premises)

    @functools.cached_property
    def hypothesis_hashes(self) -> Hashes:
        return sentence_hashes(self.hypotheses)

    @functools.cached_property
    def hashes(self) -> Hashes:
        """Of both sentences together, whatever the label."""
        return combined(self.premise_hashes, self.hypothesis_hashes)

    def take(self, rows: NDArray[np.integer], name: str) -> "Pairs":
        """The pairs at the given indices. `dropped` still describes the whole source."""
        indices = rows.tolist()

        def chosen(values: Sequence[str]) -> list[str]:
            return [values[row] for row in indices]

        categories, tags = ({key: chosen(each[key]) for key in each} for each in (self.categories, self.tags))
        sentences = chosen(self.premises), chosen(self.hypotheses)
        return Pairs(name, *sentences, self.labels[rows], self.dropped, categories, tags, self.label_names)
