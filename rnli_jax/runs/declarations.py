"""What `run.json` records of each component that a run uses, so that its report needs neither JAX nor the plug-in."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from rnli_jax.config import components
from rnli_jax.config.components import Component
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


@dataclasses.dataclass(frozen=True)
class Declaration:
    """Of a model, a method or a bias model.

    Attributes:
        keys: For each key that it declares, the fields of its `Key`.
        role: As in `Method`. `size_key` is as in `PairModel`.
        plugin: The name of the file or module that declares it, unless it is shipped. `checksum` is of that code.
    """

    title: str
    keys: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    role: str = ""
    size_key: str = "model.hidden"
    plugin: str = ""
    checksum: str = ""

    @classmethod
    def of(cls, component: Component) -> "Declaration":
        keys, plugin = {name: key.to_json() for name, key in component.keys.items()}, component.plugin
        role, size_key = vars(component.value).get("role", ""), getattr(component.value, "size_key", cls.size_key)
        return cls(component.title, keys, role, size_key, *((plugin.name, plugin.checksum) if plugin else ()))


# By kind, then by name.
Declarations = Mapping[str, Mapping[str, Declaration]]

_STRENGTHS = {key: {"default": 0.0, "traced": True} for key in ("method.alpha", "method.beta")}
_ENSEMBLE: dict[str, dict[str, Any]] = {**_STRENGTHS, "method.bias": {"default": "hypothesis", "traced": False}}
# Format 1 first recorded none. These are the components of that time, where they differ from a bare `Declaration`.
UNRECORDED: Declarations = {
    "model": {
        "bag": Declaration("bag", size_key="model.classifier"),
        "bert": Declaration("bert", size_key="model.pretrained"),
    },
    "method": {
        "baseline": Declaration("Baseline", role="baseline"),
        "hypothesis_only": Declaration("Hypothesis only", role="hypothesis_only"),
        "method1": Declaration("Method 1", {**_STRENGTHS, "method.adversaries": {"default": 1, "traced": False}}),
        "method2": Declaration("Method 2", {**_STRENGTHS, "method.sampling": {"default": "example", "traced": False}}),
        "poe": Declaration("Product of experts", _ENSEMBLE),
        "focal": Declaration("Focal loss", _ENSEMBLE),
        "learned_mixin": Declaration(
            "Learned mixin", {**_ENSEMBLE, "method.entropy": {"default": 0.03, "traced": True}}
        ),
    },
}


def declarations_of(members: Iterable[Settings]) -> Declarations:
    used = {(each.kind, each.name): each for settings in members for each in components.used_by(settings)}
    kinds = dict.fromkeys(kind for kind, _ in used)
    return {kind: {each.name: Declaration.of(each) for each in used.values() if each.kind == kind} for kind in kinds}


def _plugins(stored: Declarations) -> list[tuple[str, str, Declaration]]:
    return [(kind, name, each) for kind, named in stored.items() for name, each in named.items() if each.plugin]


def edited_plugins(stored: Declarations) -> list[str]:
    """The plug-ins whose code is no longer what the run was trained with. All must be registered."""
    now = (Declaration.of(components.find(kind, name)) for kind, name, _ in _plugins(stored))
    return [old.plugin for (_, _, old), new in zip(_plugins(stored), now, strict=True) if old.checksum != new.checksum]


def check_plugins(stored: Declarations, folder: object) -> None:
    """Refuses to use a run's weights without its plug-ins. Nothing that the run names is ever imported."""
    registered = {(each.kind, each.name) for each in components.registered()}
    for kind, name, each in _plugins(stored):
        if (kind, name) not in registered:
            raise UserError(
                f"{folder} uses the {kind} {name}, from the plug-in {each.plugin}. Add --plugin {each.plugin}, or in "
                "Python import it first."
            )
    for plugin in dict.fromkeys(edited_plugins(stored)):
        console.warn(f"The plug-in {plugin} has been edited since {folder} was trained, so its outputs may differ.")
