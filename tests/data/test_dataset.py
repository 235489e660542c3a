import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.tokenizer import tokenize

seeded = settings(derandomize=True, deadline=None, max_examples=50)
sentences = st.text("abA .'", max_size=8)
row_lists = st.lists(st.tuples(sentences, sentences, st.integers(-1, 3)), max_size=8)


def dataset_of(rows, name="rows", dropped=None):
    premises, hypotheses, labels = ([row[column] for row in rows] for column in range(3))
    return Dataset.from_pairs(Pairs(name, premises, hypotheses, np.array(labels, np.int8), dropped or {}))


def assert_holds(dataset, rows):
    assert list(zip(dataset.pairs.premises, dataset.pairs.hypotheses, dataset.labels, strict=True)) == rows
    assert len(dataset) == len(dataset.premises) == len(dataset.hypotheses) == len(rows)
    for index, (premise, hypothesis, _) in enumerate(rows):
        assert [dataset.words[i] for i in dataset.premises[index]] == tokenize(premise)
        assert [dataset.words[i] for i in dataset.hypotheses[index]] == tokenize(hypothesis)
    assert sorted(dataset.words) == sorted({word for row in rows for text in row[:2] for word in tokenize(text)})


@seeded
@given(row_lists)
def test_ids_spell_out_the_tokens(rows):
    assert_holds(dataset_of(rows), rows)


@seeded
@given(row_lists.filter(bool), st.data())
def test_take_keeps_the_chosen_pairs_and_only_their_words(rows, data):
    chosen = data.draw(st.lists(st.integers(0, len(rows) - 1)))
    assert_holds(dataset_of(rows).take(chosen), [rows[index] for index in chosen])


def test_take_keeps_the_name_unless_given_another():
    dataset = dataset_of([("a", "b", 0)])
    assert (dataset.take([0]).name, dataset.take([0], "other").name) == ("rows", "other")


@seeded
@given(row_lists, row_lists)
def test_join_puts_one_set_after_another(first, second):
    joined = Dataset.join([dataset_of(first, dropped={"x": 1}), dataset_of(second, dropped={"x": 2})], "both")
    assert_holds(joined, first + second)
    assert (joined.name, joined.pairs.dropped) == ("both", {"x": 3})


def test_the_fingerprint_follows_text_labels_and_order_but_not_the_name():
    versions = [
        [("a", "b", 0), ("cd", "e", 1)],
        [("a", "b", 0), ("cd", "e", 2)],
        [("A", "b", 0), ("cd", "e", 1)],
        [("ac", "b", 0), ("d", "e", 1)],
        [("b", "a", 0), ("e", "cd", 1)],
        [("cd", "e", 1), ("a", "b", 0)],
    ]
    assert len({dataset_of(rows).fingerprint for rows in versions}) == len(versions)
    assert dataset_of(versions[0], "one").fingerprint == dataset_of(versions[0], "other").fingerprint
