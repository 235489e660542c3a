"""Sets that were built from one another, and so share pairs or sentences although they are tokenized differently.

Sentences match more loosely here than in `hashes`: only letters and digits count, without case or accents.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.corpora import CORPORA, CORPUS_OF
from rnli_jax.data.corpus import Derived
from rnli_jax.data.pairs import Pairs

# What follows the name of a set in that of its sample, or of its pairs on which a shortcut fails.
SAMPLE, HARD = "#sample", "#hard_"

_SUBSET = re.compile(rf"({SAMPLE})?({HARD}\w+)?\Z")
_IGNORED = re.compile(r"-(?:[lr][rsc]b|colon)-|[\W_]")  # FEVER writes brackets and colons as in -LRB-
# A `NAME:SPLIT` at the start of a SPEC's part. It may be followed by options, or by the name of a held-out side.
_SPLIT_NAME = re.compile(r"(?:^|(?<=\+))\w+:\w+(?=$|[:#+])")


def are_related(first: str, second: str) -> bool:
    """Whether two sets hold different named splits of which one was cut from the other, or both from a third.

    A held-out set, such as `fever:dev#dev`, is related to none: it is cut so as to leak no test set.
    """
    first, second = _SUBSET.sub("", first), _SUBSET.sub("", second)
    if "#" in first + second:
        return False
    return any(_share_a_source(one, other) for one in _named_splits(first) for other in _named_splits(second))


def rewritten_split(name: str) -> str | None:
    """The `NAME:SPLIT` whose sentences a set pairs anew, as Symmetric does with FEVER dev's."""
    return next(filter(None, (CORPUS_OF[split].rewrites for split in _named_splits(name))), None)


def rewritten_by(name: str) -> list[str]:
    """The corpora that pair anew the sentences of a set."""
    return [other for other, corpus in CORPORA.items() if corpus.rewrites in _named_splits(name)]


def shares_a_sentence(pairs: Pairs, others: Sequence[Pairs]) -> NDArray[np.bool_]:
    """For each pair, whether its premise is a premise of the others, or its hypothesis one of their hypotheses."""
    premises = {key for other in others for key in _keys(other.premises)}
    hypotheses = {key for other in others for key in _keys(other.hypotheses)}
    return np.array([premise in premises or hypothesis in hypotheses for premise, hypothesis in _pair_keys(pairs)])


def is_among(pairs: Pairs, other: Pairs) -> NDArray[np.bool_]:
    """For each pair, whether the other set has it too."""
    known = set(_pair_keys(other))
    return np.array([pair in known for pair in _pair_keys(pairs)])


def _named_splits(name: str) -> list[str]:
    return [split for split in _SPLIT_NAME.findall(name) if split in CORPUS_OF]


def _share_a_source(one: str, other: str) -> bool:
    ours, theirs = _derivation(one), _derivation(other)
    if one == other or {*ours.joined} <= {*theirs.without} or {*theirs.joined} <= {*ours.without}:
        return False
    return not _sources(one).isdisjoint(_sources(other))


def _derivation(split: str) -> Derived:
    return CORPUS_OF[split].derived.get(split.partition(":")[2], Derived((split,)))


def _sources(split: str) -> set[str]:
    corpus = CORPUS_OF[split]
    return {*_derivation(split).joined, *filter(None, (corpus.part_of, corpus.rewrites))}


def _pair_keys(pairs: Pairs) -> list[tuple[str, str]]:
    return list(zip(_keys(pairs.premises), _keys(pairs.hypotheses), strict=True))


def _keys(sentences: Sequence[str]) -> list[str]:
    keys = {text: _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold()) for text in set(sentences)}
    return [keys[text] for text in sentences]
