"""Labelled sentence pairs, as text."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

LABELS = ("entailment", "neutral", "contradiction", "not_entailment")
NO_LABEL = -1


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """The usable rows of one data set, in the order of its source.

    Attributes:
        name: `NAME:SPLIT` for a named corpus; otherwise the SPEC as typed.
        labels: For each pair, an index into `LABELS`, or `NO_LABEL`.
        dropped: How many rows of the source were left out, by reason.
    """

    name: str
    premises: Sequence[str]
    hypotheses: Sequence[str]
    labels: NDArray[np.int8]
    dropped: Mapping[str, int] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)
