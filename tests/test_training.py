import json
import logging

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rnli_jax
from rnli_jax.config import grid
from rnli_jax.data import demo
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.experiment import loop
from rnli_jax.main import main
from tests.support import (
    assert_trees_close,
    member,
    metrics,
    other_pair,
    saved_steps,
    stored_parts,
    tiny_config,
    tiny_flags,
    write_pairs,
)


def test_results_have_a_row_for_each_set(finished_run):
    results = json.loads((finished_run / "results.json").read_text())
    assert results["format"] == 1
    assert [(row["data"], row["n"]) for row in results["rows"]] == [
        ("demo:dev", 600),
        ("demo:test", 900),
        ("demo:unbiased", 900),
    ]
    dev = results["rows"][0]
    assert dev["member"] == {"method.name": "method1", "method.alpha": 0.4, "method.beta": 0.8, "seed": 0}
    assert (dev["coverage"], dev["diverged"]) == (100, False)
    assert dev["accuracy"] == max(row["accuracy"] for row in metrics(finished_run, "dev")) > 60


def test_tensorboard_reads_what_metrics_jsonl_holds(finished_run):
    events = EventAccumulator(str(finished_run / "tensorboard/member-0")).Reload()
    for split, name in [("train", "loss"), ("train", "adversary_accuracy"), ("dev", "accuracy")]:
        logged = {row["step"]: row[name] for row in metrics(finished_run, split)}
        assert {event.step: event.value for event in events.Scalars(f"{split}/{name}")} == pytest.approx(logged)
        assert max(logged) == 30


def test_twin_start_gives_equal_encoders_that_then_part(finished_run, tmp_path):
    rnli_jax.train(tiny_config({"train.max_steps": 1, "train.learning_rate": 1e-9}), tmp_path / "start")
    start, end = (stored_parts(run)[1]["weights"]["model"] for run in (tmp_path / "start", finished_run))
    assert_trees_close(start["premise_encoder"], start["hypothesis_encoder"], 1e-7)
    with pytest.raises(AssertionError):
        assert_trees_close(end["premise_encoder"], end["hypothesis_encoder"], 1e-2)


def test_max_steps_ends_a_linear_schedule_mid_epoch_and_scores(tmp_path):
    changes = {"train.max_steps": 4, "train.schedule": "linear", "train.log_steps": 1}
    assert len(rnli_jax.train(tiny_config(changes), tmp_path)["rows"]) == 3
    assert [row["learning_rate"] for row in metrics(tmp_path, "train")] == pytest.approx([0.02, 0.015, 0.01, 0.005])


@pytest.fixture
def scripted_dev(monkeypatch):
    """Makes the coming dev evaluations give chosen accuracies. Later ones are real."""
    real, script = loop.metrics.accuracies, []
    monkeypatch.setattr(loop.metrics, "accuracies", lambda *arguments: script.pop(0) if script else real(*arguments))
    return script


def test_as_dev_worsens_the_run_resumes_from_the_latest_and_scores_the_best(tmp_path, scripted_dev, capsys):
    after_one_epoch = rnli_jax.train(tiny_config({"train.epochs": 1}), tmp_path / "one")
    scripted_dev += [[90.0], [80.0], [70.0], [60.0]]
    rnli_jax.train(tiny_config({"train.epochs": 4}), tmp_path / "more")
    scripted_dev += [[50.0]]
    assert rnli_jax.train(tiny_config({"train.epochs": 5}), tmp_path / "more") == after_one_epoch
    assert "resuming from step 40" in capsys.readouterr().err
    assert saved_steps(tmp_path / "more") == [48, 50]
    pair = ["The boy is sitting."], ["The boy is probably shouting."]
    assert rnli_jax.load(tmp_path / "more").predict(*pair) == rnli_jax.load(tmp_path / "one").predict(*pair)


@pytest.mark.parametrize("in_turn", [False, True])
def test_members_train_as_if_alone_though_one_diverges_and_one_stops(
    in_turn, finished_run, tmp_path, scripted_dev, monkeypatch, capsys
):
    monkeypatch.setattr("rnli_jax.experiment.memory.fills_a_device", lambda *_: in_turn)
    sweep = [{"train.learning_rate": 1e38}, {"seed": 1}, {}]
    scripted_dev += [[33.0, 60.0, 60.0], [33.0, 50.0, 70.0], [33.0, 99.0, 80.0]]
    results = rnli_jax.train(tiny_config({"train.patience": 1}), tmp_path / "sweep", sweep=sweep)

    progress, parts = stored_parts(tmp_path / "sweep")
    assert [row["diverged"] for row in results["rows"]] == [True] * 3 + [False] * 6
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(parts))
    assert parts["trainer"]["steps"].tolist() == [progress.members[0].diverged_at - 1, 20, 30]
    assert [each.best_step for each in progress.members] == [None, 10, 30]
    assert_trees_close(member(parts["weights"], 2), member(stored_parts(finished_run)[1]["weights"]), 1e-4)
    messages = capsys.readouterr().err
    assert "train.learning_rate=1e+38) diverged" in messages
    assert "stops early: dev did not improve" in messages
    assert (", in turn" if in_turn else ", batched") in messages


def test_a_run_whose_only_member_diverges_ends_at_once_and_says_so(tmp_path, capsys):
    assert main(tiny_flags(tmp_path, {"train.learning_rate": 1e38})) == 0
    assert "(diverged)" in capsys.readouterr().out
    assert saved_steps(tmp_path) == [4]


def test_untraced_keys_make_separate_blocks(tmp_path):
    results = rnli_jax.train(tiny_config(), tmp_path, sweep=grid({"train.epochs": [1, 2]}))
    assert [row["member"]["train.epochs"] for row in results["rows"]] == [1, 1, 1, 2, 2, 2]
    assert [(row["member"], row["step"]) for row in metrics(tmp_path, "dev")] == [(0, 10), (1, 10), (1, 20)]


def test_varied_lengths_and_a_short_last_batch_compile_one_program(tmp_path, caplog):
    lengths = [1 + row % 4 for row in range(90)] + list(range(5, 16))
    pairs = [("a " * length, "b " * (1 + row % 3), THREE_WAY[row % 3]) for row, length in enumerate(lengths)]
    changes = {"data.train": write_pairs(tmp_path / "pairs.jsonl", pairs), "train.batch_size": 4}
    changes |= {
        "data.dev": other_pair(tmp_path),
        "data.batching": "length",
        "data.test": (),
        "train.checkpoint_steps": 0,
    }
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        rnli_jax.train(tiny_config(changes), tmp_path / "run")
    assert sum(message.startswith("Compiling jit(_block_step") for message in caplog.messages) == 1


def test_two_way_training_data_gives_a_two_way_model(tmp_path):
    pairs = demo.generate("dev")
    labels = ["not_entailment" if label else "entailment" for label in pairs.labels]
    path = write_pairs(tmp_path / "two.jsonl", zip(pairs.premises, pairs.hypotheses, labels, strict=True))
    results = rnli_jax.train(tiny_config({"data.train": path, "data.test": ("demo:test",)}), tmp_path / "run")
    assert results["rows"][1]["accuracy"] > 80
    assert rnli_jax.load(tmp_path / "run").labels == ("entailment", "not_entailment")


def test_a_paper_run_on_a_cpu_warns_with_its_time_before_it_needs_the_vectors(tmp_path, capsys):
    assert main(["--config", "method1:paper", "--config.data.train=demo:train", "--workdir", str(tmp_path)]) == 2
    warning, error = capsys.readouterr().err.splitlines()[-2:]
    assert "only a CPU, where training will take an estimated" in warning
    assert "glove.840B.300d.zip" in error


@pytest.mark.slow
@pytest.mark.optimized
@pytest.mark.parametrize(("name", "low", "high"), [("baseline", 0, 50), ("method1", 80, 100), ("method2", 80, 100)])
def test_the_methods_remove_the_demo_s_bias(name, low, high, tmp_path, capsys):
    flags = ["--sweep", "seed=0,1,2,3,4", "--config.mesh.grid=1", "--config.mesh.data=1", "--json"]
    assert main(["--config", name, "--workdir", str(tmp_path), *flags]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert np.mean([row["accuracy"] for row in rows if row["data"] == "demo:test"]) > 90
    assert low <= np.mean([row["accuracy"] for row in rows if row["data"] == "demo:unbiased"]) <= high
