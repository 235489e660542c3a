"""The usual benchmark of debiasing, as one sweep: three tasks, by five methods, by a known bias and a weak model."""

from typing import Any

from ml_collections import ConfigDict

from rnli_jax.config import defaults, grid

SEEDS = {"demo": 2, "small": 3, "paper": 5}
# Each at its published strength.
METHODS = {"reweight": 1.0, "poe": 1.0, "conf_reg": 1.0, "focal": 2.0, "learned_mixin": 1.0}
# Each with the shortcut that its challenge set tests. No test set is the dev set, which is held out if need be.
TASKS: list[dict[str, Any]] = [
    {
        "data.train": "mnli:train",
        "data.dev": "mnli:dev_mismatched",
        "data.test": ["mnli:dev_matched", "hans"],
        "data.hard": ["overlap"],
    },
    {"data.train": "fever:train", "data.test": ["fever:dev", "fever_symmetric"], "data.hard": ["hypothesis"]},
    {"data.train": "qqp:train", "data.test": ["qqp:dev", "paws_qqp"], "data.hard": ["overlap"]},
]
# FEVER's dev set, less what Symmetric was built from, is as much as `small` trains on.
SMALL_FEVER = {"data.train": "fever:dev_disjoint", "data.test": ["auto", "fever_symmetric"]}


def get_config(preset: str = "demo") -> ConfigDict:
    config = defaults(preset, model=None if preset == "demo" else "transformer")
    config.report.study = "debiasing"
    config.data.hard = ["overlap", "hypothesis"]  # for your own data
    config.train.keep = "last"  # the dev set shares the bias, so it must not pick the epoch
    if preset == "demo":
        config.train.epochs = 8
        return config
    config.data.skip_absent = True
    config.method.weak_model = "bert"
    if preset == "paper":
        config.data.held_out = 5_000
    else:
        config.data.max_train = 10_000
        config.data.max_test = 2_000
        config.model.train_layers = 2
        config.train.epochs = config.train.dev_epochs = 2
        config.method.weak_epochs = 1  # it is the same BERT-tiny, so only its shorter training makes it weaker
    return config


def get_sweep(preset: str = "demo") -> list[dict[str, Any]]:
    tasks = {
        "demo": [{"data.train": "demo:train_paired", "data.hard": ["hypothesis"]}],
        "small": [TASKS[0], {**TASKS[1], **SMALL_FEVER}, TASKS[2]],
        "paper": TASKS,
    }
    methods = [{"method.name": name, "method.alpha": alpha} for name, alpha in METHODS.items()]
    settings = []
    for task in tasks[preset]:
        debiased = grid({"method.bias": [*task["data.hard"], "weak"]}, over=methods)
        settings += [{**task, **each} for each in ({"method.name": "baseline"}, *debiased)]
    return grid({"seed": range(SEEDS[preset])}, over=settings)
