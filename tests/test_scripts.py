"""Text in any script, and the ids of pairs, from a file to a run's scores, predictions and export."""

import itertools
import json
import unicodedata

import numpy as np
import pytest

import rnli_jax
from rnli_jax.data import inputs, sources
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.pairs import Pairs
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.main import main
from rnli_jax.models.bert.featurizer import BertFeaturizer, Untrained
from rnli_jax.probe.task import _sets
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import RunFolder
from tests.support import BAG, read_rows, tiny_config, write_pairs

pytestmark = pytest.mark.usefixtures("drawn")

LABELS = ("entailment", "neutral", "contradiction")
# The file spells one word with a precomposed nukta letter, which the composed normal form takes apart.
WORDS = [*"猫狗鸟鱼马羊在看也没追。", "नदी", "\u095bमीन", "है", "।", "Dr.", "Li", "saw", "a", "caf\xe9", "boat", "."]


@pytest.fixture(scope="module")
def chinese_run(tmp_path_factory):
    """No sentence of its test set is in its training set."""
    folder = tmp_path_factory.mktemp("chinese")
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 8))
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(WORDS, vectors, strict=True))
    (folder / "vectors.txt").write_text("\n".join(lines), encoding="utf-8")
    pairs = [
        (f"{first}在看{second}。", f"{first}{verb}{second}。", label)
        for first, second in itertools.permutations("猫狗鸟鱼马羊", 2)
        for verb, label in zip(("在看", "也追", "没看"), LABELS, strict=True)
    ]
    changes = {
        "data.train": write_pairs(folder / "train.jsonl", pairs[:66]),
        "data.dev": write_pairs(folder / "dev.jsonl", pairs[66:78]),
        "data.test": (write_pairs(folder / "test.jsonl", pairs[78:]),),
        "data.vectors": str(folder / "vectors.txt"),
        "train.epochs": 20,
        "train.keep": "last",
        "train.checkpoint_minutes": 10.0,
    }
    rnli_jax.train(tiny_config({**BAG, **changes}), folder / "run")
    return folder / "run"


def test_a_run_learns_from_text_without_spaces(chinese_run):
    assert [(row["accuracy"], row["coverage"]) for row in read_rows(chinese_run) if "test" in row["roles"]] == [
        (100, 100)
    ]


@pytest.mark.parametrize(
    "text", ["नदी है। \u095bमीन है।", "Li saw a cafe\u0301.", "Dr. Li saw a boat. Li saw a caf\xe9. Dr. Li saw."]
)
def test_every_token_has_a_vector(text, chinese_run, tmp_path, capsys):
    data = write_pairs(tmp_path / "pairs.jsonl", [(text, text, "neutral")])
    assert main(["evaluate", "--workdir", str(chinese_run), "--member", "0", "--data", data, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"][0]["coverage"] == 100


def test_canonically_equal_texts_get_equal_predictions_and_hashes(chinese_run):
    text = "Li saw a caf\xe9 \u095bमीन"
    forms = [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    first, second, third = rnli_jax.load(chinese_run).predict(forms, forms)
    assert len(set(forms)) == 3
    assert first == second == third
    assert len(set(Pairs("", forms, forms, np.zeros(3, np.int8)).hashes)) == 1


def test_an_export_lists_letters_and_no_sentences(chinese_run, tmp_path, capsys):
    assert main(["export", "--workdir", str(chinese_run), "--to", str(tmp_path / "export")]) == 0
    (listing,) = tmp_path.glob("export/vocabularies/*/words.json")
    assert sorted(json.loads(listing.read_text())["words"]) == sorted(WORDS[:12])
    assert "whole sentences" not in capsys.readouterr().err


def test_an_untrained_bert_learns_no_sentence_as_a_word():
    train = Dataset.from_pairs(Pairs("", ["แมวนอนบนเบาะ"], ["ねこはねる"], np.zeros(1, np.int8)))
    words = BertFeaturizer.build(inputs.Inputs(train, train, (), ()), Untrained()).trained_words
    assert {len(word.removeprefix("##")) for word in words if not word.isascii()} == {1}


IDS = ["007", "", "x" * 100_000]


@pytest.fixture
def with_ids(tmp_path):
    """A SPEC, and what gives its pairs ids from then on."""
    rows = [{"premise": f"p {label}", "hypothesis": "h", "label": label} for label in LABELS]
    path = tmp_path / "pairs.json"
    path.write_text(json.dumps(rows))
    return str(path), lambda: path.write_text(json.dumps([{"id": x, **row} for x, row in zip(IDS, rows, strict=True)]))


def test_predictions_have_an_id_only_where_the_data_has_one(finished_run, with_ids, capsys):
    spec, give_ids = with_ids
    model = rnli_jax.load(finished_run)
    plain = model.predict_data(spec)
    assert [list(each) for each in plain] == [["label", "probabilities"]] * 3
    give_ids()
    assert main(["predict", "--workdir", str(finished_run), "--data", spec, "--json"]) == 0
    printed = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert printed == model.predict_data(spec) == [{"id": "007", **plain[0]}, plain[1], {"id": IDS[2], **plain[2]}]


@pytest.mark.parametrize("scored_before", [False, True])
def test_ids_are_stored_with_the_scores(scored_before, finished_run, with_ids):
    (spec, give_ids), folder = with_ids, RunFolder(finished_run)
    command = ["evaluate", "--workdir", str(finished_run), "--data", spec]
    fingerprint = sources.load_dataset(spec).fingerprint
    if scored_before:
        assert main(command) == 0
        assert predictions.load_pairs(folder, fingerprint, spec).ids is None
    give_ids()
    assert main(command) == 0
    assert predictions.load_pairs(folder, fingerprint, spec).ids == IDS
    assert folder.pairs(fingerprint).stat().st_size < 1.1 * len(IDS[2])


def test_every_command_takes_its_own_rows_of_a_file_with_splits(finished_run, tmp_path, capsys):
    splits = ["train"] * 30 + ["validation"] * 6 + ["test"] * 9
    rows = [
        {"premise": f"p {row}", "hypothesis": f"h {row}", "label": LABELS[row % 3], "split": split}
        for row, split in enumerate(splits)
    ]
    (path := tmp_path / "all.json").write_text(json.dumps(rows))

    def printed(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    (row,) = printed("evaluate", "--workdir", finished_run, "--member", 0, "--data", path)["rows"]
    assert (row["data"], row["n"]) == (f"{path}#test", 9)
    for named in ([], ["--dev", path, "--test", path]):
        sets = printed("audit", "--train", path, *named)["sets"]
        assert {role: each["n"] for role, each in sets.items()} == {"train": 30, "dev": 6, "test": 9}
    assert list(map(len, _sets(StoredRun(finished_run), 0, str(path), str(path)))) == [30, 9]
    assert len(rnli_jax.load(finished_run).predict_data(str(path))) == 45
