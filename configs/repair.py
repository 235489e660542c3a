"""Tunes a checkpoint's top layers against a bias, beside the same tuning with the plain loss.

Name yours with --config.model.pretrained, and hand the result back with `rnli export --format transformers`.
"""

from typing import Any

from ml_collections import ConfigDict

from rnli_jax.config import defaults, grid

SEEDS = {"demo": 2, "small": 3, "paper": 5}


def get_config(preset: str = "demo") -> ConfigDict:
    config = defaults(preset, model="transformer")
    config.report.study = "repair"
    config.method.bias = "overlap"
    config.data.hard = ["overlap"]
    config.train.keep = "last"  # the dev set shares the bias, so it must not pick the epoch
    if preset == "demo":
        config.data.train = "demo:train_paired"
        config.method.bias = "weak"
        config.train.learning_rate = 1e-3
        return config
    config.model.pretrained = "cross-encoder/nli-MiniLM2-L6-H768"
    config.model.train_layers = 2
    config.method.weak_model = "bert"
    config.train.learning_rate = 5e-5
    config.train.epochs = 1
    config.data.train = "mnli:train"
    config.data.dev = "mnli:dev_matched"
    config.data.test = ["mnli:dev_mismatched", "hans"]
    if preset == "small":
        config.data.train = "mnli:train:max_words=40"
        config.data.max_train = 10_000
        config.data.max_test = 1_500
    return config


def get_sweep(preset: str = "demo") -> list[dict[str, Any]]:
    return grid(
        {"seed": range(SEEDS[preset])}, over=[{"method.name": "baseline"}, {"method.name": "poe", "method.alpha": 1.0}]
    )
