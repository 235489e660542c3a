"""Every config key: its default, its type and the values that it allows. docs/config.md explains them."""

import dataclasses
import importlib
import numbers
import os
from collections.abc import Callable, Collection
from typing import Any

from rnli_jax.util.errors import UserError, suggest
from rnli_jax.util.settings import AUTO, Settings

# Says what is wrong with a value, or returns None.
Rule = Callable[[Any], str | None]

PRESETS = ("demo", "small", "paper")
STUDIES = (
    "none",
    "synthetic",
    "transfer",
    "transfer_strong",
    "bias_similarity",
    "finetune",
    "cross_validation",
    "cross_benchmark",
    "compare",
)

_LARGEST_INTEGER = 2**31 - 1
_LARGEST_NUMBER = 1e38  # settings are traced as float32


def _within(low: float, high: float, *, open_low: bool = False, open_high: bool = False) -> Rule:
    wanted = f"above {low}" if open_low else f"at least {low}"

    def rule(value: float) -> str | None:
        if not (value > low if open_low else value >= low):
            return f"It must be {wanted}."
        if not (value < high if open_high else value <= high):
            return f"It must be {'below' if open_high else 'at most'} {high}."
        return None

    return rule


def _one_of(choices: Collection[str]) -> Rule:
    return lambda value: None if value in choices else suggest(value, choices)


def _named_in(module: str, table: str) -> Rule:
    """Looks at the table only when asked to, since its module imports JAX."""
    return lambda value: _one_of(getattr(importlib.import_module(module), table))(value)


def _not_empty(value: str) -> str | None:
    return None if value else "It must not be empty."


_COUNT = _within(0, _LARGEST_INTEGER)
_POSITIVE_COUNT = _within(1, _LARGEST_INTEGER)
_AMOUNT = _within(0, _LARGEST_NUMBER)


@dataclasses.dataclass(frozen=True)
class Key:
    """A key has the type of its default. For a list, `item` is the items' type and `rule` checks each."""

    default: Any
    rule: Rule = lambda _: None
    item: type | None = None


KEYS: dict[str, Key] = {
    "preset": Key("demo"),
    "seed": Key(0, _COUNT),
    "data.seed": Key(0, _COUNT),
    "data.train": Key("snli:train", _not_empty),
    "data.dev": Key(AUTO, _not_empty),
    "data.select": Key((), _not_empty, item=str),
    "data.test": Key((AUTO,), _not_empty, item=str),
    "data.vectors": Key("glove.840B.300d", _not_empty),
    "data.max_train": Key(0, _COUNT),
    "data.share": Key(1.0, _within(0, 1, open_low=True)),
    "data.held_out": Key(0, _COUNT),
    "data.folds": Key(0, _COUNT),
    "data.fold": Key(0, _COUNT),
    "data.skip_absent": Key(False),
    "data.batching": Key(AUTO, _one_of((AUTO, "length", "shuffled"))),
    "model.name": Key("infersent", _named_in("rnli_jax.models", "MODELS")),
    "model.hidden": Key(2048, _POSITIVE_COUNT),
    "model.pooling": Key("max", _named_in("rnli_jax.models.pooling", "POOLINGS")),
    "model.twin_start": Key(False),
    "model.classifier": Key((512, 512), _POSITIVE_COUNT, item=int),
    "model.activation": Key("none", _named_in("rnli_jax.models.layers", "ACTIVATIONS")),
    "model.dropout": Key(0.0, _within(0, 1, open_high=True)),
    "model.max_length": Key(256, _POSITIVE_COUNT),
    "model.pretrained": Key("random", _not_empty),
    "model.knowledge": Key(("composition",), _one_of(("attention", "composition", "pooling")), item=str),
    "model.knowledge_bonus": Key(1.0, _AMOUNT),
    "model.precision": Key(AUTO, _one_of((AUTO, "float32", "default", "bfloat16"))),
    "method.name": Key("baseline", _named_in("rnli_jax.methods", "METHODS")),
    "method.alpha": Key(0.0, _AMOUNT),
    "method.beta": Key(0.0, _AMOUNT),
    "method.entropy": Key(0.03, _AMOUNT),
    "method.adversaries": Key(1, _within(1, 100)),
    "method.sampling": Key("example", _one_of(("example", "batch"))),
    "train.optimizer": Key("sgd", _one_of(("sgd", "adam", "bert_adam"))),
    "train.learning_rate": Key(0.1, _within(0, _LARGEST_NUMBER, open_low=True)),
    "train.schedule": Key("constant", _one_of(("constant", "linear"))),
    "train.warmup": Key(0.0, _within(0, 1)),
    "train.epoch_decay": Key(1.0, _within(0, 1, open_low=True)),
    "train.plateau_divisor": Key(1.0, _within(1, _LARGEST_NUMBER)),
    "train.plateau_epochs": Key(1, _POSITIVE_COUNT),
    "train.plateau_restores": Key(False),
    "train.min_learning_rate": Key(0.0, _AMOUNT),
    "train.patience": Key(0, _COUNT),
    "train.clip_norm": Key(5.0, _AMOUNT),
    "train.batch_size": Key(64, _POSITIVE_COUNT),
    "train.epochs": Key(20, _POSITIVE_COUNT),
    "train.dev_epochs": Key(1, _POSITIVE_COUNT),
    "train.max_steps": Key(0, _COUNT),
    "train.keep": Key("best", _one_of(("best", "last"))),
    "train.init_from": Key(""),
    "train.checkpoint_steps": Key(1000, _COUNT),
    "train.checkpoint_minutes": Key(5.0, _AMOUNT),
    "train.log_steps": Key(100, _POSITIVE_COUNT),
    "mesh.grid": Key(0, _COUNT),
    "mesh.data": Key(0, _COUNT),
    "mesh.memory_mb": Key(0, _COUNT),
    "report.study": Key("none", _one_of(STUDIES)),
    "report.select_by": Key("accuracy", _one_of(("accuracy", "macro_f1"))),
}

# Members that differ only in these share one compiled step.
TRACED = ("seed", "method.alpha", "method.beta", "method.entropy", "train.learning_rate")
# These do not change what a run computes, so a resumed run may set them differently.
FREE = (
    "preset",
    "train.checkpoint_steps",
    "train.checkpoint_minutes",
    "train.log_steps",
    *(key for key in KEYS if key.startswith(("mesh.", "report."))),
)

_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def find_key(name: str) -> Key:
    if name not in KEYS:
        raise UserError(f"There is no config key called {name}. {suggest(name, KEYS)}")
    return KEYS[name]


def _wrong_type(name: str, value: object, kind: type) -> UserError:
    return UserError(f"{name} must be {_DESCRIPTIONS[kind]}, not {value!r}.")


def _checked_item(name: str, value: Any, kind: type, rule: Rule) -> Any:
    if kind is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise _wrong_type(name, value, kind)
    if fault := rule(value):
        raise UserError(f"{name} cannot be {value!r}. {fault}")
    return kind(value)


def checked(name: str, value: Any) -> Any:
    """The value in its key's own type, or an error that says why it will not do."""
    key = find_key(name)
    if key.item is None:
        return _checked_item(name, value, type(key.default), key.rule)
    if not isinstance(value, list | tuple):
        raise UserError(f"{name} must be a list, not {value!r}.")
    return tuple(_checked_item(name, item, key.item, key.rule) for item in value)


def split_list(text: str) -> list[str]:
    """The items between commas. The path of an existing file is one item, commas and all."""
    if os.path.isfile(text):  # noqa: PTH113 (unlike Path.is_file, it does not raise on odd names)
        return [text]
    return [item.strip() for item in text.split(",")] if text else []


def _parsed_item(name: str, text: str, kind: type) -> Any:
    try:
        return {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise _wrong_type(name, text, kind) from None


def parsed(name: str, text: str) -> Any:
    """The checked value of text from the command line."""
    if name == "preset":  # it only records where the other values came from
        raise UserError(f"A preset is not a key to set. Write --config FILE:{text}.")
    key = find_key(name)
    if key.item is None:
        return checked(name, _parsed_item(name, text, type(key.default)))
    return checked(name, [_parsed_item(name, item, key.item) for item in split_list(text)])


def has_meaning(settings: Settings) -> bool:
    return (settings["method.name"], settings["model.name"]) != ("method2", "bert")


def check_together(settings: Settings) -> None:
    """Refuses values that are each allowed, but not side by side."""
    if settings["method.name"] == "method2" and settings["method.alpha"] > 1:
        raise UserError(
            f"method.alpha cannot be {settings['method.alpha']} for method2, where it is the share of pairs "
            "that get a random premise. It must be at most 1."
        )
    if not has_meaning(settings):
        raise UserError(
            "method2 has no meaning for bert. It stops the gradient into the premise's encoding and reverses that "
            "into the hypothesis's, but BERT reads the pair as one sequence and has no such two. method1 works."
        )
    if settings["train.plateau_restores"] and settings["train.keep"] != "best":
        raise UserError("train.plateau_restores goes back to the best weights, so it needs train.keep=best.")
    folds, fold = settings["data.folds"], settings["data.fold"]
    if folds == 1:
        raise UserError("data.folds cannot be 1. It must be 0, for no cross-validation, or at least 2.")
    if fold >= max(folds, 1):
        raise UserError(f"data.fold cannot be {fold}. Folds count from 0, and data.folds is {folds}.")
    if AUTO in settings["data.select"]:
        raise UserError(f"data.select cannot be {AUTO!r}. Name the sets to select on.")
