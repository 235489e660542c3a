"""Which pairs are trained on, held out or already seen, for training, `evaluate`, the audit and the probe.

A pair's split comes from a hash of its premise, so it stays the same when its file grows or is reordered.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.hashes import Hashes, uniform
from rnli_jax.data.relatives import SAMPLE, are_related, rewritten_split, shares_a_sentence
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

HELD_OUT_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class Seen:
    """The sorted hashes of pairs that were trained on. `unknown` means that there were others too."""

    digest: str
    hashes: Hashes = dataclasses.field(compare=False)
    unknown: bool = False

    @classmethod
    def of(cls, *pair_hashes: Hashes) -> "Seen":
        distinct = np.unique(np.concatenate([np.zeros(0, "<u8"), *pair_hashes]))
        return cls(hashlib.sha256(distinct.tobytes()).hexdigest(), distinct)

    @classmethod
    def union(cls, parts: Iterable["Seen"]) -> "Seen":
        return _union(frozenset(parts))

    def covers(self, dataset: Dataset) -> NDArray[np.bool_]:
        if not self.hashes.size:
            return np.zeros(len(dataset), bool)
        wanted = dataset.pairs.hashes
        return self.hashes.take(np.searchsorted(self.hashes, wanted), mode="clip") == wanted


NOTHING = Seen.of()
UNKNOWN = dataclasses.replace(NOTHING, unknown=True)


@functools.lru_cache(maxsize=8)
def _union(parts: frozenset[Seen]) -> Seen:
    return dataclasses.replace(Seen.of(*(part.hashes for part in parts)), unknown=any(part.unknown for part in parts))


@dataclasses.dataclass(frozen=True)
class Overlap:
    """How many of a set's pairs had been seen, and their share in percent. If `unknown`, more may have been."""

    count: int = 0
    share: float = 0.0
    unknown: bool = False


NO_OVERLAP = Overlap()


def is_synthetic(name: str) -> bool:
    """Whether a set is the XOR task, whose training and test sets overlap by design."""
    return all(part.startswith("xor:") for part in name.split("+"))


def unseen_part(dataset: Dataset, seen: Seen) -> tuple[Dataset, Overlap]:
    """The pairs that were not seen in training, or the whole set if all were, and the overlap."""
    covered = seen.covers(dataset)
    overlap = Overlap(int(covered.sum()), 100 * float(covered.mean()), seen.unknown)
    if 0 < overlap.count < len(dataset) and (source := rewritten_split(dataset.name)):
        console.warn(
            f"The model was trained on some of {dataset.name}, which is built from {source}. It has probably seen "
            "the sentences of the other pairs too, so this score is not a fair one."
        )
    return dataset.take(np.flatnonzero(~covered)) if 0 < overlap.count < len(dataset) else dataset, overlap


def sample(dataset: Dataset, size: int, seed: int) -> Dataset:
    """At most `size` pairs, in source order. With one seed, a sample contains every smaller one."""
    if size < 1:
        raise UserError(f"A sample of {dataset.name} needs at least one pair, not {size}.")
    if size >= len(dataset):
        return dataset
    return dataset.take(sample_rows(len(dataset), size, seed))


def scored_sample(dataset: Dataset, size: int) -> Dataset:
    """At most `size` pairs, or with 0 all of them. They depend on no seed, so that any two runs score the same."""
    if not 0 < size < len(dataset):
        return dataset
    return dataset.take(sample_rows(len(dataset), size, 0), dataset.name + SAMPLE)


def sample_rows(count: int, size: int, seed: int) -> NDArray[np.intp]:
    return np.sort(permutation(count, seed)[:size]).astype(np.intp)


def permutation(size: int, seed: int) -> NDArray[np.integer]:
    # NumPy promises never to change RandomState's streams, so an upgrade cannot change a sample.
    return np.random.RandomState(np.random.PCG64(seed)).permutation(size)


def _distances(dataset: Dataset, role: str, seed: int) -> NDArray[np.float64]:
    """Each premise's distance from the role's end of the unit interval. Test and dev take opposite ends."""
    places = uniform(dataset.pairs.premise_hashes, f"side {seed}")
    return places if role == "test" else 1 - places


def held_out_rows(
    dataset: Dataset, shares: Mapping[str, float], seed: int, seen: Seen = NOTHING
) -> dict[str, NDArray[np.bool_]]:
    """Masks of about the given share of the pairs, for `dev`, `test` or both. None has a premise in `seen`.

    Where a side would get under half of its share or over three times it, as in a tiny file or one that was split
    before, it takes the premises that lie nearest to its end.
    """
    premises = dataset.pairs.premise_hashes
    free = ~np.isin(premises, premises[seen.covers(dataset)])
    most, sides = free.sum() / len(shares), {}
    for role in sorted(shares, reverse=True):  # the test side must not depend on whether there is a dev side
        distances, wanted = _distances(dataset, role, seed), shares[role] * len(dataset)
        side = free & (distances < shares[role])
        if not wanted / 2 <= side.sum() <= 3 * wanted:
            nearest, sizes = np.unique(distances[free], return_counts=True)
            side = np.isin(distances, nearest[np.cumsum(sizes) - sizes / 2 <= min(wanted, most)])
        sides[role], free = side, free & ~side
    for role, side in {**sides, "training": ~np.any(list(sides.values()), axis=0)}.items():
        if not side.any():
            trained = int(seen.covers(dataset).sum())
            raise UserError(
                f"{dataset.name} is too small to split: its {len(dataset):,} pairs have "
                f"{len(np.unique(premises)):,} distinct premises"
                + f", and train.init_from was trained on {trained:,} of those pairs" * bool(trained)
                + f", which leaves none for {role}."
            )
    return sides


def hold_out(dataset: Dataset, shares: Mapping[str, float], seed: int, seen: Seen = NOTHING) -> dict[str, Dataset]:
    """The sets that `held_out_rows` marks, and the remaining pairs as `train`."""
    sides = held_out_rows(dataset, shares, seed, seen)
    sides["train"] = ~np.any(list(sides.values()), axis=0)
    name = dataset.name.removesuffix("#train")
    return {role: dataset.take(np.flatnonzero(rows), f"{name}#{role}") for role, rows in sides.items()}


def fold_numbers(dataset: Dataset, folds: int, seed: int) -> NDArray[np.intp]:
    return (uniform(dataset.pairs.premise_hashes, f"fold {seed}") * folds).astype(np.intp)


def without_pairs_of(dataset: Dataset, others: Sequence[Dataset]) -> Dataset:
    """Without the pairs that would leak any of the others."""
    shared = np.any([_leaks(dataset, other) for other in others], axis=0)
    return dataset.take(np.flatnonzero(~shared)) if shared.any() else dataset


def _leaks(dataset: Dataset, scored: Dataset) -> NDArray[np.bool_]:
    """The pairs that `scored` has too. If it was written from this data, also those that share a sentence with it."""
    same = Seen.of(scored.pairs.hashes).covers(dataset)
    if rewritten_split(scored.name) and (same.any() or are_related(dataset.name.partition("#")[0], scored.name)):
        return shares_a_sentence(dataset.pairs, [scored.pairs])
    return same


def without_leaks(train: Dataset, scored: Sequence[Dataset], seed: int) -> tuple[Dataset, dict[str, int]]:
    """The training set without the pairs of the scored sets, and how many of its pairs each of those has.

    Raises:
        UserError: If they are most of a scored set, or of the training set.
    """
    trained, left_out = Seen.of(train.pairs.hashes), {}
    for dataset in scored:
        if not (count := int(_leaks(train, dataset).sum())):
            continue
        shared = trained.covers(dataset)
        # The audit takes its hard subsets from these sides of the file, so they are no sign of a mistake.
        spare = np.minimum(_distances(dataset, "dev", seed), _distances(dataset, "test", seed)) < HELD_OUT_SHARE
        if 2 * (shared & ~spare).sum() > len(dataset):
            raise UserError(
                f"{shared.sum():,} of the {len(dataset):,} pairs of {dataset.name} are also in the training set, "
                f"{train.name}. Score on other pairs, or leave data.dev and data.test at auto to have some held out."
            )
        left_out[dataset.name] = count
    kept = without_pairs_of(train, scored)
    if 2 * len(kept) < len(train):
        raise UserError(
            f"{len(train) - len(kept):,} of the {len(train):,} pairs of {train.name} are also in "
            f"{' or '.join(left_out)}, which is scored. Score on other pairs, or train on others."
        )
    return kept, left_out
