"""A product of experts (Karimi Mahabadi et al. 2020): the model explains only what a hypothesis-only head cannot.

method.alpha weights the head's log-probabilities in the product, and method.beta weights its own loss.
"""

from ml_collections import ConfigDict

from rnli_jax.config import defaults


def get_config(preset: str = "demo") -> ConfigDict:
    return defaults(preset, method="poe")
