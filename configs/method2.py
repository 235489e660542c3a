"""Method 2 of Belinkov et al. 2019: random premises, with the hypothesis encoder's gradient reversed."""

from ml_collections import ConfigDict

from rnli_jax.config import defaults

# alpha is the share of pairs that get a random premise, and beta scales their reversed gradient.
ALPHA_AND_BETA = {
    "demo": (0.3, 5.0),
    "small": (0.1, 0.2),
    "paper": (0.05, 0.05),  # the authors' choice for SNLI and SNLI-hard
}


def get_config(preset: str = "demo") -> ConfigDict:
    config = defaults(preset)
    config.method.name = "method2"
    config.method.alpha, config.method.beta = ALPHA_AND_BETA[preset]
    return config
