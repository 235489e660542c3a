"""KIM's five features of a pair of words, looked up on the device.

Method 2 chooses premises inside the compiled step, so the host cannot know which words will be paired. The table
therefore holds every related pair of a data set's words, each as one small integer.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rnli_jax.data.batching import Array

# Words that are this many hypernym edges apart, or more, are unrelated.
HORIZON = 8


class Field(NamedTuple):
    """One feature's bits in a relation code. The feature is `((code >> shift) & mask) / scale`."""

    shift: int
    mask: int = 1
    scale: int = 1


# What the second word is to the first, in the order of the features.
FIELDS = {
    "hypernym": Field(0, HORIZON - 1, HORIZON),
    "hyponym": Field(3, HORIZON - 1, HORIZON),
    "co_hyponym": Field(6),
    "antonym": Field(7),
    "synonym": Field(8),
}


class RelationTable(NamedTuple):
    """A square matrix of codes, in compressed sparse rows. Words with the same lemmas share a row and a column."""

    rows: Array  # for each word of the data set
    starts: Array  # where each row begins in the next two, and then where the last one ends
    columns: Array  # ascending within a row
    codes: Array


def find_codes(table: RelationTable, words: Array, others: Array) -> jax.Array:
    """The code of each pair, or zero if it is unrelated. The two arrays of word ids broadcast together."""
    rows, wanted = jnp.broadcast_arrays(table.rows[words], table.rows[others])
    ends = table.starts[rows + 1]

    def column_at(places: jax.Array) -> jax.Array:
        return table.columns.at[places].get(mode="clip")

    def halve(_: jax.Array, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = bounds
        middle = low + (high - low) // 2
        beyond = (middle < high) & (column_at(middle) < wanted)
        return jnp.where(beyond, middle + 1, low), jnp.where(beyond, high, middle)

    # No row has more columns than there are words, so this many steps end every binary search.
    places, _ = jax.lax.fori_loop(0, len(table.rows).bit_length(), halve, (table.starts[rows], ends))
    return jnp.where((places < ends) & (column_at(places) == wanted), table.codes.at[places].get(mode="clip"), 0)


def relations(table: RelationTable, words: Array, others: Array) -> jax.Array:
    """The features of each pair of words from two batches of sentences: `(batch, width, others' width, 5)`."""
    codes = find_codes(table, words[:, :, None], others[:, None, :])
    shifts, masks, scales = np.array(list(FIELDS.values()), np.int32).T
    return ((codes[..., None] >> shifts) & masks) / scales
