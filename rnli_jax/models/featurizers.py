"""The featurizer of a member's model, which is imported only when it is used."""

from rnli_jax.config import components
from rnli_jax.data.featurizer import FeatureSource, Featurizer
from rnli_jax.util.errors import missing_extra
from rnli_jax.util.settings import Settings


def open_source(featurizer: type[Featurizer], spec: str) -> FeatureSource:
    return featurizer.open_source(spec)


def featurizer_class(settings: Settings) -> type[Featurizer]:
    model = components.find("model", settings["model.name"])
    try:
        return model.value.featurizer()
    except ModuleNotFoundError as error:
        if not model.value.extra:
            raise
        raise missing_extra(f"{model.name} needs {error.name}", model.value.extra) from error
