import html
import json
import shlex
from pathlib import Path

import pytest

from rnli_jax.audit.sets import load_sets
from rnli_jax.config.files import load_experiment
from rnli_jax.data.inputs import load_inputs, load_labelled
from rnli_jax.main import main
from tests.audit.generated import C, E, copied, noise
from tests.support import read_rows, write_pairs

ROWS = copied(noise(900, 0), E)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = {"it's $all.tsv": ROWS, "train.tsv": ROWS[:500], "dev.tsv": ROWS[500:700], "te,st.tsv": ROWS[700:]}
    for name, rows in parts.items():
        write_pairs(tmp_path / name, rows)
    marked = (
        {"premise": p, "hypothesis": h, "label": "no" if y == C else "yes", "split": "dev" if i % 2 else "train"}
        for i, (p, h, y) in enumerate(ROWS)
    )
    Path("marked.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in marked))


def audit(capsys, *words):
    assert main(["audit", "--json", *words]) == 0
    return json.loads(capsys.readouterr().out)


def settings_of(command):
    _, _, config, *words = shlex.split(command)
    flags = (word.removeprefix("--config.").split("=", 1) for word in words if word.startswith("--config."))
    experiment = load_experiment(config, dict(flags))
    return {**experiment.config, **experiment.sweep[-1]}


def hashes(dataset):
    return set(dataset.pairs.hashes.tolist())


@pytest.mark.parametrize(
    "specs",
    [
        ("it's $all.tsv", None, None),
        ("it's $all.tsv", None, "te,st.tsv"),
        ("train.tsv", "dev.tsv", None),
        ("train.tsv", "te,st.tsv", "dev.tsv"),
        ("marked.jsonl", None, "marked.jsonl:where=split=dev"),
    ],
    ids=["one file", "a test set from it", "a dev set", "all given", "its own dev split"],
)
def test_the_run_keeps_the_audits_sets_apart(capsys, specs):
    flags = zip(("--train", "--dev", "--test", "--workdir"), (*specs, "out"), strict=True)
    words = [word for flag in flags if flag[1] for word in flag]
    if specs[2] == "te,st.tsv":  # of which only a part may be in the training set
        write_pairs(Path("te,st.tsv"), ROWS[750:] + copied(noise(200, 1), E))
    found, sets = audit(capsys, *words), load_sets(*specs).by_role
    assert list(found["commands"]) == ["overlap"]
    assert not hashes(load_labelled("out/hard_overlap_dev.jsonl")) & hashes(sets["test"])
    for command in found["commands"]["overlap"].values():
        settings = settings_of(command)
        assert (settings["method.bias"], settings["data.hard"]) == ("overlap", ("overlap",))
        run = load_inputs(settings)
        assert list(map(hashes, run.test)) == [hashes(sets["test"])]
        assert not any(hashes(run.train) & hashes(each) for each, _ in run.scored())
        assert not any(hashes(each) & hashes(sets["test"]) for each in (run.dev, *run.select))


@pytest.mark.slow
def test_the_command_trains_and_scores_the_audits_hard_pairs(capsys):
    found = audit(capsys, "--train", "it's $all.tsv")
    _, *words = shlex.split(found["commands"]["overlap"]["scratch"])
    assert main([*words, "--config.data.vectors=random:8", "--config.model.name=bag", "--config.train.epochs=1"]) == 0
    sizes = {row["data"].partition("#")[2]: row["n"] for row in read_rows(Path(words[-1]))}
    assert sizes["test#hard_overlap"] == found["hard_overlap"]["test"]
    assert sizes["dev#hard_overlap"] == found["hard_overlap"]["dev"]


@pytest.mark.parametrize(
    ("test", "reason"),
    [("dev.tsv+train.tsv", "shares so many pairs"), ("te,st.tsv:name=Mine", "at its comma")],
)
def test_a_command_that_would_be_refused_is_not_given(capsys, test, reason):
    found = audit(capsys, "--train", "train.tsv", "--dev", "it's $all.tsv:name=Dev", "--test", test)
    assert (found["overall"]["shortcuts"], found["commands"]) == (["overlap"], {})
    assert reason in " ".join(found["notices"])


def test_the_finding_comes_first_and_each_command_is_on_one_line(capsys, tmp_path):
    assert main(["audit", "--train", str(tmp_path / "it's $all.tsv"), "--workdir", "out"]) == 0
    lines, page = capsys.readouterr().out.splitlines(), html.unescape(Path("out/report.html").read_text())
    commands = json.loads(Path("out/audit.json").read_text())["commands"]["overlap"]
    assert lines[0] == "it's $all has a word-overlap shortcut."
    assert [lines[-3].strip(), lines[-1].strip()] == list(commands.values())
    assert page.index(lines[0]) < page.index("<pre>rnli --config poe:small") < page.index("<table")
    assert str(tmp_path) not in page
    assert "audit.json has the commands in full" in page
