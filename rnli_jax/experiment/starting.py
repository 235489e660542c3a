"""The weights that a block starts from, where they are not all freshly drawn."""

from collections.abc import Callable
from typing import Any

from rnli_jax.experiment.prepared_data import PreparedData
from rnli_jax.experiment.warm_start import StartingPoint, with_pretrained
from rnli_jax.runs.folder import RunFolder
from rnli_jax.training.block import Block


def starting_weights(block: Block, prepared: PreparedData, folder: RunFolder) -> Callable[[Any], Any] | None:
    """What turns the block's freshly drawn weights into those to start from, if any are to be replaced."""
    settings, featurizer = block.settings, prepared.featurizer
    if settings["train.init_from"]:
        return lambda fresh: StartingPoint.open(settings, folder).carry_over(fresh, block.classes, featurizer)
    if featurizer.has_weights:
        arguments = prepared.find_source, settings, block.classes
        return lambda fresh: with_pretrained(fresh, featurizer.pretrained_weights(*arguments))
    return None
