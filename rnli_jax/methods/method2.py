"""Method 2 of Belinkov et al. 2019: a share `alpha` of the pairs is scored as `g(sg(u'), R_beta(v))`.

With a random premise `u'`, only the hypothesis can tell the label, so the classifier is its own adversary on
those pairs. The hypothesis encoder gets their gradient reversed, and the premise encoder gets none.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Method, Metrics, Strength, accuracy, cross_entropy
from rnli_jax.methods.reversal import Tree, reverse_gradient


def _choose_rows(chosen: Array, these: Array, others: Array) -> Array:
    return jnp.where(jnp.expand_dims(chosen, range(1, these.ndim)), these, others)


def _in_rows(chosen: Array, change: Callable[[Array], Array], encoding: Tree) -> Tree:
    """Changes the gradient of some rows of an encoding. Its lengths and ids have none."""

    def each(leaf: Array) -> Array:
        return _choose_rows(chosen, change(leaf), leaf) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(each, encoding)


class Method2(Method):
    metric_names = ("accuracy", "adversary_accuracy")
    needs_random_premises = True

    def loss(self, batch: Batch, strength: Strength) -> tuple[Array, Metrics]:
        own, drawn = batch.premise, batch.random_premise
        assert drawn is not None
        draws = batch.mask.shape if self.config.sampling == "example" else ()
        swapped = batch.mask & jax.random.bernoulli(self.make_rng("method"), strength.alpha, draws)

        # Swapping token ids, not encodings, takes one pass of the premise encoder.
        positions = _choose_rows(swapped, drawn.positions, own.positions)
        lengths = _choose_rows(swapped, drawn.lengths, own.lengths)
        premise, hypothesis = self.model.encode_pair(
            own._replace(positions=positions, lengths=lengths), batch.hypothesis
        )
        logits = self.model.compare(
            _in_rows(swapped, jax.lax.stop_gradient, premise),
            _in_rows(swapped, lambda leaf: reverse_gradient(leaf, strength.beta), hypothesis),
        )
        return cross_entropy(logits, batch), {
            "accuracy": accuracy(logits, batch.labels, batch.mask & ~swapped),
            "adversary_accuracy": accuracy(logits, batch.labels, swapped),
        }
