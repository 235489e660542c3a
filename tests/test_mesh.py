"""The same training on other layouts of four simulated devices."""

import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.mesh import mesh_shape
from tests.support import assert_trees_close, member, stored_parts, tiny_config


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


def test_too_large_a_mesh_is_refused(tmp_path):
    with pytest.raises(UserError, match="need 8 devices, but JAX sees 4"):
        rnli_jax.train(tiny_config({"mesh.grid": 2, "mesh.data": 4}), tmp_path)


def _train_in_stages(workdir, meshes, changes=None, sweep=({},)):
    for epochs, (grid, data) in enumerate(meshes, 1):
        stage = {**(changes or {}), "train.epochs": epochs, "mesh.grid": grid, "mesh.data": data}
        rnli_jax.train(tiny_config(stage), workdir, sweep=sweep)
    return stored_parts(workdir)[1]["weights"]


def test_a_run_moves_from_one_device_to_three_and_back(finished_run, tmp_path):
    """Three do not divide the batch of 32."""
    weights = _train_in_stages(tmp_path / "moved", [(1, 1), (1, 3), (1, 1)])
    assert_trees_close(weights, stored_parts(finished_run)[1]["weights"], 1e-4)


@pytest.mark.slow
def test_a_sweep_moves_from_one_device_to_a_padded_grid_and_back(tmp_path):
    changes, sweep = {"method.name": "method2"}, [{"seed": 1}, {"method.alpha": 0.1}, {"seed": 2}]
    weights = _train_in_stages(tmp_path / "moved", [(1, 1), (2, 2), (1, 1)], changes, sweep)
    alone = _train_in_stages(tmp_path / "alone", [(1, 1)] * 3, changes, sweep[2:])
    assert_trees_close(member(weights, 2), member(alone), 1e-4)
