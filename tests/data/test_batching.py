import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnli_jax.data.batching import Batcher
from rnli_jax.data.sources import load_dataset
from tests.support import ragged, random_pairs

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
sentences = st.lists(st.integers(0, 500), max_size=40)


def _sentences_in(tokens, count):
    assert tokens.positions.max() < (tokens.word_count or len(tokens.words)) <= len(tokens.words)
    assert max(tokens.lengths.max(), 1) <= (tokens.longest or tokens.shape.width) <= tokens.shape.width
    assert not tokens.lengths[count:].any()
    return [tuple(tokens.words[row[:n]]) for row, n in zip(tokens.positions, tokens.lengths[:count], strict=False)]


@seeded
@given(
    st.lists(st.tuples(sentences, sentences), min_size=1, max_size=30),
    st.integers(1, 12),
    st.booleans(),
    st.booleans(),
    st.integers(1, 4),
    st.booleans(),
)
def test_an_epoch_holds_every_pair_once_and_whole(pairs, batch_size, by_length, random_premises, multiple, static):
    premises, hypotheses = zip(*pairs, strict=True)
    options = {"by_length": by_length, "random_premises": random_premises, "row_multiple": multiple, "static": static}
    batcher = Batcher(
        ragged(premises), ragged(hypotheses), np.arange(len(pairs)), batch_size=batch_size, seed=0, **options
    )
    seen = []
    for batch in itertools.islice(batcher.batches(), batcher.steps_per_epoch):
        count = int(batch.mask.sum())
        assert (batch.premise.longest is None) == static
        assert len(batch.mask) % multiple == 0
        assert 0 < count <= batch_size
        sides = (_sentences_in(side, count) for side in (batch.premise, batch.hypothesis))
        seen += zip(batch.labels[:count], *sides, strict=True)
        if random_premises:
            assert set(_sentences_in(batch.random_premise, count)) <= set(map(tuple, premises))
    assert sorted(seen) == [(row, tuple(premise), tuple(hypothesis)) for row, (premise, hypothesis) in enumerate(pairs)]


def _batcher(data, **options):
    return Batcher(data.premises, data.hypotheses, data.labels, **{"batch_size": 8, "seed": 0, **options})


@pytest.mark.parametrize("first_step", [1, 7, 8, 15])
def test_batches_can_start_at_any_step(first_step):
    data = random_pairs(50)
    whole = list(itertools.islice(_batcher(data, random_premises=True).batches(), 20))
    resumed = list(itertools.islice(_batcher(data, random_premises=True).batches(first_step), 20 - first_step))
    np.testing.assert_equal(jax.tree.leaves(resumed), jax.tree.leaves(whole[first_step:]))


def test_order_changes_with_the_epoch_and_the_seed():
    data = random_pairs(50)
    orders = [_batcher(data, seed=seed).epoch_rows(epoch) for seed, epoch in [(0, 0), (0, 1), (1, 0)]]
    assert len({np.concatenate(order).tobytes() for order in orders}) == 3


def test_random_premises_come_from_the_whole_set_at_the_batch_s_length():
    lengths = np.repeat([2, 3, 4], 1500)
    premises = ragged([[row] * length for row, length in enumerate(lengths)])
    batcher = Batcher(premises, premises, np.zeros(4500), batch_size=50, seed=0, random_premises=True)
    drawn = set()
    for batch in itertools.islice(batcher.batches(), 5 * batcher.steps_per_epoch):
        np.testing.assert_array_equal(batch.random_premise.lengths, batch.premise.lengths)
        drawn.update(batch.random_premise.words[batch.random_premise.positions[:, 0]])
    assert len(drawn) > 0.98 * 4500


@pytest.mark.parametrize("random_premises", [False, True])
def test_real_snli_takes_three_shapes_and_little_padding(reference_dir, random_premises):
    data = load_dataset(str(reference_dir / "data/snli/snli_1.0_train.jsonl.gz"))
    batcher = _batcher(data, batch_size=64, random_premises=random_premises)
    shapes, computed = set(), 0
    for batch in itertools.islice(batcher.batches(), batcher.steps_per_epoch):
        shapes.add(tuple(leaf.shape for leaf in jax.tree.leaves(batch)))
        computed += 64 * int(batch.premise.longest + batch.hypothesis.longest)
    assert len(shapes) <= 3
    assert computed < 1.04 * (len(data.premises.values) + len(data.hypotheses.values))


@pytest.mark.parametrize("random_premises", [False, True])
def test_an_accelerator_pads_real_snli_by_under_a_quarter(reference_dir, random_premises):
    """In a later epoch than the one that the shapes were fitted to, and against the real tokens alone."""
    data = load_dataset(str(reference_dir / "data/snli/snli_1.0_train.jsonl.gz"))
    batcher = _batcher(data, batch_size=64, random_premises=random_premises, static=True)
    shapes = [
        batch.shapes for batch in itertools.islice(batcher.batches(batcher.steps_per_epoch), batcher.steps_per_epoch)
    ]
    assert len(set(shapes)) <= 16
    computed = sum(64 * (premise.width + hypothesis.width) for premise, hypothesis in shapes)
    assert computed < 1.25 * (len(data.premises.values) + len(data.hypotheses.values))
