"""The files and folders that a member's settings name. Nothing here reads them or opens a connection."""

import os

from rnli_jax import storage
from rnli_jax.config.components import reads_bias_file
from rnli_jax.config.sweeps import parent_of
from rnli_jax.data.spec import FilePart, file_parts
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.storage import absolute_path
from rnli_jax.util.settings import Settings


def is_in_bucket(text: str) -> bool:
    """Whether this is a `gs://` URL. Any other URL, or a malformed one, is refused."""
    if not storage.is_url(text):
        return False
    storage.check_url(text)
    return True


def exists(path: str) -> bool:
    return os.path.exists(absolute_path(path))  # noqa: PTH110 (unlike Path.exists, it does not raise on odd names)


def source(member: Settings) -> str:
    """The name or the path of the vectors or the pretrained model."""
    return member[featurizer_class(member).source_key]


def source_path(member: Settings) -> tuple[str, str] | None:
    """The config key and the path of the vectors or the pretrained model, or None if they are given by name."""
    featurizer = featurizer_class(member)
    return (
        (featurizer.source_key, featurizer.split_options(spec)[0])
        if featurizer.is_path(spec := source(member))
        else None
    )


def bias_file(member: Settings) -> FilePart | None:
    """The file of scores in `method.bias`, if the member reads one."""
    return file_parts(member["method.bias"])[0] if reads_bias_file(member) else None


def run_to_start_from(member: Settings) -> str | None:
    """The folder in `train.init_from`, if that is another run."""
    if not (text := member["train.init_from"]) or parent_of(member) is not None:
        return None
    return text if exists(text) else text.rpartition("#")[0] or text
