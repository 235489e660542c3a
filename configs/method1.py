"""Method 1 of Belinkov et al. 2019: a hypothesis-only adversary behind a gradient reversal."""

from ml_collections import ConfigDict

from rnli_jax.config import defaults

# alpha scales the reversed gradient, and beta weights the adversary's loss.
ALPHA_AND_BETA = {
    "demo": (5.0, 1.0),
    "small": (0.4, 0.4),
    "paper": (0.2, 0.1),  # the authors' choice for SNLI and SNLI-hard
}


def get_config(preset: str = "demo") -> ConfigDict:
    config = defaults(preset)
    config.method.name = "method1"
    config.method.alpha, config.method.beta = ALPHA_AND_BETA[preset]
    return config
