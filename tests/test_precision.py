"""Which precision a run gets, and that it keeps it. `test_every_model.py` checks what bfloat16 computes."""

import json
from types import SimpleNamespace

import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.parallel import precision
from tests.support import BAG, tiny_config


@pytest.mark.parametrize(
    ("platform", "capability", "paper", "others"),
    [
        ("cpu", None, "float32", "float32"),
        ("tpu", None, "bfloat16", "default"),
        ("gpu", "7.0", "float32", "float32"),
        ("gpu", "7.5", "float32", "float32"),
        ("gpu", "8.0", "bfloat16", "default"),
        ("gpu", "10.0", "bfloat16", "default"),
        ("gpu", "gfx942", "bfloat16", "default"),
    ],
)
def test_auto_depends_on_the_preset_and_the_device(platform, capability, paper, others):
    device = SimpleNamespace(platform=platform, compute_capability=capability)

    def resolved(preset, given="auto"):
        return precision.resolved({"preset": preset, "model.precision": given}, device)

    assert (resolved("paper"), resolved("small"), resolved("demo")) == (paper, others, others)
    assert (resolved("paper", "float32"), resolved("small", "bfloat16")) == ("float32", "bfloat16")


def test_a_run_keeps_the_precision_that_it_started_in(tmp_path, monkeypatch, capsys):
    changes = {**BAG, "preset": "paper", "train.epochs": 1}
    with monkeypatch.context() as on_a_gpu:
        on_a_gpu.setattr(precision, "has_bfloat16", lambda device: True)
        rnli_jax.train(tiny_config(changes), tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["precisions"] == {"auto": "bfloat16"}

    capsys.readouterr()
    rnli_jax.train(tiny_config({**changes, "train.epochs": 2}), tmp_path)
    assert "precision bfloat16" in capsys.readouterr().err
    assert StoredRun(tmp_path).method(0).model.dtype == "bfloat16"
    with pytest.raises(UserError, match=r"model\.precision was 'bfloat16' and is now 'float32'"):
        rnli_jax.train(tiny_config({**changes, "train.epochs": 2, "model.precision": "float32"}), tmp_path)
