"""A small model, trained first on the same pairs: what it can learn is taken for a shortcut (Sanh et al. 2021)."""

from rnli_jax.config.components import register
from rnli_jax.config.key import Key
from rnli_jax.methods.bias import FixedBiasModel, Logits, TrainingSet


@register("weak")
class WeakBias(FixedBiasModel):
    """The `small` preset of any model. Word vectors are random, so that it needs no download and suits any language."""

    title = "Weak model"
    keys = {"method.weak_model": Key("bag", names="model"), "method.weak_epochs": Key(3, at_least=1)}

    def fit(self, train: TrainingSet) -> Logits:
        model = {"preset": "small", "model.name": self.config.weak_model, "data.vectors": "random:32"}
        return train.learn({**model, "train.epochs": self.config.weak_epochs})
