"""How much of a hypothesis repeats its premise: features 1 to 4 of Clark et al. 2019."""

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.dataset import Dataset

FEATURES = ("contiguous run", "all words", "share of words", "log length difference")


def features(dataset: Dataset) -> NDArray[np.float64]:
    """`(pairs, 4)`, in lower case and with punctuation.

    Whether the hypothesis is a contiguous run of the premise, whether all its tokens occur there, the share that do,
    and the log of how many tokens longer the premise is.
    """
    numbers: dict[str, int] = {}
    lower = np.array([numbers.setdefault(word.lower(), len(numbers)) for word in dataset.words], np.int64)
    premises, hypotheses = dataset.premises, dataset.hypotheses
    in_premise, in_hypothesis = (np.repeat(np.arange(len(dataset)), side.lengths) for side in (premises, hypotheses))
    found = np.isin(
        in_hypothesis * len(numbers) + lower[hypotheses.values], in_premise * len(numbers) + lower[premises.values]
    )
    share = np.bincount(in_hypothesis, found, len(dataset)) / np.maximum(hypotheses.lengths, 1)

    def spaced(tokens: NDArray[np.int32]) -> str:
        return f" {' '.join(map(str, lower[tokens].tolist()))} "

    is_run = np.zeros(len(dataset))
    for row in np.flatnonzero(share == 1).tolist():
        is_run[row] = spaced(hypotheses[row]) in spaced(premises[row])
    return np.stack([is_run, share == 1, share, np.log(np.maximum(premises.lengths - hypotheses.lengths, 1))], axis=1)
