"""A run of format 1 keeps its tokenizer. `commands.py` describes it; its `run.json` names its vectors relatively."""

import json
from pathlib import Path

import pytest

from rnli_jax.data import format1, splits
from rnli_jax.main import main
from rnli_jax.runs.folder import RunFolder
from tests.releases.archives import unpack
from tests.releases.commands import TOKENS_USES
from tests.support import read_rows

pytestmark = pytest.mark.usefixtures("drawn")


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("format-1-tokens", tmp_path))
    return json.loads(Path("expected.json").read_text())


def printed(use, capsys):
    for command in TOKENS_USES[use]:
        capsys.readouterr()
        assert main(command.split()) == 0
    return list(map(json.loads, capsys.readouterr().out.splitlines()))


def assert_same_predictions(ours, theirs):
    assert [each["probabilities"] for each in ours] == [
        pytest.approx(each["probabilities"], abs=1e-5) for each in theirs
    ]


@pytest.mark.parametrize("use", ["predict", "export", "resume", "fine-tune"])
def test_it_predicts_what_format_1_did(use, expected, capsys):
    assert_same_predictions(printed(use, capsys), expected[use])


def test_it_scores_what_format_1_did_and_keeps_its_tokens_when_the_set_is_scored_again(expected, capsys):
    (ours,), (theirs,) = printed("evaluate", capsys)[0]["rows"], expected["evaluate"][0]["rows"]
    assert (ours["accuracy"], ours["coverage"]) == pytest.approx((theirs["accuracy"], theirs["coverage"]))
    printed("resume", capsys)
    assert [row["coverage"] for row in read_rows("run") if row["data"] == "new.csv"] == [ours["coverage"]]


def test_it_is_probed_as_in_format_1(expected, capsys, monkeypatch):
    """Given format 1's choice of the pairs on which the probe's classifiers stop, which is no part of a run."""
    monkeypatch.setattr(splits, "held_out_rows", lambda pairs, *_: {"dev": format1._parts(pairs, [0.9, 0.1], 0) == 1})
    (ours,), (theirs,) = printed("probe", capsys)[0]["rows"], expected["probe"][0]["rows"]
    for encoder in ("probe", "untrained"):
        for kind in ("linear", "mlp"):
            assert ours[encoder][kind] == pytest.approx(theirs[encoder][kind])


def test_its_vocabulary_is_rebuilt_in_the_order_of_its_weights(expected, capsys):
    (listing,) = Path("run").glob("vocabularies/*/words.json")
    words = json.loads(listing.read_text())["words"]
    listing.write_text("{")
    assert_same_predictions(printed("resume", capsys), expected["resume"])
    assert json.loads(listing.read_text())["words"] == words


def test_its_export_warns_of_the_sentences_among_its_words(expected, capsys):
    assert main(TOKENS_USES["export"][0].split()) == 0
    assert "may hold whole sentences" in capsys.readouterr().err


def test_a_later_tokenizer_is_refused(expected, capsys):
    record = json.loads(Path("run/run.json").read_text())
    record["provenances"][0]["tokenizer"] = 99
    Path("run/run.json").write_text(json.dumps(record))
    folder, (vocabulary,) = RunFolder("run"), Path("run/vocabularies").iterdir()
    vocabulary.rename(folder.vocabulary(folder.read_record().provenance(0)))
    assert main(TOKENS_USES["predict"][0].split()) == 2
    assert "version 99 of the tokenizer. Upgrade" in capsys.readouterr().err
