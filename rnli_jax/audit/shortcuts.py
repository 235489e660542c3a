"""The shortcuts that training can remove, the verdict on all of them, and which is the stronger."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnli_jax.audit import statistics
from rnli_jax.audit.classifier import Predictions
from rnli_jax.audit.verdict import FOUND, Judgement, Verdict
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import Difference


class Shortcut(NamedTuple):
    """How a sentence names it, its `method.bias`, and the stem of its hard subsets' files and JSON field."""

    adjective: str
    bias: str
    hard: str


# By the name of the classifier that finds it.
SHORTCUTS = {
    "hypothesis_only": Shortcut("hypothesis-only", "hypothesis", "hard"),
    "overlap": Shortcut("word-overlap", "overlap", "hard_overlap"),
}


@dataclasses.dataclass(frozen=True)
class Overall:
    """The verdict on both shortcuts.

    Attributes:
        shortcuts: Those that were found, the one with the higher balanced accuracy first.
        stronger: The first of those, if it is significantly ahead of the other classifier.
        difference: Overlap's balanced accuracy less the hypothesis-only one, unless it would mean nothing.
    """

    verdict: Verdict
    shortcuts: Sequence[str]
    stronger: str | None
    difference: Difference | None

    def to_json(self) -> dict[str, Any]:
        difference = self.difference and {key: getattr(self.difference, key) for key in ("points", "interval", "p")}
        return {**vars(self), "difference": difference}


def weigh(
    judgements: Mapping[str, Judgement],
    predictions: Mapping[str, Predictions],
    groups: Groups,
    unseen: NDArray[np.bool_],
) -> Overall:
    """Compares the classifiers on the `unseen` test pairs, by balanced accuracy, which no skew of labels can raise."""
    verdicts = {name: judgements[name].verdict for name in SHORTCUTS}
    by_precedence: tuple[Verdict, ...] = (*FOUND, "inconclusive", "not_found")
    verdict = min(verdicts.values(), key=by_precedence.index)
    scores = {name: each.balanced_accuracy.score for name in SHORTCUTS if (each := judgements[name].unseen)}
    ranked = sorted(scores, key=lambda name: -scores[name])
    found = [name for name in ranked if verdicts[name] in FOUND]

    gold = predictions["overlap"].gold[unseen]
    # A reversed shortcut scores the lower, the stronger it is.
    if len(np.unique(gold)) < 2 or "reversed" in verdicts.values():
        return Overall(verdict, found, None, None)
    ours, theirs = (predictions[name].balanced[unseen] == gold for name in ("overlap", "hypothesis_only"))
    difference = statistics.balanced_difference(ours, theirs, gold, groups.take(unseen))
    return Overall(verdict, found, ranked[0] if difference.significant and ranked[0] in found else None, difference)
