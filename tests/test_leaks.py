"""With random labels, a model can only remember. Any held-out score far above a third is then a leak."""

import json
import shutil

import numpy as np
import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.audit.analysis import run_audit
from rnli_jax.audit.sets import load_sets
from rnli_jax.data.inputs import load_inputs
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.main import main
from tests.support import contents, read_rows, tiny_config, tiny_settings, write_pairs

pytestmark = pytest.mark.usefixtures("drawn")

MEMORIZING = {
    "model.name": "bag",
    "model.classifier": (32,),
    "model.dropout": 0.0,
    "method.name": "baseline",
    "data.max_train": 0,
    "data.vectors": "random:16",
    "train.batch_size": 100,
    "train.epochs": 12,
    "train.dev_epochs": 12,
    "train.keep": "last",
    "train.checkpoint_steps": 0,
    "train.log_steps": 1000,
}
LABELS = np.random.default_rng(0).choice(THREE_WAY, 2000).tolist()


def pairs(start, stop):
    return [(f"Premise p{row} here", f"Hypothesis h{row} there", LABELS[row]) for row in range(start, stop)]


def train(workdir, **changes):
    changes = {key.replace("_", ".", 1): value for key, value in changes.items()}
    rows = rnli_jax.train(tiny_config({**MEMORIZING, **changes}), workdir)["rows"]
    print([(row["data"].rpartition("/")[2], row["n"], round(row["accuracy"], 1)) for row in rows])
    return rows


@pytest.fixture(scope="module")
def _first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    train(folder / "run", data_train=write_pairs(folder / "all.jsonl", pairs(0, 1500)))
    return folder


@pytest.fixture
def first(_first, tmp_path):
    """A run of 1,500 pairs, whose file is no longer where it was."""
    (_first / "all.jsonl").unlink(missing_ok=True)
    return shutil.copytree(_first / "run", tmp_path / "first")


def evaluate(run, spec, capsys):
    capsys.readouterr()
    assert main(["evaluate", "--workdir", str(run), "--data", spec, "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    return row


@pytest.mark.parametrize("role", ["test", "dev", "select"])
def test_pairs_that_a_scored_set_has_are_left_out_of_training(role, tmp_path, capsys):
    own = write_pairs(tmp_path / "all.jsonl", pairs(0, 1500))
    # Spelt in another way, they are still the same pairs.
    other = write_pairs(tmp_path / "other.jsonl", [(a.upper(), f" {b}.", c) for a, b, c in pairs(1300, 1750)])
    settings = {"data.train": own, f"data.{role}": other if role == "dev" else (other,)}
    inputs = load_inputs(tiny_settings({**MEMORIZING, **settings}))
    assert not {int(each.split()[1][1:]) for each in inputs.train.pairs.premises} & set(range(1300, 1500))
    assert 150 < inputs.left_out[other] <= 200


@pytest.mark.parametrize("joined", [False, True])
def test_a_test_file_that_overlaps_the_training_file_scores_as_chance(joined, tmp_path):
    ranges = [(0, 900), (700, 1500)] if joined else [(0, 1500)]
    own = "+".join(write_pairs(tmp_path / f"{start}.jsonl", pairs(start, stop)) for start, stop in ranges)
    test = write_pairs(tmp_path / "test.jsonl", pairs(1300, 1750))
    rows = train(tmp_path / "run", data_train=own, data_test=("auto", test))
    assert max(row["accuracy"] for row in rows) < 45
    assert (
        f"Removed from the training set: {rows[-1]['left_out']} pairs that also occur in test"
        in (tmp_path / "run/report.html").read_text()
    )


@pytest.mark.parametrize(
    ("test", "message"), [((0, 300), "of the 300 pairs of .* also in the training set"), ((500, 2000), "is scored")]
)
def test_a_set_that_is_mostly_training_pairs_or_that_leaves_few_is_refused(test, message, tmp_path):
    own = write_pairs(tmp_path / "own.jsonl", pairs(0, 1100 if test[0] else 1500)[test[0] // 2 :])
    with pytest.raises(UserError, match=message):
        load_inputs(
            tiny_settings(
                {**MEMORIZING, "data.train": own, "data.test": (write_pairs(tmp_path / "test.jsonl", pairs(*test)),)}
            )
        )


@pytest.mark.parametrize("seed", [0, 1])
def test_fine_tuning_on_a_grown_file_scores_as_chance(first, seed, tmp_path):
    grown = write_pairs(tmp_path / "grown.jsonl", pairs(1500, 1503) + pairs(0, 1500))
    changes = {"data_train": grown, "data_seed": seed, "train_init_from": str(first), "train_epochs": 1}
    rows = train(tmp_path / "second", **changes)
    assert max(row["accuracy"] for row in rows) < 45
    assert min(row["n"] for row in rows) > 100
    shutil.rmtree(first)  # a resume has its own record of what that had seen
    assert train(tmp_path / "second", **changes) == rows


def test_a_fine_tuned_run_is_not_scored_on_what_its_source_was_trained_on(first, tmp_path, capsys):
    own, test = (write_pairs(tmp_path / name, pairs(*rows)) for name, rows in [("a", (1700, 2000)), ("b", (0, 1700))])
    *_, row = train(tmp_path / "second", data_train=own, data_test=(test,), train_init_from=str(first), train_epochs=1)
    assert row["accuracy"] < 45
    assert row["n"] + row["seen"] == 1700
    shutil.rmtree(first)
    assert evaluate(tmp_path / "second", write_pairs(tmp_path / "c", pairs(0, 1500)), capsys)["seen"] == row["seen"]


def test_evaluate_gives_the_score_on_unseen_pairs_and_the_share_of_the_others(first, tmp_path, capsys):
    spec = "+".join(
        write_pairs(tmp_path / name, pairs(*rows)) for name, rows in [("a", (0, 1500)), ("b", (1500, 1600))]
    )
    row, trained = evaluate(first, spec, capsys), 1500 - sum(each["n"] for each in read_rows(first)[:2])
    print(row["accuracy"])
    assert row["accuracy"] < 45
    assert (row["seen"], row["n"], row["seen_share"]) == (trained, 1600 - trained, pytest.approx(trained / 16))
    assert read_rows(first)[-1]["seen"] == trained
    page = (first / "report.html").read_text()
    assert f"Trained on: {trained:,} pairs of a+b" in page
    assert "unseen pairs only" in page
    assert str(tmp_path) not in page
    assert main(["evaluate", "--workdir", str(first), "--data", spec]) == 0
    assert "% trained on)" in capsys.readouterr().out


def test_a_set_of_training_pairs_alone_is_marked_and_shows_that_the_model_does_remember(first, tmp_path, capsys):
    own = load_inputs(tiny_settings({**MEMORIZING, "data.train": write_pairs(tmp_path / "a", pairs(0, 1500))})).train
    rows = zip(own.pairs.premises, own.pairs.hypotheses, np.array(THREE_WAY)[own.labels].tolist(), strict=True)
    row = evaluate(first, write_pairs(tmp_path / "b", rows), capsys)
    assert (row["seen_share"], row["accuracy"] > 95) == (100, True)
    assert "not a held-out score" in (first / "report.html").read_text()


def test_an_export_holds_no_text_but_predicts_alike_and_knows_what_it_has_seen(first, tmp_path, capsys):
    export = tmp_path / "export"
    assert main(["export", "--workdir", str(first), "--to", str(export)]) == 0
    spec = write_pairs(tmp_path / "some", pairs(1000, 1600))
    assert evaluate(export, spec, capsys) == evaluate(first, spec, capsys)
    assert not any(b"Premise p" in content or b"Hypothesis h" in content for content in contents(export).values())
    (listing,) = (json.loads(each.read_text()) for each in export.glob("vocabularies/*/words.json"))
    assert (trained := listing["words"][: listing["trained"]]) == sorted(trained)
    premises, hypotheses, _ = zip(*pairs(0, 20), strict=True)
    assert rnli_jax.load(export).predict(premises, hypotheses) == rnli_jax.load(first).predict(premises, hypotheses)
    assert f"{read_rows(first)[0]['accuracy']:.2f}" in (export / "report.html").read_text()


def test_the_audits_held_out_pairs_are_never_trained_on(tmp_path):
    own = write_pairs(tmp_path / "all.jsonl", pairs(0, 1500))
    assert main(["audit", "--train", own, "--workdir", str(tmp_path / "audit")]) == 0
    hard = load_sets(str(tmp_path / "audit/hard_test.jsonl"), None, None).whole  # which can be split again
    for changes in ({}, {"data.test": (hard.name,)}, {"data.dev": "demo:dev"}):
        inputs = load_inputs(tiny_settings({**MEMORIZING, "data.train": own, **changes}))
        assert not set(hard.pairs.premises) & {*inputs.train.pairs.premises, *inputs.dev.pairs.premises}


@pytest.mark.parametrize(
    ("spec", "name"), [("demo", "demo:train"), ("demo:unbiased_train+demo", "demo:unbiased_train+demo:train")]
)
def test_where_data_is_trained_on_a_bare_name_is_the_training_split(spec, name):
    assert load_inputs(tiny_settings({"data.train": spec})).train.name.removesuffix("#train") == name
    assert load_sets(spec, None, None).whole.name == name


def test_only_the_synthetic_corpus_itself_is_exempt(tmp_path):
    own = write_pairs(tmp_path / "own.jsonl", pairs(0, 300))
    with pytest.raises(UserError, match="also in the training set"):
        load_inputs(tiny_settings({**MEMORIZING, "data.train": f"xor:train+{own}", "data.test": (own,)}))


def test_the_audit_is_not_fitted_on_its_test_pairs(tmp_path):
    train, test = (write_pairs(tmp_path / name, pairs(0, stop) * 2) for name, stop in [("a", 1500), ("b", 400)])
    found = run_audit(load_sets(train, None, test)).to_json()
    assert max(found["hypothesis_only"], found["premise_only"]) < 45
