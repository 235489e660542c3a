"""The relations among all of a data set's words, as products of sparse Boolean matrices."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnli_jax.data.encoding import table_size
from rnli_jax.data.featurizer import placeholder
from rnli_jax.models.kim.relations import FIELDS, HORIZON, RelationTable
from rnli_jax.models.kim.wordnet_database import WordNet
from rnli_jax.models.kim.wordnet_files import boolean_matrix

_CODE = np.uint16
# Room for this many pairs a word at least, so that small inputs all have one shape and share a compiled program.
_FEWEST_PAIRS_A_WORD = 16


def relation_table(wordnet: WordNet | None, words: Sequence[str]) -> RelationTable:
    """The relations among the words, padded by `table_size`. With no WordNet, no two words are related."""
    if wordnet is None:
        return _padded(np.zeros(len(words), np.int32), sparse.csr_array((1, 1), dtype=_CODE))
    row_of: dict[frozenset[int], int] = {}
    rows = np.array([row_of.setdefault(wordnet.look_up(word), len(row_of)) for word in words], np.int32)
    forms = [(row, entry) for entries, row in row_of.items() for entry in entries]
    return _padded(rows, _codes(wordnet, forms, len(row_of)))


def placeholder_relations(words: int, pairs: int) -> RelationTable:
    """The shapes of `relation_table` for this many words and related pairs."""
    words, pairs = table_size(words), table_size(pairs)
    rows, starts, columns = (placeholder(size, dtype=np.int32) for size in (words, words + 1, pairs))
    return RelationTable(rows, starts, columns, placeholder(pairs, dtype=_CODE))


def _codes(wordnet: WordNet, forms: Sequence[tuple[int, int]], count: int) -> sparse.csr_array:
    """The `(count, count)` matrix of relation codes. `forms` pairs each word with the entries that it is a form of."""
    entries = boolean_matrix(forms, (count, wordnet.senses.shape[0]))
    senses = entries @ wordnet.senses
    above = _nearness(senses, wordnet.hypernyms)
    between_lemmas = {
        "hypernym": above,
        "hyponym": above.T,
        "co_hyponym": _co_hyponyms(senses, wordnet.hypernyms),
        "antonym": entries @ wordnet.antonyms @ entries.T,
    }
    codes = sum(_in_field(name, values) for name, values in between_lemmas.items())
    # One sense of a lemma may lie above or beside another, but forms of one lemma are only synonyms.
    codes -= _sharing_a_lemma(wordnet, forms, count).multiply(codes)
    return codes + _in_field("synonym", senses @ senses.T)


def _in_field(name: str, values: sparse.sparray) -> sparse.csr_array:
    return values.tocsr().astype(_CODE) * _CODE(1 << FIELDS[name].shift)


def _nearness(senses: sparse.csr_array, hypernyms: sparse.csr_array) -> sparse.csr_array:
    """`HORIZON` minus the shortest hypernym path from a sense of the row's word to a sense of the column's."""
    reached, words_of = senses, senses.T.tocsr()
    nearness = sparse.csr_array((senses.shape[0], senses.shape[0]), dtype=_CODE)
    for edges in range(1, HORIZON):
        reached = reached @ hypernyms
        nearness = nearness.maximum((reached @ words_of).astype(_CODE) * _CODE(HORIZON - edges))
    return nearness


def _co_hyponyms(senses: sparse.csr_array, hypernyms: sparse.csr_array) -> sparse.csr_array:
    """Whether two words have different synsets with the same direct hypernym."""
    senses = senses.astype(np.int32)
    parents = senses @ hypernyms
    return (parents @ parents.T - senses.multiply(hypernyms.sum(axis=1)) @ senses.T) > 0


def _sharing_a_lemma(wordnet: WordNet, forms: Sequence[tuple[int, int]], count: int) -> sparse.csr_array:
    numbers: dict[str, int] = {}
    pairs = [(row, numbers.setdefault(wordnet.lemmas[entry], len(numbers))) for row, entry in forms]
    lemmas = boolean_matrix(pairs, (count, len(numbers)))
    return lemmas @ lemmas.T


def _padded(rows: NDArray[np.int32], codes: sparse.csr_array) -> RelationTable:
    codes.sort_indices()
    words = table_size(len(rows))
    pairs = table_size(max(codes.nnz, _FEWEST_PAIRS_A_WORD * words))
    return RelationTable(
        rows=np.pad(rows, (0, words - len(rows))),
        starts=np.pad(codes.indptr.astype(np.int32), (0, words - codes.shape[0]), mode="edge"),
        columns=np.pad(codes.indices.astype(np.int32), (0, pairs - codes.nnz)),
        codes=np.pad(codes.data, (0, pairs - codes.nnz)),
    )
