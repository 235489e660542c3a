"""`format-1-fixed.tar.xz` holds pairs with labels of their own, and a run of `COMMAND` with `--sweep seed=0`.

It has a weak model and a teacher, and its sweep grew from one method to two. Never regenerate it.
"""

from pathlib import Path

import numpy as np
import pytest

import rnli_jax
from rnli_jax.data.inputs import load_labelled
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.main import main
from rnli_jax.runs import predictions
from tests.releases.archives import unpack
from tests.support import contents

COMMAND = (
    "--config poe --config.model.name=bag --config.data.vectors=random:4 --config.model.hidden=4 "
    "--config.model.classifier=4 --config.method.bias=weak --config.data.train=train.jsonl "
    "--config.data.dev=dev.jsonl --config.data.test= --config.train.epochs=2 --config.train.batch_size=8 "
    "--config.mesh.data=1 --workdir run --sweep method.name=poe,conf_reg"
)


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("format-1-fixed", tmp_path))


@pytest.mark.parametrize("member", [0, 1])
def test_it_gives_the_logits_that_it_stored(member):
    run, dev = StoredRun("run"), load_labelled("dev.jsonl")
    stored = predictions.load_logits(run.block_of(member), dev.fingerprint)
    assert stored.std(axis=1).max() > 1e-3
    np.testing.assert_allclose(run.score([member], [dev])[1][0].logits, stored, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_it_grows_without_fitting_its_weak_model_or_teacher_again(drawn):
    fixed, before = contents("run/fixed"), rnli_jax.status("run")["members"]
    written = {path: path.stat().st_mtime_ns for path in Path("run/fixed").iterdir()}  # a refit may give the same bytes
    assert main([*COMMAND.split(), "--sweep", "seed=0,1"]) == 0
    after = rnli_jax.status("run")["members"]
    assert [member["state"] for member in after] == ["finished"] * 4
    assert [member["best_dev"] for member in after[:2]] == [member["best_dev"] for member in before]
    assert contents("run/fixed") == fixed
    assert {path: path.stat().st_mtime_ns for path in written} == written
