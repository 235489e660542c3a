"""The base of every model, method and bias model: a Linen module that declares its config keys and reads them."""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
from ml_collections import FrozenConfigDict

from rnli_jax.config.components import NAMING_KEYS, Component
from rnli_jax.config.key import Key
from rnli_jax.config.keys import KEYS
from rnli_jax.util.settings import Settings

# The variable collection that holds a member's traced values.
TRACED = "traced"


class Configured(nn.Module):
    """Its class attributes are its declaration. `keys` and `presets` add to those of the class that it extends.

    Attributes:
        settings: The values of its keys that are compiled in. Read them through `config`.
    """

    settings: FrozenConfigDict

    kind: ClassVar[str]
    # What reports call it. By default, its name.
    title: ClassVar[str] = ""
    keys: ClassVar[Mapping[str, Key]] = {}
    # For `demo`, `small` or `paper`, the values that it brings, of its own keys or of any other.
    presets: ClassVar[Mapping[str, Settings]] = {}

    @property
    def config(self) -> Any:
        """Its keys as attributes, traced or not: `self.config.alpha` is the value of `method.alpha`."""
        return _Values(self)


class _Values:
    def __init__(self, module: Configured) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        module = self._module
        if name in module.settings:
            return module.settings[name]
        if not module.has_variable(TRACED, name):
            section = NAMING_KEYS[module.kind].partition(".")[0]
            raise AttributeError(f"{type(module).__name__} reads {section}.{name}, which is not among its keys.")
        return module.get_variable(TRACED, name)


def own_values(component: Component, settings: Settings, *, traced: bool | None) -> dict[str, Any]:
    """The values of its traced keys, of its untraced ones, or with None of both, by their names in `config`."""
    common = {name: key for name, key in KEYS.items() if name.startswith("model.") and component.kind == "model"}
    return {
        name.partition(".")[2]: settings.get(name, key.default)  # a stored run may be older than a key
        for name, key in {**common, **component.keys}.items()
        if traced in (None, key.traced)
    }
