import numpy as np
import pytest

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.splits import sample, split_by_premise
from rnli_jax.errors import UserError

SHARES = {"train": 0.8, "dev": 0.1, "test": 0.1}


@pytest.fixture(scope="module")
def dataset():
    """300 pairs. Each hypothesis is its row's number, and each premise comes in three spellings."""
    premises = [form.format(i) for form in ("Scene {}.", "scene {} .", " SCENE  {}.") for i in range(100)]
    return Dataset.from_pairs(Pairs("mine", premises, list(map(str, range(300))), np.zeros(300, np.int8)))


def rows_of(dataset):
    return list(map(int, dataset.pairs.hypotheses))


def test_samples_are_nested_and_in_source_order(dataset):
    small, large = (rows_of(sample(dataset, size, seed=0)) for size in (10, 100))
    assert (len(small), len(large)) == (10, 100)
    assert set(small) < set(large)
    assert large == sorted(set(large))


def test_a_sample_follows_its_seed(dataset):
    assert rows_of(sample(dataset, 10, 1)) == rows_of(sample(dataset, 10, 1)) != rows_of(sample(dataset, 10, 2))


def test_a_sample_is_at_most_everything_and_at_least_one_pair(dataset):
    assert rows_of(sample(dataset, 1000, 0)) == rows_of(dataset)
    with pytest.raises(UserError, match="at least one pair"):
        sample(dataset, 0, 0)


def test_a_split_uses_each_pair_once_and_keeps_each_premise_on_one_side(dataset):
    parts = split_by_premise(dataset, SHARES, seed=0)
    assert {part.name: len(part) for part in parts.values()} == {
        "mine#train": 240,
        "mine#dev": 30,
        "mine#test": 30,
    }
    assert sorted(row for part in parts.values() for row in rows_of(part)) == rows_of(dataset)
    assert sum(len({row % 100 for row in rows_of(part)}) for part in parts.values()) == 100


def test_a_split_follows_its_seed(dataset):
    first, again, other = (rows_of(split_by_premise(dataset, SHARES, seed)["dev"]) for seed in (1, 1, 2))
    assert first == again != other


def test_too_few_premises_cannot_be_split(dataset):
    with pytest.raises(UserError, match=r"mine is too small .* 2 distinct premises"):
        split_by_premise(dataset.take([0, 1, 100, 101]), SHARES, seed=0)
