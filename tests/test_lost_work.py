"""What a run has done is kept, and what can be rebuilt from it is."""

import json
import shutil

import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.main import main
from tests.support import BAG, metrics, read_rows, tiny_config, write_pairs

pytestmark = pytest.mark.usefixtures("drawn")

# Two blocks, of which the first is the better.
TWO_BLOCKS = [{}, {"train.max_steps": 1}]
PAIR = ["The old man is sitting in the park."], ["The man is certainly sitting."]


def train(workdir, changes=None, sweep=TWO_BLOCKS):
    return rnli_jax.train(tiny_config({**BAG, **(changes or {})}), workdir, sweep=sweep)


@pytest.fixture(scope="module")
def _run(tmp_path_factory):
    train(workdir := tmp_path_factory.mktemp("two") / "run")
    assert main(["evaluate", "--workdir", str(workdir), "--data", "demo:unbiased_dev"]) == 0
    return workdir


@pytest.fixture
def run(_run, tmp_path):
    return shutil.copytree(_run, tmp_path / "run")


@pytest.mark.parametrize(
    "pattern",
    ["blocks/0/logits/*.npz", "vocabularies/*/vectors.npz", "blocks/0/results.json", "results.json", "seen/*.npz"],
)
def test_a_truncated_file_stops_no_prediction_and_is_rebuilt_with_no_training(run, pattern):
    rows, steps, answer = read_rows(run), metrics(run, "train"), rnli_jax.load(run, member=1).predict(*PAIR)
    sizes = {path: path.stat().st_size for path in run.glob(pattern)}
    for path, size in sizes.items():
        path.write_bytes(path.read_bytes()[: size // 2])
    assert rnli_jax.load(run, member=1).predict(*PAIR) == answer

    def figures(rows):
        return [(row["index"], row["data"], row["roles"], row["accuracy"]) for row in rows]

    assert figures(train(run)["rows"]) == figures(rows)
    assert metrics(run, "train") == steps
    assert sizes
    assert all(path.stat().st_size > 0.9 * size for path, size in sizes.items())


def test_a_report_on_damaged_scores_names_the_remedy(run, capsys):
    for path in run.glob("blocks/0/logits/*.npz"):
        path.write_bytes(b"")
    assert main(["report", "--workdir", str(run)]) == 2
    assert "training command rebuilds" in capsys.readouterr().err


def test_members_whose_checkpoints_are_gone_are_named(run, capsys):
    other = shutil.copytree(run, run.with_name("other"))
    shutil.rmtree(run / "blocks/0/checkpoints")
    with pytest.raises(UserError, match=r"member 0 .* is the best on demo:dev .* its checkpoints are gone"):
        rnli_jax.load(run)
    shutil.rmtree(run / "blocks/0")
    assert rnli_jax.load(run).member["train.max_steps"] == 1
    assert "and none for member 0" in capsys.readouterr().err
    shutil.rmtree(other / "blocks/1/checkpoints")
    assert rnli_jax.load(other).member["train.max_steps"] == 0
    assert "no longer has the checkpoints of member 1" in capsys.readouterr().err


def test_rows_that_evaluate_added_are_scored_again_after_more_epochs(run, capsys):
    def added(rows):
        return [row["accuracy"] for row in rows if row["roles"] == ["added"]]

    before, after = added(read_rows(run)), added(train(run, {"train.epochs": 8, "train.keep": "best"})["rows"])
    capsys.readouterr()
    assert main(["evaluate", "--workdir", str(run), "--data", "demo:unbiased_dev", "--json"]) == 0
    assert after == [row["accuracy"] for row in json.loads(capsys.readouterr().out)["rows"]]
    assert len(before) == len(after) == 2


def test_a_member_that_diverges_keeps_its_best_weights(tmp_path):
    # The rate rises from zero, so its first epoch does no harm.
    exploding = {"train.optimizer": "sgd", "train.clip_norm": 0.0, "model.activation": "none", "train.warmup": 1.0}
    exploding |= {"train.learning_rate": 1e4, "train.batch_size": 300, "train.epochs": 16}
    dev, *_ = train(tmp_path, exploding, [{}])["rows"]
    logged = [row["accuracy"] for row in metrics(tmp_path, "dev")]
    assert dev["diverged"]
    assert dev["accuracy"] == max(logged[:-1]) > logged[-1]
    assert rnli_jax.load(tmp_path).predict(*PAIR)[0]["label"] in THREE_WAY


@pytest.mark.slow
def test_the_same_command_adds_a_corpus_that_was_absent_with_no_retraining(tmp_path, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path / "data"))
    study = {"data.skip_absent": True, "data.test": ("demo:test", "sick:test"), "data.select": ("sick:dev",)}
    sweep = [{"data.train": "sick:train", "data.dev": "demo:dev"}, {}]
    before = train(tmp_path / "run", study, sweep)["rows"]
    steps = metrics(tmp_path / "run", "train")
    assert {row["data"] for row in before} == {"demo:dev", "demo:test"}

    (tmp_path / "data/sick").mkdir(parents=True)
    for split in ("train", "dev", "test"):
        pairs = [(f"The man is {split} {row}.", "The man is sitting.", THREE_WAY[row % 3]) for row in range(40)]
        write_pairs(tmp_path / f"data/sick/{split}.jsonl", pairs)
    after = train(tmp_path / "run", study, sweep)
    assert [row["accuracy"] for row in after["rows"][:2]] == [row["accuracy"] for row in before]
    assert [(row["index"], row["data"], row["roles"]) for row in after["rows"] if "sick" in row["data"]] == [
        (member, f"sick:{split}", [role]) for member in (0, 1) for split, role in [("dev", "select"), ("test", "test")]
    ]
    assert [row for row in metrics(tmp_path / "run", "train") if row["member"] == 0] == steps
    assert "Not available on the machine" not in (tmp_path / "run/report.html").read_text()
    assert train(tmp_path / "run", study, sweep) == after
