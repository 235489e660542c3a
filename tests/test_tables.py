"""DataFrames, Hugging Face's Datasets and lists of dicts, wherever Python takes a SPEC."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import rnli_jax
from rnli_jax import Table, UserError
from rnli_jax.data import demo, summary, table_specs
from rnli_jax.data.cache import cache_dir
from rnli_jax.data.sources import load_dataset
from rnli_jax.main import main
from tests.support import contents, read_rows, tiny_config, tiny_flags

LABELS = ["entailment", "neutral", "contradiction"]
ROWS = [
    {"id": 7, "premise": "a", "hypothesis": "b", "label": "neutral", "genre": "news"},
    {"id": None, "premise": "c", "hypothesis": None, "label": None, "genre": None},
    {"id": 9, "premise": "d", "hypothesis": "e", "label": "contradiction", "genre": "law"},
    {"id": 10, "premise": "f", "hypothesis": "g", "label": "-", "genre": "law"},
]


def read(data):
    with table_specs.in_memory() as spec_of:
        pairs = load_dataset(spec_of(data, "mine")).pairs
    return pairs.ids, pairs.premises, pairs.hypotheses, pairs.written_labels, pairs.categories, pairs.dropped


def demo_frame(split):
    return pd.DataFrame(summary.rows(demo.generate(split)))


def is_cached(text):
    return any(text in path.read_text() for path in cache_dir().glob("pairs/*/*/text.json"))


@pytest.mark.parametrize(
    "make",
    [
        list,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows).convert_dtypes(dtype_backend="pyarrow"),
        lambda rows: pd.DataFrame(rows).astype("category"),
        lambda rows: pd.DataFrame(rows, index=[5, 5, 0, "x"]),
        lambda rows: pd.DataFrame(rows).set_index("id"),
        lambda rows: pd.DataFrame(rows).set_index(["genre", "id"]),
        lambda rows: pd.DataFrame(rows).set_index("id", drop=False),
        lambda rows: pd.DataFrame(rows).to_dict("records"),
        lambda rows: [{**row, "id": np.float32(row["id"]), "label": row["label"] or pd.NA} for row in rows],
    ],
)
def test_a_table_is_read_as_its_file_is(make, tmp_path):
    (path := tmp_path / "rows.json").write_text(json.dumps(ROWS))
    labels, genres = ["neutral", None, "contradiction"], {"genre": ["news", "", "law"]}
    expected = (["7", "", "9"], ["a", "c", "d"], ["b", "", "e"], labels, genres, {"no consensus": 1})
    assert read(make(ROWS)) == read(path) == expected


def test_a_dataset_brings_its_class_names():
    import datasets

    columns = {"premise": list("abcd"), "hypothesis": list("efgh"), "label": [0, 1, -1, 2]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("label", datasets.ClassLabel(names=LABELS[::-1]))
    assert read(dataset)[3:] == (LABELS[::-1], {}, {"no consensus": 1})
    assert read(dataset.select([3, 0]).with_format("numpy"))[1:4] == (["d", "a"], ["h", "e"], LABELS[::2])
    assert read(Table(dataset, labels=LABELS))[3] == LABELS
    assert read(Table(dataset.rename_column("label", "y"), label="y"))[3] == LABELS[::-1]
    with pytest.raises(UserError, match="Choose one of its splits: train, test"):
        read(datasets.DatasetDict(train=dataset, test=dataset))


def test_odd_columns_and_labels_are_named_as_for_a_file():
    frame = pd.DataFrame({0: list("abc"), "a:b=c+d": list("def"), "y": [1.0, np.nan, 0.0], "lang": ["de", "fr", "en"]})
    columns = {"premise": 0, "hypothesis": "a:b=c+d", "label": "y"}
    for labels in (["no/never", "yes"], {0: "no/never", 1: "yes"}, "0=no%2Fnever/1=yes"):
        assert read(Table(frame, **columns, labels=labels))[3] == ["yes", None, "no/never"]
    chosen = Table(frame, **columns, labels=["no", "yes"], where={"lang": ["de", "en"]}, categories=["lang"])
    assert read(chosen)[1:5] == (["a", "c"], ["d", "f"], ["yes", "no"], {"lang": ["de", "en"]})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"q": ["a"], "a": ["b"]}), r"(?s)fields are \['q', 'a'\].*rnli_jax.Table\(rows, premise="),
        (pd.DataFrame(ROWS, index=list("wxyz")).assign(label=1), r"(?s)table:mine, index 'w': '1'.*rows, labels="),
        ([ROWS[0], {**ROWS[0], "premise": 3}], "index 1: the premise is 3, which is not text"),
        (pd.DataFrame([["a", "b", "c"]], columns=["premise", "hypothesis", "premise"]), "two columns called 'premise'"),
        (pd.DataFrame(ROWS)[:0], "table:mine holds no pairs"),
        ([("a", "b")], "the one at index 0 is a tuple"),
        (ROWS[0], "not a dict"),
    ],
)
def test_a_fault_is_refused_by_name(data, message):
    with pytest.raises(UserError, match=message):
        read(data)


def test_a_config_says_where_a_table_goes():
    with pytest.raises(UserError, match=r"train\(config, workdir, test=...\)"):
        tiny_config().data.test = ROWS


def test_predictions_line_up_with_the_rows_and_can_be_scored(finished_run):
    model, frame = rnli_jax.load(finished_run), demo_frame("unbiased").sample(frac=1, random_state=0)
    frame = frame.assign(id=frame.index * 2)
    predictions = model.predict(frame)
    answers = pd.DataFrame(predictions, index=frame.index)
    assert answers["id"].equals(frame["id"])
    assert list(answers["label"]) == [each["label"] for each in model.predict(frame["premise"], frame["hypothesis"])]
    assert [each.get("id") for each in model.predict([*ROWS, dict.fromkeys(ROWS[0])])] == [7, None, 9, 10, None]
    assert model.predict(frame[:0]) == []

    stored = next(row["accuracy"] for row in read_rows(finished_run) if row["data"] == "demo:unbiased")
    assert 100 * (answers["label"] == frame["label"]).mean() == pytest.approx(stored)
    scored = rnli_jax.evaluate(predictions=[predictions, Table(answers[::-1], name="again")], data=frame)
    table = pd.json_normalize(scored["rows"])
    assert dict(zip(table["member.system"], table["accuracy"], strict=True)) == {"predictions": stored, "again": stored}


def test_evaluate_adds_each_table_as_a_set_of_its_own(finished_run, drawn):
    frame = demo_frame("unbiased").assign(premise=lambda rows: "Zanzibar. " + rows["premise"])
    first = rnli_jax.evaluate(finished_run, data=[frame[:30], Table(frame[:60], name="My news")])["rows"]
    rnli_jax.evaluate(finished_run, data=frame[:90].to_dict("records"))
    rnli_jax.evaluate(finished_run, data=frame[:30].assign(unread=1))
    assert [row["n"] for row in first] == [30, 60]
    assert sorted(row["n"] for row in read_rows(finished_run) if "added" in row["roles"]) == [30, 60, 90]
    assert main(["report", "--workdir", str(finished_run)]) == 0
    assert ">My news<" in (finished_run / "report.html").read_text()
    assert not is_cached("Zanzibar")
    assert rnli_jax.load(finished_run, select_on=frame[:30]).member["seed"] == 0
    with pytest.raises(UserError, match="Two tables are called news"):
        rnli_jax.evaluate(finished_run, data=[Table(frame[:count], name="news") for count in (30, 60)])


def test_a_run_on_tables_is_the_run_on_their_files_and_needs_no_notebook(finished_run, tmp_path, capsys, drawn):
    workdir, train = tmp_path / "tables+run", demo_frame("train").assign(email="private@example.invalid")
    odd = Table(demo_frame("unbiased").rename(columns={"label": "y"}), label="y", name="No cue")
    sets = {"train": train, "dev": demo_frame("dev"), "test": ["demo:test", odd]}
    results = rnli_jax.train(tiny_config(), workdir, **sets)
    assert [row["accuracy"] for row in results["rows"]] == [row["accuracy"] for row in read_rows(finished_run)]
    assert sorted(path.name for path in (workdir / "tables").iterdir()) == [
        "No%20cue.jsonl",
        "dev.jsonl",
        "train.jsonl",
    ]
    assert not any(b"private@" in content for content in contents(workdir).values())

    before = contents(workdir)
    with pytest.raises(UserError, match="table:train differs from the one kept"):
        rnli_jax.train(tiny_config(), workdir, **{**sets, "train": train[1:]})
    with pytest.raises(UserError, match="holds another run"):
        rnli_jax.train(tiny_config(), workdir, **{**sets, "train": Table(train.assign(premise="Zanzibar"), name="b")})
    assert contents(workdir) == before
    assert not is_cached('"Zanzibar"')

    grown = rnli_jax.train(tiny_config(), workdir, **{**sets, "test": [*sets["test"], demo_frame("unbiased")[:30]]})
    assert (grown["rows"][-1]["data"], grown["rows"][-1]["n"]) == (f"{workdir}/tables/test_3.jsonl", 30)

    moved = shutil.move(workdir, tmp_path / "moved")
    files = {f"data.{role}": f"{moved}/tables/{role}.jsonl" for role in ("train", "dev")}
    files["data.test"] = f"demo:test,{moved}/tables/No%20cue.jsonl:label=y"
    capsys.readouterr()
    assert main(tiny_flags(moved, files)) == 0
    assert "is finished; there is nothing to train" in capsys.readouterr().err


def test_a_refused_table_leaves_nothing(tmp_path):
    with pytest.raises(UserError, match="table:dev, index 0: '1' is not a label"):
        rnli_jax.train(tiny_config(), tmp_path, train=ROWS, dev=[{**ROWS[0], "label": 1}])
    with pytest.raises(UserError, match=r"(?s)table:train has no labels.*\['y'\] holds.*Table\(rows, label="):
        rnli_jax.train(tiny_config(), tmp_path, train=pd.DataFrame(ROWS).rename(columns={"label": "y"}))
    assert not list(tmp_path.iterdir())


def test_an_audit_of_tables_is_that_of_their_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    train, test = (
        demo_frame("train")[:300],
        demo_frame("test")[:150].assign(premise=lambda rows: rows["premise"] + "!?"),
    )
    found = rnli_jax.audit(train, test=test)
    assert (found["verdict"], found["sets"]["test"]["title"], found["commands"]) == ("biased", "test", {})
    assert set(pd.DataFrame(found["cues"])["word"]) >= set(demo.CUES)
    assert not list(tmp_path.iterdir())
    assert not is_cached("!?")

    kept = rnli_jax.audit(train, test=test, workdir="out")
    assert kept["classifiers"] == found["classifiers"]
    assert "--config.data.train=out/tables/train.jsonl" in kept["commands"]["hypothesis_only"]["scratch"]
    capsys.readouterr()
    files = ["--train", "out/tables/train.jsonl", "--test", "out/tables/test.jsonl"]
    assert main(["audit", *files, "--workdir", "out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == kept
