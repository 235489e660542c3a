"""The `paper` steps through XLA's real TPU and GPU compilers. Nothing is run."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import pytest

from rnli_jax.plan.chips import Topology
from rnli_jax.plan.planner import Planner
from tests.collectives import collective_groups
from tests.plan.pretending import pretended
from tests.support import MODELS, ROOT, members_of

pytestmark = pytest.mark.slow
needs_libtpu = pytest.mark.skipif(not importlib.util.find_spec("libtpu"), reason="the tpu extra is not installed")
needs_cuda = pytest.mark.skipif(
    not any(map(importlib.util.find_spec, ("jax_cuda12_plugin", "jax_cuda13_plugin"))),
    reason="no CUDA plugin is installed",
)
on_request = pytest.mark.skipif(
    not os.environ.get("RNLI_TEST_EVERY_COMPILER"), reason="takes minutes: set RNLI_TEST_EVERY_COMPILER=1"
)


def _seeds(count):
    return "seed=" + ",".join(map(str, range(count)))


def _plan(folder, config, overrides, members, topology="v5e:2x2"):
    """The plan, and the last step that it compiled. The compiler has a process of its own, as a user's would."""
    flags = [f"--config.{key}={value}" for key, value in overrides.items()]
    flags += ["--config", config, "--sweep", _seeds(members), "--topology", topology, "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "tests.plan.recording", folder, *flags],
        cwd=ROOT,
        env={**os.environ, "XLA_FLAGS": "", "TPU_SKIP_MDS_QUERY": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(line.startswith("compiling ") for line in done.stderr.splitlines()), done.stderr
    return json.loads(done.stdout), sorted(folder.glob("*.hlo"))[-1].read_text()


def _predicted(config, overrides, members):
    """The figure from shapes alone."""
    planner = Planner(pretended(Topology.parse("v5e:2x2")))
    group = members_of(config, overrides, [_seeds(members)])
    (block,) = planner.profile(group[0]).blocks(group, planner.machine)
    return planner.profile(group[0]).footprint.on_each_device(members, block.layout)


def _time_loops(text):
    """The body of each loop that has a product and no loop within it, with all that it calls."""
    computations = dict(re.findall(r"^%([\w.-]+) \(.*?\{\n(.*?)^\}", text, re.DOTALL | re.MULTILINE))

    def inlined(name):
        return computations[name] + "".join(map(inlined, re.findall(r"calls=%([\w.-]+)", computations[name])))

    bodies = map(inlined, re.findall(r" while\(.*body=%([\w.-]+)", text))
    return [body for body in bodies if " convolution(" in body and " while(" not in body]


@needs_libtpu
@pytest.mark.parametrize(
    ("config", "members", "mesh"),
    [("method1:paper", 12, {"grid": 4, "data": 1}), ("method2:paper", 2, {"grid": 2, "data": 2})],
    ids=["method1 in turn", "method2 data-parallel"],
)
def test_infersent_compiles_for_a_tpu_without_waste(config, members, mesh, tmp_path):
    plan, text = _plan(tmp_path, config, {}, members)
    assert (plan["devices"], plan["fits"], plan["blocks"][0]["mesh"]) == (4, True, mesh)
    assert plan["bytes_per_device"] < _predicted(config, {}, members) < 2.5 * plan["bytes_per_device"]

    assert not re.search(r" (conditional|scatter|all-gather|all-to-all|collective-permute)(-start)?\(", text)
    assert "operand_precision={hi" not in text
    assert not re.search(r"f32\[\d+,2048,8192\]\S* copy\(", text)
    assert text.count(" while(") == 8 + (members > 4)  # two passes for each LSTM, and the turns
    loops = _time_loops(text)
    assert len(loops) == 8
    for loop in loops:
        assert "all-reduce" not in loop
        assert "f32[2048,8192]" not in loop
        assert "bf16[2048,8192]" in loop  # converted beforehand
    in_fast_memory = [loop for loop in loops if re.search(r"bf16\[2048,8192\]\{[^}]*S\(1\)\}", loop)]
    assert len(in_fast_memory) > 4
    assert set(map(frozenset, collective_groups(text))) <= {frozenset({0, 1}), frozenset({2, 3})}
    assert (" all-reduce(" in text) == (mesh["data"] > 1)


@needs_libtpu
def test_trained_word_vectors_are_never_copied_whole(tmp_path):
    plan, text = _plan(tmp_path, "baseline:paper", {"model.name": "bag"}, 12)
    assert re.search(r"f32\[3,42000,300\]\S* scatter\(", text)
    assert not re.search(r"f32\[3,42000,300\]\S* copy\(", text)
    assert plan["bytes_per_device"] < _predicted("baseline:paper", {"model.name": "bag"}, 12)


@on_request
@needs_libtpu
def test_the_compilers_refusal_becomes_a_setting_that_fits(tmp_path):
    overrides = {"model.name": "bag", "data.vectors": "random:4096", "mesh.memory_mb": "100000", "train.keep": "last"}
    plan, _ = _plan(tmp_path, "baseline:paper", overrides, 16, "v5e-1")
    assert not plan["fits"]
    assert not plan["blocks"][0]["compiles"]
    remedy = plan["blocks"][0]["remedy"]
    assert remedy["key"] == "mesh.memory_mb"
    assert remedy["bytes_per_device"] < plan["capacity_per_device"] < plan["bytes_per_device"]


@on_request
@needs_libtpu
@pytest.mark.parametrize("model", MODELS)
def test_every_model_compiles_for_a_tpu_within_its_predicted_memory(model, tmp_path):
    plan, text = _plan(tmp_path, "baseline:paper", {"model.name": model}, 8)
    assert plan["fits"]
    assert plan["bytes_per_device"] < _predicted("baseline:paper", {"model.name": model}, 8)
    assert not re.search(r" (conditional|all-\w+)\(", text)
    assert not re.search(r' while\(.*op_name="[^"]*scatter', text)
    assert not re.search(r"f32\[2,(42000,300|30522,768)\]\S* copy\(", text)


@on_request
@needs_libtpu
@pytest.mark.parametrize("topology", ["v2-8", "v3-8", "v4:4x4x4", "v5p-8", "v6e-8", "tpu7x-8"])
def test_every_generation_compiles(topology, tmp_path):
    plan, _ = _plan(tmp_path, "baseline", {"model.name": "bag"}, 2, topology)
    assert plan["fits"]
    assert plan["devices"] == {"v4:4x4x4": 64, "v5p-8": 4}.get(topology, 8)


@on_request
@needs_libtpu
@pytest.mark.parametrize("topology", ["v5litepod-8", "v6e-8"])
def test_a_slice_of_one_host_takes_a_mesh_of_half_its_chips(topology, tmp_path):
    plan, _ = _plan(tmp_path, "baseline", {"model.name": "bag", "mesh.grid": "2", "mesh.data": "2"}, 2, topology)
    assert (plan["devices"], plan["idle_devices"]) == (8, 4)


def _loops(text):
    """Each loop's line, which has what it carries, and the kernels of its body."""
    computations = dict(re.findall(r"^%([\w.-]+) \(.*?\{\n(.*?)^\}", text, re.DOTALL | re.MULTILINE))
    loops = re.findall(r"(.* while\(.*body=%([\w.-]+).*)", text)
    return [(line, re.findall(r" (?:fusion|custom-call|copy)\(", computations[body])) for line, body in loops]


@needs_cuda
@pytest.mark.cuda
@pytest.mark.parametrize(
    ("config", "members", "topology"), [("method1:paper", 1, "h100"), ("method2:paper", 16, "a100:2")]
)
def test_infersent_never_makes_a_gpu_wait_for_the_host(config, members, topology, tmp_path):
    plan, text = _plan(tmp_path, config, {}, members, topology)
    (block,) = plan["blocks"]
    assert (plan["fits"], block["precision"], block["in_turn"]) == (True, "bfloat16", False)
    assert plan["devices"] == block["mesh"]["grid"] == (2 if members > 1 else 1)
    assert " conditional(" not in text
    assert 0 < len(_loops(text)) <= 8
    for line, kernels in _loops(text):
        assert "known_trip_count" in line
        assert re.search(r"bf16\[(\d+,)*2048,8192\]", line)
        assert not re.search(r"f32\[(\d+,)*(2048,8192|8192,2048)\]", line)
        assert len(kernels) <= (6 if members == 1 else 8)


@on_request
@needs_cuda
@pytest.mark.cuda
@pytest.mark.parametrize("model", MODELS)
def test_every_model_compiles_for_a_gpu_with_loops_of_known_length(model, tmp_path):
    plan, text = _plan(tmp_path, "method1:paper", {"model.name": model}, 1, "h100")
    assert plan["fits"]
    assert " conditional(" not in text
    assert all("known_trip_count" in line for line, _ in _loops(text))
