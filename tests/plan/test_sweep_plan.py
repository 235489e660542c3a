"""A plan is for the members, and the pairs, that training would have."""

import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.config.files import load_experiment
from rnli_jax.data.inputs import load_inputs
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.plan.corpora import training_corpus
from rnli_jax.plan.stand_ins import stand_in
from rnli_jax.plan.sweep_plan import plan_sweep
from tests.support import BAG, other_pair, tiny_config, tiny_settings, write_pairs


def test_a_study_is_planned_without_the_corpora_of_unknown_size_and_says_so():
    experiment = load_experiment("bias_similarity:small", {"data.max_train": "500"})
    planned = plan_sweep(experiment.config, experiment.sweep)
    assert len(planned.members) == 24
    assert "fnplus:train and spr:train are not known here, so the plan leaves out 6 members" in planned.assumptions[0]
    with pytest.raises(UserError, match="knows only the sizes of"):
        plan_sweep({**experiment.config, "data.skip_absent": False}, experiment.sweep)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ([{"data.test": ("snlii:test",)}], "Did you mean snli"),
        ([{"data.dev": "sick:devv"}], "no split called devv"),
        ([{"data.train": "sick:train", "data.held_out": 5000}], "leaves none of sick:train's 4,439 pairs"),
        ([{"data.train": "qqp+snli"}], "different labels, so they cannot be joined"),
        ([{}, {"train.init_from": "#0", "model.hidden": 7}], "model.hidden is 6 there and 7 here"),
    ],
)
def test_what_training_refuses_is_refused(sweep, message):
    with pytest.raises(UserError, match=message):
        plan_sweep(tiny_settings(), sweep)


@pytest.mark.parametrize(
    ("train", "pairs", "classes"),
    [
        ("fever", 242_911, THREE_WAY),
        ("qqp", 363_846, ("duplicate", "not_duplicate")),
        ("anli:train_r1", 16_946, THREE_WAY),
    ],
)
def test_the_benchmark_s_corpora_are_planned_without_their_data(train, pairs, classes):
    corpus = training_corpus(tiny_settings({"data.train": train, "data.max_train": 0, "data.held_out": 1000}))
    assert (len(corpus.premises), corpus.classes) == (pairs - 1000, classes)


def test_a_dev_set_that_is_tested_on_is_replaced_by_held_out_pairs():
    here = tiny_settings({"data.max_train": 0, "data.test": ("demo:dev",)})
    assert len(stand_in(here).train) == len(load_inputs(here).train) < 6000
    assert len(stand_in({**here, "data.train": "sick:train", "data.test": ("sick:dev",)}).train) == 4439 - 444


@pytest.mark.slow
def test_a_warm_start_counts_the_words_that_it_inherits(tmp_path):
    rows = [(f"new{row}", "word", ("entailment", "neutral", "contradiction")[row % 3]) for row in range(30)]
    path, config = write_pairs(tmp_path / "own.jsonl", rows), {**BAG, "train.max_steps": 1, "data.test": ()}
    child = {"data.train": path, "data.dev": other_pair(tmp_path), "train.init_from": str(tmp_path / "source")}
    assert "was not read" in plan_sweep(tiny_settings(config), [child]).assumptions[0]

    rnli_jax.train(tiny_config(config), tmp_path / "source")
    rnli_jax.train(tiny_config({**config, **child}), tmp_path / "child")
    trained = len(StoredRun(tmp_path / "child").featurizer(0).trained_words)
    for sweep in ([child], [{}, {**child, "train.init_from": "#0"}]):
        planned = plan_sweep(tiny_settings(config), sweep)
        (inherited,) = planned.inherited.values()
        assert stand_in(planned.members[-1], inherited).train.trained_words == trained > 31
        assert not planned.assumptions
