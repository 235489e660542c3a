import io
import json
import sys

import pytest

from rnli_jax.data.corpora import CORPORA
from rnli_jax.main import main
from tests.data.writers import as_csv, objects

ROWS = [("A café opens.", "It is\x1b[2J new.", "neutral"), ("P", "H", "-"), ("One two", "H", None)]


@pytest.fixture
def rnli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path))
    (tmp_path / "sick").mkdir()
    (tmp_path / "sick/test.csv").write_bytes(as_csv(ROWS).encode())

    def rnli(*words, status=0):
        assert main(["data", *words]) == status
        return capsys.readouterr()

    return rnli


def test_json_gives_the_counts(rnli):
    printed = rnli("sick", "--json")
    assert json.loads(printed.out) == {"n": 2, "labels": {"neutral": 1}, "dropped": {"no consensus": 1}}
    assert "not the official 4,906" in printed.err


def test_rows_gives_each_pair_and_notes_the_rest(rnli):
    printed = rnli("sick/test.csv", "--rows")
    assert list(map(json.loads, printed.out.splitlines())) == objects(ROWS[::2])
    assert "left out 1 row (no consensus)" in printed.err


def test_the_summary_shows_what_was_read(rnli):
    lines = [" ".join(line.split()) for line in rnli("sick").out.splitlines()]
    assert lines[0].startswith("sick:test: 2 pairs")
    assert {
        "neutral 1 50.0%",
        "no label 1 50.0%",
        "no consensus 1",
        "premise 2 3 3.0 4",
        "neutral P: A café opens.",
        "H: It is\\x1b[2J new.",
        "Licence: CC BY-NC-SA 3.0",
    } <= set(lines)


def test_the_summary_suits_an_ascii_terminal(rnli, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    rnli("sick")
    assert b"A caf\\xe9 opens." in sys.stdout.buffer.getvalue()


def test_without_a_spec_the_corpora_are_listed_with_their_state(rnli, tmp_path):
    for name in ("dev.csv", "dev.tsv"):
        (tmp_path / "sick" / name).touch()
    listed = json.loads(rnli("--json").out)
    assert list(listed) == list(CORPORA)
    states = {split: facts["state"] for split, facts in listed["sick"]["splits"].items()}
    assert states == {"train": "missing", "dev": "unusable", "test": "present", "all": "missing"}
    text = " ".join(rnli().out.split())
    assert "sick 3-way CC BY-NC-SA 3.0 test train dev all" in text
    assert "sick:dev is unusable" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rows"], "need a SPEC"),
        (["sick", "--rows", "--json"], "not allowed with"),
        (["sick", "--to-tfds", ""], "needs a folder"),
        (["sick", "--to-tfds", "sick/test.csv"], "cannot be written"),
        (["spr", "--to-tfds", "out"], "inference_is_everything.zip is missing"),
    ],
)
def test_a_mistake_gets_a_message(rnli, words, message):
    printed = rnli(*words, status=2)
    assert (message in printed.err, printed.out) == (True, "")


def test_the_manual_lists_every_corpus_with_its_licence_and_address(request):
    manual = (request.config.rootpath / "docs/data.md").read_text()
    for name, corpus in CORPORA.items():
        assert any(line.startswith(f"| `{name}` |") and corpus.licence in line for line in manual.splitlines())
        assert corpus.remote(next(split for split in corpus.splits if split not in corpus.derived)).url in manual
