"""The same training on other layouts of eight simulated devices."""

import jax
import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.parallel.mesh import Layout, mesh_shape
from rnli_jax.training.arguments import abstract_state, hyperparams, zero_sums
from tests.collectives import crosses_grid
from tests.support import (
    BAG,
    LARGE,
    METHODS,
    SWEEP,
    assert_trees_close,
    member_weights,
    random_pairs,
    tiny_block,
    tiny_config,
)


@pytest.mark.parametrize(
    ("devices", "members", "asked", "shape"),
    [
        (1, 9, (0, 0), (1, 1)),
        (8, 1, (0, 0), (1, 8)),
        (16, 36, (0, 0), (8, 2)),
        (8, 4, (0, 0), (4, 2)),
        (8, 9, (2, 0), (2, 4)),
        (8, 2, (0, 2), (2, 2)),
    ],
)
def test_mesh_shape(devices, members, asked, shape):
    assert mesh_shape(devices, members, *asked) == shape


@pytest.mark.parametrize(("devices", "members", "shape"), [(16, 36, (16, 1)), (256, 36, (64, 4)), (8, 1, (1, 8))])
def test_an_accelerator_gets_as_few_members_as_it_can(devices, members, shape):
    assert mesh_shape(devices, members, accelerated=True) == shape


def test_too_large_a_mesh_is_refused(tmp_path):
    with pytest.raises(UserError, match="need 16 devices, but JAX sees 8"):
        rnli_jax.train(tiny_config({"mesh.grid": 4, "mesh.data": 4}), tmp_path)


@pytest.mark.parametrize(
    ("shape", "members", "batch_size", "message"),
    [
        ((4, 2), 7, 63, None),
        ((2, 2), 4, 64, "4 of 8 devices will sit idle: mesh.grid x mesh.data is only 2 x 2."),
        ((8, 1), 9, 64, "3 of 8 devices will sit idle: the block's members fill 5 of the 8 places along grid."),
        ((1, 8), 1, 4, "4 of 8 devices will sit idle: a batch of 4 fills 4 of the 8 places along data."),
    ],
)
def test_idle_devices_are_counted(shape, members, batch_size, message):
    assert Layout.choose(members, *shape).describe_waste(members, batch_size) == message


def _train_in_stages(workdir, meshes, changes=None, sweep=({},)):
    for epochs, (grid, data) in enumerate(meshes, 1):
        stage = {**(changes or {}), "train.epochs": epochs, "mesh.grid": grid, "mesh.data": data}
        rnli_jax.train(tiny_config(stage), workdir, sweep=sweep)
    return member_weights(workdir)


@pytest.mark.slow
def test_a_run_moves_from_one_device_to_three_and_back(finished_run, tmp_path):
    """Three do not divide the batch of 32."""
    weights = _train_in_stages(tmp_path / "moved", [(1, 1), (1, 3), (1, 1)])
    assert_trees_close(weights, member_weights(finished_run), 1e-4)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        *(
            pytest.param(BAG, method, id=f"batched-{method}", marks=[pytest.mark.slow] * (method != "method1"))
            for method in METHODS
            # The first two ask nothing of a mesh that learned_mixin does not. The third cannot be given more epochs.
            if method not in ("poe", "focal", "conf_reg")
        ),
        pytest.param(LARGE, "method2", id="in turn-method2", marks=pytest.mark.slow),
    ],
)
def test_a_member_is_the_same_alone_and_in_a_grid_that_moves_between_meshes(model, method, tmp_path, capsys):
    changes = {**model, "method.name": method, "train.batch_size": 30, "train.checkpoint_steps": 0}
    meshes = [(1, 1), (2, 4), (8, 1)] if model is LARGE else [(1, 1), (4, 2)]
    moved = _train_in_stages(tmp_path / "moved", meshes, changes, SWEEP)
    assert capsys.readouterr().err.count("resuming from step") == len(meshes) - 1
    rnli_jax.train(tiny_config({**changes, **SWEEP[2], "train.epochs": len(meshes)}), tmp_path / "alone")
    assert_trees_close(moved[2], member_weights(tmp_path / "alone")[0], 1e-4)
    with pytest.raises(AssertionError):
        assert_trees_close(moved[1], moved[2], 1e-2)


@pytest.mark.parametrize("changes", [{**BAG, "method.name": "method1"}, {**LARGE, "method.name": "method2"}])
def test_the_step_has_no_collective_across_the_grid_axis(changes):
    block = tiny_block(random_pairs(64), {**changes, "mesh.grid": 2, "mesh.data": 4}, SWEEP)
    hparams = hyperparams(block)
    arguments = (abstract_state(block), zero_sums(block), hparams, next(block.batcher.batches()), block.table)
    assert not crosses_grid(block.program.step.lower(*arguments).compile().as_text())
    assert crosses_grid(jax.jit(jax.numpy.sum).lower(hparams.learning_rate).compile().as_text())
