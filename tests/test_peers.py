"""The benchmark's PyTorch versions make the same update as we do, so the race is over the same work."""

import numpy as np
import pytest
import torch

from benchmarks.torch_infersent import Method1, Sentences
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


def _arrays(model):
    return {name.replace(".", "/", 1): weight.detach().numpy().copy() for name, weight in model.named_parameters()}


@pytest.mark.parametrize("tuned", [False, True])
def test_peer_makes_our_update(tuned):
    rng = np.random.default_rng(0)
    # Rows 0 to 3 are of one length, which the tuned peer needs to be exact. Rows 4 to 7 are not.
    sides = [[rng.integers(12, size=n) for n in (4, 4, 4, 4, *rest)] for rest in ((1, 3, 6, 2), (5, 1, 2, 2))]
    data = encoded(*sides, rng.integers(3, size=8), rng.normal(size=(12, 6)))
    rows = np.arange(4) if tuned else np.arange(4, 8)
    block = tiny_block(data, {**PUBLISHED, "train.batch_size": 4, "train.clip_norm": 0.1, "train.learning_rate": 1.0})

    torch.manual_seed(0)
    peer = Method1(data.table.vectors, 5, tuned=tuned, width=7)
    ours, sums = run_step(block, state_with(block, from_torch(_arrays(peer))), block.batcher.batch(rows, 0))
    labels = torch.tensor(data.labels[rows], dtype=torch.long)
    peer.step(Sentences.of(data.premises, rows), Sentences.of(data.hypotheses, rows), labels, block.settings)

    assert sums["gradient_norm"].total[0] > 0.2  # so the clipping is compared too
    assert_trees_close(member(ours.params), from_torch(_arrays(peer)), 1e-6)
