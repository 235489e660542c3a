"""What the command line makes of the shipped studies."""

import collections

import pytest

from rnli_jax import UserError
from rnli_jax.config.files import load_experiment
from rnli_jax.config.sweeps import member_settings
from tests.support import members_of


def test_other_data_does_not_get_the_settings_that_suit_only_the_demo(capsys):
    def chosen(overrides):
        (settings,) = members_of("method1", overrides)
        return settings["method.alpha"], settings["method.beta"], settings["train.keep"]

    assert chosen({"data.train": "demo:unbiased_train"}) == chosen({}) == (5, 1, "last")
    assert chosen({"data.train": "mine.csv", "method.beta": "2"}) == (0.4, 2, "best")
    assert "method.alpha=0.4, train.keep=best" in capsys.readouterr().err


def test_a_model_named_on_the_command_line_brings_its_own_sizes_and_schedule():
    (esim,) = members_of("method1:paper", {"model.name": "esim", "train.batch_size": "8"})
    assert esim == members_of("esim:paper")[0] | {
        "train.batch_size": 8,
        "method.name": "method1",
        "method.alpha": 0.2,
        "method.beta": 0.1,
    }
    experiment = load_experiment("cross_benchmark:paper", {}, ["model.name=hbmp,bert"])
    whole = [each for each in members_of("cross_benchmark:paper") if each["model.name"] in ("hbmp", "bert")]
    swept = member_settings(experiment.config, experiment.sweep)
    assert sorted(map(str, swept)) == sorted(map(str, whole))


def _values(members, *keys):
    return [tuple(each[key] for key in keys) for each in members]


def test_another_training_set_replaces_only_the_one_that_is_pre_trained_on():
    members = members_of("finetune:small", {"data.train": "mine.csv"})
    assert len(members) == 81
    assert set(_values(members, "data.train", "data.test")) == {
        ("mine.csv", ("auto",)),
        ("sick:train", ("auto",)),
        ("mnli:train", ("mnli:dev_matched",)),
    }


@pytest.mark.parametrize("folds", [2, 5])
def test_the_folds_that_are_run_follow_their_number(folds):
    members = members_of("cross_validation:small", {"data.folds": str(folds)})
    assert sorted(_values(members, "data.fold")) == [(fold,) for fold in range(folds) for _ in range(27)]


def test_sweeping_a_strength_does_not_repeat_a_study_s_baselines():
    members = members_of("transfer:small", {}, ["method.alpha=0.1,0.3,0.5"])
    assert [each["seed"] for each in members if each["method.name"] == "baseline"] == list(range(12))
    assert len(members) == 3 * (4 + 2 * 3 * 2)


def test_a_study_of_bert_goes_on_without_method_2_and_what_starts_from_it(capsys):
    members = members_of("finetune:small", {"model.name": "bert"})
    assert "21 members are left out" in capsys.readouterr().err
    assert {each["train.init_from"] for each in members} == {"", *(f"#{index}" for index in range(6))}
    with pytest.raises(UserError, match="cannot serve both"):
        members_of("cross_benchmark:small", {"model.pretrained": "mine"})


@pytest.mark.parametrize(
    ("spec", "fixed", "sweeps", "expected"),
    [
        ("baseline", {"method.name": "poe"}, [], [(1, 1)]),
        ("method1", {"method.name": "focal", "method.beta": "3"}, [], [(2, 3)]),
        ("method1", {}, ["method.name=baseline,method1,poe"], [(0, 0), (5, 1), (1, 1)]),
        ("method1", {}, ["method.name=poe", "method.alpha=0.5"], [(0.5, 1)]),
        ("method1", {"data.train": "sick:train"}, ["method.name=method1,method2"], [(0.4, 0.4), (0.1, 0.2)]),
        ("baseline", {"data.train": "sick:train", "method.name": "method1"}, [], [(0.4, 0.4)]),
    ],
)
def test_a_method_named_on_the_command_line_brings_its_strengths(spec, fixed, sweeps, expected):
    assert [(each["method.alpha"], each["method.beta"]) for each in members_of(spec, fixed, sweeps)] == expected


def _counts(*flags, **fixed):
    return collections.Counter(each["method.name"] for each in members_of("compare:small", fixed, flags))


def test_naming_methods_picks_their_members_of_the_files_sweep():
    assert _counts("method.name=baseline,hypothesis_only,poe") == {"baseline": 3, "hypothesis_only": 3, "poe": 6}
    members = members_of("compare:small", {"method.name": "poe"})
    assert {(each["method.name"], each["method.alpha"]) for each in members} == {("poe", 1), ("poe", 0.5)}


def test_a_method_that_the_file_lacks_takes_over_every_member_once():
    cells = _values(members_of("transfer:paper", {"method.name": "poe"}), "method.alpha", "method.beta", "seed")
    assert len(cells) == len(set(cells)) == 36 + 35  # the grid, and the baseline's other seeds


def test_a_swept_key_repeats_only_the_methods_that_read_it():
    assert _counts("method.entropy=0,0.1,0.2") == {**_counts(), "learned_mixin": 9}
    assert _counts("method.alpha=0.1,0.2,0.3")["hypothesis_only"] == 3


@pytest.mark.parametrize("study", ["compare", "transfer", "finetune", "cross_validation"])
def test_on_other_data_a_demo_sweeps_the_strengths_of_small(study):
    demo, small = (members_of(f"{study}:{preset}", {"data.train": "mine.csv"}) for preset in ("demo", "small"))
    keys = ("method.name", "method.alpha", "method.beta")
    assert set(_values(demo, *keys)) == set(_values(small, *keys))


def _file(folder, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    header = "import copy\nfrom rnli_jax.config import *\ndef get_config(preset):\n"
    (folder / "mine.py").write_text(f"{header}{body}    return config")
    return f"{folder / 'mine.py'}:paper"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pass", (4e-4, (300,))),
        ("config.train.learning_rate = 0.1", (0.1, (300,))),  # which is InferSent's default
        ("config.train['learning_rate'] = 0.1; config = copy.deepcopy(config)", (0.1, (300,))),
        ("config.train.update(learning_rate=0.1); config = with_targets(config)", (0.1, (300,))),
        ("config.model.classifier.append(7)", (4e-4, (512, 512, 7))),
        ("config.train.learning_rate = 0.2; config = config.to_dict()", (0.2, (300,))),
        ("config = config.copy_and_resolve_references()", (4e-4, (300,))),
    ],
)
def test_what_a_file_sets_outranks_the_model_and_flags_outrank_the_file(tmp_path, line, expected):
    spec = _file(tmp_path, "config = defaults(preset)", line)
    assert _values(members_of(spec, {"model.name": "esim"}), "train.learning_rate", "model.classifier") == [expected]
    assert members_of(spec, {"model.name": "esim", "train.learning_rate": "9"})[0]["train.learning_rate"] == 9


def test_a_model_and_a_method_bring_their_values_wherever_they_are_named(tmp_path):
    expected = members_of("esim:paper", {"method.name": "method2"})
    assigned = "config.model.name, config.method.name = 'esim', 'method2'"
    assert members_of(_file(tmp_path, "config = defaults(preset, 'bert', 'poe')", assigned)) == expected
    spec = _file(tmp_path, "config = defaults(preset)")
    with (tmp_path / "mine.py").open("a") as file:
        file.write("\nget_sweep = lambda preset: [{**recipe('bert', preset), 'method.name': 'method2'}]")
    assert members_of(spec, {"model.name": "esim"}) == expected
