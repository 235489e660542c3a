"""A system's logits on a set, whether it was trained here or elsewhere."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.label_names import is_nli
from rnli_jax.data.labels import THREE_WAY, TWO_WAY, label_space, scoring_space
from rnli_jax.data.pairs import Pairs, quoted_labels
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.groups import Groups
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_LOWEST = float(np.finfo(np.float32).min) / 2


@dataclasses.dataclass(frozen=True)
class System:
    """A checkpoint, the source of some files of predictions, or a setting of a run.

    Attributes:
        name: The checkpoint's, the one that the user gave, or else the first file's SPEC.
        checksum: Of a checkpoint and its class order. It is empty for files.
        is_path: Whether the name has folders, which a report leaves out.
    """

    name: str
    checksum: str = ""
    description: str = dataclasses.field(default="", compare=False)
    is_path: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Benchmark:
    """A labelled set, with the fingerprint by which a run knows it too."""

    pairs: Pairs
    fingerprint: str

    @property
    def name(self) -> str:
        return self.pairs.name

    @functools.cached_property
    def groups(self) -> Groups:
        return Groups.of(self.pairs)


@dataclasses.dataclass(frozen=True, eq=False)
class Answers:
    """One system's logits on one set, `(seeds, pairs, classes)`. `cut` counts truncated sentences, if known."""

    system: System
    test: Benchmark
    logits: NDArray[np.float32]
    classes: tuple[str, ...]
    cut: int | None = None

    @property
    def space(self) -> tuple[str, ...]:
        return scoring_space(self.classes, self.test.pairs)

    @property
    def is_folded(self) -> bool:
        """Whether the set tells apart classes that the system does not."""
        return self.space == TWO_WAY != label_space(self.test.pairs)

    @functools.cached_property
    def correct(self) -> NDArray[np.bool_]:
        return metrics.correct(self.logits, self.classes, self.test.pairs)

    @functools.cached_property
    def summaries(self) -> list[dict[str, Any]]:
        return metrics.summaries(self.logits, self.classes, self.test.pairs, self.test.groups)

    def two_way(self) -> "Answers":
        return dataclasses.replace(self, logits=folded(self.logits), classes=TWO_WAY)


def folded(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """NLI's logits as `TWO_WAY`'s, with the same best class."""
    return np.stack([logits[..., 0], logits[..., 1:].max(axis=-1)], axis=-1)


def usual_classes(name: object, classes: Sequence[str]) -> tuple[str, ...]:
    """NLI's classes in the order that scoring expects. A user's own stay as they are."""
    usual = tuple(classes) if not is_nli(classes) else TWO_WAY if "not_entailment" in classes else THREE_WAY
    if len(set(classes)) < len(classes) or not set(classes) <= set(usual):
        listed = "/".join(classes)
        raise UserError(f"{name} has the classes {listed}, which overlap. They must be among {quoted_labels(usual)}.")
    if lacking := [each for each in usual if each not in classes]:
        console.warn(f"{name} has no score for {quoted_labels(lacking)}, so it never gives that answer.")
    return usual


def in_order(scores: NDArray[np.floating], classes: Sequence[str], usual: Sequence[str]) -> NDArray[np.float32]:
    """`(pairs, classes)` scores with their columns as in `usual`. Neither that nor rounding changes a best class."""
    places = np.array([usual.index(name) for name in classes])
    logits = np.full((len(scores), len(usual)), _LOWEST, np.float32)
    # The log of a probability of zero is an answer, unlike NaN.
    logits[:, places] = np.where(np.isfinite(scores.max(axis=1, keepdims=True)), scores.clip(_LOWEST, -_LOWEST), np.nan)
    best = places[scores.argmax(axis=1)]
    tied = np.flatnonzero(logits.argmax(axis=1) != best)
    logits[tied, best[tied]] = np.nextafter(logits[tied, best[tied]], np.float32(np.inf))
    return logits
