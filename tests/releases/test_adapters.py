"""`format-1-adapters.tar.xz` holds a tiny random DeBERTa-v3, and a run of `COMMAND` that tuned it for one epoch."""

import numpy as np
import pytest

from rnli_jax.data.inputs import load_labelled
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.main import main
from rnli_jax.runs import predictions
from tests.releases.archives import unpack

COMMAND = (
    "--config transformer --config.model.pretrained=./checkpoint --config.model.train_layers=2 "
    "--config.model.lora_rank=2 --config.data.train=train.jsonl --config.data.dev=dev.jsonl --config.data.test= "
    "--config.train.schedule=constant --config.train.warmup=0 --config.train.learning_rate=0.02 "
    "--config.train.batch_size=4 --config.mesh.data=1 --workdir run"
)


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("format-1-adapters", tmp_path))


def test_a_tuned_deberta_gives_the_logits_that_it_stored():
    run, dev = StoredRun("run", vectors="./checkpoint"), load_labelled("dev.jsonl")
    stored = predictions.load_logits(run.block_of(0), dev.fingerprint)
    assert stored.std(axis=1).max() > 1e-3
    np.testing.assert_allclose(run.score([0], [dev])[1][0].logits, stored, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_a_tuned_deberta_can_be_trained_further(drawn, capsys):
    assert main([*COMMAND.split(), "--config.train.epochs=2"]) == 0
    assert "resuming from step 3" in capsys.readouterr().err
