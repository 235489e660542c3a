"""What tests of several modules share. Most train one tiny model, since compiling is what takes the time."""

import json
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

from rnli_jax.config import components, defaults
from rnli_jax.config.config_dict import as_config, as_settings
from rnli_jax.config.files import load_experiment
from rnli_jax.config.sweeps import member_settings
from rnli_jax.data.encoding import Encoded, WordTable
from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.ragged import Ragged
from rnli_jax.evaluation.groups import Groups
from rnli_jax.methods.building import build_method
from rnli_jax.runs import checkpoints
from rnli_jax.runs.folder import RunFolder
from rnli_jax.training.arguments import abstract_state, hyperparams, zero_sums
from rnli_jax.training.block import Block

ROOT = Path(__file__).parents[1]
MODELS, METHODS = ([each.name for each in components.registered(kind)] for kind in ("model", "method"))

# Ten steps an epoch, the last with a short batch.
TINY = {
    "data.max_train": 300,
    "data.vectors": "random:8",
    "model.hidden": 6,
    "model.classifier": (10,),
    "model.dropout": 0.1,
    "method.name": "method1",
    "method.alpha": 0.4,
    "method.beta": 0.8,
    "train.batch_size": 32,
    "train.learning_rate": 0.02,
    "train.epochs": 3,
    "train.keep": "best",
    "train.checkpoint_steps": 4,
    "train.checkpoint_minutes": 0.0,
    "train.log_steps": 5,
    "mesh.grid": 1,
    "mesh.data": 1,
}


def tiny_settings(changes=None):
    return {**as_settings(defaults("demo")), **TINY, **(changes or {})}


def tiny_config(changes=None):
    return as_config(tiny_settings(changes))


def tiny_model(changes, *sizes):
    return build_method(tiny_settings(changes), *sizes).model


def tiny_flags(workdir, changes=None):
    def text(value):
        return ",".join(map(str, value)) if isinstance(value, tuple) else value

    overrides = [f"--config.{key}={text(value)}" for key, value in {**TINY, **(changes or {})}.items()]
    return ["--config", "baseline", "--workdir", str(workdir), *overrides]


def start_rnli(*words, **options):
    command = [sys.executable, "-m", "rnli_jax.main", *map(str, words)]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def labelled(labels):
    """NLI pairs with these labels and no text."""
    return Pairs("pairs", [""] * len(labels), [""] * len(labels), np.array(labels, np.int8))


def apart(pairs):
    """Groups in which each pair is alone."""
    return Groups(np.arange(pairs), np.arange(pairs))


def ragged(rows):
    values = np.array([value for row in rows for value in row], np.int32)
    return Ragged.from_lengths(values, np.array([len(row) for row in rows]))


def encoded(premises, hypotheses, labels, vectors):
    table = WordTable(np.asarray(vectors, np.float32), np.arange(len(vectors)), np.ones(len(vectors), bool))
    return Encoded(
        "pairs", ragged(premises), ragged(hypotheses), np.array(labels, np.int8), NLI_LABELS, table, 100.0, len(vectors)
    )


def random_pairs(count, seed=0, longest=6, words=20, dim=8):
    rng = np.random.default_rng(seed)
    sides = [[rng.integers(words, size=rng.integers(1, longest + 1)) for _ in range(count)] for _ in range(2)]
    return encoded(*sides, rng.integers(3, size=count), rng.normal(size=(words, dim)))


def tiny_block(data, changes=None, sweep=({},), in_turn=False):
    members = [tiny_settings({**(changes or {}), **overrides}) for overrides in sweep]
    return Block(members, THREE_WAY, data, in_turn=in_turn)


def run_step(block, state, batch, hparams=None):
    """One step of the program that training uses, on a copy of the state. Both results are NumPy."""
    hparams = hyperparams(block) if hparams is None else hparams
    state = block.layout.put_members(jax.tree.map(np.array, state))
    return jax.device_get(block.program.step(state, zero_sums(block), hparams, batch, block.train.table))


def member(tree, index=0):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)


def assert_trees_close(actual, expected, tolerance=1e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, ours), theirs in zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True):
        assert np.isfinite(ours).all(), jax.tree_util.keystr(path)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=jax.tree_util.keystr(path))


def _read_all(checkpoint, part):
    arrays = checkpoint.arrays(part, range(len(checkpoint.progress.members)))
    return jax.tree.unflatten(jax.tree.structure(checkpoint.shapes[part]), list(arrays))


def stored_parts(workdir):
    """The progress and every array of the latest checkpoint of a run's first block."""

    def read(checkpoint):
        return checkpoint.progress, {part: _read_all(checkpoint, part) for part in checkpoint.checksums}

    return checkpoints.read_latest(Path(workdir, "blocks/0/checkpoints"), read)


def saved_steps(workdir):
    return sorted(int(path.name) for path in Path(workdir).glob("blocks/0/checkpoints/*") if path.name.isdecimal())


def metrics(workdir, split):
    rows = map(json.loads, Path(workdir, "metrics.jsonl").read_text().splitlines())
    return [row for row in rows if row["split"] == split]


def read_rows(workdir):
    return json.loads(Path(workdir, "results.json").read_text())["rows"]


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and ".locks" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def write_pairs(path, pairs):
    keys = ("premise", "hypothesis", "label")
    path.write_text("".join(json.dumps(dict(zip(keys, pair, strict=False))) + "\n" for pair in pairs))
    return str(path)


def other_pair(folder):
    """A dev set for a run that trains on all of a tiny file."""
    return write_pairs(folder / "other.jsonl", [("a", "a", "entailment")])


def from_torch(arrays):
    """Arrays under PyTorch's names, such as `premise/weight_ih_l0` and `classifier/0.bias`, as our tree."""

    def lstm(side, suffix):
        return {
            "input_kernel": arrays[f"{side}/weight_ih_l0{suffix}"].T,
            "recurrent_kernel": arrays[f"{side}/weight_hh_l0{suffix}"].T,
            "input_bias": arrays[f"{side}/bias_ih_l0{suffix}"],
            "recurrent_bias": arrays[f"{side}/bias_hh_l0{suffix}"],
        }

    def head(name):
        return {
            f"layer_{i}": {"kernel": arrays[f"{name}/{i}.weight"], "bias": arrays[f"{name}/{i}.bias"]} for i in range(3)
        }

    encoders = {
        f"{side}_encoder": {"forward": lstm(side, ""), "backward": lstm(side, "_reverse")}
        for side in ("premise", "hypothesis")
    }
    tree = {"model": {**encoders, "classifier": head("classifier")}}
    return {**tree, "adversary": head("adversary")} if "adversary/0.weight" in arrays else tree


# The published model in small: no activation, no dropout, clipped SGD.
PUBLISHED = {
    "model.hidden": 5,
    "model.classifier": (7, 7),
    "model.activation": "none",
    "model.dropout": 0.0,
    "train.optimizer": "sgd",
    "train.learning_rate": 0.1,
}


def state_with(block, params):
    """A one-member state that holds the given weights."""
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), abstract_state(block))
    return zeros._replace(params=jax.tree.map(lambda leaf: leaf[None], params))


# The quickest model to compile, for tests of what surrounds the step.
BAG = {"model.name": "bag", "train.epochs": 2}
# InferSent, large enough for its members to take turns. Adam would magnify differences in rounding.
LARGE = {"model.hidden": 24, "train.optimizer": "sgd", "train.learning_rate": 0.3}
# For the slowest tests: an adversary, random premises, and a bias head with a gate.
HARDEST_METHODS = ("method1", "method2", "learned_mixin")
SWEEP = [{"seed": 1}, {"method.alpha": 0.1, "train.learning_rate": 0.05}, {"seed": 2, "method.beta": 0.3}]


def member_weights(workdir):
    """The last weights of each member that has a checkpoint, whichever block it is in."""
    weights = {}
    for block in RunFolder(workdir).blocks():
        stacked = checkpoints.read_latest(block.checkpoints, lambda checkpoint: _read_all(checkpoint, "weights"))
        weights |= {index: member(stacked, row) for row, index in enumerate(block.members) if stacked}
    return weights


def members_of(spec, overrides=None, sweep_flags=()):
    experiment = load_experiment(spec, overrides or {}, sweep_flags)
    return member_settings(experiment.config, experiment.sweep)
