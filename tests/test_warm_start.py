"""`train.init_from`."""

import numpy as np
import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.config import grid
from rnli_jax.config.sweeps import without_keys
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.experiment.warm_start import check_same_shape
from tests.support import BAG, assert_trees_close, member_weights, tiny_config, tiny_settings, write_pairs

# A rate at which one step leaves the weights as they started.
STILL = {**BAG, "train.max_steps": 1, "train.learning_rate": 1e-12}
LAST = {**BAG, "train.keep": "last"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("source")
    rnli_jax.train(tiny_config(LAST), workdir, sweep=[{"seed": 1}, {"seed": 2}])
    return workdir


def test_new_words_and_classes_start_afresh_and_the_rest_is_carried_over(source, tmp_path, capsys):
    pairs = [(f"man zebra {row}", "is The", ("entailment", "not_entailment")[row % 2]) for row in range(40)]
    changes = {**STILL, "method.name": "baseline", "data.train": write_pairs(tmp_path / "own.jsonl", pairs)}
    rnli_jax.train(tiny_config({**changes, "train.init_from": f"{source}#seed=2"}), tmp_path / "tuned")
    assert "but afresh for the output for not_entailment" in capsys.readouterr().err
    rnli_jax.train(tiny_config(changes), tmp_path / "fresh")
    old, new, fresh = (
        member_weights(path)[index]["model"]
        for path, index in ((source, 1), (tmp_path / "tuned", 0), (tmp_path / "fresh", 0))
    )

    assert_trees_close(new["classifier"]["layer_0"], old["classifier"]["layer_0"])
    outputs = [each["classifier"]["layer_1"]["kernel"] for each in (old, new, fresh)]
    assert_trees_close(outputs[1], np.stack([outputs[0][0], outputs[2][1]]))
    (old_man,), (man, zebra) = (
        StoredRun(path).featurizer(0).vocabulary.ids(words)
        for path, words in ((source, ["man"]), (tmp_path / "tuned", ["man", "zebra"]))
    )
    words = [each["premise_encoder"]["words"] for each in (old, new, fresh)]
    assert man != old_man
    assert_trees_close(words[1][[man, zebra]], np.stack([words[0][old_man], words[2][zebra]]))


def test_a_member_starts_from_an_earlier_one_in_its_own_sweep_and_shard(tmp_path):
    sweep = grid({"seed": [0, 1]}, over=[{}, {**STILL, "train.init_from": "#0"}])
    assert [each.get("train.init_from") for each in sweep] == [None, None, "#0", "#1"]
    assert rnli_jax.train(tiny_config(LAST), tmp_path, sweep=sweep, shard="1/2")["missing"] == [0, 2]
    weights = member_weights(tmp_path)
    assert_trees_close(weights[3], weights[1])
    with pytest.raises(UserError, match="other members start from where it ends"):
        rnli_jax.train(tiny_config({**LAST, "train.epochs": 3}), tmp_path, sweep=sweep)


def test_fixing_a_swept_key_keeps_each_member_with_its_source():
    sweep = grid({"seed": [0, 1]}, over=[{"model.hidden": 1}, {"model.hidden": 2}, {"train.init_from": "#1"}])
    assert without_keys(sweep, ["seed"]) == [{"model.hidden": 1}, {"model.hidden": 2}, {"train.init_from": "#1"}]


@pytest.mark.parametrize(
    ("start", "changes", "message"),
    [
        ("{}", {}, "It has 2 members. Name one"),
        ("{}#5", {}, "fits 0 members"),
        ("{}/nowhere", {}, "is not a run folder"),
        ("#0", {}, "only from an earlier member"),
        ("{}#0", {"model.classifier": (11,)}, r"model.classifier is \(10,\) there and \(11,\) here"),
        ("{}#0", {"data.vectors": "random:9"}, "other data.vectors"),
    ],
)
def test_a_source_that_does_not_fit_is_refused_before_training(source, tmp_path, start, changes, message):
    with pytest.raises(UserError, match=message):
        rnli_jax.train(tiny_config({**BAG, **changes, "train.init_from": start.format(source)}), tmp_path)
    assert not (tmp_path / "run.json").exists()


def test_a_model_s_own_keys_must_match_unless_it_says_otherwise():
    kim = tiny_settings({"model.name": "kim"})
    check_same_shape(kim | {"model.knowledge_bonus": 2.0, "model.pooling": "mean"}, kim)
    with pytest.raises(UserError, match=r"model\.knowledge is"):
        check_same_shape(kim | {"model.knowledge": ()}, kim)


def test_words_that_only_the_source_was_trained_on_keep_their_tuned_vectors(source, tmp_path):
    path = write_pairs(tmp_path / "own.jsonl", [(f"zebra {row}", "yak", THREE_WAY[row % 3]) for row in range(40)])
    rnli_jax.train(tiny_config({**STILL, "data.train": path, "train.init_from": f"{source}#0"}), tmp_path / "run")
    pair = ["The old man is sitting in the park."], ["The man is probably shouting."]
    (before,), (after,) = rnli_jax.load(source, member=0).predict(*pair), rnli_jax.load(tmp_path / "run").predict(*pair)
    assert after["probabilities"] == pytest.approx(before["probabilities"], abs=1e-6)
