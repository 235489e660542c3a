"""How the first release split a run's data. Its runs keep their splits, so that they can resume."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data import splits
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import Inputs, cut_sets
from rnli_jax.data.labels import label_space, with_two_way_neutral
from rnli_jax.util.settings import Settings


class _Inputs(Inputs):
    @property
    def classes(self) -> tuple[str, ...]:
        """Two-way if any training label is `not_entailment`."""
        return label_space(self.train)


def load_inputs(settings: Settings, load: Callable[[str], Dataset]) -> Inputs:
    """Splits by that release's rules. A bare name is the test split, and scored pairs may be trained on too.

    A file's split column is ignored, and `neutral` never means `not_entailment`.
    """
    seed = settings["data.seed"]

    def hold_out(dataset: Dataset, shares: Mapping[str, float]) -> dict[str, Dataset]:
        shares = {"train": 1 - sum(shares.values()), **shares}
        parts = _parts(dataset, list(shares.values()), seed)
        return {
            role: dataset.take(np.flatnonzero(parts == index), f"{dataset.name}#{role}")
            for index, role in enumerate(shares)
        }

    def fold_numbers(dataset: Dataset, folds: int) -> NDArray[np.intp]:
        return _parts(dataset, [1] * folds, seed)

    def as_written(spec: str) -> Dataset:
        return with_two_way_neutral(load(spec), "neutral")

    return _Inputs(*cut_sets(settings, as_written, hold_out, fold_numbers, obey_splits=False))


def _parts(dataset: Dataset, shares: list[float], seed: int) -> NDArray[np.intp]:
    """Each pair's part. Premises are shuffled and laid end to end, and each goes where its middle falls."""
    known: dict[str, int] = {}
    numbers = [known.setdefault("".join(each.casefold().split()), len(known)) for each in dataset.pairs.premises]
    groups = splits.permutation(len(known), seed)[numbers]
    sizes = np.bincount(groups)
    ends = np.cumsum(shares) / sum(shares) * len(dataset)
    return np.searchsorted(ends, np.cumsum(sizes) - sizes / 2)[groups]
