"""How much of a hypothesis repeats its premise: features 1 to 4 of Clark et al. 2019."""

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.ragged import Ragged

FEATURES = ("contiguous run", "all words", "share of words", "log length difference")
# Pairs at a time, which bounds the memory and keeps the sort in the cache.
_BLOCK = 4096


def features(dataset: Dataset) -> NDArray[np.float64]:
    """`(pairs, 4)`, in lower case and with punctuation.

    Whether the hypothesis is a contiguous run of the premise, whether all its tokens occur there, the share that do,
    and the log of how many tokens longer the premise is.
    """
    numbers: dict[str, int] = {}
    lower = np.array([numbers.setdefault(word.lower(), len(numbers)) for word in dataset.words], np.int64)
    premises, hypotheses = dataset.premises, dataset.hypotheses
    blocks = np.array_split(np.arange(len(dataset)), len(dataset) // _BLOCK + 1)
    found = np.concatenate([_count_found(premises.take(rows), hypotheses.take(rows), lower) for rows in blocks])
    share = found / np.maximum(hypotheses.lengths, 1)

    def spaced(tokens: NDArray[np.int32]) -> str:
        return f" {' '.join(map(str, lower[tokens].tolist()))} "

    is_run = np.zeros(len(dataset))
    for row in np.flatnonzero(share == 1).tolist():
        is_run[row] = spaced(hypotheses[row]) in spaced(premises[row])
    return np.stack([is_run, share == 1, share, np.log(np.maximum(premises.lengths - hypotheses.lengths, 1))], axis=1)


def _count_found(premises: Ragged, hypotheses: Ragged, lower: NDArray[np.int64]) -> NDArray[np.integer]:
    """How many of each hypothesis's tokens its premise has. This is several times as fast as `np.isin`."""

    def keys(side: Ragged) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(side)), side.lengths) * len(lower) + lower[side.values]

    known, wanted = np.sort(keys(premises)), keys(hypotheses)
    found = np.append(known, -1)[np.searchsorted(known, wanted)] == wanted
    return np.diff(np.cumulative_sum(found, include_initial=True)[hypotheses.offsets])
