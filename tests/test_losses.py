"""The later methods' losses against closed forms, and their gradients against PyTorch's."""

import itertools
import math

import flax.linen as nn
import jax
import numpy as np
import pytest
import torch

from rnli_jax.data.batching import Batch
from rnli_jax.methods.building import build_method
from rnli_jax.models.base import PairModel
from rnli_jax.training.optimizer import clip_by_group
from tests.support import assert_trees_close, tiny_settings

LN = math.log


class Given(PairModel):
    """Its sentences are vectors already. The hypothesis is scaled, so that there is an encoder to get gradients."""

    def setup(self):
        self.scale = self.param("hypothesis_encoder", nn.initializers.ones, (3,))
        self.classifier = self.new_classifier()

    def encode_premise(self, premise):
        return premise

    def encode_hypothesis(self, hypothesis):
        return self.scale * hypothesis

    def pair_features(self, premise, hypothesis):
        return premise + hypothesis


def _method(name, strength=(0, 0), widths=(), adversaries=1, bias="hypothesis"):
    values = dict(zip(("method.alpha", "method.beta", "method.entropy"), strength, strict=False))
    values |= {"method.name": name, "method.adversaries": adversaries, "model.classifier": widths, "model.dropout": 0.0}
    method = build_method(tiny_settings({**values, "method.bias": bias}), 3, standalone=True)
    return method.clone(model=Given(method.model.settings, 3))


def _identity():
    return {"layer_0": {"kernel": np.eye(3, dtype=np.float32), "bias": np.zeros(3, np.float32)}}


def _loss(name, p, b, strength, gate=0.0):
    """On one pair of class 0, where the model says `p` and the head `b`, beside a row of padding."""
    log_p, log_b = np.log(np.float32([p, [0.1, 0.1, 0.8]])), np.log(np.float32([b, [0.3, 0.6, 0.1]]))
    batch = Batch(log_p - log_b, log_b, np.int32([0, 1]), np.array([True, False]))
    batch = batch._replace(fixed={"teacher": np.log(np.float32([TEACHER, [0.2, 0.2, 0.6]]))})
    params = {
        "model": {"hypothesis_encoder": np.ones(3, np.float32), "classifier": _identity()},
        "bias_head": _identity(),
        "gate": {"kernel": np.zeros((1, 3), np.float32), "bias": np.float32([gate])},
    }
    return float(_method(name, strength).apply({"params": params}, batch, method="loss")[0])


P, B = (1 / 2, 1 / 4, 1 / 4), (4 / 6, 1 / 6, 1 / 6)
TEACHER = (27 / 36, 8 / 36, 1 / 36)
GATE_OF_TWO = LN(math.e**2 - 1)


@pytest.mark.parametrize(
    ("name", "strength", "expected"),
    [
        # p * b is as 8 : 1 : 1, p * b**2 as 32 : 1 : 1, and p * sqrt(b) as 4 : 1 : 1.
        ("poe", (1, 0), LN(10 / 8)),
        ("poe", (2, 0), LN(34 / 32)),
        ("poe", (0.5, 3), LN(6 / 4) + 3 * LN(6 / 4)),
        ("poe", (0, 0), LN(2)),
        ("focal", (2, 0), LN(2) / 9),
        ("focal", (1, 0.5), LN(2) / 3 + LN(6 / 4) / 2),
        ("focal", (0, 0), LN(2)),
        ("reweight", (1, 0), LN(2)),  # a lone pair's weight cancels
        # The teacher to the power of 1 / 3 is as 3 : 2 : 1.
        ("conf_reg", (1, 0), (LN(2) + LN(4)) / 2),
        ("conf_reg", (0, 0), (3 * LN(2) + LN(4)) / 4),
        # With the gate at 2, softmax(g log b) is as 16 : 1 : 1.
        ("learned_mixin", (1, 0, 0), LN(34 / 32)),
        ("learned_mixin", (1, 1, 0.5), LN(34 / 32) + LN(6 / 4) + (16 / 18 * LN(18 / 16) + 2 / 18 * LN(18)) / 2),
        ("learned_mixin", (0.5, 0, 0), LN(10 / 8)),
        ("learned_mixin", (0, 0, 0), LN(2)),
    ],
)
def test_the_loss_equals_its_closed_form(name, strength, expected):
    assert _loss(name, P, B, strength, GATE_OF_TWO) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("alpha", "weight"), [(0, 1), (0.1, 2e-20**0.1)])
def test_focal_keeps_the_weight_of_a_pair_that_the_head_is_sure_of(alpha, weight):
    assert _loss("focal", P, (1, 1e-20, 1e-20), (alpha, 0)) == pytest.approx(weight * LN(2), rel=1e-4)


def test_reweighting_learns_nothing_from_a_batch_that_the_bias_model_is_certain_of():
    assert _loss("reweight", P, (1, 1e-30, 1e-30), (2, 0)) == 0


def _torch_loss(name, params, batch, alpha, beta, entropy):
    """For Method 1, the surrogate whose gradient is what each part should get."""

    def head(layers, rows):
        hidden = torch.tanh(rows @ layers["layer_0"]["kernel"].T + layers["layer_0"]["bias"])
        return hidden, hidden @ layers["layer_1"]["kernel"].T + layers["layer_1"]["bias"]

    cross_entropy, labels = torch.nn.functional.cross_entropy, torch.tensor(batch.labels).long()
    vector = params["model"]["hypothesis_encoder"] * torch.tensor(batch.hypothesis)
    hidden, logits = head(params["model"]["classifier"], torch.tensor(batch.premise) + vector)
    if name == "method1":
        adversaries = [part for key, part in params.items() if key != "model"]
        own = sum(cross_entropy(head(each, vector.detach())[1], labels) for each in adversaries)
        fixed = jax.tree.map(torch.Tensor.detach, adversaries)
        fooling = sum(cross_entropy(head(each, vector)[1], labels) for each in fixed) / len(adversaries)
        return cross_entropy(logits, labels) + beta * (own - alpha * fooling)

    guesses = (
        head(params["bias_head"], vector.detach())[1] if "bias_head" in params else torch.tensor(batch.fixed["bias"])
    )
    p, b = logits.softmax(1), guesses.softmax(1).detach()
    if name == "poe":
        main = cross_entropy((p * b**alpha).log(), labels)
    elif name == "focal":
        main = -((1 - b) ** alpha * p.log())[range(len(labels)), labels].mean()
    elif name == "reweight":
        weights = (1 - b[range(len(labels)), labels]) ** alpha
        main = (weights * cross_entropy(logits, labels, reduction="none")).sum() / weights.sum()
    elif name == "conf_reg":
        scaled = torch.tensor(batch.fixed["teacher"]).softmax(1) ** (1 - b[range(len(labels)), labels, None]) ** alpha
        main = -(scaled / scaled.sum(1, keepdim=True) * p.log()).sum(1).mean()
    else:
        gate = alpha * torch.log1p(torch.exp(hidden @ params["gate"]["kernel"].T + params["gate"]["bias"]))
        penalty = torch.distributions.Categorical(b**gate).entropy().mean()
        main = cross_entropy((p * b**gate).log(), labels) + entropy * penalty
    return main + beta * cross_entropy(guesses, labels) * ("bias_head" in params)


ENSEMBLES = ("poe", "focal", "learned_mixin", "reweight", "conf_reg")


@pytest.mark.parametrize(
    ("name", "bias"), [("method1", "hypothesis"), *itertools.product(ENSEMBLES, ["hypothesis", "overlap"])]
)
def test_the_loss_and_its_gradients_are_those_of_pytorch(name, bias):
    rng, strength = np.random.default_rng(0), (1.3, 0.7, 0.2)
    method = _method(name, strength, (5,), adversaries=3, bias=bias)
    batch = Batch(*rng.normal(size=(2, 9, 3)).astype(np.float32), rng.integers(3, size=9), np.ones(9, bool))
    batch = batch._replace(fixed=dict(zip(["bias", "teacher"], np.float32(rng.normal(size=(2, 9, 3))), strict=True)))
    shapes = jax.eval_shape(lambda: method.init(jax.random.key(0), batch, method="loss"))["params"]
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), shapes)
    assert len(params) == {"method1": 4, "learned_mixin": 3}.get(name, 2) - (bias == "overlap")

    loss, ours = jax.jit(jax.value_and_grad(lambda params: method.apply({"params": params}, batch, method="loss")[0]))(
        params
    )
    theirs = jax.tree.map(lambda leaf: torch.tensor(leaf, requires_grad=True), params)
    (expected := _torch_loss(name, theirs, batch, *strength)).backward()
    assert name == "method1" or loss == pytest.approx(expected.item(), rel=1e-5)
    assert_trees_close(ours, jax.tree.map(lambda leaf: leaf.grad.numpy(), theirs))


@pytest.mark.parametrize(
    ("name", "heads", "scale", "expected"),
    [
        ("learned_mixin", {"gate": 4.0, "bias_head": 20.0}, 1 / 5, {"gate": 0.8, "bias_head": 1}),
        ("method1", {"adversary": 4.0, "other_adversary_0": 0.0}, 1 / 3, {"adversary": 0.8, "other_adversary_0": 0}),
        ("hypothesis_only", {"classifier": 4.0}, 1 / 5, {"classifier": 0.8}),
        ("baseline", {"any_other_head": 4.0}, 1 / 3, {"any_other_head": 1}),
    ],
)
def test_each_head_is_clipped_alone_unless_its_method_says_otherwise(name, heads, scale, expected):
    model = {"hypothesis_encoder": np.float32(3), "classifier": np.float32(0)}  # `Given` does not name its encoder
    clipped, _ = clip_by_group(1.0, _method(name)).update({"model": model, **heads}, ())
    assert_trees_close(clipped, {"model": {"hypothesis_encoder": 3 * scale, "classifier": 0}, **expected})
