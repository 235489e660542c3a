"""`evaluate`, `predict`, `export` and `load`, and what the command line does with mistakes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.data import demo
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.main import main
from tests.support import ROOT, contents, start_rnli, tiny_config, write_pairs

PAIR = ["The old man is sitting in the park."], ["The man is certainly sitting."]


@pytest.fixture
def rnli(capsys):
    """Runs a command that must succeed, and returns what it printed."""

    def run(*words):
        capsys.readouterr()
        status, printed = main(list(map(str, words))), capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


def _rows(workdir):
    return json.loads((workdir / "results.json").read_text())["rows"]


def _probabilities(predictions):
    return np.array([list(each["probabilities"].values()) for each in predictions])


def test_evaluate_repeats_the_stored_results_and_writes_nothing(finished_run, rnli):
    before = contents(finished_run)
    printed = rnli("evaluate", "--workdir", finished_run, "--data", "demo", "--data", "demo:unbiased", "--json")
    assert json.loads(printed.out)["rows"] == [{**row, "roles": []} for row in _rows(finished_run)[1:]]
    assert contents(finished_run) == before


def test_a_fresh_process_predicts_in_input_order_what_training_scored(finished_run):
    output, _ = start_rnli("predict", "--workdir", finished_run, "--data", "demo:test", "--json").communicate()
    predictions = list(map(json.loads, output.splitlines()))
    correct = [
        each["label"] == THREE_WAY[label] for each, label in zip(predictions, demo.generate("test").labels, strict=True)
    ]
    assert 100 * np.mean(correct) == pytest.approx(_rows(finished_run)[1]["accuracy"])
    assert list(predictions[0]["probabilities"]) == list(THREE_WAY)
    np.testing.assert_allclose(_probabilities(predictions).sum(axis=1), 1)


def test_one_pair_an_unlabelled_file_and_python_agree(finished_run, tmp_path, rnli):
    (expected,) = rnli_jax.load(finished_run).predict(*PAIR)
    path = write_pairs(tmp_path / "new.jsonl", [("Quite new words, first.", ""), (PAIR[0][0], PAIR[1][0])])
    from_file = rnli("predict", "--workdir", finished_run, "--data", path, "--json").out.splitlines()
    assert json.loads(from_file[1])["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-6)
    printed = rnli("predict", "--workdir", finished_run, "--premise", PAIR[0][0], "--hypothesis", PAIR[1][0])
    assert printed.out.startswith(f"{expected['label']}\t")


@pytest.mark.parametrize(
    ("premises", "hypotheses", "message"),
    [
        ("a", "b", "list of strings"),
        (["a"], ["b", "c"], "1 premises but 2"),
        (["a"], [None], "item 0 is None"),
    ],
)
def test_predict_checks_its_arguments(finished_run, premises, hypotheses, message):
    with pytest.raises(UserError, match=message):
        rnli_jax.load(finished_run).predict(premises, hypotheses)


def test_new_words_need_the_vector_file_and_known_ones_do_not(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "vectors.txt"
    vectors = {word: " ".join(map(str, rng.normal(size=8))) for word in ("the", "man", "is", *demo.CUES)}
    path.write_text(
        "".join(f"{word} {numbers}\n" for word, numbers in {**vectors, "surely": vectors["certainly"]}.items())
    )
    rnli_jax.train(tiny_config({"data.vectors": str(path), "train.epochs": 1}), tmp_path / "run")

    def predict(word, **options):
        return rnli_jax.load(tmp_path / "run", **options).predict(PAIR[0], [f"The man is {word} sitting."])

    known = predict("certainly")
    assert predict("Surely") == known
    moved = path.rename(tmp_path / "moved.txt")
    assert predict("certainly") == known
    with pytest.raises(UserError, match=r"'surely'.*--vectors PATH.*--vectors none"):
        predict("surely")
    assert predict("surely", vectors=moved) == known
    assert predict("surely", vectors="none") == predict("boy") != known
    with pytest.raises(UserError, match="holds other vectors"):
        predict("surely", vectors="random:8")
    rnli_jax.train(tiny_config({"data.vectors": str(path), "train.epochs": 2}), tmp_path / "run")


@pytest.fixture(scope="module")
def sweep_run(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("sweep")
    rnli_jax.train(tiny_config(), workdir, sweep=[{"train.learning_rate": 1e-6}, {"seed": 1}, {"seed": 2}])
    return workdir


def _best_on(workdir, data):
    """The untrained member gives one answer."""
    rows = [row for row in _rows(workdir) if row["data"] == data and row["top_share"] < 90]
    return max(rows, key=lambda row: row["accuracy"])


def test_a_sweep_s_member_is_chosen_and_named(sweep_run, capsys):
    assert rnli_jax.load(sweep_run).member == _best_on(sweep_run, "demo:dev")["member"]
    assert "favours the least debiased" in capsys.readouterr().err
    assert rnli_jax.load(sweep_run, select_on="demo:unbiased").member == _best_on(sweep_run, "demo:unbiased")["member"]
    assert "one of the run's test sets" in capsys.readouterr().err
    assert rnli_jax.load(sweep_run, member=2).member == rnli_jax.load(sweep_run, member="seed=2").member
    assert "using member 2 (" in capsys.readouterr().err
    assert rnli_jax.load(sweep_run, member="method.beta=0.8").member == _best_on(sweep_run, "demo:dev")["member"]
    with pytest.raises(UserError, match="fits 0 members"):
        rnli_jax.load(sweep_run, member="3")
    with pytest.raises(UserError, match="fits 3 members"):
        rnli_jax.evaluate(sweep_run, data="demo:test", member="method.beta=0.8")


def test_a_key_given_twice_in_member_is_refused(sweep_run):
    with pytest.raises(UserError, match="gives both seed=1 and seed=2"):
        rnli_jax.load(sweep_run, member="seed=1,seed=2")


def test_selection_goes_by_a_set_s_content_not_its_name(sweep_run, tmp_path, monkeypatch):
    """A file called `demo:dev` hides the corpus. Its labels are what the untrained member says."""
    pairs = demo.generate("dev")
    labels = [each["label"] for each in rnli_jax.load(sweep_run, member=0).predict(pairs.premises, pairs.hypotheses)]
    assert rnli_jax.load(sweep_run, select_on="demo:dev").member["train.learning_rate"] == 0.02
    write_pairs(tmp_path / "demo:dev", zip(pairs.premises, pairs.hypotheses, labels, strict=True))
    monkeypatch.chdir(tmp_path)
    assert rnli_jax.load(sweep_run, select_on=Path("demo:dev")).member["train.learning_rate"] == 1e-6


def test_members_of_a_block_cannot_be_extended_apart(sweep_run):
    sweep = [{"train.learning_rate": 1e-6}, {"seed": 1, "train.epochs": 4}, {"seed": 2}]
    with pytest.raises(UserError, match="train together"):
        rnli_jax.train(tiny_config(), sweep_run, sweep=sweep)


def test_an_export_stands_alone_and_predicts_the_same(sweep_run, tmp_path, rnli):
    copy, exported = shutil.copytree(sweep_run, tmp_path / "copy"), tmp_path / "exported"
    rnli("export", "--workdir", copy, "--member", "1", "--to", exported)
    shutil.rmtree(copy)
    assert rnli_jax.load(exported).predict(*PAIR) == rnli_jax.load(sweep_run, member=1).predict(*PAIR)
    assert _rows(exported) == [{**row, "index": 0} for row in _rows(sweep_run) if row["index"] == 1]
    assert not any(exported.rglob("trainer"))

    before = contents(exported)
    assert main(["export", "--workdir", str(sweep_run), "--to", str(exported)]) == 2
    with pytest.raises(UserError, match="exported model"):
        rnli_jax.train(tiny_config(), exported)
    assert contents(exported) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian --config method1", "Did you mean train?"),
        ("train", "required: --config"),
        ("--config metod1", "Did you mean method1?"),
        ("--config ~no-such-user/mine.py", "neither a file nor"),
        ("--config " + "x" * 300, "neither a file nor"),
        ("--config method1:smal", "Did you mean small?"),
        ("--config method1 --config.seed", "needs a value"),
        ("--config method1 --config.train.epoch 3", "Did you mean train.epochs?"),
        ("--config method2 --config.method.alpha=2", "at most 1"),
        ("--config method1 --sweep seed", "KEY=V1,V2"),
        ("--config method1 --sweep seed=1,1", "are the same"),
        ("--config method1 --config.data.train=absent.jsonl", "absent.jsonl"),
        ("--config method1 --config.data.dev=empty.jsonl", "empty.jsonl"),
        ("--config method1 --config.data.test=broken.jsonl", "broken.jsonl, line 2"),
        ("--config method1 --config.data.vectors=absent.txt", "absent.txt"),
        ("--config method1:small", "snli_1.0.zip"),
        ("--config method1 --workdir empty.jsonl", "empty.jsonl"),
        ("--config method1 --workdir s3://bucket/run", "local path"),
        ("evaluate --workdir . --data demo", "not a run folder"),
        ("predict --workdir . --premise a", "both --premise and --hypothesis"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2_and_leaves_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "broken.jsonl").write_text('{"premise": "a", "hypothesis": "b", "label": "neutral"}\n{"premise"\n')
    assert main(words.split()) == 2
    printed = capsys.readouterr()
    assert printed.err.splitlines()[-1].startswith("error: ")
    assert message in printed.err.splitlines()[-1]
    assert not printed.out
    assert sorted(contents(tmp_path)) == ["broken.jsonl", "empty.jsonl"]


def test_help_and_the_data_layer_import_no_jax():
    code = "import sys, rnli_jax.main, rnli_jax.data.inputs, rnli_jax.data.batching; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
