import re

import pytest

from rnli_jax import UserError
from rnli_jax.config import defaults, grid
from rnli_jax.config.components import PRESETS, all_keys
from rnli_jax.config.config_dict import as_settings
from rnli_jax.config.files import load_experiment, shipped_configs
from rnli_jax.config.keys import check_together
from tests.support import ROOT


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", ["baseline", "hypothesis_only", "method1", "method2"])
def test_shipped_configs_load_by_name_and_by_path(name, preset):
    experiment = load_experiment(f"{name}:{preset}", {})
    assert (experiment.name, experiment.config["method.name"], experiment.sweep) == (
        f"{name}-{preset}",
        name,
        [{}],
    )
    assert load_experiment(f"{shipped_configs()[name]}:{preset}", {}) == experiment
    check_together(experiment.config)


def test_paper_preset_is_as_published():
    config = defaults("paper")
    assert (config.model.hidden, config.model.classifier, config.model.activation) == (
        2048,
        [512, 512],
        "none",
    )
    train = config.train
    assert (train.optimizer, train.learning_rate, train.batch_size, train.clip_norm) == ("sgd", 0.1, 64, 5)
    assert (train.epoch_decay, train.plateau_divisor, train.min_learning_rate, train.epochs) == (
        0.99,
        5,
        1e-5,
        20,
    )
    assert (config.method.sampling, config.model.twin_start) == ("batch", False)


def test_config_is_locked_and_typed():
    config = defaults()
    with pytest.raises(AttributeError, match="epochs"):
        config.train.epoch = 3
    with pytest.raises(TypeError):
        config.train.epochs = "3"


def test_the_manual_lists_every_key_and_each_can_be_overridden():
    documented = re.findall(r"^\| `([a-z_.]+)` \|", (ROOT / "docs/config.md").read_text().split("## Keys")[1], re.M)
    assert sorted(documented) == sorted(all_keys().keys() - {"preset"})
    small = as_settings(defaults("small"))
    texts = {key: ",".join(map(str, value)) if isinstance(value, tuple) else str(value) for key, value in small.items()}
    del texts["preset"]
    assert as_settings(load_experiment("method1", texts).config) == small | {"preset": "demo"}


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("train.epoch", "3", "Did you mean train.epochs"),
        ("preset", "small", "Write --config FILE:small"),
        ("train.epochs", "0", "train.epochs cannot be 0"),
        ("train.epochs", "2.5", "train.epochs must be a whole number"),
        ("train.learning_rate", "nan", "cannot be nan"),
        ("train.learning_rate", "inf", "cannot be inf"),
        ("method.alpha", "-1", "at least 0"),
        ("model.dropout", "1", "below 1"),
        ("model.classifier", "8,0", "model.classifier cannot be 0"),
        ("model.twin_start", "maybe", "true or false"),
        ("method.name", "method3", "Did you mean method"),
        ("model.pooling", "sum", "max, mean"),
        ("seed", str(2**32), "at most"),
        ("data.train", "", "must not be empty"),
    ],
)
def test_bad_overrides_name_the_cause(key, text, message):
    with pytest.raises(UserError, match=message):
        load_experiment("method1", {key: text})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "must define get_config"),
        ("def get_config(preset:", "line 1: SyntaxError"),
        ("def get_config(preset):\n    return {}", "has no preset"),
        ("def get_config(preset):\n    return None", "Expected a mapping"),
        (
            "from rnli_jax.config import *\ndef get_config(p):\n    defaults(p).train.epoch = 1",
            "line 3: .*epoch",
        ),
        (
            "from rnli_jax.config import defaults as get_config\nget_sweep = lambda _: [{'sed': 1}]",
            "Did you mean seed",
        ),
        ("from rnli_jax.config import defaults as get_config\nget_sweep = lambda _: []", "no members"),
    ],
)
def test_a_broken_config_file_is_named(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(UserError, match=f"mine.py.*{message}"):
        load_experiment(str(tmp_path / "mine.py"), {})


@pytest.fixture
def own_file(tmp_path):
    (tmp_path / "own.py").write_text(
        "from rnli_jax.config import defaults, grid\n"
        "def get_config(preset):\n"
        "    config = defaults(preset)\n"
        "    config.data.dev, config.data.select, config.data.test = 'a', ['b'], ['c']\n"
        "    return config\n"
        "def get_sweep(preset):\n"
        "    return grid({'method.alpha': [0.1, 0.2], 'seed': [0, 1]})\n"
    )
    return str(tmp_path / "own.py")


def test_the_command_line_takes_over_keys_that_the_file_sweeps(own_file):
    assert len(load_experiment(own_file, {}).sweep) == 4
    assert load_experiment(own_file, {"seed": "5"}).sweep == [{"method.alpha": 0.1}, {"method.alpha": 0.2}]
    assert load_experiment(own_file, {"seed": "5"}, ["method.alpha=1"]).sweep == [{"method.alpha": 1.0}]
    with pytest.raises(UserError, match="both set and swept"):
        load_experiment(own_file, {"seed": "5"}, ["seed=1,2"])


def test_another_training_set_drops_the_file_s_evaluation_sets(own_file):
    data = load_experiment(own_file, {"data.train": "mine.jsonl", "data.test": "x,y"}).config
    assert (data["data.dev"], data["data.select"], data["data.test"]) == ("auto", (), ("x", "y"))


def test_a_huge_sweep_is_refused_before_it_is_built():
    with pytest.raises(UserError, match="100,000"):
        grid({"seed": range(10**6), "data.seed": range(10**6)})


def test_away_from_a_clone_its_path_names_the_shipped_config(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert load_experiment("configs/method1.py:small", {}) == load_experiment("method1:small", {})
    assert "the shipped method1 is used" in capsys.readouterr().err
    with pytest.raises(UserError, match="Did you mean method1"):
        load_experiment("mine/method1.py", {})

    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/method1.py").write_text(shipped_configs()["method2"].read_text())
    assert load_experiment("configs/method1.py", {}).config["method.name"] == "method2"
