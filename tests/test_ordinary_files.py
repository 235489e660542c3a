"""The reference folder's samples of files as users really have them, each with its right result."""

import json
import re
from pathlib import Path

import pytest

from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.sources import load_dataset
from rnli_jax.data.vectors import open_vectors
from rnli_jax.main import main
from tests.support import read_rows

pytestmark = pytest.mark.usefixtures("drawn", "in_the_folder")

FIT = "--config baseline --config.model.name=bag --config.mesh.data=1 --config.train.learning_rate=0.02"
NESTED = ":premise=example.premise:hypothesis=example.hypothesis:label=majority_label"
EXPORTED = ":premise=data.premise:hypothesis=data.hypothesis:label=annotations.0.result.0.value.choices.0"


@pytest.fixture(scope="module")
def in_the_folder(reference_dir):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(reference_dir / "faults")
        yield


def trained(workdir, *settings, epochs=40):
    keys = (f"train.epochs={epochs}", f"train.dev_epochs={epochs}", *settings)
    assert main([*FIT.split(), *(f"--config.{each}" for each in keys), "--workdir", str(workdir)]) == 0
    return {row["roles"][-1]: row for row in read_rows(workdir)}


def printed(capsys, *words):
    capsys.readouterr()
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def refusal(capsys, *words):
    assert main(list(words)) == 2
    return capsys.readouterr().err


def test_chinese_is_learned_without_spaces(tmp_path):
    assert trained(tmp_path, "data.train=chinese.csv")["test"]["accuracy"] == 100


def test_the_danda_is_split_off(tmp_path):
    rows = trained(tmp_path, "data.train=danda.tsv", "data.vectors=danda_vectors.txt", epochs=1)
    assert rows["test"]["coverage"] == 100


def test_accents_inner_full_stops_and_a_two_way_neutral_are_scored_rightly(tmp_path, capsys):
    trained(tmp_path, "data.train=tiny.csv", "data.vectors=vectors.txt")
    decomposed, several, two_way = (
        printed(capsys, "evaluate", "--workdir", tmp_path, "--member", 0, "--data", name)["rows"][0]
        for name in ("decomposed.csv", "several_sentences.csv", "two_way_neutral.tsv")
    )
    assert (decomposed["coverage"], several["coverage"], two_way["accuracy"]) == (100, 100, 100)


def test_a_split_column_is_obeyed(tmp_path):
    rows = trained(tmp_path, "data.train=split_column.csv", epochs=1)
    assert [(row["data"], row["n"]) for row in rows.values()] == [
        ("split_column.csv#dev", 15),
        ("split_column.csv#test", 15),
    ]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("zero_one.tsv", {"entailment", "not_entailment"}),
        ("signed_labels.csv", {"entailment", "neutral", "contradiction"}),
    ],
)
def test_the_advice_on_labels_can_be_pasted(name, labels, capsys):
    (advice,) = re.findall(r":labels=\S+", refusal(capsys, "data", name))
    counts = printed(capsys, "data", name + advice)
    assert ({label for label, count in counts["labels"].items() if count}, counts["dropped"]) == (labels, {})


def test_the_label_is_the_last_field_after_any_number_of_annotators():
    last_fields = [line.split("\t")[-1] for line in Path("ragged_annotators.tsv").read_text().splitlines()[1:]]
    assert [NLI_LABELS[label] for label in load_dataset("ragged_annotators.tsv").labels] == last_fields


def test_a_null_sentence_is_empty():
    assert list(load_dataset("null_sentence.jsonl").pairs.hypotheses) == ["The baker rests.", "", "The tailor sleeps."]


@pytest.mark.parametrize(
    "spec",
    [
        "hypo.tsv",
        "pairs.xml",
        "two_equal_labels.jsonl",
        f"nested.jsonl{NESTED}",
        f"annotation_export.json{EXPORTED}",
    ],
)
def test_both_pairs_are_read_with_their_labels(spec, capsys):
    counts = printed(capsys, "data", spec)
    assert counts["n"] == sum(counts["labels"].values()) == 2


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("data annotation_export.json", "data.premise, data.hypothesis"),
        ("data pointer.parquet", "git lfs pull"),
        (f"{FIT} --config.data.vectors=pointer.parquet", "git lfs pull"),
    ],
)
def test_a_refusal_says_what_helps(command, advice, tmp_path, capsys):
    workdir = ["--workdir", str(tmp_path)] * command.startswith("--config")
    assert advice in refusal(capsys, *command.split(), *workdir)


def test_a_phrase_that_ends_in_a_number_has_a_vector():
    vectors = open_vectors("phrase_vectors.txt")
    assert vectors.lookup(["platform 9", "platform"])[1].tolist() == [True, False]
