"""The command's environment, and plans for this machine. Nothing here loads libtpu."""

import json
import os
import subprocess
import sys

import jax
import pytest

from rnli_jax.experiment import memory
from rnli_jax.main import main
from rnli_jax.parallel.capacity import MB
from rnli_jax.plan import compilers, machine, text
from rnli_jax.plan.chips import Topology
from tests.support import BAG, ROOT, stored_parts, tiny_flags

# It stops at the first import of JAX, so libtpu never gets to try anything.
_REPORT_AT_IMPORT = """
import importlib.util, json, os, sys

class Stop:
    def find_spec(self, name, *_):
        if name == "libtpu":
            return importlib.util.spec_from_loader(name, None)
        if name in ("jax", "jaxlib"):
            print(json.dumps(dict(os.environ)))
            sys.exit(0)

sys.meta_path.insert(0, Stop())
from rnli_jax.main import main
main(["plan", "--config", "method1:paper", "--topology", "v5e:4x4"])
"""


def test_the_environment_is_set_before_jax_is_imported():
    environment = {"PATH": os.environ["PATH"], "JAX_PLATFORMS": "tpu"}
    output = subprocess.check_output([sys.executable, "-c", _REPORT_AT_IMPORT], cwd=ROOT, env=environment)
    seen = json.loads(output)
    assert seen["JAX_PLATFORMS"] == "cpu"
    assert seen["TPU_SKIP_MDS_QUERY"] == seen["ALLOW_MULTIPLE_LIBTPU_LOAD"] == seen["RNLI_OFFLINE"] == "1"
    assert not os.path.lexists(seen["TPU_LOG_DIR"])


def test_native_noise_is_silenced_only_for_a_while(capfd):
    with compilers.silenced_stderr():
        os.write(2, b"noise")
    os.write(2, b"news")
    assert capfd.readouterr().err == "news"


@pytest.mark.parametrize(
    ("given", "name", "devices"),
    [
        ("V5E:2x4", "v5e:2x4", 8),
        ("v6e-256", "v6e:16x16", 256),
        ("v5p-128", "v5p:4x4x4", 64),
        ("v4:4x4x12", "v4:4x4x12", 192),
        ("v3-32", "v3:4x4", 32),
        ("tpu7x-128", "tpu7x:4x4x4", 128),
        ("v7x:2x2x1", "tpu7x:2x2x1", 8),
    ],
)
def test_topologies(given, name, devices):
    assert (str(Topology.parse(given)), Topology.parse(given).devices) == (name, devices)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--topology", "4x4"], "takes CHIP:SHAPE"),
        (["--topology", ""], "takes CHIP:SHAPE"),
        (["--topology", "v5x:4x4"], "no TPU or GPU called v5x"),
        (["--topology", "h200"], "a100:8 or h100:8"),
        (["--topology", "h200:8"], "Did you mean h100?"),
        (["--topology", "h100:0"], "h100:N, for 1 to 1,024 GPUs"),
        (["--topology", "a100:2x2"], "a100:N"),
        (["--topology", "h100:8"], "pip install '.[cuda]'"),
        (["--topology", "v5e:3x3"], "v5e:4x4 (v5e-16)"),
        (["--topology", "v4:0x4x4"], "no slice v4:0x4x4"),
        (["--topology", "v5litepod-12"], "v5e:2x4 (v5litepod-8)"),
        (["--topology", "v5e:4x4"], "pip install '.[tpu]'"),
        (["--shards", "0"], "at least 1"),
        (["--config.mesh.grid=3", "--config.mesh.data=3"], "need 9 devices, but the plan is for 8"),
        (["--config.data.train=fnplus:train"], "knows only the sizes of snli"),
        (["--config.model.name=bert", "--config.model.pretrained=some/bert"], "hf download some/bert config.json"),
    ],
)
def test_mistakes_are_named(flags, message, monkeypatch, capsys):
    for compiler in ("libtpu", "jax_cuda12_plugin", "jax_cuda13_plugin"):
        monkeypatch.setitem(sys.modules, compiler, None)
    monkeypatch.setattr(machine, "local", lambda: _local(1 << 30))
    assert main(["plan", "--config", "baseline", *flags]) == 2
    assert message in capsys.readouterr().err


def _local(memory):
    return machine.Hardware("this machine", jax.devices(), memory, 1e10, 1e10)


def _plan(capsys, changes, *flags):
    assert main(["plan", "--config", "baseline", *tiny_flags("", changes)[4:], *flags]) == 0
    return capsys.readouterr().out


def test_a_plan_for_this_machine_agrees_with_the_run(finished_run, capsys):
    plan = json.loads(_plan(capsys, {}, "--json"))
    (block,) = plan["blocks"]
    assert (plan["devices"], plan["fits"], plan["idle_devices"], plan["advice"]) == (8, True, 7, None)
    assert block["steps"] == max(int(path.name) for path in finished_run.glob("blocks/0/checkpoints/[0-9]*"))
    assert 0 < block["step_bytes_per_device"] < plan["bytes_per_device"] < plan["capacity_per_device"]

    stored = sum(leaf.nbytes for leaf in jax.tree.leaves(stored_parts(finished_run)[1]))
    assert plan["checkpoint_bytes"] == stored * len(list(finished_run.glob("blocks/0/checkpoints/[0-9]*")))


def test_blocks_are_split_as_in_training_and_like_ones_are_compiled_once(monkeypatch, capsys):
    monkeypatch.setattr(memory.Footprint, "on_each_device", lambda self, members, *_, **__: members * MB)
    sweep = ("--sweep=seed=0,1,2,3,4,5,6,7", "--sweep=train.patience=1,2,3")
    plan = json.loads(_plan(capsys, {**BAG, "mesh.memory_mb": 3}, *sweep, "--shards=6", "--json"))
    assert [(block["shard"], block["members"]) for block in plan["blocks"]] == [(n // 2, 2) for n in range(12)]
    assert [block["indices"] for block in plan["blocks"][:2]] == [[0, 3], [6, 9]]
    assert [block["settings"] for block in plan["blocks"][::4]] == [{"train.patience": n} for n in (1, 2, 3)]
    assert plan["compilations"] == 1
    assert "2 shards would have no members" in text.as_text({**plan, "shards": 8})
    assert plan["estimated_seconds"] == pytest.approx(2 * plan["blocks"][0]["estimated_seconds"])
    (row,) = [line for line in text.as_text(plan).splitlines() if "bag" in line]
    assert row.split()[:4] == ["bag", "method1", "12", "2"]


@pytest.mark.slow
def test_what_does_not_fit_gets_a_setting_that_does(monkeypatch, capsys):
    monkeypatch.setattr(machine, "local", lambda: _local(2 * MB))

    def planned(*flags):
        wide = ["--config.model.name=bag", "--config.mesh.grid=1", "--config.mesh.data=1", "--json"]
        assert main(["plan", "--config", "method1", *wide, "--config.data.vectors=random:8", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    widths = "--sweep=model.classifier=4,256,512"
    plan = planned(widths, "--config.train.batch_size=2048")
    first, remedy, same = (block["remedy"] for block in plan["blocks"])
    assert (plan["fits"], first, remedy["key"], same) == (False, None, "train.batch_size", remedy)
    assert remedy["bytes_per_device"] <= 2 * MB < plan["bytes_per_device"]
    assert "Too large: model.classifier 256; model.classifier 512." in text.as_text(plan)
    flag = f"--config.train.batch_size={remedy['value']}"
    assert f"With {flag}, the oversized members compile" in text.as_text(plan)
    assert planned(widths, flag)["fits"]
    assert not planned(widths, f"--config.train.batch_size={2 * remedy['value']}")["fits"]

    swept = planned("--config.model.classifier=512", "--sweep=train.batch_size=8,2048")
    assert f"With train.batch_size lowered to {remedy['value']} in the sweep" in text.as_text(swept)
