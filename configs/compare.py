"""The methods for hypothesis-only bias, on SNLI, SNLI-hard and the transfer sets: what each gains, and at what cost."""

from typing import Any

from ml_collections import ConfigDict

from rnli_jax.config import defaults, grid, strengths, with_targets

SEEDS = {"demo": 3, "small": 3, "paper": 5}
STRONGER = {"method.alpha": 1.0, "method.beta": 1.0}
# Each method runs at its preset's own strengths, and on real data also with each of these changes.
VARIANTS: dict[str, list[dict[str, Any]]] = {
    "baseline": [],
    "hypothesis_only": [],  # the report finds the hard pairs with it
    "method1": [STRONGER, {**STRONGER, "method.adversaries": 5}],
    "method2": [{"method.alpha": 0.4, "method.beta": 0.4}],
    "poe": [{"method.alpha": 0.5}, {"method.alpha": 1.0}],
    "focal": [{"method.alpha": 1.0}],
    "learned_mixin": [{"method.entropy": 0.0}],
}


def get_config(preset: str = "demo") -> ConfigDict:
    config = with_targets(defaults(preset))
    config.report.study = "compare"
    if preset == "small":  # its rate falls to zero, so a biased dev set need not pick the epoch
        config.train.keep = "last"
    return config


def get_sweep(preset: str = "demo") -> list[dict[str, Any]]:
    settings: list[dict[str, Any]] = []
    for name, variants in VARIANTS.items():
        own = {"method.name": name, **strengths(name, preset)}
        others = [{**own, **changes} for changes in variants if preset != "demo"]
        settings += [own, *(each for each in others if each != own)]
    return grid({"seed": range(SEEDS[preset])}, over=settings)
