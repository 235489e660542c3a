import numpy as np
import pytest

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.splits import Seen, fold_numbers, hold_out, sample
from rnli_jax.util.errors import UserError

SHARES = {"dev": 0.1, "test": 0.1}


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
    parts = hold_out(dataset, SHARES, seed=0)
    assert {role: part.name for role, part in parts.items()} == {role: f"mine#{role}" for role in (*SHARES, "train")}
    assert sorted(row for part in parts.values() for row in rows_of(part)) == rows_of(dataset)
    assert sum(len({row % 100 for row in rows_of(part)}) for part in parts.values()) == 100


def test_a_split_follows_its_seed(dataset):
    first, again, other = (rows_of(hold_out(dataset, SHARES, seed)["dev"]) for seed in (1, 1, 2))
    assert first == again != other


def test_too_few_premises_cannot_be_split(dataset):
    with pytest.raises(UserError, match=r"mine is too small .* 2 distinct premises"):
        hold_out(dataset.take([0, 1, 100, 101]), SHARES, seed=0)


def numbered_pairs(numbers):
    premises, hypotheses = [f"Scene {number // 3}." for number in numbers], list(map(str, numbers))
    return Dataset.from_pairs(Pairs("mine", premises, hypotheses, np.zeros(len(premises), np.int8)))


@pytest.mark.parametrize("seed", range(5))
def test_a_pair_keeps_its_side_and_its_fold_when_the_file_grows_or_is_reordered(seed):
    small, large = numbered_pairs(range(1500)), numbered_pairs(np.random.default_rng(seed).permutation(2400))
    before, after = hold_out(small, SHARES, seed), hold_out(large, SHARES, seed)
    for role, share in {**SHARES, "train": 0.8}.items():
        assert set(rows_of(before[role])) == set(rows_of(after[role])) & set(range(1500))
        assert len(after[role]) / 2400 == pytest.approx(share, abs=0.04)
    assert (fold_numbers(small, 3, seed) == fold_numbers(large, 3, seed)[np.argsort(rows_of(large))[:1500]]).all()


def test_a_side_is_the_same_whether_or_not_the_other_is_held_out(dataset):
    both = hold_out(dataset, SHARES, 0)
    for role in SHARES:
        assert rows_of(hold_out(dataset, {role: 0.1}, 0)[role]) == rows_of(both[role])


def test_what_is_left_of_a_split_can_be_split_again():
    rest = hold_out(numbered_pairs(range(1500)), SHARES, 0)["train"]
    assert len(hold_out(rest, SHARES, 0)["dev"]) == pytest.approx(len(rest) / 10, abs=3)


def test_no_premise_that_was_trained_on_is_held_out_even_with_another_seed():
    whole = numbered_pairs(range(1500))
    first = hold_out(whole, SHARES, 0)["train"]
    parts = hold_out(whole, SHARES, 1, Seen.of(first.pairs.hashes))
    for role in SHARES:
        assert len(parts[role]) > 100
        assert not set(parts[role].pairs.premises) & set(first.pairs.premises)
    with pytest.raises(UserError, match="init_from was trained on 1,500 of those pairs"):
        hold_out(whole, SHARES, 1, Seen.of(whole.pairs.hashes))


def test_the_hashes_that_runs_store_never_change():
    pairs = Pairs(
        "", ["A caf\u00e9 .", "a CAFE\u0301.", "It is."], ["It is.", "itis", "A caf\u00e9 ."], np.zeros(3, np.int8)
    )
    assert pairs.hashes.tolist() == [15563269411495022289, 15563269411495022289, 303830447512880255]
    assert rows_of(hold_out(numbered_pairs(range(60)), SHARES, 0)["test"]) == [
        18,
        19,
        20,
        39,
        40,
        41,
        51,
        52,
        53,
        54,
        55,
        56,
    ]
