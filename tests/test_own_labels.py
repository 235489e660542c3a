"""A CSV with five labels of its own, through every command."""

import csv
import json
import shlex

import numpy as np
import pytest

import rnli_jax
from rnli_jax.main import main
from tests.data.writers import table_of
from tests.support import METHODS, read_rows

pytestmark = pytest.mark.slow

CUES = {"Pro": "good", "Off topic": "weather", "neutral": "maybe", "<b>A/B, 5% & $": "both", "=1+1": "sum"}
SMALL = "model.name=bag data.vectors=random:16 train.epochs=8 train.learning_rate=0.02 mesh.data=1 mesh.grid=1"


def write(path, labels, size=400):
    """The hypothesis gives the label away in about three pairs of four."""
    random = np.random.default_rng(size)
    rows = [
        {"premise": f"{path.stem} {row} is {CUES[label]}", "hypothesis": f"it is {CUES[cue]}", "label": labels[label]}
        for row, label in enumerate(np.resize(list(labels), size).tolist())
        for cue in [label if random.random() < 0.7 else random.choice(list(CUES))]
    ]
    path.write_text(table_of(rows))
    return str(path)


def train(workdir, *flags):
    keys = (f"--config.{each}" for each in SMALL.split())
    return main(["--config", "baseline", *keys, *flags, "--workdir", str(workdir)])


def printed(capsys, *words):
    capsys.readouterr()
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def stance(tmp_path):
    return write(tmp_path / "stance.csv", {label: label for label in CUES})


def test_every_method_trains_and_every_command_uses_the_labels(tmp_path, stance, capsys):
    run, export = tmp_path / "run", tmp_path / "export"
    subset = write(tmp_path / "subset.csv", {"Off topic": "OFF_TOPIC", "Pro": "pro"}, 40)
    sweep = ("--sweep", f"method.name={','.join(METHODS)}")
    assert train(run, f"--config.data.train={stance}", f"--config.data.test=auto,{subset}", *sweep) == 0
    scores = {(row["member"]["method.name"], row["data"]): row["accuracy"] for row in read_rows(run)}
    assert min(scores[method, f"{stance}#test"] for method in METHODS) > 40  # chance is 20
    assert scores["baseline", subset] > 80

    member = ("--member", "method.name=baseline")
    assert main(["export", "--workdir", str(run), *member, "--to", str(export)]) == 0
    assert set(rnli_jax.load(export).labels) == set(CUES)
    for label, cue in CUES.items():
        pair = ("--premise", f"stance 1 is {cue}", "--hypothesis", f"it is {cue}")
        assert printed(capsys, "predict", "--workdir", export, *pair)["label"] == label

    only_neutral = write(tmp_path / "neutral.csv", {"neutral": "Neutral"}, 20)
    assert printed(capsys, "evaluate", "--workdir", run, *member, "--data", only_neutral)["rows"][0]["accuracy"] > 80
    assert main(["evaluate", "--workdir", str(run), "--data", "demo:dev"]) == 2
    assert "'contradiction', but the model's are '<b>A/B, 5% & $', '=1+1', 'neutral'" in capsys.readouterr().err
    assert printed(capsys, "probe", "--workdir", run, *member)["rows"][0]["probe"]["accuracy"] > 50

    page = (run / "report.html").read_text()
    assert "&lt;b&gt;A/B" in page
    assert "<b>A/B" not in page
    (confusion,) = (run / "report").glob("confusion-*stance*.csv")
    with confusion.open() as stream:
        assert {row["Label"] for row in csv.DictReader(stream)} == {"'=1+1", *CUES} - {"=1+1"}
    assert r"5\% \& \$" in confusion.with_suffix(".tex").read_text()


def test_a_warm_start_keeps_the_outputs_of_classes_with_the_same_name(tmp_path, stance, capsys):
    assert train(tmp_path / "source", f"--config.data.train={stance}") == 0
    target = write(tmp_path / "target.csv", {"Pro": "PRO", "Off topic": "off-topic", "neutral": "Spam"}, 120)
    flags = (f"--config.data.train={target}", f"--config.train.init_from={tmp_path / 'source'}")
    assert train(tmp_path / "target", *flags) == 0
    assert "the output for Spam\n" in capsys.readouterr().err
    assert rnli_jax.load(tmp_path / "target").labels == ("off-topic", "PRO", "Spam")


def test_the_audit_names_the_labels_and_its_subsets_can_be_trained_on(tmp_path, stance, capsys):
    assert main(["audit", "--train", stance, "--workdir", str(tmp_path / "audit"), "--json"]) == 0
    output = capsys.readouterr()
    found = json.loads(output.out)
    assert found["biased"]
    assert {cue["label"]: cue["word"] for cue in found["cues"] if cue["significant"]} == CUES
    assert "<b>A/B" not in (tmp_path / "audit" / "report.html").read_text()
    flags = shlex.split(output.err.partition("add to a training command: ")[2].partition("\n")[0])
    assert train(tmp_path / "run", *flags) == 0
    assert read_rows(tmp_path / "run")[-1]["n"] == found["hard"]["test"]
