"""The config keys that belong to no one component. docs/config.md explains them."""

from rnli_jax.config.key import Key
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import AUTO, Settings

_COUNT = Key(0, at_least=0)
# For the methods that read `method.alpha` or `method.beta`, and the models that read `model.pretrained`.
STRENGTH = Key(0.0, at_least=0, traced=True)
PRETRAINED = Key("random")

KEYS: dict[str, Key] = {
    "preset": Key("demo"),
    "seed": Key(0, at_least=0, traced=True),
    "data.seed": _COUNT,
    "data.train": Key("snli:train"),
    "data.dev": Key(AUTO),
    "data.select": Key((), item=str),
    "data.test": Key((AUTO,)),
    "data.vectors": Key("glove.840B.300d"),
    "data.max_train": _COUNT,
    "data.max_test": _COUNT,
    "data.hard": Key((), item=str, choices=("overlap", "hypothesis")),
    "data.share": Key(1.0, above=0, at_most=1),
    "data.held_out": _COUNT,
    "data.folds": _COUNT,
    "data.fold": _COUNT,
    "data.skip_absent": Key(False),
    "data.batching": Key(AUTO, choices=(AUTO, "length", "shuffled")),
    "model.name": Key("infersent", names="model"),
    "model.hidden": Key(2048, at_least=1),
    "model.classifier": Key((512, 512), at_least=1),
    "model.activation": Key("none", choices=("none", "tanh", "relu", "leaky_relu")),
    "model.dropout": Key(0.0, at_least=0, below=1),
    "model.max_length": Key(256, at_least=1),
    "model.pretrained": PRETRAINED,
    "model.precision": Key(AUTO, choices=(AUTO, "float32", "default", "bfloat16")),
    "method.name": Key("baseline", names="method"),
    "method.alpha": STRENGTH,
    "method.beta": STRENGTH,
    "method.bias": Key("hypothesis", names="bias model"),
    "train.optimizer": Key("sgd", choices=("sgd", "adam", "bert_adam")),
    "train.learning_rate": Key(0.1, above=0, traced=True),
    "train.schedule": Key("constant", choices=("constant", "linear")),
    "train.warmup": Key(0.0, at_least=0, at_most=1),
    "train.epoch_decay": Key(1.0, above=0, at_most=1),
    "train.plateau_divisor": Key(1.0, at_least=1),
    "train.plateau_epochs": Key(1, at_least=1),
    "train.plateau_restores": Key(False),
    "train.min_learning_rate": Key(0.0, at_least=0),
    "train.patience": _COUNT,
    "train.clip_norm": Key(5.0, at_least=0),
    "train.batch_size": Key(64, at_least=1),
    "train.epochs": Key(20, at_least=1),
    "train.dev_epochs": Key(1, at_least=1),
    "train.max_steps": _COUNT,
    "train.keep": Key("best", choices=("best", "last")),
    "train.init_from": Key(""),
    "train.checkpoint_steps": Key(1000, at_least=0),
    "train.checkpoint_minutes": Key(5.0, at_least=0),
    "train.log_steps": Key(100, at_least=1),
    "mesh.grid": _COUNT,
    "mesh.data": _COUNT,
    "mesh.memory_mb": _COUNT,
    "report.study": Key("none", names="study"),
    "report.select_by": Key("accuracy", choices=("accuracy", "macro_f1")),
}

DEFAULTS: Settings = {name: key.default for name, key in KEYS.items()}

# These do not change what a run computes, so a resumed run may set them differently.
FREE = (
    "preset",
    "train.checkpoint_steps",
    "train.checkpoint_minutes",
    "train.log_steps",
    *(key for key in KEYS if key.startswith(("mesh.", "report."))),
)


def check_together(settings: Settings) -> None:
    """Refuses values that are each allowed, but not side by side."""
    if settings["train.plateau_restores"] and settings["train.keep"] != "best":
        raise UserError("train.plateau_restores goes back to the best weights, so it needs train.keep=best.")
    folds, fold = settings["data.folds"], settings["data.fold"]
    if folds == 1:
        raise UserError("data.folds cannot be 1. It must be 0, for no cross-validation, or at least 2.")
    if fold >= max(folds, 1):
        raise UserError(f"data.fold cannot be {fold}. Folds count from 0, and data.folds is {folds}.")
    if AUTO in settings["data.select"]:
        raise UserError(f"data.select cannot be {AUTO!r}. Name the sets to select on.")
