"""Word vectors that are trained."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.data.encoding import WordTable

# About the size of GloVe's own numbers.
WORD_SPREAD = 0.3


class TrainedWords(nn.Module):
    """A vector for each of the training set's words. Any other word keeps its frozen vector.

    Attributes:
        spread: The standard deviation of a word's first vector, if it has no pretrained one to start from.
    """

    count: int
    spread: float = WORD_SPREAD

    @nn.compact
    def __call__(self, table: WordTable, words: Array) -> Array:
        """The vectors of some rows of a data set's table. The first call must be with the training set's."""

        def initial() -> Array:
            drawn = self.spread * jax.random.normal(self.make_rng("params"), (self.count, table.vectors.shape[1]))
            return drawn.at[jnp.where(table.pretrained, table.ids, self.count)].set(table.vectors, mode="drop")

        # Not `self.param`, which checks the shape: a training step holds only the rows that its batch uses.
        trained, ids = self.variable("params", "words", initial).value, table.ids[words]
        known = trained.at[jnp.minimum(ids, len(trained) - 1)].get(mode="promise_in_bounds")
        return jnp.where((ids < len(trained))[:, None], known, table.vectors[words])
