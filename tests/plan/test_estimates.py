"""Operations, stand-in sizes and advice, none of which needs a compiler."""

import dataclasses

import jax
import numpy as np
import pytest

from rnli_jax.data.inputs import load_inputs
from rnli_jax.data.sources import load_dataset
from rnli_jax.experiment.estimate import training_operations
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.plan import slices
from rnli_jax.plan.chips import GIB, Topology
from rnli_jax.plan.planner import Planner
from rnli_jax.plan.stand_ins import stand_in
from rnli_jax.training.operations import count_products
from tests.plan.pretending import pretended
from tests.support import members_of, random_pairs, tiny_block, tiny_settings


@pytest.mark.parametrize("steps", [2, 5])
def test_a_loop_counts_as_often_as_it_runs(steps):
    def function(rows, kernel, steps):
        rows @ kernel  # unused, so the compiler would drop it
        rows = jax.lax.fori_loop(0, steps + 1, lambda _, rows: rows @ kernel, rows)
        rows = jax.lax.scan(lambda rows, _: (rows @ kernel, None), rows, length=10)[0]
        return jax.lax.platform_dependent(cpu=lambda: rows, default=lambda: rows @ kernel)

    arguments, one = (np.ones((3, 4), np.float32), np.ones((4, 4), np.float32), np.int32(steps)), 2 * 3 * 4 * 4
    assert count_products(function, arguments, "cpu") == ((steps + 11) * one, (steps + 11) * 64, steps + 11)
    assert count_products(function, arguments, "tpu").operations == (steps + 12) * one


def test_infersents_operations_are_those_worked_out_by_hand():
    changes = {"method.name": "baseline", "model.hidden": 16, "model.classifier": ()}
    block = tiny_block(random_pairs(64, longest=9), changes)
    batch = next(block.batcher.batches()).static()
    arguments = (block.shapes.state, block.shapes.hparams, batch, block.train.table)

    expected = 3 * 2 * 32 * (8 * 16) * 3  # the classifier
    width, product = max(side.width for side in batch.shapes), 2 * 32 * 4 * 16  # all four LSTMs share a loop
    for side in batch.shapes:
        expected += 2 * product * (2 * side.width * 8 + 2 * (width - 1) * 16 + width * 16)
    assert count_products(block.learner.gradients, arguments, "tpu").operations == expected


@pytest.mark.parametrize("model", ["infersent", "esim_elmo", "bert", pytest.param("kim", marks=pytest.mark.slow)])
def test_a_stand_in_has_the_form_of_what_training_reads(model, request):
    if model == "kim":
        request.getfixturevalue("wordnet")
    settings = tiny_settings({"model.name": model})
    kind, inputs = featurizer_class(settings), load_inputs(settings)
    source = kind.open_source(settings[kind.source_key])
    real, ours = kind.build(inputs, source).encode(inputs.train, 256, lambda _: source), stand_in(settings).train

    def form(train):
        return jax.tree.map(lambda leaf: (leaf.dtype, leaf.shape[1:]), train.table)

    assert form(ours) == form(real)
    assert len(ours) == len(real) == 300
    assert type(ours.architecture) is type(real.architecture)
    if model != "bert":
        assert (ours.table.vectors.shape, ours.trained_words) == (real.table.vectors.shape, real.trained_words)


def test_an_absent_corpus_is_cut_as_the_config_says():
    changes = {"data.train": "snli:train+mnli:train", "data.max_train": 20_000, "data.folds": 4, "model.max_length": 40}
    train, classes, assumptions = stand_in(tiny_settings(changes))
    assert len(train) == pytest.approx(15_000, abs=2)
    assert (len(classes), train.premises.lengths.max()) == (3, 40)
    assert 14 < train.premises.lengths.mean() < 22
    assert "is not here" in assumptions[0]


def test_the_time_estimate_counts_elmos_language_model():
    (settings,), train = members_of("esim_elmo:paper"), load_dataset("demo:dev")
    small = training_operations({**settings, "model.pretrained": "elmo-small"}, train)
    assert training_operations(settings, train) > 5 * small


def test_a_pod_for_a_few_members_is_advised_against():
    pod = Topology.parse("v5e:16x16")
    planner = Planner(pretended(pod))
    members = members_of("method1:paper", {"data.train": "sick:train"}, ["seed=" + ",".join(map(str, range(12)))])
    (block,) = planner.profile(members[0]).blocks(members, planner.machine)
    seconds = planner.profile(members[0]).seconds(block, planner.machine)
    assert (block.layout.grid, block.layout.data, block.layout.idle_devices(12, 64)) == (16, 16, 64)

    better = slices.better_option(members, planner, slices.SliceOption(pod, 1, seconds, 256 * seconds, 64))
    assert (str(better.topology), better.shards, better.idle_devices) == ("v5e:2x2", 3, 0)
    assert slices.better_option(members, planner, better) is None

    small = Planner(dataclasses.replace(planner.machine, devices=planner.machine.devices[:1], memory=8 * GIB))
    assert small.profile(members[0]).step_cost == planner.profile(members[0]).step_cost  # though a pod pads the batch
    assert len(small.profile(members[0]).blocks(members, small.machine)) > 1
