"""What a user gets without asking."""

import json

import jax
import numpy as np
import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.audit.classifier import Predictions
from rnli_jax.config.files import load_experiment
from rnli_jax.data.batching import Batch, length_cue
from rnli_jax.data.inputs import load_inputs, load_labelled
from rnli_jax.data.labels import NOT_ENTAILED, THREE_WAY, TWO_WAY
from rnli_jax.experiment.fine_tuning import for_new_members, with_schedules
from rnli_jax.experiment.growth import grow
from rnli_jax.experiment.stored_data import UnreadData
from rnli_jax.main import main
from rnli_jax.methods.losses import accuracy, cross_entropy
from rnli_jax.probe.task import ProbeResult, ProbeTask
from rnli_jax.runs.record import Record
from tests.support import BAG, encoded, members_of, random_pairs, tiny_block, tiny_config, tiny_settings, write_pairs

pytestmark = pytest.mark.usefixtures("drawn")

STUDIES = (
    "compare",
    "transfer",
    "transfer_strong",
    "finetune",
    "cross_validation",
    "bias_similarity",
    "cross_benchmark",
)


def test_predict_export_probe_load_and_the_report_take_the_same_member(tmp_path, capsys, monkeypatch):
    run = str(tmp_path / "run")
    # Only the second has learnt the task itself, and the first is as good or better on the biased dev set.
    changes = {
        **BAG,
        "method.name": "baseline",
        "data.select": ("demo:unbiased_dev",),
        "data.max_train": 1800,
        "train.checkpoint_steps": 0,
        "train.log_steps": 100,
    }
    sweep = [{"train.epochs": 1}, {"data.train": "demo:unbiased_train", "data.dev": "demo:dev", "train.epochs": 6}]
    rows = rnli_jax.train(tiny_config(changes | {"model.classifier": (32,)}), run, sweep=sweep)["rows"]
    dev, select = ([row["accuracy"] for row in rows if role in row["roles"]] for role in ("dev", "select"))
    assert dev[0] >= dev[1]
    assert select[1] > select[0] + 10

    assert rnli_jax.load(run).member["data.train"] == "demo:unbiased_train"
    assert rnli_jax.load(run, select_on="demo:dev").member["data.train"] == "demo:train"
    for words in (["predict", "--premise", "a", "--hypothesis", "b"], ["export", "--to", str(tmp_path / "export")]):
        capsys.readouterr()
        assert main([*words, "--workdir", run]) == 0
        assert "using member 1" in capsys.readouterr().err
    fitted = ProbeResult(
        dict.fromkeys(("linear", "mlp"), guesses := Predictions(THREE_WAY, *[np.arange(600) % 3] * 3)), guesses
    )
    monkeypatch.setattr(ProbeTask, "probe", lambda *_: fitted)  # fitting is slow, and has no say in the pick
    assert main(["probe", "--workdir", run, "--pairs", "200", "--json"]) == 0
    assert [row["picked"] for row in json.loads(capsys.readouterr().out)["rows"]] == [False, True]
    assert "use member 1" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("preset", ["demo", "small"])
@pytest.mark.parametrize("study", STUDIES)
def test_a_study_has_three_seeds_a_setting_and_no_two_cells_of_method_1_that_adam_would_make_one(study, preset):
    members = members_of(f"{study}:{preset}")
    record = Record(members[0], members)
    assert min(map(len, record.by_setting(range(len(members))))) >= 3
    cells = {(each["method.alpha"], each["method.beta"]) for each in members if each["method.name"] == "method1"}
    assert len({round(alpha * beta, 6) for alpha, beta in cells}) == len(cells)


def test_the_paper_presets_keep_their_recipes_and_poe_is_milder_at_small():
    sizes = {"transfer": 108, "transfer_strong": 128, "finetune": 51, "cross_validation": 730, "compare": 65}
    assert {study: len(members_of(f"{study}:paper")) for study in sizes} == sizes
    assert [members_of(f"poe:{preset}")[0]["method.alpha"] for preset in ("small", "paper")] == [0.5, 1]


@pytest.mark.parametrize("study", ["transfer", "compare", "cross_benchmark", "bias_similarity"])
def test_a_study_keeps_its_targets_with_other_training_data(study):
    own, other = (members_of(f"{study}:small", flags)[0] for flags in ({}, {"data.train": "mine.csv"}))
    assert (other["data.test"], other["data.select"]) == (("auto", *own["data.test"]), own["data.select"])


def test_batches_are_shuffled_where_length_tells_the_label():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=3000)
    hypotheses = [np.zeros(random.integers(3, 9) + 2 * label, int) for label in labels]
    cued = encoded([[0] * random.integers(1, 30) for _ in labels], hypotheses, labels, np.zeros((1, 8)))
    automatic, shuffled = (tiny_block(cued, each).batcher.epoch_rows(0) for each in ({}, {"data.batching": "shuffled"}))
    assert all(map(np.array_equal, automatic, shuffled))
    assert tiny_block(cued, {"data.batching": "length"}).by_length
    assert tiny_block(random_pairs(3000)).by_length


def test_snlis_lengths_tell_little(reference_dir, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", str(reference_dir / "data"))
    snli = load_labelled("snli:dev")
    assert 0.02 < length_cue(snli.premises, snli.hypotheses, snli.labels) < 0.05


class Checkpoint:
    def __init__(self, featurizer, spec):
        self.architecture, self.hidden_size = self, int(spec)


@pytest.mark.parametrize("preset", ["demo", "small", "paper"])
@pytest.mark.parametrize(("width", "rate"), [("128", 3e-4), ("768", 2e-5)])
def test_a_pretrained_encoder_is_fine_tuned_under_every_preset_and_can_resume(preset, width, rate):
    wanted = Record.of(load_experiment(f"bert:{preset}", {"model.pretrained": width}, ["seed=0,1"]))
    started = with_schedules(wanted, Checkpoint)
    keys = ("optimizer", "schedule", "warmup", "epochs", "learning_rate")
    assert [started.config[f"train.{key}"] for key in keys] == [
        "bert_adam",
        "linear",
        0.1,
        3,
        2e-5 if preset == "paper" else rate,
    ]
    assert grow(started, wanted, UnreadData(), "the folder").record.members == started.members


def test_an_encoder_that_joins_a_sweep_gets_the_schedule_of_its_own_width():
    first = Record.of(load_experiment("bert", {"model.pretrained": "128"}))
    wanted = Record.of(load_experiment("bert", {}, ["model.pretrained=128,768", "seed=0,1"]))
    record = with_schedules(first, Checkpoint)
    for _ in range(2):
        record = for_new_members(grow(record, wanted, UnreadData(), "the folder"), Checkpoint).record
        assert record.members == with_schedules(wanted, Checkpoint).members


def test_random_weights_and_chosen_values_keep_their_schedule():
    assert with_schedules(demo := Record.of(load_experiment("bert", {})), Checkpoint) == demo
    changes = {"model.pretrained": "768", "train.epochs": "7", "train.learning_rate": "3e-3"}  # the last is the demo's
    wanted = Record.of(load_experiment("bert", changes, ["model.name=bert,bag"]))
    started = with_schedules(wanted, Checkpoint)
    found = [[each[f"train.{key}"] for key in ("learning_rate", "epochs", "optimizer")] for each in started.members]
    assert found == [[3e-3, 7, "bert_adam"], [3e-3, 7, "adam"]]
    assert grow(started, wanted, UnreadData(), "the folder").record.members == started.members


def own_pairs(path, labels, words=1):
    return write_pairs(path, [(f"{path.stem} {row}", "a " * words, labels[row % len(labels)]) for row in range(100)])


def test_one_class_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"Every training pair of .* is neutral"):
        load_inputs(tiny_settings({"data.train": own_pairs(tmp_path / "a.jsonl", ["neutral"])}))


def test_a_lacking_class_and_cut_sentences_are_in_the_results_and_the_report_under_short_names(tmp_path):
    (tmp_path / "x").mkdir()
    train, test = own_pairs(tmp_path / "a.jsonl", THREE_WAY[::2], 5), own_pairs(tmp_path / "x/b.jsonl", THREE_WAY, 9)
    changes = {**BAG, "data.train": train, "data.dev": "demo:dev", "data.test": (test,), "model.max_length": 4}
    _, row = rnli_jax.train(tiny_config(changes), tmp_path / "run")["rows"]
    assert (row["cut"], row["cut_in_training"]) == (100, 100)
    page = (tmp_path / "run/report.html").read_text()
    assert "b has neutral, which no training pair has." in page
    assert "1,200 of demo:dev, 100 of b and 100 of the training set." in page
    for path in [tmp_path / "run/report.html", *(tmp_path / "run/report").iterdir()]:
        assert tmp_path.name not in path.read_text() + path.name


def test_a_join_with_a_two_way_set_trains_a_three_way_model(tmp_path):
    two, three = own_pairs(tmp_path / "two.jsonl", TWO_WAY), own_pairs(tmp_path / "three.jsonl", THREE_WAY)
    assert load_inputs(tiny_settings({"data.train": two})).classes == TWO_WAY
    rnli_jax.train(tiny_config({**BAG, "data.train": f"{three}+{two}", "method.name": "focal"}), tmp_path / "run")
    assert rnli_jax.load(tmp_path / "run").labels == THREE_WAY


def test_a_two_way_label_trains_the_sum_of_the_other_two_classes():
    chances = np.array([[0.2, 0.5, 0.3], [0.3, 0.1, 0.6], [0.7, 0.2, 0.1]], np.float32)
    batch = Batch(None, None, np.array([NOT_ENTAILED, 1, NOT_ENTAILED]), np.ones(3, bool))
    loss, gradient = jax.value_and_grad(cross_entropy)(np.log(chances), batch)
    assert loss == pytest.approx(-np.log([0.8, 0.1, 0.3]).mean())
    assert 3 * gradient[0] == pytest.approx(np.array([0.2, 0.5 - 0.5 / 0.8, 0.3 - 0.3 / 0.8]), abs=1e-6)
    assert accuracy(chances, batch).total == 100
