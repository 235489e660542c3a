"""Writes a tuned encoder as a checkpoint that `transformers` loads for sequence classification."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, processors

from rnli_jax import storage
from rnli_jax.models.bert import files
from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.layers import Weights
from rnli_jax.models.bert.tensors import encoder_tensors, from_weights, output_tensors
from rnli_jax.models.bert.tokenizer import Subwords
from rnli_jax.models.bert.tokenizer_files import GENERIC_CLASSES
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


def check_head(settings: Settings) -> None:
    if settings["model.classifier"] and settings["model.activation"] != "none":
        raise UserError(
            f"Its head has hidden layers (model.classifier={','.join(map(str, settings['model.classifier']))}), which "
            "no sequence classifier of `transformers` has. Train it again with an empty --config.model.classifier=, "
            "or leave out --format to export a run folder."
        )


def _output_layer(classifier: Weights) -> Weights:
    """Layers with no activation between them are one."""

    def composed(first: Weights, second: Weights) -> Weights:
        return {"kernel": second["kernel"] @ first["kernel"], "bias": second["kernel"] @ first["bias"] + second["bias"]}

    return functools.reduce(composed, (classifier[f"layer_{depth}"] for depth in range(len(classifier))))


def _config(sizes: BertConfig, classes: Sequence[str], dropout: float) -> dict[str, Any]:
    return {
        "architectures": [f"{sizes.family.stem}ForSequenceClassification"],
        **sizes.config_json(),
        "hidden_dropout_prob": dropout,
        "attention_probs_dropout_prob": dropout,
        "id2label": {str(row): name for row, name in enumerate(classes)},
        "label2id": {name: row for row, name in enumerate(classes)},
        "problem_type": "single_label_classification",
    }


def _pairing_tokenizer(pieces: Subwords, sizes: BertConfig) -> Tokenizer:
    """A copy that adds the special tokens and segment ids, as the model's `join` does."""
    tokenizer, second = Tokenizer.from_str(pieces.tokenizer.to_str()), int(sizes.marks_segments)
    roles = {"opening": pieces.opening, "closing": pieces.closing}
    tokenizer.post_processor = processors.TemplateProcessing(
        single="opening $A closing",
        pair=f"opening $A{' closing' * sizes.separators} $B:{second} closing:{second}",
        special_tokens=[{"id": role, "ids": [pieces.id_of(token)], "tokens": [token]} for role, token in roles.items()],
    )
    return tokenizer


def _tokenizer_config(pieces: Subwords, sizes: BertConfig, max_length: int) -> dict[str, Any]:
    special = {"cls": pieces.opening, "sep": pieces.closing, "unk": pieces.unknown, "mask": pieces.special("mask")}
    special["pad"] = pieces.special("pad") or pieces.tokenizer.id_to_token(sizes.pad_token_id)
    return {
        "tokenizer_class": GENERIC_CLASSES[0],  # a family's own class would rebuild the tokenizer from its defaults
        **{f"{role}_token": token for role, token in special.items() if token},
        "model_input_names": ["input_ids", *["token_type_ids"] * sizes.marks_segments, "attention_mask"],
        "model_max_length": min(max_length, sizes.longest_sequence),
        "split_special_tokens": True,
    }


def write_checkpoint(
    folder: Location, pieces: Subwords, sizes: BertConfig, settings: Settings, classes: Sequence[str], model: Weights
) -> None:
    """`model` has the whole encoder and the classifier."""
    tensors = from_weights(encoder_tensors(sizes), model["encoder"])
    output = _output_layer(model["classifier"])
    tensors |= {
        each.name: np.ascontiguousarray(output[name]) for name, each in output_tensors(sizes, len(classes)).items()
    }
    contents = {
        files.WEIGHTS: safetensors.numpy.save(tensors, metadata={"format": "pt"}),
        "tokenizer.json": _pairing_tokenizer(pieces, sizes).to_str().encode(),
        "tokenizer_config.json": _json(_tokenizer_config(pieces, sizes, settings["model.max_length"])),
        files.CONFIG: _json(_config(sizes, classes, settings["model.dropout"])),  # last, to mark the folder as whole
    }
    for name, content in contents.items():
        with storage.replacing(folder / name) as stream:
            stream.write(content)


def _json(content: dict[str, Any]) -> bytes:
    return f"{json.dumps(content, indent=2)}\n".encode()
