"""A researcher's own method, model and bias model, from a file, a module or an installed entry point."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rnli_jax
from rnli_jax.config import components, plugins
from rnli_jax.config.files import load_experiment
from rnli_jax.launch.request import config_text
from rnli_jax.launch.tpu.bundle import Bundle
from rnli_jax.main import main
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Record
from tests.support import BAG, ROOT, assert_trees_close, member_weights, members_of, metrics, tiny_flags

SMOOTHING = (ROOT / "examples/label_smoothing.py").read_text()
CNN = (ROOT / "examples/cnn_encoder.py").read_text()
OVERLAP = """
import jax.numpy as jnp
from rnli_jax import BiasModel, Key, register

@register("overlap_share")
class Overlap(BiasModel):
    keys = {"method.sharpness": Key(1.0, traced=True)}

    def features(self, batch, hypothesis_vector):
        premise, hypothesis = batch.premise, batch.hypothesis
        shared = ((hypothesis.ids[:, :, None] == premise.ids[:, None]) & premise.mask[:, None]).any(-1)
        share = (shared & hypothesis.mask).sum(-1, keepdims=True) / jnp.maximum(hypothesis.lengths[:, None], 1)
        return self.config.sharpness * share
"""
NEGATION = """
from rnli_jax import FixedBiasModel, Key, register

@register("one_word")
class OneWord(FixedBiasModel):
    keys = {"method.word": Key("apparently")}

    def fit(self, train):
        return [[0, 0, 9 if self.config.word in each else -9] for each in train.hypotheses]
"""
TINY = {**BAG, "method.name": "label_smoothing", "method.alpha": None, "method.beta": None}


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch, tmp_path):
    components.registered("model", "method", "study")
    monkeypatch.setattr(components, "_REGISTRY", dict(components._REGISTRY))
    monkeypatch.chdir(tmp_path)


def forget_plugins():
    for key in [key for key, each in components._REGISTRY.items() if each.plugin]:
        del components._REGISTRY[key]


def write(text, name="mine.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def flags(changes=TINY, plugin="mine.py"):
    return [word for word in tiny_flags("run", changes) if not word.endswith("=None")] + ["--plugin", plugin]


def rnli(*words, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, "-X", "importtime", "-m", "rnli_jax.main", *words]
    return subprocess.run(command, env=environment, text=True, capture_output=True, check=False)


@pytest.mark.parametrize("source", [SMOOTHING, CNN])
def test_the_examples_are_short_and_import_only_public_names(source):
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    ours = {(node.module, name.name) for node in imports for name in node.names if node.module.startswith("rnli")}
    public = {(module.__name__, name) for module in (rnli_jax, rnli_jax.config) for name in module.__all__}
    assert ours
    assert ours <= public
    assert len(source.splitlines()) < 60


def test_the_manual_explains_every_public_name():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert [name for name in rnli_jax.__all__ if getattr(rnli_jax, name) and name not in manual] == []


def test_a_loss_is_swept_in_one_block_reported_without_its_code_and_refused_once_edited(capsys, drawn):
    words = [*flags(plugin=write(SMOOTHING)), "--sweep", "method.smoothing=0,0.9"]
    assert main(words) == 0
    assert [block.members for block in RunFolder("run").blocks()] == [[0, 1]]
    plain, smoothed = (row["loss"] for row in metrics("run", "train")[-2:])
    assert plain < 1.0 < smoothed

    forget_plugins()
    evaluate = ["evaluate", "--workdir", "run", "--data", "demo:dev"]
    assert main(evaluate) == 2
    assert "uses the method label_smoothing, from the plug-in mine.py. Add --plugin" in capsys.readouterr().err
    assert main(["report", "--workdir", "run"]) == 0
    assert "Label smoothing (smoothing 0.9)" in Path("run/report.html").read_text()
    assert not components.plugin_files()

    Path("mine.py").write_bytes(b"\xef\xbb\xbf" + SMOOTHING.replace("\n", "\r\n").encode())  # as Windows saves it
    assert main([*evaluate, "--plugin", "mine.py"]) == main(words) == 0
    assert "edited" not in (notes := capsys.readouterr().err)
    assert "nothing to train" in notes

    write(SMOOTHING.replace("(1 - smoothing)", "1"))
    assert main(words) == 2
    assert "the plug-in mine.py has been edited" in capsys.readouterr().err
    assert main([*evaluate, "--plugin", "mine.py"]) == 0
    assert "warning: The plug-in mine.py has been edited" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("import jax\n", "import jaks\n", "import jaks", "No module named 'jaks'"),
        ("def loss(self,", "def loss(self,,", "def loss", "SyntaxError"),
        ("def loss(", "def los(", "@register", "must define loss"),
        ('@register("label_smoothing")', "@register", "@register", "register takes a name"),
        ('@register("label_smoothing")', '@register("poe")', "@register", "rnli_jax already has a method called poe"),
        ('{"method.smoothing"', '{"smoothing"', "@register", "such as method.my_key"),
        ('{"method.smoothing": Key(0.1,', '{"method.adversaries": Key(0.1,', "@register", "already an untraced key"),
        ("Key(0.1,", "Key(1.5,", "Key(1.5", "must be below 1"),
        ("config.smoothing", "config.smothing", "smothing", "reads method.smothing, which is not among its keys"),
        ("(1 - smoothing)", "(1 if smoothing else 0)", "1 if smoothing", "TracerBoolConversionError"),
        (".mean(axis=-1), batch", ", batch", "towards_uniform =", "one value for each row"),
        ('loss, {"accuracy": accuracy(logits, batch)}', "loss", "@register", "the loss and a dict of metrics"),
        ("return loss,", "return logits,", "@register", "must be a scalar"),
        ('{"accuracy":', '{"step":', "@register", "The metric step needs a name of its own"),
        ("    def loss", "    def predict(self, *_):\n        1 / 0\n\n    def loss", "1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_mistake_is_named_by_its_line_before_a_run_is_started(old, new, line, message, capsys):
    lines = Path(write(SMOOTHING.replace(old, new))).read_text().splitlines()
    number = next(number for number, text in enumerate(lines, 1) if line in text)
    assert main(flags()) == 2
    error = capsys.readouterr().err.partition("error: ")[2]
    assert error.startswith(f"{Path('mine.py').absolute()}, line {number}: ")
    assert message in error
    assert not Path("run/run.json").exists()


@pytest.mark.parametrize("spec", ["absent.py", "absent", "absent.part", "no/such file"])
def test_a_plug_in_that_is_not_there_is_named(spec, capsys):
    assert main(flags(plugin=spec)) == 2
    assert f"--plugin {spec} is neither a file nor a module" in capsys.readouterr().err


def test_two_files_cannot_share_a_name_but_can_share_a_key():
    plugins.load(write(SMOOTHING))
    with pytest.raises(rnli_jax.UserError, match=r"mine\.py already has a method"):
        plugins.load(write(SMOOTHING.replace("0.1", "0.2"), "other.py"))
    plugins.load(write(SMOOTHING.replace("0.1, at_least=0, below=1", "2.0").replace('"label_', '"more_'), "other.py"))
    members = members_of("baseline", {}, ["method.name=label_smoothing,more_smoothing"])
    assert [each["method.smoothing"] for each in members] == [0.1, 2]
    assert members_of("other.py", {"method.smoothing": "3"})
    with pytest.raises(rnli_jax.UserError, match=r"For label_smoothing, method\.smoothing cannot be 3"):
        members_of("mine.py", {"method.smoothing": "3"})


def test_a_plug_in_that_is_not_used_leaves_a_run_as_it_is(capsys):
    before = load_experiment("method1", {})
    plugins.load(write(SMOOTHING))
    assert load_experiment("method1", {}) == before
    load_experiment("method1", {"method.smoothing": "0.3"})
    assert "method.smoothing has no effect on method1" in capsys.readouterr().err


def test_a_study_sweeps_each_key_for_just_the_methods_that_read_it():
    plugins.load(write(SMOOTHING.replace("keys = {", 'keys = {"method.alpha": Key(1.0, traced=True), ')))
    sweep = 'def get_sweep(_):\n    return [{"method.name": "baseline"}, {"method.name": "label_smoothing"}]'
    config = write(f"from rnli_jax.config import defaults as get_config\n{sweep}", "study.py")
    members = members_of(config, {}, ["method.alpha=2,3", "method.smoothing=0,0.5"])
    found = [(each["method.alpha"], each["method.smoothing"]) for each in members]
    assert found == [(0, 0.1), (2, 0), (2, 0.5), (3, 0), (3, 0.5)]


def test_method_2_refuses_a_model_that_does_not_say_that_it_encodes_apart():
    plugins.load(write(CNN.replace("pooled = True", "encodes_apart = False")))
    with pytest.raises(rnli_jax.UserError, match="method2 has no meaning for cnn"):
        members_of("method2", {"model.name": "cnn"})


def _checksum():
    plugins.load("mine.py")
    sys.modules.pop("my_helper", None)
    return components.find("method", "label_smoothing").plugin.checksum


def test_the_checksum_covers_the_modules_beside_it_but_not_the_config():
    write("def half(x):\n    return x / 2", "my_helper.py")
    source = SMOOTHING.replace("import jax\n", "import jax\nfrom my_helper import half\n")
    write(source)
    first = _checksum()
    write(source + "\n\ndef get_sweep(preset):\n    return [{'seed': 1}]\n")
    assert _checksum() == first
    write("def half(x):\n    return x / 3.0", "my_helper.py")
    assert _checksum() != first


@pytest.mark.parametrize(
    "use", ["from my_helper import SCALE\n{}", "{}\nimport my_helper", "{}\ndef f():\n import my_helper"]
)
def test_it_covers_any_form_of_import(use):
    write(use.format(SMOOTHING))
    checksums = set()
    for text in ("SCALE = 1", "SCALE = -1"):
        write(text, "my_helper.py")
        checksums.add(_checksum())
    assert len(checksums) == 2


def test_it_covers_code_that_has_no_file_and_leaves_out_a_script_s_main_block():
    def checksum(source, name):
        forget_plugins()
        exec(compile(source, name, "exec"), {"__name__": "script"})
        return components.find("method", "label_smoothing").plugin.checksum

    assert checksum(SMOOTHING, "<string>") != checksum(SMOOTHING.replace("1 - ", "2 - "), "<string>")
    scripts = (f"{SMOOTHING}\nif __name__ == '__main__':\n    epochs = {epochs}" for epochs in (1, 20))
    assert len({checksum(source, write(source)) for source in scripts}) == 1


MILD = """
from rnli_jax import EnsembleMethod, Key, register

@register("mild")
class Mild(EnsembleMethod):
    keys = {"method.alpha": Key(0.25, traced=True)}
    main_loss = None
"""


def test_a_method_joins_the_comparison_with_its_own_default_and_not_an_inherited_one():
    plugins.load(write(MILD))
    members = members_of("compare:small", {}, ["method.name=baseline,mild"])
    assert sorted((each["method.alpha"], each["method.beta"]) for each in members) == [(0, 0)] * 3 + [(0.25, 1)] * 3


def test_a_method_that_joins_a_grid_is_not_repeated_for_strengths_that_it_does_not_read():
    plugins.load(write(SMOOTHING))
    members = members_of("cross_validation", {"method.name": "label_smoothing"})
    assert len(members) == 2 * 3  # folds and seeds


def test_a_launcher_s_jobs_need_none_of_its_files():
    write("def half(x):\n    return x / 2", "my_helper.py")
    write(SMOOTHING.replace("import jax\n", "import jax\nimport my_helper\n"))
    record = Record.of(load_experiment("mine.py", {}, ["method.smoothing=0,0.5"]))
    text = Bundle.of(record, "gs://bucket/run").contents["config.py"].decode()
    assert text == config_text(record, record.config, record.sweep)
    forget_plugins()
    for name in ("mine.py", "my_helper.py"):
        Path(name).unlink()
    sys.modules.pop("my_helper")
    assert Record.of(load_experiment(write(text, "job/config.py"), {})) == record
    sys.modules.pop("my_helper")


def test_a_package_is_imported_by_name_but_cannot_go_to_a_tpu():
    write("", "my_package/__init__.py")
    write(SMOOTHING, "my_package/losses.py")
    plugins.load("my_package.losses")
    record = Record.of(load_experiment("baseline", {"method.name": "label_smoothing"}))
    assert "PLUGINS = ['my_package.losses']" in config_text(record, record.config, record.sweep)
    with pytest.raises(rnli_jax.UserError, match="Give the plug-in as a file"):
        Bundle.of(record, "gs://bucket/run")


@pytest.mark.slow
def test_an_installed_plug_in_needs_no_flag_and_a_broken_one_stops_nothing():
    write(SMOOTHING, "site/smooth.py")
    write("\n1 / 0", "site/broken.py")
    write("Name: smooth\nVersion: 1\n", "site/smooth-1.dist-info/METADATA")
    write("[rnli_jax.plugins]\nsmooth = smooth\nbad = broken\n", "site/smooth-1.dist-info/entry_points.txt")
    done = rnli(*flags()[:-2], PYTHONPATH=f"{ROOT}:{Path('site').absolute()}")
    assert done.returncode == 0, done.stderr
    assert "broken.py, line 2: ZeroDivisionError" in done.stderr
    assert "from the plug-in smooth." in rnli("predict", "--workdir=run", "--data=demo:dev").stderr
    report = rnli("report", "--workdir=run")
    assert (report.returncode, "| jax" in report.stderr.replace("  ", "")) == (0, False)


TRACED_CNN = CNN.replace("keys = {", 'keys = {"model.scale": Key(1.0, traced=True), ').replace(
    "premise * hypothesis]", "self.config.scale * premise * hypothesis]"
)


@pytest.mark.slow
def test_a_model_and_a_bias_model_trace_their_keys_through_every_verb(capsys, drawn):
    write(TRACED_CNN + OVERLAP)
    changes = {"model.name": "cnn", "method.name": "poe", "method.bias": "overlap_share", "train.epochs": 1}
    changes |= {"train.optimizer": "sgd"}  # Adam would magnify differences in rounding
    sweep = ["--sweep", "model.scale=1,30", "--sweep", "method.sharpness=1,9"]
    assert main([*flags(changes), *sweep]) == 0
    assert main([*flags(changes | {"train.epochs": 2}), *sweep]) == 0
    assert "resuming from step 10" in capsys.readouterr().err
    assert len(RunFolder("run").blocks()) == 1
    alone = flags(changes | {"train.epochs": 2, "model.scale": 30, "method.sharpness": 9})
    assert main([word.replace("run", "alone") if word == "run" else word for word in alone]) == 0
    assert_trees_close(member_weights("run")[3], member_weights("alone")[0], 2e-4)  # a scale of 30 magnifies rounding

    own = ["--workdir", "run", "--plugin", "mine.py", "--member", "model.scale=30,method.sharpness=9"]
    assert main(["export", *own, "--to", "export"]) == main(["probe", *own, "--pairs", "200"]) == 0
    found = [rnli_jax.load(name).predict(["a man sits"], ["a man stands"])[0] for name in ("export", "alone")]
    np.testing.assert_allclose(*([*each["probabilities"].values()] for each in found), atol=1e-3)
    planned = rnli("plan", "--config", "mine.py", "--sweep", "model.scale=1,2", "--json")
    assert planned.returncode == 0, planned.stderr
    assert json.loads(planned.stdout)


def _declared(source):
    plugins.load(write(source))
    (component,) = (each for each in components.registered() if each.plugin)
    return component.value


@pytest.mark.slow
@pytest.mark.parametrize("source", [SMOOTHING, TRACED_CNN, OVERLAP], ids=["method", "model", "bias model"])
def test_sound_components_pass_the_checks(source):
    assert rnli_jax.check_component(_declared(source)) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "old", "new", "message"),
    [
        (SMOOTHING, "batch_mean(-jax.nn.log_softmax(logits).mean(axis=-1), batch)", "-logits.std()", "rows of padding"),
        (SMOOTHING, "self.config.smoothing", "0.1", "method.smoothing changes no loss"),
        (SMOOTHING, "return loss,", "return -jax.lax.stop_gradient(2 * -loss) - loss,", "Its loss went from"),
        (CNN, "jnp.where(mask, states, 0).max", "states.max", "depends on the other pairs"),
        (
            CNN,
            "self.classifier =",
            "self.idle = self.param('idle', lambda _: 1.0 * jnp.ones(2)); self.classifier =",
            "idle",
        ),
    ],
    ids=["padded rows", "unread key", "ascent", "unmasked", "dead weight"],
)
def test_faulty_components_fail_them(source, old, new, message):
    with pytest.raises(AssertionError, match=message):
        rnli_jax.check_component(_declared(source.replace(old, new)))


@pytest.mark.slow
@pytest.mark.parametrize("name", [each.name for each in components.registered("method")])
def test_the_shipped_methods_pass_them(name):
    assert rnli_jax.check_component(components.find("method", name).value, BAG | {"train.epochs": 200}) is None


def test_a_fixed_bias_model_of_one_s_own_is_fitted_and_its_mistakes_are_located(capsys):
    flags = tiny_flags("run", {**BAG, "method.name": "poe", "method.bias": "one_word"})
    assert main([*flags, "--plugin", write(NEGATION.replace("train.hypotheses", "train.claims"))]) == 2
    assert "mine.py, line 9" in capsys.readouterr().err
    shutil.rmtree("run")
    assert main([*flags, "--plugin", write(NEGATION)]) == 0
    assert 55 < metrics("run", "train")[-1]["bias_accuracy"] < 80  # it knows one label of three, and guesses another
