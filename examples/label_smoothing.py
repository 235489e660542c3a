"""A loss of your own: label smoothing (Szegedy et al. 2016). This file is both a plug-in and a config.

rnli --config label_smoothing.py --sweep method.smoothing=0,0.5 --workdir runs/smoothing
rnli evaluate --plugin label_smoothing.py --workdir runs/smoothing --data demo:unbiased
"""

from typing import Any

import jax
from ml_collections import ConfigDict

from rnli_jax import Batch, Key, Method, accuracy, batch_mean, cross_entropy, register
from rnli_jax.config import defaults


@register("label_smoothing")
class LabelSmoothing(Method):
    title = "Label smoothing"
    # Traced, so a sweep over it trains all its members in one compiled step.
    keys = {"method.smoothing": Key(0.1, at_least=0, below=1, traced=True)}

    def loss(self, batch: Batch) -> tuple[jax.Array, dict[str, Any]]:
        logits, smoothing = self.logits(batch), self.config.smoothing
        towards_uniform = batch_mean(-jax.nn.log_softmax(logits).mean(axis=-1), batch)
        loss = (1 - smoothing) * cross_entropy(logits, batch) + smoothing * towards_uniform
        return loss, {"accuracy": accuracy(logits, batch)}


def get_config(preset: str = "demo") -> ConfigDict:
    return defaults(preset, method="label_smoothing")
