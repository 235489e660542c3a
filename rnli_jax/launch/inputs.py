"""Which of a member's settings name a file or a folder, and where that is. Nothing here reads or connects."""

import os

from rnli_jax import storage
from rnli_jax.config.sweeps import parent_of
from rnli_jax.data.vectors import NAMED_VECTORS
from rnli_jax.models.bert import files as bert_files
from rnli_jax.models.featurizers import featurizer_class, featurizer_name
from rnli_jax.storage import absolute_path
from rnli_jax.storage.bucket_path import BucketPath
from rnli_jax.util.settings import Settings


def is_in_bucket(text: str) -> bool:
    """A URL that a job would refuse is refused here."""
    if not storage.is_url(text):
        return False
    storage.check_scheme(text)
    BucketPath.named(text)
    return True


def exists(path: str) -> bool:
    return os.path.exists(absolute_path(path))  # noqa: PTH110 (unlike Path.exists, it does not raise on odd names)


def source(member: Settings) -> str:
    """The name or the path of the vectors or the pretrained model."""
    return member[featurizer_class(featurizer_name(member)).source_key]


def source_path(member: Settings) -> tuple[str, str] | None:
    """The key and the path of the vectors or the pretrained model, unless a name stands for them.

    A model whose extra is not installed is refused.
    """
    featurizer = featurizer_name(member)
    spec = member[key := featurizer_class(featurizer).source_key]
    if featurizer == "bert":
        is_path = bert_files.is_local(spec)
    elif featurizer == "elmo":
        from rnli_jax.models.elmo import files as elmo_files  # it needs an extra

        is_path = spec not in (elmo_files.RANDOM, *elmo_files.NAMED_MODELS)
    else:
        is_path = not spec.startswith("random:") and spec not in NAMED_VECTORS
    return (key, spec) if is_path else None


def run_to_start_from(member: Settings) -> str | None:
    """The folder in `train.init_from`, if that is another run."""
    if not (text := member["train.init_from"]) or parent_of(member) is not None:
        return None
    return text if exists(text) else text.rpartition("#")[0] or text
