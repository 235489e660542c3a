import numpy as np
import pytest
from scipy import optimize, sparse

from rnli_jax.audit import words
from rnli_jax.audit.classifier import SentenceClassifier
from rnli_jax.data import regression
from rnli_jax.data.sources import load_dataset
from tests.audit.generated import NOT, C, E, N, dataset, hard_rows, noise, planted


def test_features_are_the_known_words_and_recurring_bigrams():
    train = dataset([("p", "A b", E), ("p", "a b c", E)])
    ids = words.word_ids(train)
    bigrams = words.recurring_bigrams(words.encode(ids, train.words, train.hypotheses), len(ids))
    test = dataset([("p", text, E) for text in ("a B b", "", "new a b", "b a")])
    found = words.features(words.encode(ids, test.words, test.hypotheses), len(ids), bigrams).toarray()
    # The columns are a, b, c, p, "a b", and "a" at the start.
    assert found.tolist() == [[1, 1, 0, 0, 1, 1], [0] * 6, [1, 1, 0, 0, 1, 0], [1, 1, 0, 0, 0, 0]]


def test_the_fit_is_the_penalised_optimum(monkeypatch):
    # One feature, with counts of 9 to 1 where it is present and 1 to 9 where not. By symmetry the two classes'
    # weights are w and -w, the log odds are w and -w too, and the gradient vanishes where 9 - 10 sigmoid(w) = 2 w.
    expected = optimize.brentq(lambda w: 9 - 10 / (1 + np.exp(-w)) - 2 * w, 0, 5)
    monkeypatch.setattr(regression, "_TOLERANCE", 1e-12)
    weights = regression.fit(sparse.csr_array([[1.0], [0.0]]), np.array([[9.0, 1], [1, 9]]), 2.0)
    assert weights[:, 0] == pytest.approx([expected, -expected], abs=1e-4)


def test_the_penalty_is_strong_for_noise_and_weak_for_a_cue():
    rows = noise(600, 0, {E: 0.5, C: 0.5})
    assert SentenceClassifier.fit(dataset(rows), "hypotheses").penalty >= 30
    assert SentenceClassifier.fit(dataset(planted(rows, "never", C)), "hypotheses").penalty <= 1


def test_the_penalty_is_chosen_on_a_sample_and_the_weights_are_fitted_on_all(monkeypatch):
    # Each word gives its label away in the four hypotheses that have it, and most words are not in the sample.
    rows = [(f"p{i}", f"w{i // 4} x{i % 4}", (E, C)[i // 4 % 2]) for i in range(2000)]
    sizes, fit = [], regression.fit
    monkeypatch.setattr(regression, "MOST_TUNING_ROWS", 200)
    monkeypatch.setattr(regression, "fit", lambda rows, *rest: sizes.append(rows.shape[0]) or fit(rows, *rest))
    assert not hard_rows(dataset(rows), dataset(rows)).any()
    assert (set(sizes[:-1]), sizes[-1]) == ({200}, 2000)


def test_hard_rows_are_those_that_the_cue_gets_wrong():
    train, unbiased = load_dataset("demo:train"), load_dataset("demo:unbiased")
    cued = [("certainly", "probably", "apparently").index(text.split()[3]) for text in unbiased.pairs.hypotheses]
    assert hard_rows(train, unbiased).tolist() == (unbiased.labels != cued).tolist()


def test_a_guess_depends_on_nothing_else_in_its_set():
    train, test = dataset(noise(200, 0)), dataset(noise(90, 1))
    assert hard_rows(train, test)[:30].tolist() == hard_rows(train, test.take(range(30))).tolist()


def test_two_way_and_three_way_sets_meet_in_two_classes():
    three = dataset([(f"p{i}", *row) for i, row in enumerate([("yes", E), ("maybe", N), ("never", C)] * 10)])
    two = dataset([(f"p{i}", *row) for i, row in enumerate([("yes", E), ("maybe", NOT), ("never", NOT)] * 10)])
    assert not hard_rows(three, two).any()
    assert not hard_rows(two, three).any()


def test_neutral_and_contradiction_add_up_against_a_two_way_set():
    train = dataset([(f"p{i}", "h", label) for i, label in enumerate([E] * 4 + [N] * 3 + [C] * 3)])
    assert hard_rows(train, dataset([("p", "h", E), ("p", "h", NOT)])).tolist() == [True, False]


def test_one_training_pair_gives_a_constant():
    assert hard_rows(dataset([("p", "h", N)]), dataset([("p", "h", E), ("q", "", N)])).tolist() == [True, False]


def test_text_without_spaces_is_read_a_character_at_a_time():
    def rows(start):
        return [(f"{i}", f"{chr(0x5000 + i)}{'是不'[i % 2]}人", (E, C)[i % 2]) for i in range(start, start + 60)]

    assert not hard_rows(dataset(rows(0)), dataset(rows(60))).any()
