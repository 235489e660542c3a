"""Any supported pretrained encoder, named by `model.pretrained`, fine-tuned on the pair as one sequence."""

from ml_collections import ConfigDict

from rnli_jax.config import defaults


def get_config(preset: str = "demo") -> ConfigDict:
    return defaults(preset, model="transformer")
