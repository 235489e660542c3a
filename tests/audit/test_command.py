import dataclasses
import json
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from rnli_jax.audit.folder import json_lines
from rnli_jax.audit.sets import load_sets
from rnli_jax.data.inputs import load_inputs, load_labelled
from rnli_jax.main import main
from rnli_jax.reporting import selection
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.runs.folder import RunFolder
from tests.audit.generated import NOT, C, E, N, dataset, hard_rows, noise, planted
from tests.fake_gcs import fake_gcs
from tests.support import ROOT, contents, start_rnli, tiny_flags, tiny_settings, write_pairs

HARD_FILES = ["hard_dev.jsonl", "hard_overlap_dev.jsonl", "hard_overlap_test.jsonl", "hard_test.jsonl"]
MARKUP = "<script>alert(1)</script><b>&amp;\x1b[31m"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def files(tmp_path):
    def write(**sets):
        return [word for role, rows in sets.items() for word in (f"--{role}", write_pairs(tmp_path / role, rows))]

    return write


@pytest.fixture
def audit(capsys):
    def run(*words):
        assert main(["audit", "--json", *words]) == 0
        out, run.notes = capsys.readouterr()
        return json.loads(out)

    return run


@pytest.fixture
def refusal(capsys):
    def run(*words):
        assert main(["audit", *words]) == 2
        return capsys.readouterr().err

    return run


def hint(notes):
    return shlex.split(notes.partition("add to a training command: ")[2].splitlines()[0])


def test_it_finds_the_demos_cue_and_only_that(audit):
    found = audit("--train", "demo:train", "--workdir", "out")
    assert (found["biased"], found["hypothesis_only"], found["majority"]) == (True, 100, pytest.approx(100 / 3))
    assert found["classifiers"]["premise_only"]["verdict"] != "biased"
    cues = [(cue["word"], cue["label"], cue["count"]) for cue in found["cues"] if cue["significant"]]
    assert cues == [("certainly", E, 2000), ("probably", N, 2000), ("apparently", C, 2000)]
    assert "The test set is the corpus's own demo:test" in audit.notes
    assert "there is no hard_test.jsonl" in audit.notes
    assert sorted(contents("out")) == ["audit.json", *HARD_FILES[1:3], "report.html"]
    assert not audit("--train", "demo:train", "--test", "demo:unbiased")["biased"]


def test_it_imports_no_jax_and_prints_to_an_ascii_terminal(files, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    script = "import sys; from rnli_jax.main import main; sys.exit(main() or 'jax' in sys.modules)"
    words = ["audit", *files(train=planted(noise(900, 0), "jamás", C)), "--workdir", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", script, *words], cwd=ROOT, capture_output=True, text=True, check=True)
    assert r"jam\xe1s" in done.stdout
    assert "Hypothesis only: biased." in done.stdout
    assert "The report is" in done.stderr


def test_repeats_within_and_between_the_sets(audit, files, tmp_path):
    train = [("a", "x", E), ("A ", "X", E), ("a", "x", N), ("b", "y", C), ("b", "z", E)]
    dev = [("b", "z", C), ("d", "x", C)]
    test = [("b", "y", NOT), ("b", "z", NOT), ("c", "x", E), ("a", "w", E)]
    found = audit(*files(train=train, dev=dev, test=test), "--workdir", "out")
    keys = ("pairs", "conflicting", "premises", "hypotheses")
    assert {(each["set"], each["source"]): [each[key] for key in keys] for each in found["repeats"]} == {
        ("train", "train"): [2, 1, 3, 2],
        ("dev", "dev"): [0, 0, 0, 0],
        ("test", "test"): [0, 0, 1, 0],
        ("dev", "train"): [1, 1, 1, 2],
        ("test", "train"): [2, 1, 3, 3],  # contradiction and not_entailment agree
        ("test", "dev"): [1, 0, 2, 2],
    }
    assert found["repeats"][4]["examples"][0] == {"premise": "b", "hypothesis": "z", "labels": [E, NOT]}
    assert "The test set shares 2 of its 4 pairs with the train set." in " ".join(found["notices"])
    assert "One of the sets is two-way" in audit.notes
    assert load_labelled("out/hard_dev.jsonl").pairs.premises == ["d"]  # the classifier was fitted on the other


def test_a_file_is_split_as_training_splits_it(files):
    path = files(train=noise(100, 0))[1]
    ours = load_sets(path, None, None)
    theirs = load_inputs(tiny_settings({"data.train": path, "data.dev": "auto", "data.test": ("auto",)}))
    expected = [each.fingerprint for each in (theirs.train, theirs.dev, *theirs.test)]
    assert [each.fingerprint for each in ours.by_role.values()] == expected
    assert ours.description("test") == "9 pairs held out of train, by premise, with seed 0"


def test_sets_go_by_their_titles_and_the_json_keeps_their_specs(tmp_path, capsys):
    train, test = (write_pairs(tmp_path / f"{name}.tsv", noise(100, seed)) for seed, name in enumerate("ab"))
    assert main(["audit", "--train", train, "--test", f"{test}:name=<News>", "--workdir", "out"]) == 0
    text, page = capsys.readouterr().out, (tmp_path / "out/report.html").read_text()
    assert "Scores on <News>" in text
    assert "Means by label in a\n" in text
    assert "Scores on &lt;News&gt;" in page
    assert ">b.tsv:name=&lt;News&gt;<" in page
    sets = json.loads((tmp_path / "out/audit.json").read_text())["sets"]
    assert [(each["data"], each["title"]) for each in sets.values()] == [
        (f"{train}#train", "a#train"),
        (f"{train}#dev", "a#dev"),
        (f"{test}:name=<News>", "<News>"),
    ]


def test_a_subset_keeps_each_pairs_id():
    plain = dataset([("p", "h", E), ("q", "h", N), ("r", "h", C)])
    pairs = dataclasses.replace(plain.pairs, tags={"id": ["007", "8", "9"]}, categories={"id": ["x", "y", "z"]})
    rows = map(json.loads, json_lines(dataclasses.replace(plain, pairs=pairs).take([2, 0])).splitlines())
    assert [(row["premise"], row["id"], row["category_id"]) for row in rows] == [("r", "9", "z"), ("p", "007", "x")]
    assert b'"id"' not in json_lines(plain)


def test_a_set_that_is_tested_on_is_not_the_dev_set_too(refusal):
    assert load_sets("demo:train", None, "demo:dev").origins["dev"] == "held_out"
    assert "is the test set too" in refusal("--train", "demo:train", "--dev", "demo:test")
    assert "is the train set too" in refusal("--train", "demo:train", "--dev", "demo:train")


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"train": noise(20, 0, {N: 1})}, "An audit needs at least two labels"),
        ({"train": [("p", "h")]}, "has no labels"),
        ({"train": noise(20, 0), "test": [("p", "h")]}, "has no labels"),
        ({"train": [("p", "h", E), ("p", "i", C)]}, "Give a test set with --test"),
    ],
)
def test_sets_that_cannot_be_audited(refusal, files, sets, message):
    assert message in refusal(*files(**sets))


def test_the_subsets_are_read_back_exactly_by_the_hints_specs(audit, tmp_path):
    odd = [' "q" \\ \t\r\n\u2028\x85\x00 é不😀 ', "NA", "007", ""]
    rows = [
        {"premise": f"{p}{odd[i % 4]}", "hypothesis": odd[i % 3], "label": y, "topic": f"t{i % 5}", "text1": "x"}
        for i, (p, _, y) in enumerate(noise(200, 0))
    ]
    (tmp_path / "mine.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    spec = "mine.jsonl:premise=premise:categories=topic/text1"
    found = audit("--train", spec, "--workdir", "my +audit")
    specs = dict(flag.removeprefix("--config.data.").split("=", 1) for flag in hint(audit.notes))
    sets = load_sets(spec, None, None).by_role
    assert load_labelled(specs["train"]).fingerprint == sets["train"].fingerprint
    for role, key in (("dev", "select"), ("test", "test")):
        expected, read = (
            sets[role].take(np.flatnonzero(hard_rows(sets["train"], sets[role]))),
            load_labelled(specs[key]),
        )
        assert (read.fingerprint, len(read)) == (expected.fingerprint, found["hard"][role])
        assert list(read.pairs.categories.values()) == list(expected.pairs.categories.values())
    assert json.loads((tmp_path / "my +audit/audit.json").read_text()) == {
        **found,
        "files": [*HARD_FILES, "report.html", "train_part.jsonl"],
    }


@pytest.mark.slow
def test_a_run_with_the_hint_picks_on_one_subset_for_the_other(audit, files, capsys):
    audit(*files(train=planted(noise(300, 0), "cue", C)), "--workdir", "out")
    assert main([*tiny_flags("run", {"train.epochs": 1}), *hint(audit.notes)]) == 0
    assert "are also in" not in capsys.readouterr().err
    run = FinishedRun(RunFolder("run"))
    (test,) = selection.sets_to_test(run)
    assert (test.name, selection.selection_set(run, test, [0]).name) == ("out/hard_test.jsonl", "out/hard_dev.jsonl")


def test_a_second_audit_must_be_of_the_same_data_and_touches_no_other_file(audit, files, refusal, tmp_path):
    words = [*files(train=noise(100, 0)), "--workdir", "out"]
    audit(*words)
    (tmp_path / "out/notes.txt").write_text("mine")
    before = contents("out")
    audit(*words)
    assert "which it reads" in refusal("--train", "out/train_part.jsonl", "--workdir", "out")
    assert "an audit of other data" in refusal("--train", "demo:train", "--workdir", "out")
    assert contents("out") == before
    assert os.fsencode(tmp_path) not in before["report.html"]


@pytest.mark.slow
def test_the_folder_may_be_in_a_bucket(files):
    pytest.importorskip("gcsfs")

    def run(*words):
        process = start_rnli("audit", *words, "--workdir", "gs://bucket/audit", env={**os.environ, **environment})
        notes = process.communicate()[1]
        assert process.returncode == 0, notes
        return notes

    with fake_gcs() as environment:
        notes = run(*files(train=noise(100, 0)))
        assert "gs://bucket/audit/hard_test.jsonl has" in notes
        assert "--config.data.test=gs://bucket/audit/hard_test.jsonl" in hint(notes)
        assert len(environment.store.files("audit")) == 7
        run(*files(train=noise(100, 0)))
        assert len(environment.store.files("audit")) == 7


@pytest.mark.parametrize(
    ("name", "workdir", "message"),
    [
        ("run.json", ".", "is a run folder"),
        ("report.html", ".", "has a report.html that no audit wrote"),
        ("hard_test.jsonl", ".", "has a hard_test.jsonl that no audit wrote"),
        ("hard_overlap_dev.jsonl", ".", "has a hard_overlap_dev.jsonl that no audit wrote"),
        ("audit.json", ".", "is not an audit's"),
        ("file", "file", "a file is in the way"),
        ("file", "file/below", "a file is in the way"),
        ("file", "", "--workdir"),
    ],
)
def test_other_files_are_left_alone(refusal, tmp_path, name, workdir, message):
    (tmp_path / name).write_text('{"format": 1}')
    assert message in refusal("--train", "demo:train", "--workdir", workdir)
    assert contents(tmp_path) == {name: b'{"format": 1}'}


@pytest.fixture
def hostile_page(files, tmp_path, capsys):
    rows = [*planted(noise(300, 0), "\x1b" + "w" * 900, C), (MARKUP, "h", E), (MARKUP, "h", N)]
    assert main(["audit", *files(train=rows), "--workdir", "<i>out"]) == 0
    assert "\x1b" not in "".join(capsys.readouterr())
    return tmp_path / "<i>out/report.html"


def test_text_stays_text_and_the_page_links_to_no_file(hostile_page):
    text = hostile_page.read_text()
    assert "&lt;script&gt;alert(1)" in text
    assert not any(part in text for part in ("<script", "<b>", "<i>", "\x1b"))
    assert text.count("href=") == text.count('href="#')


@pytest.mark.slow
def test_in_a_browser_wide_and_narrow(hostile_page):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=quiet) as browser:
        page = browser.new_page(offline=True)
        page.goto(hostile_page.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.get_by_text("<script>alert(1)</script>").first.is_visible()
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
