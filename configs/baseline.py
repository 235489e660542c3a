"""InferSent with no debiasing: what the methods are measured against."""

from ml_collections import ConfigDict

from rnli_jax.config import defaults


def get_config(preset: str = "demo") -> ConfigDict:
    return defaults(preset)
