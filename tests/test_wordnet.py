"""KIM's relations in the real WordNet, and how a run finds WordNet, on a made-up one."""

import functools
import http.server
import itertools
import shutil
import threading

import jax
import numpy as np
import pytest

import rnli_jax
from rnli_jax.data.download import Remote
from rnli_jax.data.inputs import Inputs, load_labelled
from rnli_jax.data.vectors import open_vectors
from rnli_jax.models.kim import wordnet_files
from rnli_jax.models.kim.featurizer import WordNetFeaturizer
from rnli_jax.models.kim.relations import FIELDS, relations
from rnli_jax.models.kim.wordnet_files import find_wordnet
from rnli_jax.models.kim.wordnet_relations import relation_table
from rnli_jax.util.errors import UserError
from tests.support import other_pair, tiny_config, write_pairs


def all_pairs(wordnet, words):
    ids = np.arange(len(words))[None]
    return np.asarray(jax.jit(relations)(relation_table(wordnet, words), ids, ids)[0])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("puppy", "dog", {"hypernym": 7 / 8}),
        ("dog", "puppy", {"hyponym": 7 / 8}),
        ("dog", "animal", {"hypernym": 6 / 8}),  # by way of domestic animal, and not the seven edges through canine
        ("poodle", "object", {"hypernym": 1 / 8}),
        ("poodle", "entity", {}),  # nine edges
        ("wheat", "corn", {"co_hyponym": 1}),
        ("hot", "cold", {"antonym": 1}),
        ("tiny", "large", {}),
        ("have", "lack", {"antonym": 1}),
        ("lack", "have", {}),  # that pointer has no mate
        ("men", "women", {"co_hyponym": 1, "antonym": 1}),
        ("sofa", "couch", {"synonym": 1}),
        ("man", "man", {"synonym": 1}),  # although one of its senses lies above another
        ("slept", "sleeping", {"synonym": 1}),
        ("Geese", "birds", {"hypernym": 6 / 8}),
        ("the", "the", {}),
        ("Paris", "city", {}),  # an instance
        ("dog", "quickly", {}),
    ],
)
def test_known_pairs(wordnet, first, second, expected):
    features = dict(zip(FIELDS, all_pairs(wordnet, [first, second])[0, 1], strict=True))
    assert {name: value for name, value in features.items() if value} == expected


@pytest.mark.parametrize(
    ("word", "lemmas"),
    [
        ("was", {"be"}),
        ("churches", {"church"}),
        ("hoping", {"hope"}),
        ("nicest", {"nice"}),
        ("running", {"running", "run"}),
        ("better", {"better", "good", "well"}),
        ("pass", {"pass"}),
        ("as", {"as"}),
        ("Man", {"Man", "man"}),
        ("Americans", {"American"}),
        ("paris", set()),
        ("galore", {"galore"}),
        ("domestic_dog", set()),
    ],
)
def test_lemmas(wordnet, word, lemmas):
    assert {wordnet.lemmas[entry] for entry in wordnet.look_up(word)} == lemmas


def plain_relations(wordnet, words):
    """The definitions, with sets and a dictionary."""

    def step(matrix, rows):
        return {column for row in rows for column in matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]}

    entries = {word: wordnet.look_up(word) for word in words}
    lemmas = {word: {wordnet.lemmas[entry] for entry in entries[word]} for word in words}
    opposites = {word: step(wordnet.antonyms, entries[word]) for word in words}
    levels = {word: [step(wordnet.senses, entries[word])] for word in words}
    for word, _ in itertools.product(words, range(7)):
        levels[word].append(step(wordnet.hypernyms, levels[word][-1]))
    parents = {synset: step(wordnet.hypernyms, [synset]) for word in words for synset in levels[word][0]}

    def above(u, v):
        return next((1 - edges / 8 for edges in range(1, 8) if levels[u][edges] & levels[v][0]), 0)

    def features(u, v):
        beside = any(s != t and parents[s] & parents[t] for s in levels[u][0] for t in levels[v][0])
        apart = [above(u, v), above(v, u), beside, bool(opposites[u] & entries[v])]
        return [*([0] * 4 if lemmas[u] & lemmas[v] else apart), bool(levels[u][0] & levels[v][0])]

    return {(u, v): features(u, v) for u in words for v in words}


def test_the_device_finds_what_a_dictionary_holds(wordnet):
    common = np.flatnonzero(wordnet.senses.sum(axis=1) >= 5)
    drawn = [wordnet.lemmas[entry] for entry in np.random.default_rng(0).choice(common, 120)]
    words = list(dict.fromkeys([*drawn, *(f"{word}s" for word in drawn[:10]), "the", "act", "good", "bad", "thing"]))
    expected = np.array(list(plain_relations(wordnet, words).values()), float).reshape(len(words), len(words), 5)
    assert expected.any(axis=(0, 1)).all()
    np.testing.assert_array_equal(all_pairs(wordnet, words), expected)


TOY = {
    "data.noun": "  1 A licence.\n"
    "00000001 05 n 01 animal 0 000 | a beast\n"
    "00000002 05 n 02 dog 0 hound 0 001 @ 00000001 n 0000 | it barks\n",
    "data.verb": "00000001 29 v 01 run 0 000 01 + 02 00 | go fast\n",
    "data.adj": "00000001 00 a 02 hot 0 warm 0 001 ! 00000002 a 0101 | not cold\n"
    "00000002 00 a 01 cold(p) 0 001 ! 00000001 a 0101 | not hot\n",
    "data.adv": "00000001 02 r 01 well 0 000 | rightly\n",
    "noun.exc": "geese goose\n",
    "verb.exc": "ran run\n",
    "adj.exc": "hotter hot\n",
    "adv.exc": "best well\n",
}


def write_toy(folder, changes=None):
    folder.mkdir(parents=True)
    for name, text in (TOY | (changes or {})).items():
        if text is not None:
            (folder / name).write_text(text)
    return folder


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no WordNet."""
    monkeypatch.setattr(wordnet_files, "DEBIAN_FOLDER", tmp_path / "debian")
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.delenv("RNLI_WORDNET", raising=False)
    return tmp_path


def test_an_antonym_belongs_to_a_word_and_not_to_its_synset(bare):
    write_toy(bare / "debian")
    assert all_pairs(find_wordnet(), ["cold", "hotter", "warm"])[0, :, 3].tolist() == [0, 1, 0]


def test_where_it_is_looked_for(bare, monkeypatch):
    checksums = []
    for folder in ("data/wordnet/WordNet-3.0/dict", "debian", "named/dict"):  # each outranks those before it
        write_toy(bare / folder, {"adv.exc": f"{folder} well\n"})
        if folder == "named/dict":
            assert find_wordnet(checksums[0]).checksum == checksums[0]
            monkeypatch.setenv("RNLI_WORDNET", str(bare / "named"))
        assert list(find_wordnet().exceptions["adv"]) == [folder]
        checksums.append(find_wordnet().checksum)
    assert len(set(checksums)) == 3
    monkeypatch.setenv("RNLI_WORDNET", str(bare / "slip"))
    with pytest.raises(UserError, match=r"RNLI_WORDNET=.*slip is not a folder with WordNet's data\.noun"):
        find_wordnet()


def test_it_is_downloaded_once(bare, monkeypatch):
    folder = write_toy(bare / "packed/WordNet-3.0/dict")
    shutil.make_archive(bare / "served/WordNet-3.0", "gztar", bare / "packed")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=bare / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server, monkeypatch.context() as online:
        name = wordnet_files.ARCHIVE.filename
        monkeypatch.setattr(wordnet_files, "ARCHIVE", Remote(name, f"http://127.0.0.1:{server.server_port}/{name}"))
        online.setenv("no_proxy", "127.0.0.1")
        online.delenv("RNLI_OFFLINE")
        threading.Thread(target=server.handle_request, daemon=True).start()
        checksum = find_wordnet().checksum
    assert find_wordnet().checksum == checksum
    monkeypatch.setenv("RNLI_WORDNET", str(folder))
    assert find_wordnet().checksum == checksum


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"verb.exc": None}, r"verb\.exc: there is no such file"),
        ({"data.adv": ""}, r"data\.adv is empty"),
        ({"noun.exc": "geese\n"}, r"noun\.exc, line 1: expected an inflected form"),
        ({"data.noun": TOY["data.noun"][:-22]}, r"data\.noun, line 3: this is not a synset"),
        ({"data.adj": TOY["data.adj"].splitlines()[0]}, r"data\.adj, line 1: .* at 00000002 that data\.adj lacks"),
    ],
)
def test_damaged_files_are_named(bare, changes, message):
    write_toy(bare / "debian", changes)
    with pytest.raises(UserError, match=message):
        find_wordnet()


@pytest.fixture
def pairs(bare):
    return write_pairs(bare / "pairs.jsonl", [("dogs", "animal", "entailment"), ("hot", "cold", "contradiction")])


def build(pairs, vectors="random:4"):
    dataset = load_labelled(pairs)
    return WordNetFeaturizer.build(Inputs(dataset, dataset, (), ()), open_vectors(vectors))


def count_related(featurizer, pairs):
    return np.count_nonzero(featurizer.encode(load_labelled(pairs), 10, None).table.extras.codes)


def test_a_stored_run_needs_the_same_wordnet_or_leave_to_go_without(bare, pairs, monkeypatch, capsys):
    write_toy(bare / "debian")
    build(pairs).save(bare / "run")
    (bare / "debian").rename(bare / "moved")
    advice = r"needs the WordNet that it was trained with.*RNLI_WORDNET=FOLDER.*RNLI_WORDNET=none"
    with pytest.raises(UserError, match=f"{advice}.*is missing"):
        count_related(WordNetFeaturizer.load(bare / "run"), pairs)
    write_toy(bare / "debian", {"verb.exc": "running run\n"})
    with pytest.raises(UserError, match=f"{advice}.*debian has other contents"):
        count_related(WordNetFeaturizer.load(bare / "run"), pairs)

    monkeypatch.setenv("RNLI_WORDNET", str(bare / "moved"))
    assert count_related(WordNetFeaturizer.load(bare / "run"), pairs) == 8
    monkeypatch.setenv("RNLI_WORDNET", "none")
    assert count_related(WordNetFeaturizer.load(bare / "run"), pairs) == 0
    assert "warning: With RNLI_WORDNET=none" in capsys.readouterr().err


def test_only_a_demo_starts_without_wordnet_and_only_if_told_to(bare, pairs, monkeypatch, capsys):
    with pytest.raises(UserError, match=r"Install Debian's wordnet-base.*with RNLI_WORDNET=none.*put it in"):
        build(pairs)
    monkeypatch.setenv("RNLI_WORDNET", "none")
    (bare / "vectors.txt").write_text("hot 0.1 0.2\ncold 0.3 0.4\n")
    with pytest.raises(UserError, match="cannot be used to train"):
        build(pairs, str(bare / "vectors.txt"))
    build(pairs).save(bare / "run")
    WordNetFeaturizer.load(bare / "run").check_can_train()

    monkeypatch.setenv("RNLI_WORDNET", str(write_toy(bare / "later")))
    assert count_related(WordNetFeaturizer.load(bare / "run"), pairs) == 0
    assert "warning: This run was started with RNLI_WORDNET=none" in capsys.readouterr().err


def test_a_run_that_began_with_wordnet_does_not_train_on_without_it(bare, pairs, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_toy(bare / "debian")
    config = tiny_config({"model.name": "kim", "data.train": pairs, "data.dev": other_pair(bare), "data.test": ()})
    monkeypatch.setattr("rnli_jax.experiment.job.train_block", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rnli_jax.train(config, bare / "run")
    monkeypatch.setattr("rnli_jax.experiment.job.train_block", None)
    monkeypatch.setenv("RNLI_WORDNET", "none")
    with pytest.raises(UserError, match="cannot be used to train"):
        rnli_jax.train(config, bare / "run")


def test_it_is_found_in_a_data_folder_in_a_bucket(bare, bucket, monkeypatch):
    bucket.put_folder("data/wordnet/dict", write_toy(bare / "toy"))
    monkeypatch.setenv("RNLI_DATA_DIR", "gs://bucket/data")
    remote = find_wordnet()
    monkeypatch.setenv("RNLI_WORDNET", str(bare / "toy"))
    assert remote.checksum == find_wordnet().checksum
