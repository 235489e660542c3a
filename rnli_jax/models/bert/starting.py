"""The weights that fine-tuning starts from: the checkpoint's trained layers, and its own head if that fits."""

from collections.abc import Sequence

from rnli_jax.config import components
from rnli_jax.data.label_names import class_indices
from rnli_jax.models.bert.checkpoint import PretrainedEncoder
from rnli_jax.models.bert.head import order_advice
from rnli_jax.models.bert.layers import Weights
from rnli_jax.models.bert.weights import Tuning, trained_part
from rnli_jax.util import console
from rnli_jax.util.settings import Settings


def starting_weights(source: PretrainedEncoder, settings: Settings, classes: Sequence[str]) -> Weights:
    """A subtree of the model's parameters."""
    whole, family = source.read_weights(), source.architecture.family
    if "pooler" not in whole and family.pooler.startswith(family.prefix):  # in other families it is part of the head
        console.warn(f"{source.name} has no pooler, so that layer starts from random weights.")
    return {"encoder": trained_part(whole, Tuning.of(settings)), **_kept_head(source, settings, classes)}


def _kept_head(source: PretrainedEncoder, settings: Settings, classes: Sequence[str]) -> Weights:
    if not (source.outputs and components.find("method", settings["method.name"]).value.reads_premise):
        return {}
    rows, afresh = class_indices(classes, source.classes), f"The head of {source.name} starts afresh, since"
    if not source.classes and source.outputs == len(classes):
        console.warn(
            f"{afresh} its config.json names no labels. {order_advice(source.name, source.outputs)} to keep it."
        )
    elif -1 in rows and source.outputs == len(classes):
        console.warn(
            f"{afresh} its labels are {'/'.join(source.classes)}, and the data's are {'/'.join(classes)}. If they mean "
            "the same, keep it by renaming the data's after its file's name, as in :labels=OLD=NEW/OLD=NEW."
        )
    elif -1 in rows:
        theirs = f"its labels are {'/'.join(source.classes)}" if source.classes else f"its size is {source.outputs}"
        console.note(f"{afresh} {theirs}, and the data's labels are {'/'.join(classes)}.")
    elif settings["model.classifier"]:
        console.note(f"{afresh} model.classifier adds hidden layers. Give --config.model.classifier= to keep it.")
    else:
        console.note(f"Keeping the head of {source.name}, which has the data's labels.")
        return {"classifier": {"layer_0": {name: each[rows] for name, each in source.read_head().items()}}}
    return {}
