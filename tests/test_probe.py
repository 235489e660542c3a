import json

import numpy as np
import pytest

import rnli_jax
from rnli_jax.main import main
from rnli_jax.probe.classifiers import fit_and_predict
from tests.support import BAG, contents, tiny_config, write_pairs

pytestmark = pytest.mark.xdist_group("probe")
METHODS = ("baseline", "hypothesis_only", "method1", "method2")


def _accuracies(vectors, labels):
    fitted = fit_and_predict(vectors[:1000], labels[:1000], np.arange(1000) >= 900, 2, vectors[1000:])
    return {kind: 100 * np.mean(each.logits.argmax(axis=1) == labels[1000:]) for kind, each in fitted.items()}


@pytest.mark.slow
def test_classifiers_find_a_shrunken_cue_and_a_folded_one_but_nothing_in_noise():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(2000, 4)).astype(np.float32), rng.integers(2, size=2000)
    shrunken = noise * np.float32([1e-4, 100, 100, 0]) + 5 * np.float32([0, 1, 1, 1])
    assert min(_accuracies(shrunken, (noise[:, 0] > 0).astype(int)).values()) > 95
    folded = _accuracies(noise, (noise[:, 0] * noise[:, 1] > 0).astype(int))
    assert folded["linear"] < 60 < 95 < folded["mlp"]
    assert max(_accuracies(noise, labels).values()) < 55


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    path = tmp_path_factory.mktemp("probe")
    sweep = [{"method.name": name} for name in METHODS]
    rnli_jax.train(tiny_config({**BAG, "method.adversaries": 2, "data.test": ()}), path, sweep=sweep)
    return path


@pytest.fixture
def _short_fits(monkeypatch):
    """On a planted cue the held-out loss falls for ever, so every round would be run."""
    monkeypatch.setattr("rnli_jax.probe.classifiers._MOST_ROUNDS", 5)


def _rows(capsys, workdir, *flags):
    assert main(["probe", "--workdir", str(workdir), "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)["rows"]


@pytest.mark.usefixtures("_short_fits")
def test_it_finds_the_planted_cue_beside_each_methods_own_head(workdir, capsys):
    before = contents(workdir)
    rows = dict(zip(METHODS, _rows(capsys, workdir), strict=True))
    assert contents(workdir) == before
    for name, row in rows.items():
        assert (row["data"], row["n"], row["fitted_pairs"]) == ("demo:dev", 600, 300)
        assert row["majority"] == pytest.approx(100 / 3)
        assert min(row["probe"]["accuracy"], row["untrained"]["accuracy"]) > 90
        assert row["probe"]["verdict"] == "biased"
        assert (row["adversary"] is None) == (name == "baseline")
    # That member's head is its classifier, so two separate paths must give one figure.
    scored = json.loads((workdir / "results.json").read_text())["rows"]
    assert rows["hypothesis_only"]["adversary"] == next(row["accuracy"] for row in scored if row["index"] == 1)


@pytest.mark.usefixtures("_short_fits")
def test_it_finds_nothing_where_the_cue_says_nothing(workdir, capsys):
    assert main(["probe", "--workdir", str(workdir), "--member", "0", "--data", "demo:unbiased"]) == 0
    out = capsys.readouterr().out
    assert "on demo:unbiased (900 pairs), after fitting on 300 pairs of demo:train" in out
    assert "inconclusive" in out  # 300 pairs are too few to rule a bias out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--pairs", "0"], "--pairs must be at least 1"),
        (["--pairs", "2"], "too small to split"),
        (["--train", "demo:dev"], "demo:dev is what the classifiers are fitted on"),
    ],
)
def test_bad_requests_are_refused(workdir, capsys, flags, message):
    assert main(["probe", "--workdir", str(workdir), *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.usefixtures("_short_fits")
def test_data_that_changed_or_moved_must_be_named(tmp_path, capsys):
    pairs = [(f"premise {row}", f"word{row % 2}", ("entailment", "not_entailment")[row % 2]) for row in range(200)]
    path, run = tmp_path / "pairs.jsonl", tmp_path / "run"
    rnli_jax.train(tiny_config({**BAG, "data.train": write_pairs(path, pairs), "train.max_steps": 1}), run)
    write_pairs(path, pairs[::-1])
    assert main(["probe", "--workdir", str(run)]) == 2
    assert "has changed since" in capsys.readouterr().err
    moved = path.rename(tmp_path / "moved.jsonl")
    assert main(["probe", "--workdir", str(run)]) == 2
    assert "--train" in capsys.readouterr().err
    (row,) = _rows(capsys, run, "--train", str(moved), "--data", write_pairs(path, pairs[:50]))
    assert (row["majority"], row["probe"]["accuracy"]) == (50, 100)
