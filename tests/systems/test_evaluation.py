"""Comparing systems, their report, and the folder that keeps it."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rnli_jax
from rnli_jax import storage
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import Sample, difference, holm
from rnli_jax.main import main
from tests.support import contents, read_rows

COUNT = 240
GOLD = np.arange(COUNT) % 3
GENRES = ["easy", "middling", "<b>tricky</b>", "worst"]


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        {"premise": f"Premise {i}", "hypothesis": f"Claim {i}", "label": THREE_WAY[label], "genre": GENRES[i // 60]}
        for i, label in enumerate(GOLD)
    ]
    (tmp_path / "corpora/snli_hard").mkdir(parents=True)
    for name, some in {"set.jsonl": rows, "start.jsonl": rows[:30], "corpora/snli_hard/test.jsonl": rows[180:]}.items():
        (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in some))


def write(name, right, names=THREE_WAY):
    gold = GOLD[: len(right)]
    Path(name).write_text("".join(f"{names[label]}\n" for label in np.where(right, gold, (gold + 1) % 3)))
    return name


def system(name, share, seeds=3):
    right = np.random.default_rng(list(name.encode())).random((seeds, COUNT)) < share
    return f"{name}={','.join(write(f'{name}{seed}.txt', row) for seed, row in enumerate(right))}", right


def read_table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_systems_are_compared_with_the_first_by_the_corrected_test(capsys):
    specs, right = zip(
        system("base", 0.5), system("better", 0.8), system("same", 0.5), system("lone", 0.9, 1), strict=True
    )
    assert main(["evaluate", *(f"--predictions={spec}" for spec in specs), "--data=set.jsonl", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results == rnli_jax.evaluate(predictions=specs, data="set.jsonl")
    assert [row["accuracy"] for row in results["rows"]] == pytest.approx(100 * np.vstack(right).mean(axis=1))
    assert [row["index"] for row in results["rows"]] == list(range(10))

    groups = Groups(np.arange(COUNT), np.arange(COUNT))
    expected = [difference(Sample.of(each), Sample.of(right[0]), groups) for each in right[1:]]
    found = results["comparisons"]
    assert [(each["system"], each["significant"]) for each in found] == [
        ("better", True),
        ("same", False),
        ("lone", False),
    ]
    assert [each["points"] for each in found] == [each.points for each in expected]
    assert [each["p"] for each in found] == pytest.approx([*holm([each.p for each in expected[:2]]), 1])


def test_rows_have_the_fields_of_a_runs(finished_run):
    results = rnli_jax.evaluate(predictions=system("a", 0.5)[0], data="set.jsonl")
    assert results.keys() == json.loads((finished_run / "results.json").read_text()).keys()
    assert results["rows"][0].keys() == read_rows(finished_run)[0].keys()


def test_python_scores_a_run_as_the_command_does(finished_run, capsys):
    results = rnli_jax.evaluate(finished_run, data="start.jsonl", member=0)
    assert main(["evaluate", f"--workdir={finished_run}", "--data=start.jsonl", "--member=0", "--json"]) == 0
    assert results == json.loads(capsys.readouterr().out)
    assert [row["n"] for row in results["rows"]] == [30]


def test_predictions_may_cover_a_whole_file_or_only_its_test_split():
    rows = map(json.loads, Path("start.jsonl").read_text().splitlines())
    marked = [row | {"split": "train" if index < 12 else "test"} for index, row in enumerate(rows)]
    Path("splits.json").write_text(json.dumps(marked))
    files = [write("whole.txt", np.arange(30) < 21), write("part.txt", np.arange(18) < 9)]
    assert [row["accuracy"] for row in rnli_jax.evaluate(predictions=files, data="splits.json")["rows"]] == [50, 50]


def test_a_two_way_system_is_compared_two_way(capsys):
    perfect = np.ones(COUNT, bool)
    files = [
        write("three.txt", perfect, ["entailment", "contradiction", "neutral"]),
        write("two.txt", perfect, ["entailment", "not_entailment", "not_entailment"]),
    ]
    results = rnli_jax.evaluate(predictions=files, data="set.jsonl")
    assert [round(row["accuracy"]) for row in results["rows"]] == [33, 100]
    assert results["comparisons"][0]["points"] == 0
    assert "two.txt has two classes" in capsys.readouterr().err


def test_the_report_has_the_hard_subset_and_the_worst_categories(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path / "corpora"))
    right = np.arange(COUNT) % 60 < np.repeat([60, 45, 30, 15], 60)
    name = "<i>" + "a-long-name/" * 12
    given = [f"--predictions={name}={write('a.txt', right)}", f"--predictions={write('b.txt', ~right)}"]
    assert main(["evaluate", *given, "--data=set.jsonl", "--workdir=out"]) == 0
    text = capsys.readouterr().out
    assert "may have been trained on" in " ".join(text.split())
    assert max(len(line) for line in text.splitlines() if name not in line) <= 110

    hard = read_table("out/report/hard-subsets.csv")
    assert [(float(row["Hard"]), float(row["The rest"])) for row in hard] == [(25, 75), (75, 25)]
    worst = read_table("out/report/worst-categories-0.csv")
    assert [(row["Category"], float(row["Accuracy"])) for row in worst] == list(
        zip(GENRES[:0:-1], (25, 50, 75), strict=True)
    )
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;tricky" in page
    assert "<i>" not in page
    assert str(tmp_path) not in page

    before = contents(tmp_path / "out")
    shutil.rmtree("out/report")
    for name in ("out/report.html", "out/results.json", "set.jsonl", "a.txt"):
        (tmp_path / name).unlink()
    assert main(["report", "--workdir=out"]) == 0
    assert capsys.readouterr().out == text
    assert contents(tmp_path / "out").keys() == before.keys()


@pytest.mark.parametrize("in_bucket", [False, True])
def test_later_calls_add_to_the_folder(in_bucket, request, capsys):
    if in_bucket:
        request.getfixturevalue("bucket")
    workdir = "gs://bucket/out" if in_bucket else "out"
    rnli_jax.evaluate(workdir, predictions=system("base", 0.5)[0], data="set.jsonl")
    rnli_jax.evaluate(workdir, predictions=f"base={write('short.txt', np.ones(30, bool))}", data="start.jsonl")
    rnli_jax.evaluate(workdir, predictions=system("new", 0.1, 2)[0], data="set.jsonl")
    assert "replace" not in capsys.readouterr().err
    assert "comparisons" not in rnli_jax.evaluate(workdir, predictions=system("new", 0.9)[0], data="set.jsonl")
    assert "replace those that new had" in capsys.readouterr().err

    results = storage.read_json(storage.locate(workdir) / "results.json")
    scored = sorted((row["member"]["system"], row["n"]) for row in results["rows"])
    assert scored == [("base", 30), *[("base", COUNT)] * 3, *[("new", COUNT)] * 3]
    assert [(each["data"], each["significant"], each["points"] > 0) for each in results["comparisons"]] == [
        ("set.jsonl", True, True)
    ]


def test_no_other_folder_is_written_to(finished_run, tmp_path, capsys):
    given = ["evaluate", f"--predictions={system('a', 0.5)[0]}", "--data=set.jsonl"]
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/results.json").write_text("mine")
    for folder, named in ((finished_run, "holds a training run"), (tmp_path / "mine", "not ours")):
        before = contents(folder)
        assert main([*given, f"--workdir={folder}"]) == 2
        assert named in capsys.readouterr().err
        assert contents(folder) == before
    assert main([*given, "--workdir=out"]) == 0
    assert main(["--config=baseline", "--workdir=out"]) == 2
    assert main(["evaluate", "--workdir=out", "--data=set.jsonl"]) == 2
    assert "give --model or --predictions again" in capsys.readouterr().err


def test_a_path_may_have_an_equals_sign_or_a_comma(tmp_path):
    (tmp_path / "lr=0,1").mkdir()
    files = [write(f"lr=0,1/{seed}.txt", np.arange(COUNT) < 60 * seed) for seed in (1, 2)]
    rows = rnli_jax.evaluate(predictions=",".join(files), data="set.jsonl")["rows"]
    assert [row["accuracy"] for row in rows] == [25, 50]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("evaluate --data set.jsonl", "needs a run's --workdir"),
        ("evaluate --workdir out", "needs --data"),
        ("evaluate --predictions a0.txt", "needs one --data"),
        ("evaluate --predictions a0.txt --data set.jsonl --data start.jsonl", "needs one --data"),
        ("evaluate --predictions a0.txt --data set.jsonl --member 0", "are for a run folder"),
        ("evaluate --predictions a=a0.txt,./a0.txt --data set.jsonl", "twice"),
        ("evaluate --predictions a=a0.txt, --data set.jsonl", "lacks a name or a path"),
        ("evaluate --predictions a=a0.txt --predictions a=a1.txt --data set.jsonl", "Two systems are called a"),
        ("evaluate --predictions a0.txt --predictions none.txt --data set.jsonl --workdir out", "no such file"),
        ("predict --model m --workdir out --data set.jsonl", "not allowed with"),
        ("predict --model m --member 0 --data set.jsonl", "are for a run folder"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(command, named, tmp_path, capsys):
    system("a", 0.5)
    assert main(command.split()) == 2
    assert named in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
