import pytest

from rnli_jax import storage
from rnli_jax.data.inputs import Inputs
from rnli_jax.reporting import terminal
from rnli_jax.reporting.report import write_report
from rnli_jax.reporting.titles import titles, untitled
from rnli_jax.util import tables
from tests.reporting.made_up import answering, baselines, dataset, make_run, method_grid, read_table, snli_inputs
from tests.reporting.test_hostile_text import svg_texts

CASES = {
    "stems": {
        "/home/me/mine.csv": "mine",
        "gs://bucket/snli_1.0_dev.jsonl.gz:label=gold": "snli_1.0_dev",
        "~/rte_1.0": "rte_1.0",
        "/data/saved/": "saved",
        "/data/.hidden": ".hidden",
        "/data/c++/a+b.TSV": "a+b",
        "/data/x#1/run#2.csv": "run#2",
        "all.csv:where=language=es": "all",
    },
    "corpora": {
        "snli:test": "snli:test",
        "snli:train+mnli:train#dev": "snli:train+mnli:train#dev",
        "tfds:glue/rte:validation:dir=/home/me/tfds": "tfds:glue/rte:validation",
        "mnli:train:where=genre=travel": "mnli:train (genre=travel)",
        "sick:test:name=SICK": "SICK",
    },
    "held out": {
        "/d/a.csv": "a",
        "/d/a.csv#dev": "a#dev",
        "/d/a.csv#train#fold2": "a#train#fold2",
        "/d/b.csv:name=Mine#test": "Mine#test",
        "/d/b.csv:name=Mine#dev": "Mine#dev",
    },
    "joins": {
        "/d/a.csv+/e/b.csv#dev": "a+b#dev",
        "snli:train+/d/c.csv:name=Extra": "snli:train+Extra",
        "/d/f.csv:name=Both+/d/g.csv:name=Both": "Both",
        "/x/t.csv+/y/t.csv": "x/t+y/t",
        "data/one+data/two": "one+two",
    },
    "one stem": {
        "/d/snli/test.csv": "snli/test",
        "/d/old/mnli/test.csv": "old/mnli/test",
        "/d/new/mnli/test.csv": "new/mnli/test",
        "/d/a.csv": "a.csv",
        "/d/a.jsonl": "a.jsonl",
        "/d/b.csv": "b",
        "/e/b.csv:name=Other": "Other",
    },
    "one file": {
        "all.csv": "all",
        "all.csv:where=split=dev:label=y": "all (split=dev)",
        "all.csv:where=split=test:where=language=es/fr": "all (split=test, language=es/fr)",
        "b.csv:where=split=test:where=language=es": "b (language=es)",
        "b.csv:where=split=test:where=language=de": "b (language=de)",
        "book.xlsx:sheet=Dev": "book (sheet=Dev)",
        "book.xlsx:sheet=Test": "book (sheet=Test)",
        "z.zip:member=a/dev.csv": "z (member=a/dev.csv)",
        "z.zip:member=b/dev.csv": "z (member=b/dev.csv)",
        "c.csv:premise=p:label=first": "c (label=first)",
        "c.csv:premise=p:label=second": "c (label=second)",
        "tfds:snli:test:dir=/home/me/old": "tfds:snli:test (dir=old)",
        "tfds:snli:test:dir=/home/me/new": "tfds:snli:test (dir=new)",
    },
    "one name": {
        "/d/a.csv:name=Mine": "Mine (a)",
        "/d/b.csv:name=Mine:where=split=dev": "Mine (b, split=dev)",
        "/d/b.csv:name=Mine:where=split=test": "Mine (b, split=test)",
        "snli:test": "snli:test",
        "/d/c.csv:name=snli:test": "snli:test (c)",
        "sick:dev:name=SICK": "SICK (sick:dev)",
        "sick:test:name=SICK": "SICK (sick:test)",
    },
    "as typed": {"a.csv:name=News 2024/25.v2": "News 2024/25.v2", "b.csv:name=A%2BB": "A+B", "c.csv:name= ": "c"},
    "still alike": {"a.csv:label=y:id=i": "a", "a.csv:id=i:label=y": "a (2)", "a (2).csv": "a (2) (2)"},
}


@pytest.mark.parametrize("expected", CASES.values(), ids=CASES)
def test_titles(expected):
    assert titles(expected) == expected


def test_a_name_is_no_part_of_what_a_set_is():
    assert untitled("snli:train:name=A+a.csv:name=B:label=y#dev") == "snli:train+a.csv:label=y#dev"


TRAIN, TESTS = "/home/me/all.csv:name=Ours", ["/home/me/a/test.csv", "/home/me/b/test.csv", "/x.csv:name=新闻 2"]


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    tests = list(map(dataset, [f"{TRAIN}#test", *TESTS]))
    folder = make_run(
        tmp_path_factory.mktemp("titles"),
        [*baselines(1), *method_grid("method1", betas=[0.2])],
        Inputs(dataset(f"{TRAIN}#train"), dataset(f"{TRAIN}#dev"), [], tests),
        config={"report.study": "transfer", "data.train": TRAIN, "data.test": ("auto", *TESTS)},
    )
    return folder, write_report(folder)


def test_a_report_uses_titles_and_says_what_each_stands_for(reported):
    folder, text = reported
    targets = ["a/test", "b/test", "新闻 2"]
    assert [(row["Set"], row["SPEC"]) for row in read_table(folder, "sets")] == [
        ("Ours#dev", "all.csv:name=Ours#dev"),
        ("Ours#test", "all.csv:name=Ours#test"),
        ("a/test", "a/test.csv"),
        ("b/test", "b/test.csv"),
        ("新闻 2", "x.csv:name=新闻 2"),
    ]
    training = read_table(folder, "training")[0]
    assert (training["Trained on"], training["SPEC"]) == ("Ours#train", "all.csv:name=Ours#train")
    assert set(targets) <= {row["Target"] for row in read_table(folder, "transfer")}
    assert set(targets) <= set(svg_texts((folder.path / "report/transfer-margins.svg").read_bytes()))
    assert "120 pairs of Ours;" in text
    assert ".csv" not in text
    files = (path for path in (folder.path / "report").iterdir() if not path.name.startswith("errors"))
    with_specs = {path.stem for path in files if b"name=" in path.read_bytes()}
    assert with_specs == {"sets", "training", "config"}


def test_results_keep_the_specs_and_the_terminal_gives_titles(reported):
    results = storage.read_json(reported[0].results, "rows")
    assert [row["data"] for row in results["rows"][2:5]] == TESTS
    header = terminal.results_text(results).splitlines()[0]
    assert header.split()[-6:] == ["Ours#dev", "Ours#test", "a/test", "b/test", "新闻", "2"]


def test_a_swept_set_has_its_title_too(tmp_path):
    sweep = [{"data.train": "/d/a.csv"}, {"data.train": "/d/b.csv:name=Big"}]
    test = dataset("snli:test")
    folder = make_run(tmp_path, sweep, lambda own: Inputs(dataset(own["data.train"]), test, [], [test]))
    write_report(folder)
    assert [row["data.train"] for row in read_table(folder, "members")] == ["a", "Big"]
    lines = terminal.results_text(storage.read_json(folder.results, "rows")).splitlines()
    assert [line.split()[-2] for line in lines] == ["data.train", "a", "Big"]


def test_a_corpus_with_a_title_is_still_set_beside_its_published_figures(tmp_path):
    folder = make_run(
        tmp_path,
        [*baselines(1), *method_grid("method1", betas=[0.2])],
        snli_inputs(test=[dataset("scitail:test:name=Science")]),
        lambda _, data: answering(data, 75),
        config={"report.study": "transfer"},
    )
    write_report(folder)
    (row,) = (row for row in read_table(folder, "published") if row["Target"] == "Science")
    assert (row["This run: Baseline"], row["Published: Baseline"]) == ("75.0", "58.14")


def test_columns_line_up_in_any_script():
    rows = [["新闻", "1"], ["e\u0301", "2"]]
    assert tables.table(["set", "n"], rows).splitlines() == ["set   n", "新闻  1", "e\u0301     2"]
