"""From text to what a model reads. A model names its featurizer, which is imported only when it is used."""

import importlib

from rnli_jax.data.featurizer import FeatureSource, Featurizer
from rnli_jax.models import MODELS
from rnli_jax.util.errors import UserError, missing_extra
from rnli_jax.util.settings import Settings

_FEATURIZERS = {
    "words": ("data.word_featurizer", "WordFeaturizer"),
    "wordnet": ("models.kim.featurizer", "WordNetFeaturizer"),
    "elmo": ("models.elmo.featurizer", "ElmoFeaturizer"),
    "bert": ("models.bert.featurizer", "BertFeaturizer"),
}


def open_source(featurizer: str, spec: str) -> FeatureSource:
    return featurizer_class(featurizer).open_source(spec)


def featurizer_name(settings: Settings) -> str:
    return MODELS[settings["model.name"]].featurizer


def featurizer_class(name: str) -> type[Featurizer]:
    if name not in _FEATURIZERS:
        raise UserError(f"This version of rnli_jax does not know a featurizer called {name}. Upgrade rnli_jax.")
    module, kind = _FEATURIZERS[name]
    try:
        return getattr(importlib.import_module(f"rnli_jax.{module}"), kind)
    except ModuleNotFoundError as error:
        raise missing_extra(f"{name} needs {error.name}", name) from error
