"""One step against the authors' own PyTorch classes, through the batches and programs that training uses."""

import jax
import numpy as np
import optax
import pytest

from rnli_jax.evaluation.scoring import block_logits
from rnli_jax.models.base import frozen_variables
from tests.support import (
    PUBLISHED,
    assert_trees_close,
    encoded,
    from_torch,
    member,
    run_step,
    state_with,
    tiny_block,
)

pytestmark = pytest.mark.optimized

CASES = {
    "baseline": {"method.name": "baseline"},
    "method1": {"method.name": "method1", "method.alpha": 0.4, "method.beta": 0.8},
    "method2": {"method.name": "method2", "method.alpha": 1.0, "method.beta": 0.2},
}


@pytest.fixture(scope="module")
def oracle(reference_dir):
    with np.load(reference_dir / "oracles/reference_step.npz") as arrays:
        return dict(arrays)


def _under(oracle, prefix, case):
    arrays = {name.removeprefix(prefix): array for name, array in oracle.items() if name.startswith(prefix)}
    return {name: array for name, array in arrays.items() if case == "method1" or "adversary" not in name}


def _weights(oracle, case):
    return from_torch(_under(oracle, "weights/", case))


def _gradients(oracle, case):
    """PyTorch keeps no gradient for a weight that the loss does not reach."""
    zeros = {name: np.zeros_like(array) for name, array in _under(oracle, "weights/", case).items()}
    return from_torch(zeros | _under(oracle, f"{case}/grad/", case))


def _setup(oracle, case, changes):
    """Each input vector is a word of its own. Rows 4 to 7 hold the random premises."""
    sides = [oracle[f"inputs/{side}"] for side in ("premise", "random_premise", "hypothesis")]
    vectors = np.concatenate([side.reshape(-1, 6) for side in sides])
    ids = np.split(np.arange(len(vectors)), np.cumsum([side.size // 6 for side in sides])[:-1])
    own, drawn, hypotheses = (part.reshape(4, -1) for part in ids)
    data = encoded([*own, *drawn], [*hypotheses] * 2, np.tile(oracle["inputs/label"], 2), vectors)
    block = tiny_block(data, {**PUBLISHED, **CASES[case], "train.batch_size": 4, **changes})
    block.batcher._draw_premises = lambda rows, step: rows % 4 + 4
    return block, state_with(block, _weights(oracle, case)), block.batcher.batch(np.arange(4), 0)


@pytest.mark.parametrize("case", CASES)
def test_logits_loss_and_gradients(oracle, case):
    block, state, batch = _setup(oracle, case, {"train.learning_rate": 1.0, "train.clip_norm": 0.0})
    logits = block_logits(block, state.params, block.train)[0]
    assert_trees_close(logits[4:] if case == "method2" else logits[:4], oracle[f"{case}/logits"])

    after, sums = member(run_step(block, state, batch))
    assert sums["loss"].total / sums["loss"].weight == pytest.approx(oracle[f"{case}/loss"], abs=1e-5)
    # At a rate of one with no clipping, the update is the gradient.
    assert_trees_close(jax.tree.map(np.subtract, _weights(oracle, case), after.params), _gradients(oracle, case))


def test_adversary_logits(oracle):
    block, state, batch = _setup(oracle, "method1", {})
    variables = {"params": member(state.params), **frozen_variables(block.train.table)}

    def guess(method):
        return method.adversary(method.model.encode_hypothesis(batch.hypothesis))

    logits = jax.jit(lambda variables: block.learner.method.apply(variables, method=guess))(variables)
    assert_trees_close(logits, oracle["method1/adversary_logits"])


def test_one_clipped_update(oracle):
    gradients, limit, rate = _gradients(oracle, "method1"), 0.05, 2.0
    norms = {
        "model": optax.tree.norm(gradients["model"]),
        "adversary": optax.tree.norm([gradients["adversary"], gradients["model"]["hypothesis_encoder"]]),
    }
    assert min(norms.values()) > limit
    expected = {
        part: optax.tree.add_scale(weights, -rate * limit / norms[part], gradients[part])
        for part, weights in _weights(oracle, "method1").items()
    }
    after, _ = run_step(*_setup(oracle, "method1", {"train.learning_rate": rate, "train.clip_norm": limit}))
    assert_trees_close(member(after.params), expected, 1e-6)
