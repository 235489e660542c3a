"""`predict --to`: the data's own rows, with the predictions added."""

import csv
import datetime
import json
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rnli_jax
from rnli_jax.cli import predict
from rnli_jax.data.writers import destination
from rnli_jax.evaluation.predictor import Labeller
from rnli_jax.main import main

FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx")
LABELS = ("entailment", "neutral", "contradiction")
ADDED = ["prediction", *(f"p_{label}" for label in LABELS)]
COLUMNS = ["id", "note", "premise", "hypothesis", "label"]
ROWS = [
    dict(zip(COLUMNS, row, strict=True))
    for row in [
        ("007", "#N/A", "=1+1 is two.", "e", "entailment"),
        ("7", " padded ", 'She said "no",\nand\rleft.', "c", "-"),
        ("-x1", "-1", "Ça va\x0b\t猫", "n", "contradiction"),
        ("1e3", "1.10", "No gold label.", "e", ""),
        ("1234567890123456789", "TRUE", "@home", "c", "contradiction"),
    ]
]
SAID = ["entailment", "contradiction", "neutral", "entailment", "contradiction"]


def write(name, rows):
    kind, table = Path(name).suffix[1:], [list(rows[0]), *(list(row.values()) for row in rows)]
    if kind == "jsonl":
        Path(name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), name)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in table:
            book.active.append([_for_excel(each) if isinstance(each, str) else each for each in row])
        for cell in (cell for row in book.active.rows for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"
        book.save(name)
    else:
        with Path(name).open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, delimiter="," if kind == "csv" else "\t").writerows(table)
    return name


def _for_excel(text):
    return text.replace("\r", "_x000D_").replace("\x0b", "_x000B_")


def read(name):
    """As another program would."""
    kind = Path(name).suffix[1:]
    if kind == "jsonl":
        return list(map(json.loads, Path(name).read_bytes().splitlines()))
    if kind == "parquet":
        return pq.read_table(name).to_pylist()
    if kind == "xlsx":
        sheet = openpyxl.load_workbook(name).active
        assert not [cell for row in sheet.rows for cell in row if cell.data_type in ("f", "e")]
        plain = openpyxl.utils.escape.unescape
        names, *rows = ([plain(each) if isinstance(each, str) else each for each in row] for row in sheet.values)
        return [dict(zip(names, row, strict=True)) for row in rows]
    with Path(name).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="," if kind == "csv" else "\t"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs `predict --to` with a model whose answer is the class that the hypothesis starts as. Gives the notes."""

    def logits(dataset):
        return np.array([[2.0 * (text[:1] == label[0]) for label in LABELS] for text in dataset.pairs.hypotheses])

    def run(data, to, status=0):
        assert main(["predict", "--model", "m", "--data", data, "--to", to]) == status
        printed = capsys.readouterr()
        assert not printed.out
        return printed.err

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(predict, "_labeller", lambda *_: Labeller("m", LABELS, logits))
    return run


@pytest.fixture
def suggested(capsys):
    """The accuracy and size from the command that the notes give."""

    def score(notes):
        assert main([*shlex.split(notes.partition("score them with: rnli ")[2]), "--json"]) == 0
        (row,) = json.loads(capsys.readouterr().out)["rows"]
        return round(row["accuracy"]), row["n"]

    return score


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("source", FORMATS)
def test_every_row_comes_back_as_it_was_and_can_be_scored(run, source, target):
    notes = run(write(f"in.{source}", ROWS), f"out.{target}")
    expected, rows = [dict(row) for row in ROWS], read(f"out.{target}")
    if target in ("csv", "tsv"):
        expected[0]["premise"], expected[2]["id"], expected[4]["premise"] = "'=1+1 is two.", "'-x1", "'@home"
        assert "before 3 cells" in notes
    assert [list(row) for row in rows] == [COLUMNS + ADDED] * len(ROWS)
    assert [{name: row[name] or "" for name in COLUMNS} for row in rows] == expected
    assert [row["prediction"] for row in rows] == SAID
    assert [float(rows[0][name]) for name in ADDED[1:]] == pytest.approx([0.787, 0.1065, 0.1065], abs=1e-3)
    (row,) = rnli_jax.evaluate(predictions=f"out.{target}", data=f"in.{source}")["rows"]
    assert (round(row["accuracy"]), row["n"]) == (67, 3)


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("ids", [True, False])
def test_a_row_without_sentences_keeps_its_place(run, suggested, target, ids):
    rows = [ROWS[0], {**dict.fromkeys(COLUMNS), "id": "gap", "note": "to do"}, *ROWS[1:]]
    rows = [{name: row[name] for name in COLUMNS[not ids :]} for row in rows]
    notes = run(write("in.jsonl", rows), f"out.{target}")
    assert "an empty sentence in 1 of its 6 pairs" in notes
    assert [row["prediction"] for row in read(f"out.{target}")] == [SAID[0], LABELS[0], *SAID[1:]]
    assert read(f"out.{target}")[1]["note"] == "to do"
    assert suggested(notes) == (67, 3)


def test_a_column_of_the_user_is_never_replaced_or_scored_instead(run, suggested):
    notes = run(write("in.csv", [{**row, "Prediction": "neutral"} for row in ROWS]), "out.csv")
    rows = read("out.csv")
    assert list(rows[0]) == [*COLUMNS, "Prediction", *(f"{name}_2" for name in ADDED)]
    assert [(row["Prediction"], row["prediction_2"]) for row in rows] == [("neutral", said) for said in SAID]
    assert suggested(notes) == (67, 3)
    with pytest.raises(rnli_jax.UserError, match="both 'Prediction' and 'prediction_2'"):
        rnli_jax.evaluate(predictions="out.csv", data="in.csv")


def test_options_titles_and_odd_headers(run, suggested):
    header = ";q;a;key;x;x;label;set\n"
    Path("in.csv").write_text(f"A title\n{header}2;p;e;k1;1;2;e;a\n0;q;n;k2;3;4;c;b\n{header}1;r;c;k3;5;6;n;a\n")
    notes = run("in.csv:premise=q:hypothesis=a:id=key:where=set=a", "out.jsonl")
    assert [list(row.items())[:6] for row in read("out.jsonl")] == [
        list(zip(["", "q", "a", "key", "x", "x_2"], cells.split(), strict=True))
        for cells in ("2 p e k1 1 2", "1 r c k3 5 6")
    ]
    assert suggested(notes) == (50, 2)


def test_values_keep_their_types(run):
    day = datetime.datetime(2020, 1, 2, 3, 4)
    columns = {
        "id": pa.array([2**60 + 1, None], pa.int64()),
        "premise": pa.array(["a", "a"]).dictionary_encode(),
        "hypothesis": ["e", "n"],
        "small": pa.array([1, None], pa.int8()),
        "when": pa.array([day, None], pa.timestamp("ns")),
        "exact": pa.array([1, None], pa.timestamp("ns")),
        "nested": [{"votes": [1, 2]}, None],
        "raw": [b"\xff", b""],
    }
    pq.write_table(pa.table(columns, metadata={"origin": "mine"}), "in.parquet")
    for target in FORMATS:
        run("in.parquet", f"out.{target}")
    assert pq.read_table("out.parquet").select(columns).equals(pq.read_table("in.parquet"))
    assert pq.read_schema("out.parquet").metadata[b"origin"] == b"mine"

    def first(name):
        return [read(name)[0][column] for column in ("id", "small", "when", "nested")]

    assert first("out.jsonl") == [2**60 + 1, 1, str(day), {"votes": [1, 2]}]
    assert first("out.xlsx") == [str(2**60 + 1), 1, day, '{"votes": [1, 2]}']
    run("out.xlsx", "again.xlsx")
    assert first("again.xlsx") == first("out.xlsx")

    Path("in.jsonl").write_text(
        '{"id": 1.10, "premise": "a", "hypothesis": "e", "any": 1, "none": {}, "p": 0.50}\n'
        '{"id": "b", "premise": "a", "hypothesis": "e", "any": "\\ud800", "late": true}\n'
    )
    for target in FORMATS:
        run("in.jsonl", f"out.{target}")
    assert Path("out.jsonl").read_text().startswith('{"id": 1.10, "premise": "a", "hypothesis": "e", "any": 1, ')
    assert read("out.jsonl")[1]["any"] == "\ud800"
    assert pq.read_table("out.parquet", columns=["id", "any", "none", "p", "late"]).to_pydict() == {
        "id": ["1.10", "b"],
        "any": ["1", "\\ud800"],
        "none": ["{}", None],
        "p": [0.5, None],
        "late": [None, True],
    }


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("out.txt", "ends in one of .csv, .tsv"),
        ("absent/out.csv", "there is no folder"),
        ("in.csv/out.csv", "there is no folder"),
        ("folder.csv", "is a folder"),
        ("./in.csv", "is the data itself"),
        ("link.csv", "is the data itself"),
        ("out.xlsx", "the 'note' of row 1, which is over Excel's limit"),
    ],
)
def test_a_bad_destination_is_refused_before_any_model_is_loaded(run, monkeypatch, target, message):
    before = Path(write("in.csv", [{**ROWS[0], "note": "long " * 7000}])).read_bytes()
    Path("folder.csv").mkdir()
    Path("link.csv").symlink_to("in.csv")
    monkeypatch.delattr(predict, "_labeller")
    assert message in run("in.csv:name=mine", target, status=2)
    assert Path("in.csv").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["folder.csv", "in.csv", "link.csv"]


def test_a_failed_write_leaves_the_earlier_file(run, monkeypatch):
    def fail(rows, stream, separator):
        stream.write(b"id,")
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(destination, "write_delimited", fail)
    assert "No space left" in run(write("in.csv", ROWS), "out.csv", status=2)
    assert {path.name for path in Path().iterdir()} == {"in.csv", "out.csv"}
    assert Path("out.csv").read_text() == "earlier"


def test_a_named_corpus_keeps_its_rows_without_consensus(run, monkeypatch, suggested):
    Path("snli").mkdir()
    monkeypatch.setenv("RNLI_DATA_DIR", str(Path.cwd()))
    write("snli/dev.jsonl", [{**row, "genre": "news"} for row in ROWS])
    notes = run("snli:dev", "out.jsonl")
    assert [(row["id"], row["label"], row["genre"]) for row in read("out.jsonl")] == [
        (row["id"], row["label"].strip("-") or None, "news") for row in ROWS
    ]
    assert suggested(notes) == (67, 3)
    assert "is the data itself" in run("snli:dev", "snli/dev.jsonl", status=2)


def test_a_run_scores_as_its_file_does(finished_run, tmp_path, capsys):
    path = tmp_path / "out.parquet"
    assert (
        main(["predict", "--workdir", str(finished_run), "--data", "demo:unbiased", "--to", str(path), "--json"]) == 0
    )
    printed = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [[row[name] for name in ADDED] for row in read(path)] == [
        [each["label"], *each["probabilities"].values()] for each in printed
    ]
    stored = json.loads((finished_run / "results.json").read_text())["rows"]
    (row,) = rnli_jax.evaluate(predictions=path, data="demo:unbiased")["rows"]
    assert [row["accuracy"]] == [each["accuracy"] for each in stored if each["data"] == "demo:unbiased"]


def test_the_file_may_be_in_a_bucket(run, bucket):
    run(write("in.csv", ROWS), "gs://bucket/out.parquet")
    run("gs://bucket/out.parquet", "out.jsonl")
    assert [(row["id"], row["prediction"]) for row in read("out.jsonl")][:2] == [("007", SAID[0]), ("7", SAID[1])]
    assert "is the data itself" in run("gs://bucket/out.parquet", "gs://bucket/out.parquet", status=2)
