"""Matching sentences between sets that were built from one another, and tokenized in different ways.

This is looser than `hashes`: only letters and digits count, without case or accents.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.pairs import Pairs

_IGNORED = re.compile(r"-(?:[lr][rsc]b|colon)-|[\W_]")  # FEVER writes brackets and colons as in -LRB-


def shares_a_sentence(pairs: Pairs, others: Sequence[Pairs]) -> NDArray[np.bool_]:
    """For each pair, whether its premise is a premise of the others, or its hypothesis one of their hypotheses."""
    premises = {key for other in others for key in _keys(other.premises)}
    hypotheses = {key for other in others for key in _keys(other.hypotheses)}
    return np.array([premise in premises or hypothesis in hypotheses for premise, hypothesis in _pair_keys(pairs)])


def _pair_keys(pairs: Pairs) -> list[tuple[str, str]]:
    return list(zip(_keys(pairs.premises), _keys(pairs.hypotheses), strict=True))


def _keys(sentences: Sequence[str]) -> list[str]:
    keys = {text: _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold()) for text in set(sentences)}
    return [keys[text] for text in sentences]
