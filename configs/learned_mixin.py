"""Learned-mixin (Clark et al. 2019): a product of experts in which the model weights the bias head for each pair.

method.alpha scales that gate, method.entropy penalizes ignoring the head, and method.beta weights the head's own loss.
"""

from ml_collections import ConfigDict

from rnli_jax.config import defaults


def get_config(preset: str = "demo") -> ConfigDict:
    return defaults(preset, method="learned_mixin")
