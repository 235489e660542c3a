"""Each model's sizes and schedule, as changes to a preset. docs/models.md says where the `paper` ones come from."""

import math
from collections.abc import Callable
from typing import Any

from rnli_jax.config.keys import checked
from rnli_jax.util.settings import Settings

_ADAM = {"train.optimizer": "adam", "train.epoch_decay": 1.0}
_BILSTM_MAX = _ADAM | {
    "model.hidden": 600,
    "model.classifier": (600, 600),
    "model.activation": "relu",
    "model.dropout": 0.1,
    "train.learning_rate": 5e-4,
    "train.clip_norm": 0.0,
}
_ESIM = _ADAM | {
    "model.hidden": 300,
    "model.classifier": (300,),
    "model.activation": "tanh",
    "model.dropout": 0.5,
    "model.max_length": 100,
    "train.learning_rate": 4e-4,
    "train.batch_size": 32,
    "train.clip_norm": 10.0,
    "train.epochs": 64,
    "train.plateau_divisor": 2.0,
    "train.plateau_restores": True,
    "train.min_learning_rate": 2e-6,  # the eighth halving
}
_BERT = {
    "model.classifier": (),
    "model.dropout": 0.1,
    "model.max_length": 128,
    "train.optimizer": "bert_adam",
    "train.schedule": "linear",
    "train.warmup": 0.1,
    "train.epoch_decay": 1.0,
    "train.plateau_divisor": 1.0,
    "train.min_learning_rate": 0.0,
    "train.clip_norm": 1.0,
    "train.batch_size": 32,
    "train.epochs": 3,
}
_SMALL_ESIM = {"model.classifier": (128,), "model.activation": "tanh", "model.dropout": 0.1}

_RECIPES: dict[str, dict[str, Settings]] = {
    "bilstm_max": {"paper": _BILSTM_MAX},
    "hbmp": {
        "paper": _BILSTM_MAX
        | {
            "model.activation": "leaky_relu",
            "train.plateau_epochs": 2,
            "train.patience": 4,
            "train.min_learning_rate": 0.0,
        },
    },
    "esim": {"small": _SMALL_ESIM, "paper": _ESIM},
    "kim": {"small": _SMALL_ESIM, "paper": _ESIM},
    "esim_elmo": {
        "small": _SMALL_ESIM | {"model.pretrained": "elmo-small"},
        "paper": _ESIM
        | {
            "model.pretrained": "elmo-original",
            "model.activation": "relu",
            "model.max_length": 256,
            "train.epochs": 75,
            "train.patience": 5,
            "train.plateau_restores": False,
            "train.min_learning_rate": 0.0,
        },
    },
    "bert": {
        "small": _BERT | {"model.pretrained": "google/bert_uncased_L-2_H-128_A-2", "train.learning_rate": 3e-4},
        "paper": _BERT | {"model.pretrained": "google-bert/bert-base-uncased", "train.learning_rate": 2e-5},
    },
}

# The rate at which to fine-tune a pretrained BERT of at most each width, and a wider one.
_RATES = {128: 3e-4, 256: 1e-4, 512: 5e-5, math.inf: 2e-5}
# What a preset gives BERT where it is meant for other weights: the demo's are random, and those of `small` are narrow.
_FOR_OTHER_WEIGHTS: dict[str, Settings] = {
    "demo": {
        "train.optimizer": "adam",
        "train.learning_rate": 3e-3,
        "train.schedule": "constant",
        "train.warmup": 0.0,
        "train.clip_norm": 5.0,
        "train.batch_size": 64,
        "train.epochs": 16,
    },
    "small": {"train.learning_rate": _RATES[128]},
}


def _left_at_preset(settings: Settings) -> list[str]:
    own = _FOR_OTHER_WEIGHTS.get(settings["preset"], {}) if settings["model.name"] == "bert" else {}
    return [key for key, value in own.items() if settings[key] == value and settings["model.pretrained"] != "random"]


def for_checkpoint(settings: Settings, width: Callable[[], int]) -> dict[str, Any]:
    """A pretrained encoder's fine-tuning schedule, wherever the settings have a preset's values for other weights."""
    if not (keys := _left_at_preset(settings)):
        return {}
    schedule = _BERT | {"train.learning_rate": next(rate for most, rate in _RATES.items() if width() <= most)}
    return {key: schedule[key] for key in keys if schedule[key] != settings[key]}


def is_default_for_checkpoint(key: str, old: Settings, new: Settings) -> bool:
    """Whether `for_checkpoint` could have made the old value of the new one. The checkpoint itself may be gone."""
    return key in _left_at_preset(new) and old[key] in (_RATES.values() if key.endswith("rate") else [_BERT[key]])


def recipe(model: str, preset: str) -> dict[str, Any]:
    """A model's name, and the settings in which it differs from InferSent at a preset."""
    if model not in _RECIPES and model != "infersent":
        checked("model.name", model)
    return {"model.name": model, **_RECIPES.get(model, {}).get(preset, {})}
