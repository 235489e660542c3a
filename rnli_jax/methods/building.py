"""From a member's settings to its modules, and from several members' to the traced values that those read."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from ml_collections import FrozenConfigDict

from rnli_jax.config import components
from rnli_jax.config.components import Component
from rnli_jax.methods.base import Method
from rnli_jax.methods.bias import FixedBiasModel
from rnli_jax.models.configured import own_values
from rnli_jax.util.settings import Settings

_DTYPES = {bool: np.bool_, int: np.int32, float: np.float32}


def build_method(
    settings: Settings, classes: int, words: int = 0, architecture: Hashable = None, *, standalone: bool = False
) -> Method:
    """The member's method over its model. Members that differ only in traced keys get equal, hashable modules.

    Args:
        standalone: Whether to compile in the traced values too, so that it needs no `traced_values`.
    """

    def build(component: Component, *arguments: Any) -> Any:
        values = own_values(component, settings, traced=None if standalone else False)
        return component.value(FrozenConfigDict(values), *arguments, parent=None)

    model, method, *bias = components.used_by(settings)
    built = build(model, classes, words if model.value.trains_words else 0, architecture)

    def head(component: Component) -> Any:
        if issubclass(component.value, FixedBiasModel):
            return None  # its logits come with the batch, so all such models share one compiled step
        # It says nothing until it has learned something, so at beta = 0 it never does.
        return build(component, built.new_classifier(starts_uniform=True))

    return build(method, built, *map(head, bias))


def build_fixed_bias(settings: Settings) -> Any:
    """The member's bias model alone, to be fitted."""
    bias = components.used_by(settings)[-1]
    return bias.value(FrozenConfigDict(own_values(bias, settings, traced=None)), parent=None)


def traced_values(members: Sequence[Settings]) -> dict[str, Any]:
    """The `TRACED` collection of like members' method, with a leading member axis."""

    def columns(component: Component) -> dict[str, Any]:
        rows = [own_values(component, settings, traced=True) for settings in members]
        types = {name.partition(".")[2]: _DTYPES[key.type] for name, key in component.keys.items() if key.traced}
        return {name: np.array([row[name] for row in rows], dtype) for name, dtype in types.items()}

    model, method, *bias = components.used_by(members[0])
    return {**columns(method), "model": columns(model), "bias_head": columns(*bias) if bias else {}}
