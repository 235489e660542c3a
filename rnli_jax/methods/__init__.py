"""Training objectives and bias models. Importing a module registers its own."""

from rnli_jax.methods import (  # noqa: F401
    baseline,
    conf_reg,
    file_bias,
    focal,
    hypothesis_bias,
    hypothesis_only,
    learned_mixin,
    method1,
    method2,
    overlap_bias,
    poe,
    reweight,
    weak_bias,
)
