"""A checkpoint that is fine-tuned already, as the settings and weights of a model that needs no training."""

import shlex
from typing import Any

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.models.bert.architecture import read_architecture
from rnli_jax.models.bert.checkpoint import PretrainedEncoder, fetch_config, may_classify
from rnli_jax.models.bert.featurizer import BertFeaturizer, PairLimit
from rnli_jax.models.bert.head import order_advice, split_labels
from rnli_jax.models.bert.layers import Weights
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted


def open_classifier(spec: str) -> PretrainedEncoder:
    """Refuses a checkpoint unless it has a head whose classes are known."""
    config = fetch_config(spec)
    read_architecture(config)
    source = PretrainedEncoder.open(spec) if may_classify(config) else None
    if source is None or not source.outputs:
        pretrained = shlex.quote(f"--config.model.pretrained={split_labels(spec)[0]}")
        raise UserError(
            "It has no head for classifying pairs, so it must be tuned first, as in: "
            f"rnli --config transformer:small {pretrained} --config.data.train=mnli --workdir runs/tuned"
        )
    if source.outputs == 1:
        raise UserError("Its head gives a single score, and not one for each class.")
    if not source.classes:
        raise UserError(
            f"Its config.json does not say what its {source.outputs} outputs stand for, and a wrong guess would give "
            f"wrong scores. {order_advice(spec, source.outputs)}"
        )
    return source


def settings_of(source: PretrainedEncoder) -> dict[str, Any]:
    return {"model.name": "transformer", "model.classifier": (), "model.max_length": source.longest}


def weights_of(source: PretrainedEncoder) -> Weights:
    return {"encoder": source.read_weights(), "classifier": {"layer_0": source.read_head()}}


def describe(source: PretrainedEncoder) -> str:
    sizes, weights = source.architecture, source.size
    amount = f"{weights / 1e6:,.0f} million" if weights >= 2e6 else f"{weights:,}"
    return f"{sizes.family.title}, {counted(sizes.num_hidden_layers, 'layer')} of {sizes.hidden_size}, {amount} weights"


def encode(source: PretrainedEncoder, dataset: Dataset) -> Encoded:
    limit = PairLimit(source.longest, f"the checkpoint's {source.longest} tokens")
    return BertFeaturizer(source.pieces, source.architecture, has_weights=True).encode_within(dataset, limit)
