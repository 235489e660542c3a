"""`format-1-odd-folder.tar.xz` is the `bag` run of `commands.py`, as the first release wrote it in `run[1]`.

Orbax then merged no part of a checkpoint, and that release could not read its own run. Never regenerate it.
"""

import numpy as np
import pytest

import rnli_jax
from rnli_jax.data import format1
from rnli_jax.data.inputs import load_labelled
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.main import main
from rnli_jax.runs import predictions
from tests.releases.archives import unpack
from tests.releases.commands import flags
from tests.support import contents, metrics


@pytest.fixture
def workdir(tmp_path):
    unpack("format-1-odd-folder", tmp_path / "run[1]")
    assert not list(tmp_path.glob("*/blocks/0/checkpoints/*/*/manifest.ocdbt"))
    return tmp_path / "run[1]"


@pytest.mark.parametrize("name", ["run[1]", "renamed"])
def test_it_gives_the_logits_that_it_stored_and_is_not_written_to(workdir, name):
    workdir = workdir.rename(workdir.with_name(name))
    before, run = contents(workdir), StoredRun(workdir)
    ((block, _),), dev = run.blocks, format1.load_inputs(run.record.members[0], load_labelled).dev
    _, (scored,) = run.score(block.members, [dev])
    np.testing.assert_allclose(scored.logits, predictions.load_logits(block, dev.fingerprint), rtol=0, atol=2e-6)
    assert contents(workdir) == before


def test_its_export_predicts_as_it_does(workdir, tmp_path):
    assert main(["export", "--workdir", str(workdir), "--member", "1", "--to", str(tmp_path / "model[1]")]) == 0
    pair = (["A man sits."], ["He stands."])
    assert rnli_jax.load(tmp_path / "model[1]").predict(*pair) == rnli_jax.load(workdir, member=1).predict(*pair)


def test_it_resumes(workdir, capsys):
    longer = [word.replace("train.epochs=2", "train.epochs=3") for word in flags("bag")]
    assert main([*longer, "--workdir", str(workdir)]) == 0
    assert "resuming from step 8" in capsys.readouterr().err
    assert metrics(workdir, "dev")[-1]["step"] == 12
