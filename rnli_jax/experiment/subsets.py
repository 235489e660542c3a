"""Parts of the scored sets that a run scores instead or as well: samples, and the pairs where a shortcut fails."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from rnli_jax.audit.classifier import OverlapClassifier, SentenceClassifier
from rnli_jax.data import splits
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.relatives import HARD
from rnli_jax.data.sources import challenged_shortcut
from rnli_jax.util import console
from rnli_jax.util.settings import Settings

SUBSET_KEYS = ("data.max_test", "data.hard")
# The audit's classifiers, so that a run and an audit agree on which pairs are hard.
_FIT: dict[str, Callable[[Dataset], OverlapClassifier | SentenceClassifier]] = {
    "overlap": OverlapClassifier.fit,
    "hypothesis": functools.partial(SentenceClassifier.fit, side="hypotheses"),
}
_FEWEST_HARD_PAIRS = 20


def with_subsets(inputs: Inputs, settings: Settings) -> Inputs:
    return _with_hard_subsets(with_samples(inputs, settings), settings["data.hard"])


def with_samples(inputs: Inputs, settings: Settings) -> Inputs:
    """The whole sets have been kept out of training."""
    samples = {each.name: splits.scored_sample(each, settings["data.max_test"]) for each, _ in inputs.scored()}
    dev, select, test = ([samples[each.name] for each in sets] for sets in ([inputs.dev], inputs.select, inputs.test))
    names = {name: each.name for name, each in samples.items()}
    left_out = {names[name]: count for name, count in inputs.left_out.items()}
    seen = {names[name]: overlap for name, overlap in inputs.seen.items()}
    return dataclasses.replace(inputs, dev=dev[0], select=select, test=test, left_out=left_out, seen=seen)


def _with_hard_subsets(inputs: Inputs, shortcuts: Sequence[str]) -> Inputs:
    """The hard dev pairs are a selection set. Those of the first test set stand in for a challenge set, if need be."""
    classifiers = {shortcut: _FIT[shortcut](inputs.train) for shortcut in shortcuts}

    def hard_parts(whole: Dataset) -> list[Dataset]:
        parts = []
        for shortcut, classifier in classifiers.items():
            if len(rows := np.flatnonzero(classifier.predict(whole).wrong)) >= _FEWEST_HARD_PAIRS:
                parts.append(whole.take(rows, whole.name + HARD + shortcut))
            else:
                console.warn(
                    f"The {shortcut} shortcut fails on only {len(rows)} pairs of {whole.name}, too few to score."
                )
        return parts

    has_challenge = any(challenged_shortcut(each.name) for each in inputs.test)
    tests = [] if has_challenge or not inputs.test else hard_parts(inputs.test[0])
    return dataclasses.replace(inputs, select=[*inputs.select, *hard_parts(inputs.dev)], test=[*inputs.test, *tests])
