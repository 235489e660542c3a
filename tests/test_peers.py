"""The benchmark's PyTorch versions make the same update as we do, so the race is over the same work."""

import dataclasses

import jax
import numpy as np
import pytest
import torch

from benchmarks import torch_bag, torch_bert, torch_models
from benchmarks.torch_infersent import Method1, Sentences
from rnli_jax.data.encoding import WordTable
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.evaluation.scoring import block_logits
from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.weights import stack_layers
from tests.support import (
    BAG,
    PUBLISHED,
    assert_trees_close,
    encoded,
    from_torch,
    member,
    random_pairs,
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


def _bag_tree(weights):
    def head(name):
        return {f"layer_{i}": {key: weights[f"{name}/{i}/{key}"] for key in ("kernel", "bias")} for i in range(2)}

    encoders = {f"{side}_encoder": {"words": weights[side]} for side in ("premise", "hypothesis")}
    tree = {"model": {**encoders, "classifier": head("classifier")}}
    tree |= {"adversary": head("adversary")} if "adversary/0/bias" in weights else {}
    return jax.tree.map(lambda weight: weight.detach().numpy(), tree)


@pytest.mark.parametrize(("method", "alpha"), [("method1", 2.5), ("method2", 1.0), ("method2", 0.0)])
def test_the_bag_peer_makes_our_update(method, alpha):
    data, rows = random_pairs(8, words=5), np.arange(8)
    changes = {**PUBLISHED, **BAG, "model.classifier": (20,), "model.activation": "tanh", "train.clip_norm": 0.0}
    block = tiny_block(data, {**changes, "method.name": method, "method.alpha": alpha})
    batch, examples = block.batcher.batch(rows, 0), torch_bag.Examples.of(data, THREE_WAY)
    drawn = batch.random_premise or batch.premise
    counts = [np.bincount(drawn.words[drawn.positions[row, : drawn.lengths[row]]], minlength=5) for row in rows]

    torch.manual_seed(0)
    weights = torch_bag.initial_weights(method, 5, width=8, classes=3)
    ours, _ = run_step(block, state_with(block, _bag_tree(weights)), batch)
    gradients = torch.func.grad(torch_bag.loss, argnums=1)(
        method, weights, torch.tensor(alpha), torch.tensor(0.8), examples, torch.tensor(np.array(counts)).float()
    )
    updated = {name: weight - 0.1 * gradients[name] for name, weight in weights.items()}
    assert_trees_close(member(ours.params), _bag_tree(updated), 1e-6)


def _tuned_tree(peer, weights):
    def lstms(name, suffix=""):
        return {
            f"{direction}{suffix}": {
                "input_kernel": weights[f"{name}.weight_ih_l0{reverse}"].T,
                "recurrent_kernel": weights[f"{name}.weight_hh_l0{reverse}"].T,
                "input_bias": weights[f"{name}.bias_ih_l0{reverse}"],
                "recurrent_bias": weights[f"{name}.bias_hh_l0{reverse}"],
            }
            for direction, reverse in (("forward", ""), ("backward", "_reverse"))
        }

    def affine(name):
        return {"kernel": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}

    tree = {
        "embedding": {"words": weights["embedding.weight"]},
        "classifier": {f"layer_{i}": affine(f"classifier.{i}") for i in range(len(peer.classifier))},
    }
    if isinstance(peer, torch_models.ESIM):
        tree |= {"encoder": lstms("encoder"), "composer": lstms("composer"), "projection": affine("projection")}
    else:
        tree["encoder"] = {key: value for i in range(3) for key, value in lstms(f"encoder.{i}", f"_{i}").items()}
    return {"model": jax.tree.map(lambda weight: weight.detach().numpy().copy(), tree)}


@pytest.mark.slow
@pytest.mark.optimized
@pytest.mark.parametrize(
    ("model", "classifier", "activation"), [("hbmp", (7, 7), "leaky_relu"), ("esim", (7,), "tanh")]
)
def test_a_tuned_model_makes_the_update_of_pytorch_s_packed_sequences(model, classifier, activation):
    data, rows = random_pairs(6, words=300), np.arange(6)
    shape = {"model.name": model, "model.classifier": classifier, "model.activation": activation}
    block = tiny_block(data, {**PUBLISHED, **shape, "method.name": "baseline", "train.learning_rate": 1.0})

    torch.manual_seed(0)
    peer = torch_models.PEERS[model](data.table.vectors, block.settings, tuned=False)
    start = _tuned_tree(peer, peer.state_dict())
    ours, _ = run_step(block, state_with(block, start), block.batcher.batch(rows, 0))
    sides = (Sentences.of(side, rows) for side in (data.premises, data.hypotheses))
    peer.step([torch.optim.SGD(peer.parameters(), 1.0)], *sides, torch.tensor(data.labels).long())

    assert np.abs(member(ours.params)["model"]["embedding"]["words"] - data.table.vectors).max() > 1e-4
    assert_trees_close(member(ours.params), _tuned_tree(peer, peer.state_dict()), 1e-6)


def test_the_bert_peer_gives_our_logits():
    sizes = BertConfig(20, hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=12)
    table = WordTable(np.zeros((20, 0), np.float32), np.arange(20, dtype=np.int32))
    data = dataclasses.replace(random_pairs(6), table=table, architecture=sizes)
    block = tiny_block(
        data, {"model.name": "bert", "method.name": "baseline", "model.classifier": (), "model.dropout": 0.0}
    )
    torch.manual_seed(0)
    peer = torch_bert.Bert(sizes, block.settings).requires_grad_(False)

    def ours(module):
        name = "scale" if isinstance(module, torch.nn.LayerNorm) else "kernel"
        return {name: module.weight.numpy().T, "bias": module.bias.numpy()}

    first, last = ({name: ours(module) for name, module in layer.items()} for layer in peer.layers)
    encoder = {name: getattr(peer, name).weight.numpy() for name in ("words", "positions", "segments")}
    encoder |= {"embedding_norm": ours(peer.norm), "pooler": ours(peer.pooler)}
    encoder |= {"layers": stack_layers([first]), "last_layer": last}
    head = {"layer_0": {"kernel": peer.classifier.weight.numpy(), "bias": peer.classifier.bias.numpy()}}
    params = state_with(block, {"model": {"encoder": encoder, "classifier": head}}).params
    assert_trees_close(block_logits(block, params, data)[0], peer(*torch_bert.sides(data, np.arange(6), "cpu")).numpy())
