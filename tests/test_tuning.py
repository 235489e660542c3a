"""Tuning a checkpoint's top layers or adapters, keeping its head, and handing the result back to `transformers`."""

import dataclasses
import functools
import json
import shutil

import jax
import numpy as np
import pytest
import transformers

import rnli_jax
from rnli_jax import UserError
from rnli_jax.config.files import load_experiment
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.evaluation.scoring import block_logits, member_variables, scorer_for
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.experiment.fine_tuning import with_schedules
from rnli_jax.experiment.memory import Footprint
from rnli_jax.launch.tpu.staging import StagedFiles
from rnli_jax.main import main
from rnli_jax.models.bert.featurizer import BertFeaturizer
from rnli_jax.models.featurizers import open_source
from rnli_jax.parallel.capacity import size_of
from rnli_jax.parallel.sharing import same_for_all_members, share_work
from rnli_jax.plan.stand_ins import stand_in
from rnli_jax.plan.timing import StepCost
from rnli_jax.runs.record import Record
from rnli_jax.training.arguments import abstract_arguments, abstract_state, hyperparams
from rnli_jax.training.operations import count_products
from tests.checkpoints import CLASSES, PAIRS, dataset_of, edit_json, their_logits, write_checkpoint
from tests.support import assert_trees_close, member, run_step, tiny_block, tiny_config, tiny_settings, write_pairs

TOP, ADAPTERS = {"model.train_layers": 2}, {"model.lora_rank": 2}
SETTINGS = {"model.name": "transformer", "model.classifier": (), "method.name": "baseline"}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return functools.cache(lambda kind: write_checkpoint(tmp_path_factory.mktemp("checkpoint"), kind))


def _block(folder, changes, members=1, in_turn=True):
    source, settings = BertFeaturizer.open_source(str(folder)), tiny_settings(SETTINGS | changes)
    featurizer = BertFeaturizer.build(None, source)
    data = featurizer.with_frozen(featurizer.encode(dataset_of(PAIRS), 24, None), settings, lambda _: source)
    return tiny_block(data, SETTINGS | changes, [{"seed": seed} for seed in range(members)], in_turn)


def _random_like(shapes):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)


def test_only_marked_work_that_no_member_changes_is_done_ahead():
    calls = []

    def seen(name, value):
        return jax.pure_callback(lambda x: calls.append(name) or x, jax.ShapeDtypeStruct((), np.float32), value)

    def function(own):
        return same_for_all_members(seen("shared", 2.0)) * same_for_all_members(seen("own", own))

    def all_members(values):
        return jax.lax.map(share_work(function, values[0])[1], values)

    assert jax.jit(all_members)(np.arange(3, dtype=np.float32)).tolist() == [0, 2, 4]
    assert sorted(calls) == ["own", "own", "own", "shared"]


@pytest.mark.parametrize("in_turn", [True, False])
def test_a_sweep_runs_the_frozen_layers_once_in_training_and_in_scoring(checkpoint, in_turn):
    """Both passes of Method 1 go through them."""

    def operations(members):
        block = _block(checkpoint("roberta"), {"model.train_layers": 1, "method.name": "method1"}, members, in_turn)
        batch, method = next(block.batcher.batches()).static(), block.learner.method
        state, sums, hparams, _, table = abstract_arguments(block, batch)
        state = state._replace(diverged=np.zeros(members, bool))  # these steer the loop over the members
        hparams = hparams._replace(active=np.ones(members, bool))
        scoring = functools.partial(scorer_for(method, block.layout)._predict_whole_pairs, None)
        variables = {"params": state.params, "traced": hparams.traced}
        return np.array(
            [
                count_products(block.program.step, (state, sums, hparams, batch, table), "cpu").operations,
                count_products(scoring, (variables, hparams.active, *batch[:2], table), "cpu").operations,
            ]
        )

    one, two = operations(1), operations(2)
    assert (one < two).all()
    assert (two < [1.5, 1.25] * one).all()


def test_frozen_weights_have_no_state_and_are_counted_once_also_in_a_plan(checkpoint):
    folder = checkpoint("deberta-v3")
    whole, top, adapted = (_block(folder, changes) for changes in ({}, TOP, TOP | ADAPTERS))
    assert top.shapes.state.params["model"]["encoder"].keys() == {"layers", "last_layer", "pooler"}
    assert top.shapes.state.params["model"]["encoder"]["layers"]["output"]["kernel"].shape == (1, 20, 12)
    assert adapted.shapes.state.params["model"]["encoder"]["last_layer"]["output"].keys() == {"down", "up"}
    assert size_of(whole.shapes.state) > size_of(top.shapes.state) > 2 * size_of(adapted.shapes.state)

    footprint = Footprint.of(top)
    assert footprint.frozen == size_of(top.train.table.weights) > footprint.weights
    without = dataclasses.replace(footprint, frozen=0)
    assert footprint.on_each_device(8, top.layout) - without.on_each_device(8, top.layout) == footprint.frozen

    cost = StepCost.of(top)
    assert StepCost.of(whole).shared == 0 < cost.shared < cost.operations / 3
    assert cost.operations_of(8) == 8 * cost.operations - 7 * cost.shared

    planned = stand_in(tiny_settings(SETTINGS | TOP | {"model.pretrained": str(folder)})).train
    assert jax.tree.map(np.shape, planned.table.weights) == jax.tree.map(np.shape, top.train.table.weights)
    assert planned.trained_words == top.train.trained_words == 0


@pytest.mark.slow
def test_members_in_turn_take_the_same_step_as_batched_ones_on_a_mesh(checkpoint):
    changes = TOP | ADAPTERS | {"mesh.grid": 2, "mesh.data": 2, "method.name": "poe", "train.optimizer": "sgd"}
    blocks = [_block(checkpoint("deberta-v3"), changes, 4, in_turn) for in_turn in (True, False)]
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), abstract_state(blocks[0]))
    start = zeros._replace(params=_random_like(zeros.params))
    in_turn, batched = (run_step(block, start, next(block.batcher.batches()))[0] for block in blocks)
    assert in_turn.steps.tolist() == [1] * 4
    assert_trees_close(in_turn, batched)


@pytest.mark.slow
def test_packed_pairs_get_the_same_logits_from_a_sweep_on_a_mesh(checkpoint):
    def logits(mesh):
        block = _block(checkpoint("roberta"), TOP | mesh, 4)
        return block_logits(block, block.layout.put_members(_random_like(abstract_state(block).params)), block.train)

    assert_trees_close(logits({"mesh.grid": 2, "mesh.data": 2}), logits({}), 1e-5)


@pytest.mark.slow
def test_all_of_deberta_has_nearly_the_same_gradients_in_bfloat16(checkpoint):
    def gradients(precision):
        block = _block(checkpoint("deberta-v2"), {"model.precision": precision})
        state = block.shapes.state._replace(params=_random_like(block.shapes.state.params), optimizer=None, steps=0)
        arguments = state._replace(diverged=False), member(hyperparams(block)), next(block.batcher.batches()).static()
        return list(map(np.ravel, jax.tree.leaves(jax.jit(block.learner.gradients)(*arguments, block.table)[2])))

    exact, mixed = gradients("float32"), np.concatenate(gradients("bfloat16"))
    assert all(leaf.any() for leaf in exact)
    assert 1e-4 < np.linalg.norm(mixed - np.concatenate(exact)) / np.linalg.norm(mixed) < 0.1


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("bert", {"model.classifier": (5,), "model.activation": "none"}),
        ("xlm-roberta", TOP),
        ("deberta-v3", TOP | ADAPTERS),
        ("deberta-v2", ADAPTERS),
    ],
    ids=str,
)
def test_any_trained_weights_give_the_same_logits_in_transformers(checkpoint, kind, changes, tmp_path):
    source = BertFeaturizer.open_source(str(checkpoint(kind)))
    featurizer, settings = (
        BertFeaturizer.build(None, source),
        tiny_settings(SETTINGS | changes | {"model.max_length": 24}),
    )
    block = _block(checkpoint(kind), changes)
    params, layout = _random_like(block.shapes.state.params), block.layout
    variables = member_variables(layout.put_members(jax.tree.map(lambda leaf: leaf[None], params)), [settings], layout)
    (ours,) = scorer_for(block.learner.method, layout).logits(variables, block.train)

    featurizer.checkpoint_writer(settings, THREE_WAY, lambda _: source)(tmp_path, params["model"])
    assert ours.std(axis=0).max() > 1e-3
    np.testing.assert_allclose(their_logits(tmp_path, PAIRS, truncation=True), ours, rtol=0, atol=1e-5)
    reopened = BertFeaturizer.open_source(str(tmp_path))
    assert (reopened.classes, reopened.longest, reopened.architecture) == (THREE_WAY, 24, source.architecture)


def test_a_head_is_kept_in_the_datas_order_or_the_run_says_why_not(checkpoint, tmp_path, capsys):
    copy = shutil.copytree(checkpoint("roberta"), tmp_path / "copy")

    def start(spec, classes=THREE_WAY, changes=None):
        source = BertFeaturizer.open_source(str(spec))
        settings = tiny_settings(SETTINGS | (changes or {}))
        weights = BertFeaturizer.build(None, source).pretrained_weights(lambda _: source, settings, classes)
        return weights.get("classifier"), capsys.readouterr().err

    head, said = start(copy)
    assert "Keeping the head" in said
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(copy).classifier.out_proj
    assert head["layer_0"]["kernel"].tolist() == theirs.weight[[1, 2, 0]].tolist()
    assert head["layer_0"]["bias"].tolist() == theirs.bias[[1, 2, 0]].tolist()

    refused = {
        "its labels are contradiction/entailment/neutral": start(copy, TWO_WAY),
        "hidden layers": start(copy, changes={"model.classifier": (4,)}),
    }
    edit_json(copy / "config.json", id2label={row: f"LABEL_{row}" for row in range(3)})
    refused[f"{copy}:labels="] = start(copy)
    assert [reason for reason, (kept, said) in refused.items() if kept or reason not in said] == []
    assert_trees_close(start(f"{copy}:labels={'/'.join(CLASSES)}")[0], head, 0)


@pytest.mark.parametrize("preset", ["demo", "small", "paper"])
def test_every_preset_gives_a_checkpoint_a_plain_head_and_adapters_a_higher_rate(checkpoint, preset):
    def started(rank):
        changes = {"model.pretrained": str(checkpoint("bert")), "model.lora_rank": rank}
        return with_schedules(Record.of(load_experiment(f"transformer:{preset}", changes)), open_source).config

    assert started("0")["model.classifier"] == started("4")["model.classifier"] == ()
    assert started("4")["train.learning_rate"] > 5 * started("0")["train.learning_rate"]


def test_a_launcher_copies_the_folder_and_keeps_the_order_of_its_labels(checkpoint):
    staged, folder = StagedFiles(), checkpoint("bert")
    remote = staged.add_member(tiny_settings(SETTINGS | {"model.pretrained": f"{folder}:labels=c/e/n"}))
    assert remote["model.pretrained"].endswith(f"{folder.name}:labels=c/e/n")
    assert folder / "model.safetensors" in staged.files.values()


def _config(folder, pretrained, changes=None):
    rows = [(f"the dog {row}", ("a dog", "no dog", "a cat")[row % 3], THREE_WAY[row % 3]) for row in range(18)]
    data = {"data.train": write_pairs(folder / "train.jsonl", rows[:12]), "data.test": ()}
    data["data.dev"] = write_pairs(folder / "dev.jsonl", rows[12:])
    schedule = {"train.epochs": 2, "train.schedule": "constant", "train.warmup": 0.0, "train.keep": "last"}
    config = tiny_config()
    config.update_from_flattened_dict(
        SETTINGS | data | schedule | {"model.pretrained": str(pretrained)} | (changes or {})
    )
    return config


def _pipeline_gap(workdir, exported, pairs, **options):
    """The largest difference between a run's probabilities and those of its export in `transformers.pipeline`."""
    ours = rnli_jax.load(workdir, **options).predict(*zip(*pairs, strict=True))
    pipeline = transformers.pipeline("text-classification", model=str(exported), top_k=None, device="cpu")
    theirs = pipeline([{"text": premise, "text_pair": hypothesis} for premise, hypothesis in pairs])
    pairs = zip(ours, theirs, strict=True)
    return max(abs(own["probabilities"][each["label"]] - each["score"]) for own, other in pairs for each in other)


def test_a_run_with_adapters_needs_its_checkpoint_and_exports_a_model_that_does_not(checkpoint, tmp_path, capsys):
    copy, run, to = shutil.copytree(checkpoint("roberta"), tmp_path / "copy"), tmp_path / "run", tmp_path / "to"
    with pytest.raises(UserError, match="train_layers cannot be 4, since the encoder has only 3"):
        rnli_jax.train(_config(tmp_path, copy, {"model.train_layers": 4}), run)
    rnli_jax.train(_config(tmp_path, copy, {"model.train_layers": 1} | ADAPTERS), run)
    assert "Keeping the head" in capsys.readouterr().err
    encoder = StoredRun(run).read_weights([0])[1]["model"]["encoder"]
    assert encoder.keys() == {"last_layer", "pooler"}
    assert all(part["up"].any() for part in encoder["last_layer"].values())

    moved, words = copy.rename(tmp_path / "moved"), ["export", "--workdir", str(run), "--to", str(to)]
    for flags in ([], ["--vectors", "none"], ["--vectors", str(checkpoint("bert"))]):
        assert main([*words, "--format", "transformers", *flags]) == 2
        assert "frozen layers" in capsys.readouterr().err
    assert main([*words, "--format", "transformers", "--vectors", str(moved)]) == 0
    assert _pipeline_gap(run, to, PAIRS[:3], vectors=moved) < 1e-5

    with pytest.raises(UserError, match=r"model\.lora_rank is 2 there and 0 here"):
        rnli_jax.train(_config(tmp_path, moved, {"model.train_layers": 1, "train.init_from": str(run)}), tmp_path / "b")


def test_what_transformers_cannot_hold_is_refused_with_a_remedy(finished_run, checkpoint, tmp_path, capsys):
    assert main(["export", "--workdir", str(finished_run), "--to", str(tmp_path / "to"), "--format=transformers"]) == 2
    assert "is no transformer. Leave out --format" in capsys.readouterr().err
    assert not (tmp_path / "to").exists()
    featurizer = BertFeaturizer.build(None, BertFeaturizer.open_source(str(checkpoint("bert"))))
    with pytest.raises(UserError, match=r"hidden layers \(model.classifier=10\).* empty --config.model.classifier="):
        featurizer.checkpoint_writer(tiny_settings(), THREE_WAY, None)


@pytest.mark.slow
def test_a_sweep_over_the_top_layers_resumes_and_is_probed_exported_and_started_from(checkpoint, tmp_path, capsys):
    folder, run, sweep = checkpoint("xlm-roberta"), tmp_path / "run", [{"seed": 0}, {"seed": 1}]
    rnli_jax.train(_config(tmp_path, folder, TOP), tmp_path / "whole", sweep=sweep)
    rnli_jax.train(_config(tmp_path, folder, TOP | {"train.epochs": 1}), run, sweep=sweep)
    rnli_jax.train(_config(tmp_path, folder, TOP), run, sweep=sweep)
    assert "resuming from step 1" in capsys.readouterr().err
    weights = StoredRun(run).read_weights([0, 1])[1]
    assert_trees_close(weights, StoredRun(tmp_path / "whole").read_weights([0, 1])[1], 1e-6)

    assert main(["probe", "--workdir", str(run), "--member", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"][0]["n"] == 6
    assert main(["export", "--workdir", str(run), "--member", "1", "--to", str(tmp_path / "small")]) == 0
    pair = ["the dog"], ["a dog"]
    assert rnli_jax.load(tmp_path / "small").predict(*pair) == rnli_jax.load(run, member=1).predict(*pair)

    further = TOP | {"train.init_from": f"{run}#1", "train.learning_rate": 1e-9, "method.name": "hypothesis_only"}
    rnli_jax.train(_config(tmp_path, folder, further), tmp_path / "further")
    started = StoredRun(tmp_path / "further").read_weights([0])[1]["model"]["encoder"]
    assert_trees_close(started, jax.tree.map(lambda leaf: leaf[1:], weights["model"]["encoder"]), 1e-6)
    assert (
        main(["export", "--workdir", str(tmp_path / "further"), "--to", str(tmp_path / "no"), "--format=transformers"])
        == 2
    )
    assert "hypothesis_only, does not predict with the model's own head" in capsys.readouterr().err


@pytest.mark.slow
def test_distilroberta_tuned_with_adapters_gives_the_same_probabilities_in_a_pipeline(tmp_path, monkeypatch):
    monkeypatch.delenv("RNLI_OFFLINE")
    run, to, changes = tmp_path / "run", tmp_path / "to", {"model.lora_rank": 8, "train.learning_rate": 1e-3}
    rnli_jax.train(_config(tmp_path, "distilbert/distilroberta-base", changes), run)
    assert main(["export", "--workdir", str(run), "--to", str(to), "--format", "transformers"]) == 0
    print(f"they differ by up to {(gap := _pipeline_gap(run, to, PAIRS[:3])):.1e}")
    assert gap < 1e-4
    shutil.rmtree(to)  # it is large
