"""A run reads text with the tokenizer that it was started with, and so does a run that starts from its weights."""

import copy
from typing import TypeVar

import numpy as np

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.labels import with_two_way_neutral
from rnli_jax.data.pairs import NO_LABEL
from rnli_jax.data.sources import load_dataset
from rnli_jax.data.spec import parse_spec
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
    """A tokenizer that does not normalize text goes with vectors that are found only as they are spelt."""
    if provenance.tokenizer == TREEBANK_ONLY and isinstance(source, StoredVectors):
        source = copy.copy(source)  # members with another tokenizer may share it
        source.other_forms = {}
    return source


def load_labelled_with(tokenizer: int, spec: str) -> Dataset:
    """Split part by part, before any pair is left out. That orders the words, and so the rows of trained vectors."""
    with console.muted():
        parts = [load_dataset(part.spec).tokenized_by(tokenizer) for part in parse_spec(spec)]
    whole = Dataset.join(parts, parts[0].name if len(parts) == 1 else spec)
    return with_two_way_neutral(whole, "not_entailment").take(np.flatnonzero(whole.labels != NO_LABEL))
