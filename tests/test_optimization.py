"""Warm-up, the plateau settings and BERT's Adam, judged by what they do to the weights."""

import re

import jax
import numpy as np
import pytest

import rnli_jax
from rnli_jax.training.optimizer import bert_adam
from tests.support import metrics, tiny_config, write_pairs

RATE = 0.01
# Plain gradient descent: each epoch is one step on the whole training set, so the loss depends only on the weights.
FULL_BATCH = {
    "model.name": "bag",
    "model.dropout": 0.0,
    "method.name": "baseline",
    "data.max_train": 64,
    "data.test": (),
    "train.batch_size": 64,
    "train.optimizer": "sgd",
    "train.clip_norm": 0.0,
    "train.learning_rate": RATE,
    "train.min_learning_rate": 0.0,
    "train.schedule": "constant",
    "train.log_steps": 1,
    "train.checkpoint_steps": 0,
    "train.checkpoint_minutes": 60.0,
}


def _train(workdir, changes, sweep=({},)):
    rnli_jax.train(tiny_config(FULL_BATCH | changes), workdir, sweep=sweep)
    return workdir


def _logged(workdir, name, split="train", member=0):
    return np.array([row[name] for row in metrics(workdir, split) if row["member"] == member])


def _assert_rates(workdir, shares):
    """Each step logs its share of `RATE`, and lowers the loss by that rate times the squared norm of the gradient."""
    expected = RATE * np.array(shares)
    assert _logged(workdir, "learning_rate") == pytest.approx(expected, rel=1e-5)
    applied = -np.diff(_logged(workdir, "loss")) / _logged(workdir, "gradient_norm")[:-1] ** 2
    assert applied == pytest.approx(expected[:-1], rel=0.03, abs=RATE / 1000)


@pytest.fixture
def flat_dev(tmp_path):
    """A dev set on which every model scores a third, so that no epoch beats the first."""
    labels = ("entailment", "neutral", "contradiction")
    return write_pairs(tmp_path / "flat.jsonl", [("a dog", "a cat", label) for label in labels])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "shares"),
    [
        ({"train.warmup": 0.5}, [0, 1 / 4, 2 / 4, 3 / 4, 1, 1, 1, 1]),
        ({"train.schedule": "linear"}, [1, 7 / 8, 6 / 8, 5 / 8, 4 / 8, 3 / 8, 2 / 8, 1 / 8]),
        # As in BERT's own code, the decay counts from the first step and not from the end of the warm-up.
        ({"train.warmup": 0.25, "train.schedule": "linear"}, [0, 1 / 2, 6 / 8, 5 / 8, 4 / 8, 3 / 8, 2 / 8, 1 / 8]),
        ({"train.warmup": 0.5, "train.max_steps": 4}, [0, 1 / 2, 1, 1]),
    ],
    ids=["warm-up", "linear", "both", "warm-up within max_steps"],
)
def test_the_rate_of_each_step_follows_the_warm_up_and_the_schedule(tmp_path, changes, shares):
    _assert_rates(_train(tmp_path / "run", {"train.epochs": 8} | changes), shares)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("epochs", "divisor", "shares"),
    [
        (1, 2.0, [1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16]),
        (2, 3.0, [1, 1, 1, 1 / 3, 1 / 3, 1 / 9, 1 / 9]),
    ],
)
def test_the_rate_is_divided_after_each_plateau_of_that_many_epochs(tmp_path, flat_dev, epochs, divisor, shares):
    plateau = {"train.plateau_epochs": epochs, "train.plateau_divisor": divisor}
    _assert_rates(_train(tmp_path / "run", {"data.dev": flat_dev, "train.epochs": len(shares)} | plateau), shares)


# Steps large enough to move dev accuracy both ways, at different epochs in each member.
NOISY = {"train.epochs": 12, "train.learning_rate": 0.5}
SEEDS = [{"seed": seed} for seed in range(4)]


def _gains(workdir):
    """Whether each epoch beat the best before it on dev, as `(members, epochs)`."""
    accuracies = np.array([_logged(workdir, "accuracy", "dev", member) for member in range(len(SEEDS))])
    return np.diff(np.maximum.accumulate(accuracies, axis=1), prepend=-1) > 0


@pytest.mark.slow
def test_a_plateau_counts_a_members_own_epochs_in_a_row(tmp_path):
    run = _train(tmp_path / "run", NOISY | {"train.plateau_epochs": 2, "train.plateau_divisor": 1.25}, SEEDS)
    histories = ["".join("+" if gain else "-" for gain in gains) for gains in _gains(run)]
    assert any(re.search(r"\+-\++-.", history) for history in histories), "no gain interrupts a plateau"
    for member, history in enumerate(histories):
        expected = [0.5 / 1.25 ** history[:epoch].count("--") for epoch in range(len(history))]
        assert _logged(run, "learning_rate", member=member) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_only_a_member_that_does_not_beat_its_best_goes_on_from_its_best_weights(tmp_path):
    settings = NOISY | {"train.plateau_divisor": 1.25}
    plain = _train(tmp_path / "plain", settings, SEEDS)
    restoring = _train(tmp_path / "restoring", settings | {"train.plateau_restores": True}, SEEDS)
    gains = _gains(restoring)
    first_plateaus = gains.cumprod(axis=1).sum(axis=1)
    assert len(set(first_plateaus)) > 1, "no member is restored while another improves"

    for member, first in enumerate(first_plateaus):
        # A step logs the loss of the weights that the epoch before it left.
        left, unrestored = (_logged(run, "loss", member=member)[1:] for run in (restoring, plain))
        assert left[:first] == pytest.approx(unrestored[:first], abs=1e-6)
        best = 0
        for epoch in range(1, len(left)):
            if gains[member, epoch]:
                assert abs(left[epoch] - left[best]) > 1e-4
                best = epoch
            else:
                assert left[epoch] == pytest.approx(left[best], abs=1e-6)
                assert abs(unrestored[epoch] - unrestored[best]) > 1e-4


def _arrays(rng, scale=1.0):
    shapes = {"kernel": (3, 4), "stacked_kernels": (2, 3, 4), "bias": (4,)}
    return {name: (scale * rng.normal(size=shape)).astype(np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("scale", [1.0, 1e-5], ids=["ordinary gradients", "gradients near epsilon"])
def test_bert_adam_has_uncorrected_moments_and_decoupled_decay_of_matrices(scale):
    rng, optimizer = np.random.default_rng(0), bert_adam()
    weights, update = _arrays(rng), jax.jit(optimizer.update)
    state, mean, square = optimizer.init(weights), dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)
    for _ in range(6):
        gradients = _arrays(rng, scale)
        direction, state = update(gradients, state, weights, moves=True)
        for name, gradient in gradients.items():
            mean[name] = 0.9 * mean[name] + 0.1 * gradient.astype(np.float64)
            square[name] = 0.999 * square[name] + 0.001 * gradient.astype(np.float64) ** 2
            decay = 0 if name == "bias" else 0.01 * weights[name]
            expected = mean[name] / (np.sqrt(square[name]) + 1e-6) + decay
            np.testing.assert_allclose(direction[name], expected, rtol=0, atol=1e-5)
            weights[name] = (weights[name] - 0.1 * expected).astype(np.float32)


def test_a_step_that_is_not_taken_leaves_bert_adams_moments_alone():
    rng, optimizer = np.random.default_rng(0), bert_adam()
    weights, update = _arrays(rng), jax.jit(optimizer.update)
    _, before = update(_arrays(rng), optimizer.init(weights), weights, moves=True)
    _, after = update(_arrays(rng, np.nan), before, weights, moves=False)
    jax.tree.map(np.testing.assert_array_equal, after, before)
