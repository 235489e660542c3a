"""The bias model that sees only how much of the hypothesis repeats the premise (Clark et al. 2019)."""

import numpy as np
from scipy import sparse

from rnli_jax.config.components import register
from rnli_jax.data import overlap, regression
from rnli_jax.data.label_names import is_nli
from rnli_jax.data.labels import TWO_WAY, to_classes
from rnli_jax.methods.bias import FixedBiasModel, Logits, TrainingSet, spread

_PENALTY = 0.01


@register("overlap")
class OverlapBias(FixedBiasModel):
    """Logistic regression with balanced classes. For NLI it tells only entailment from the rest."""

    title = "Word overlap"

    def fit(self, train: TrainingSet) -> Logits:
        classes = TWO_WAY if is_nli(train.classes) else train.classes
        is_gold = to_classes(train.dataset, classes) == np.arange(len(classes))[:, None]
        weights = is_gold * len(train.dataset) / (len(classes) * np.maximum(is_gold.sum(axis=1, keepdims=True), 1))
        features = sparse.csr_array(overlap.features(train.dataset))
        fitted = regression.fit(features, weights, _PENALTY)
        return spread(regression.log_probabilities(features, fitted).T, classes, train.classes)
