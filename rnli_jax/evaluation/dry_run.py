"""Traces a plug-in's training and scoring on shapes alone, so that a mistake shows at once, with its line."""

import jax

from rnli_jax.config import components, plugins
from rnli_jax.data.batching import Batch, Tokens
from rnli_jax.methods.base import Method
from rnli_jax.models.base import frozen_variables
from rnli_jax.models.configured import TRACED
from rnli_jax.training.block import Block


def check_plugins_trace(block: Block) -> None:
    """Raises a `UserError` that names the plug-in's line, or else the line where it was registered."""
    if not (own := [each.plugin for each in components.used_by(block.settings) if each.plugin]):
        return
    try:
        trace_block(block, next(block.batcher.batches()))
    except Exception as error:  # a plug-in may raise anything
        registered_at = " or ".join(dict.fromkeys(f"{each.files[0]}, line {each.line}" for each in own))
        raise plugins.located(error, components.plugin_files(), registered_at) or error from error


def _predict(method: Method, premise: Tokens, hypothesis: Tokens) -> jax.Array:
    return method.predict(method.encode_premise(premise), hypothesis)


def trace_block(block: Block, batch: Batch) -> None:
    method, (state, hparams, _), table = block.learner.method, block.shapes, block.train.table
    if unknown := sorted(set(method.clipped_with_model) - state.params.keys()):
        raise ValueError(f"clipped_with_model names {unknown[0]}, which is none of the method's heads.")
    jax.eval_shape(block.learner.gradients, state, hparams, batch, table)
    variables = {"params": state.params, TRACED: hparams.traced, **frozen_variables(table)}
    logits = jax.eval_shape(lambda *given: method.apply(*given, method=_predict), variables, *batch[:2])
    if logits.shape != (expected := (len(batch.mask), len(block.classes))):
        raise ValueError(f"Logits must have the shape (batch, classes), here {expected}, not {logits.shape}.")
