"""ELMo against AllenNLP's fixture, and how a run finds and reads its files, on a made-up model."""

import functools
import http.server
import json
import shutil
import threading

import h5py
import jax
import numpy as np
import pytest
from scipy import special

import rnli_jax
from rnli_jax.data import batching
from rnli_jax.data.download import Remote
from rnli_jax.data.inputs import Inputs, load_labelled
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.models.elmo import files as elmo_files
from rnli_jax.models.elmo.featurizer import ElmoFeaturizer
from rnli_jax.models.elmo.layers import read_sentences, zero_state
from rnli_jax.models.elmo.source import open_elmo
from rnli_jax.util.errors import AbsentData, UserError
from tests.support import (
    assert_trees_close,
    member_weights,
    other_pair,
    tiny_config,
    tiny_model,
    write_pairs,
)

read = jax.jit(read_sentences, static_argnums=0)


def read_text(elmo, sentences, state=None, width=None):
    """Each sentence's `(layers, words, features)`, and the state. The padding holds junk."""
    lengths = np.array([len(words) for words in sentences])
    vectors = np.full((width or lengths.max(), len(sentences), elmo.dim), 7, np.float32)
    for row, words in enumerate(sentences):
        vectors[: len(words), row] = elmo.lookup(words)[0]
    state = state or zero_state(elmo.stacks, len(sentences))
    layers, state = jax.device_get(read(elmo.architecture, elmo.stacks, vectors, lengths, lengths.max(), state))
    return [layers[:, :length, row] for row, length in enumerate(lengths)], state


@pytest.fixture(scope="module")
def oracle(reference_dir):
    return reference_dir / "oracles/elmo"


@pytest.mark.optimized
def test_word_vectors_match_allennlp(oracle):
    elmo, words = open_elmo(str(oracle)), (oracle / "vocab_test.txt").read_text(encoding="utf-8").split()
    vectors = elmo.lookup(words)[0]
    vectors[[words.index("<S>"), words.index("</S>")]] = elmo.stacks.boundaries
    with h5py.File(oracle / "elmo_token_embeddings.hdf5") as expected:
        assert_trees_close(vectors, expected["embedding"][...])


@pytest.mark.optimized
def test_the_stacks_match_allennlp_with_state_carried_between_batches(oracle):
    elmo, state = open_elmo(str(oracle)), None
    streams = [[text.split() for text in stream] for stream in json.loads((oracle / "sentences.json").read_bytes())]
    width = max(len(words) for stream in streams for words in stream)
    for number, batch in enumerate(zip(*streams, strict=True)):
        outputs, state = read_text(elmo, batch, state, width)
        for row, layers in enumerate(outputs):
            with h5py.File(oracle / f"lm_embeddings_{row}.hdf5") as expected:
                assert_trees_close(layers[-1], np.hstack(expected[str(number)][...]))
    assert (number, row) == (9, 2)


def test_a_word_is_its_first_48_bytes(capsys):
    elmo = open_elmo("random")
    # The cut falls inside the last two words' last characters, whose first bytes are the same.
    words = ["a" * 47 + ending for ending in ("", "b", "bc", "é", "è")]
    vectors, found = elmo.lookup(words)
    assert found.all()
    same = np.isclose(vectors[:, None], vectors, rtol=0, atol=1e-6).all(axis=-1)
    assert same.argmax(axis=1).tolist() == [0, 1, 1, 3, 3]
    assert "only the first 48 bytes of a word. That cuts 3" in capsys.readouterr().err


def test_the_model_reads_a_mix_of_the_layers_from_a_zero_state(tmp_path, capsys):
    texts = ["a dog runs after the cat", "zebras", "the cat runs"]
    dataset = load_labelled(write_pairs(tmp_path / "pairs.jsonl", [(text, "no", "neutral") for text in texts]))
    elmo = open_elmo("random")
    featurizer = ElmoFeaturizer.build(Inputs(dataset, dataset, (), ()), elmo)
    data = featurizer.encode(dataset, 10, lambda why: elmo)
    assert capsys.readouterr().err.count("untrained ELMo") == 1

    model = tiny_model({"model.name": "esim_elmo"}, 3, 0, data.architecture)
    mix = {"logits": np.array([0.5, -1, 2], np.float32), "scale": np.float32(1.5)}
    variables = {"params": {"embedding": mix}, "frozen": data.table._asdict()}
    mixed = jax.jit(functools.partial(model.apply, method="embed"))(
        variables, batching.compact(data.premises, np.arange(3))
    )
    for row, words in enumerate(map(str.split, texts)):
        (layers,), _ = read_text(elmo, [words], width=6)
        assert_trees_close(layers[0], np.tile(elmo.lookup(words)[0], 2), 1e-6)
        assert_trees_close(mixed[: len(words), row], 1.5 * np.tensordot(special.softmax(mix["logits"]), layers, 1))


OPTIONS = {
    "lstm": {
        "dim": 3,
        "projection_dim": 2,
        "n_layers": 2,
        "cell_clip": 3,
        "proj_clip": None,
        "use_skip_connections": True,
    },
    "char_cnn": {
        "embedding": {"dim": 2},
        "filters": [[1, 2], [2, 3]],
        "n_highway": 1,
        "activation": "tanh",
        "max_characters_per_token": 9,
    },
}


@pytest.fixture
def folder(tmp_path):
    folder, rng = tmp_path / "elmo", np.random.default_rng(0)
    folder.mkdir()
    (folder / "options.json").write_text(json.dumps(OPTIONS))
    with h5py.File(folder / "weights.hdf5", "w") as file:
        for name, shape in elmo_files.read_options(folder / "options.json").shapes().items():
            file[name] = rng.normal(size=shape).astype(np.float32)
    return folder


def set_option(folder, section, **changes):
    (folder / "options.json").write_text(json.dumps(OPTIONS | {section: OPTIONS[section] | changes}))


def set_weight(folder, value):
    with h5py.File(folder / "weights.hdf5", "r+") as file:
        file["CNN_proj/b_proj"][0] = value


def test_the_checksum_follows_the_contents_and_not_the_place(folder, tmp_path):
    checksums = [open_elmo(str(folder)).checksum]
    assert open_elmo(str(shutil.copytree(folder, tmp_path / "copy"))).checksum == checksums[0]
    set_weight(folder, 5)
    checksums.append(open_elmo(str(folder)).checksum)
    set_option(folder, "lstm", cell_clip=1)
    assert len({*checksums, open_elmo(str(folder)).checksum}) == 3


def test_skips_can_be_turned_off(folder):
    (skipping,), _ = read_text(open_elmo(str(folder)), [["a", "dog"]])
    set_option(folder, "lstm", use_skip_connections=False)
    (plain,), _ = read_text(open_elmo(str(folder)), [["a", "dog"]])
    assert_trees_close(skipping[2], plain[2] + plain[1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "There is no ELMo at .*elmo-original, elmo-small and random"),
        (lambda at: (at / "weights.hdf5").unlink(), r"must hold one \*weights\*\.hdf5 for ELMo, but it has none"),
        (lambda at: (at / "old_options.json").touch(), r"it has old_options\.json, options\.json"),
        (lambda at: (at / "options.json").write_text("{"), r"options\.json is not JSON: .* line 1"),
        (lambda at: (at / "options.json").write_text("[]"), "it has no char_cnn"),
        (lambda at: set_option(at, "lstm", dim="3"), r"lstm\.dim must be a whole number above 0, not '3'"),
        (lambda at: set_option(at, "char_cnn", filters=[[10, 2]]), r"char_cnn\.filters must be .* widths up to 9"),
        (lambda at: set_option(at, "lstm", dim=4), r"Cell0/LSTMCell/W_0 has the shape \(4, 12\), not \(4, 16\)"),
        (lambda at: set_option(at, "char_cnn", n_highway=2), "it has no CNN_high_1/W_carry"),
        (lambda at: set_option(at, "lstm", n_layers=1), "has no use for its RNN_0/RNN/MultiRNNCell/Cell1"),
        (lambda at: set_weight(at, np.nan), "CNN_proj/b_proj holds something other than finite numbers"),
        (lambda at: (at / "weights.hdf5").write_text("text"), r"weights\.hdf5 cannot be read"),
    ],
)
def test_bad_files_are_named(folder, damage, message):
    damage(folder)
    with pytest.raises(UserError, match=message):
        open_elmo(str(folder))


def test_a_named_model_is_downloaded_once(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path / "data"))
    with pytest.raises(AbsentData, match=r"elmo_2x1024_128_2048cnn_1xhighway_options\.json and put it in .*data/elmo"):
        open_elmo("elmo-small")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server, monkeypatch.context() as online:
        names = ("options.json", "weights.hdf5")
        remotes = [Remote(name, f"http://127.0.0.1:{server.server_port}/{name}") for name in names]
        monkeypatch.setitem(elmo_files.NAMED_MODELS, "elmo-small", remotes)
        online.setenv("no_proxy", "127.0.0.1")
        online.delenv("RNLI_OFFLINE")
        threading.Thread(target=lambda: [server.handle_request() for _ in names], daemon=True).start()
        open_elmo("elmo-small")
    elmo = open_elmo("elmo-small")
    assert (elmo.name, elmo.checksum) == ("elmo-small", open_elmo(str(folder)).checksum)


@pytest.mark.slow
def test_it_trains_on_the_fixture_and_needs_it_afterwards(oracle, tmp_path):
    pairs = [
        (f"A {noun} sleeps.", f"{start} sleeps.", label)
        for noun in ("dog", "woman", "child", "zebra")
        for start, label in (("Someone", "entailment"), ("Grandpa", "neutral"), ("Nobody", "contradiction"))
    ]
    path, source = write_pairs(tmp_path / "pairs.jsonl", pairs), shutil.copytree(oracle, tmp_path / "elmo")
    settings = {"model.name": "esim_elmo", "model.pretrained": str(source), "method.name": "baseline"}
    settings |= {"data.train": path, "data.dev": other_pair(tmp_path), "data.test": (), "train.checkpoint_steps": 0}
    settings |= {"train.epochs": 100, "train.dev_epochs": 100, "train.log_steps": 100}
    run = tmp_path / "run"
    rnli_jax.train(tiny_config(settings), run)
    assert StoredRun(run).evaluate([load_labelled(path)])[0]["accuracy"] == 100
    mix = member_weights(run)[0]["model"]["embedding"]
    assert mix["logits"].all()
    assert mix["scale"] != 1

    def predict(**options):
        premises, hypotheses, _ = zip(*pairs, strict=True)
        return [each["label"] for each in rnli_jax.load(run, **options).predict(premises, hypotheses)]

    source.chmod(0o700)
    moved = source.rename(tmp_path / "moved")
    with pytest.raises(UserError, match=r"reads every sentence through ELMo.*--vectors"):
        predict()
    with pytest.raises(UserError, match="cannot go on without it"):
        predict(vectors="none")
    assert predict(vectors=moved) == [label for *_, label in pairs]


def test_a_folder_in_a_bucket_is_the_same_source(folder, bucket):
    bucket.put_folder("elmo", folder)
    source = open_elmo("gs://bucket/elmo")
    assert (source.name, source.checksum) == ("gs://bucket/elmo", open_elmo(str(folder)).checksum)
