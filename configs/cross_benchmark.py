"""Table 4 of Talman & Chatzikyriakidis 2019: six models, each trained on one benchmark and tested on the others."""

from typing import Any

from ml_collections import ConfigDict

from rnli_jax.config import defaults, grid

MODELS = ("bilstm_max", "hbmp", "esim", "kim", "esim_elmo", "bert")
SEEDS = {"demo": 3, "small": 3, "paper": 1}
# Each training set with its dev set. MultiNLI's matched set is tested on, so the mismatched one steers.
SOURCES = {"snli:train": "snli:dev", "mnli:train": "mnli:dev_mismatched", "snli:train+mnli:train": "snli:dev"}


def get_config(preset: str = "demo") -> ConfigDict:
    config = defaults(preset)
    config.data.test = (
        ["demo:test", "demo:unbiased"] if preset == "demo" else ["snli:test", "mnli:dev_matched", "sick:all"]
    )
    config.data.skip_absent = True
    config.report.study = "cross_benchmark"
    if preset == "demo":
        config.train.epochs = 2
    return config


def get_sweep(preset: str = "demo") -> list[dict[str, Any]]:
    models, sources = (("bilstm_max", "esim"), {"demo:train": "demo:dev"}) if preset == "demo" else (MODELS, SOURCES)
    settings = [
        {"model.name": model, "data.train": train, "data.dev": dev}
        for model in models
        for train, dev in sources.items()
    ]
    return grid({"seed": range(SEEDS[preset])}, over=settings)
