import numpy as np
import pytest

from rnli_jax import UserError
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import load_inputs, load_labelled
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.vectors import open_vectors
from rnli_jax.data.word_featurizer import Vocabulary, encode
from tests.support import tiny_settings, write_pairs


def test_a_named_corpus_brings_its_own_evaluation_sets(capsys):
    inputs = load_inputs(tiny_settings({"data.select": ("demo:dev",)}))
    assert [(dataset.name, roles) for dataset, roles in inputs.scored()] == [
        ("demo:dev", ["dev", "select"]),
        ("demo:test", ["test"]),
        ("demo:unbiased", ["test"]),
    ]
    assert len(inputs.train) == 300
    assert "data.dev is the corpus's own: demo:dev" in capsys.readouterr().err


def test_a_file_is_split_by_premise(tmp_path, capsys):
    path = write_pairs(tmp_path / "own.jsonl", [(f"p {row // 3}", f"h {row}", THREE_WAY[row % 3]) for row in range(90)])
    inputs = load_inputs(tiny_settings({"data.train": path}))
    parts = [inputs.train, inputs.dev, *inputs.test]
    assert list(map(len, parts)) == [75, 9, 6]
    assert sum(len(set(part.pairs.premises)) for part in parts) == 30
    assert "data.test is 6 pairs held out" in capsys.readouterr().err
    assert len(load_inputs(tiny_settings({"data.train": path, "data.dev": "demo:dev", "data.test": ()})).train) == 90


def test_rows_without_a_usable_label_are_reported(tmp_path, capsys):
    path = write_pairs(tmp_path / "some.jsonl", [("a", "b", "neutral"), ("c", "d", "-"), ("e", "f")])
    assert load_labelled(path).pairs.premises == ["a"]
    messages = capsys.readouterr().err
    assert "left out 1 row (no consensus)" in messages
    assert "1 pairs that have no label" in messages
    with pytest.raises(UserError, match="has no labels"):
        load_labelled(write_pairs(tmp_path / "none.jsonl", [("a", "b")]))


@pytest.fixture
def source(tmp_path):
    (tmp_path / "vectors.txt").write_text("dog 1 0\nDog 2 0\ncat 3 0\nbird 4 0\n")
    return open_vectors(str(tmp_path / "vectors.txt"))


def test_new_words_get_their_pretrained_vectors(source, tmp_path):
    Vocabulary.build(["dog", "zzz", "cat", "dog"], source).save(tmp_path)
    vocabulary, words = Vocabulary.load(tmp_path), ["Dog", "CAT", "bird", "zzz", "qqq", "dog"]
    vectors, found = vocabulary.lookup(words, source)
    assert vectors[:, 0].tolist() == [2, 3, 4, 0, 0, 1]
    assert found.tolist() == [True, True, True, False, False, True]
    assert vocabulary.lookup(words, None)[0][:, 0].tolist() == [1, 3, 0, 0, 0, 1]


def test_cut_sentences_and_low_coverage_are_reported(source, capsys):
    dataset = Dataset.from_pairs(Pairs("mine", ["dog cat bird dog"], ["zzz"], np.zeros(1, np.int8)))
    data = encode(dataset, Vocabulary.build(dataset.words, source), max_length=3)
    assert data.table.vectors[data.premises[0], 0].tolist() == [1, 3, 4]
    assert data.coverage == 75
    messages = capsys.readouterr().err
    assert "cut 1 of its sentences" in messages
    assert "only 75.0%" in messages


def test_a_test_set_never_becomes_the_dev_set_and_any_overlap_is_named(capsys):
    inputs = load_inputs(tiny_settings({"data.test": ["demo:dev"]}))
    assert inputs.dev.name == "demo:train#dev"
    assert "also in" not in capsys.readouterr().err
    load_inputs(tiny_settings({"data.dev": "demo:dev", "data.test": ["demo:dev"]}))
    notes = capsys.readouterr().err
    assert "600 of demo:dev's 600 pairs are also in data.dev" in notes


def test_the_held_out_fold_is_scored_whatever_else_is():
    inputs = load_inputs(tiny_settings({"data.folds": 2, "data.test": ["demo:test"]}))
    assert [each.name for each in inputs.test] == ["demo:train#fold0", "demo:test"]
