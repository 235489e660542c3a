"""Method 2 of Belinkov et al. 2019: a share `alpha` of the pairs is scored as `g(sg(u'), R_beta(v))`.

With a random premise `u'`, only the hypothesis can tell the label, so the classifier is its own adversary on
those pairs. The hypothesis encoder gets their gradient reversed, and the premise encoder gets none.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.config.key import Key
from rnli_jax.config.keys import STRENGTH
from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Loss, Method
from rnli_jax.methods.losses import accuracy, cross_entropy
from rnli_jax.methods.reversal import Tree, reverse_gradient
from rnli_jax.models.base import PairModel


def _choose_rows(chosen: Array, these: Array, others: Array) -> Array:
    return jnp.where(jnp.expand_dims(chosen, range(1, these.ndim)), these, others)


def _in_rows(chosen: Array, change: Callable[[Array], Array], encoding: Tree) -> Tree:
    """Changes the gradient of some rows of an encoding. Its lengths and ids have none."""

    def each(leaf: Array) -> Array:
        return _choose_rows(chosen, change(leaf), leaf) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    if not any(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(encoding)):
        raise TypeError("method2 needs encodings that have a gradient, but the model's hold only whole numbers.")
    return jax.tree.map(each, encoding)


@register("method2")
class Method2(Method):
    title = "Method 2"
    keys = {
        "method.alpha": Key(0.0, at_least=0, at_most=1, traced=True),
        "method.beta": STRENGTH,
        "method.sampling": Key("example", choices=("example", "batch")),
    }
    presets = {
        "demo": {"method.alpha": 0.3, "method.beta": 5.0},
        "small": {"method.alpha": 0.1, "method.beta": 0.2},
        # The authors' choice for SNLI and SNLI-hard.
        "paper": {"method.alpha": 0.05, "method.beta": 0.05, "method.sampling": "batch"},
    }
    off_at_zero = ("method.alpha",)
    needs_random_premises = True

    @staticmethod
    def conflict(model: type[PairModel]) -> str | None:
        if model.encodes_apart:
            return None
        return (
            "It stops the gradient into the premise's encoding and reverses that into the hypothesis's, so it needs a "
            "model that encodes the two apart (encodes_apart = True). method1 works with any."
        )

    def loss(self, batch: Batch) -> Loss:
        own, drawn = batch.premise, batch.random_premise
        assert drawn is not None
        draws = batch.mask.shape if self.config.sampling == "example" else ()
        swapped = batch.mask & jax.random.bernoulli(self.make_rng("method"), self.config.alpha, draws)

        # Swapping token ids, not encodings, takes one pass of the premise encoder.
        positions = _choose_rows(swapped, drawn.positions, own.positions)
        lengths = _choose_rows(swapped, drawn.lengths, own.lengths)
        premise, hypothesis = self.model.encode_pair(
            own._replace(positions=positions, lengths=lengths), batch.hypothesis
        )
        logits = self.model.compare(
            _in_rows(swapped, jax.lax.stop_gradient, premise),
            _in_rows(swapped, lambda leaf: reverse_gradient(leaf, self.config.beta), hypothesis),
        )
        return cross_entropy(logits, batch), {
            "accuracy": accuracy(logits, batch, where=~swapped),
            "adversary_accuracy": accuracy(logits, batch, where=swapped),
        }
