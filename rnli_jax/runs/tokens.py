"""A run reads text with the tokenizer that it was started with, and so does a run that starts from its weights."""

import copy
from typing import TypeVar

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.tokenizer import TREEBANK_ONLY, VERSION
from rnli_jax.data.vectors import StoredVectors
from rnli_jax.runs.record import Provenance
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_Source = TypeVar("_Source")


def tokenizer_of(provenance: Provenance) -> int:
    if provenance.tokenizer > VERSION:
        raise UserError(f"The run needs version {provenance.tokenizer} of the tokenizer. Upgrade rnli_jax.")
    return provenance.tokenizer


def source_for(provenance: Provenance, source: _Source) -> _Source:
    """The vector source to use. For a tokenizer that does not normalize text, words match only as spelt."""
    if provenance.tokenizer == TREEBANK_ONLY and isinstance(source, StoredVectors):
        source = copy.copy(source)  # members with another tokenizer may share it
        source.other_forms = {}
    return source


def load_labelled_with(tokenizer: int, spec: str) -> Dataset:
    with console.muted():
        return load_labelled(spec, tokenizer)
