"""The registry of models, methods, bias models and studies. Each declares itself in its own file."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from rnli_jax.config import plugins
from rnli_jax.config.key import Key
from rnli_jax.config.keys import DEFAULTS, KEYS
from rnli_jax.config.plugin_source import Plugin
from rnli_jax.util.errors import UserError, suggest
from rnli_jax.util.settings import Settings

_Class = TypeVar("_Class", bound=type)

PRESETS = ("demo", "small", "paper")
# For each kind, the key that names one, and the package whose import registers the shipped ones.
NAMING_KEYS = {"model": "model.name", "method": "method.name", "bias model": "method.bias", "study": "report.study"}
_PACKAGES = {"model": "models", "method": "methods", "bias model": "methods", "study": "reporting.studies"}
_TRAINED = ("model", "method", "bias model")


@dataclasses.dataclass(frozen=True)
class Component:
    """One entry of the registry.

    Attributes:
        value: The class that was registered.
        keys: The config keys that it declares, with those of the classes that it extends.
        presets: For each preset, its values of any keys.
        plugin: None for a shipped one.
    """

    kind: str
    name: str
    value: Any
    title: str = ""
    keys: Mapping[str, Key] = dataclasses.field(default_factory=dict)
    presets: Mapping[str, Settings] = dataclasses.field(default_factory=dict)
    plugin: Plugin | None = None

    def values(self, preset: str) -> dict[str, Any]:
        """Its layer of the settings."""
        own = {name: tuple(key.default) if key.is_list else key.default for name, key in self.keys.items()}
        return {**own, **self.presets.get(preset, {})}


_REGISTRY: dict[tuple[str, str], Component] = {}


def register(name: str) -> Callable[[_Class], _Class]:
    """Makes a subclass of `PairModel`, `Method`, `BiasModel` or `FixedBiasModel` available under a name, with its keys.

    docs/extending.md has an example of each.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise UserError(f'register takes a name of letters, digits and _, as in @register("my_loss"), not {name!r}.')
    caller = inspect.currentframe().f_back  # type: ignore[union-attr]
    assert caller is not None
    plugin = None if caller.f_globals["__name__"].startswith("rnli_jax.") else Plugin.of(caller)

    def decorate(cls: Any) -> Any:
        if getattr(cls, "kind", None) not in _TRAINED:
            raise UserError(f"{cls.__name__} must extend PairModel, Method, BiasModel or FixedBiasModel.")
        if missing := [each for each in dir(cls) if getattr(getattr(cls, each, None), "__isabstractmethod__", False)]:
            raise UserError(f"{cls.__name__} must define {' and '.join(missing)}.")
        ancestors = [vars(each) for each in reversed(cls.__mro__)]
        keys = {name: key for each in ancestors for name, key in each.get("keys", {}).items()}
        for key_name, key in keys.items():
            _check_declaration(cls.kind, name, key_name, key)
        presets = _merged_presets(ancestors, keys)
        add(Component(cls.kind, name, cls, str(vars(cls).get("title") or name), keys, presets, plugin))
        return cls

    return decorate


def _check_declaration(kind: str, component: str, name: str, key: Key) -> None:
    section = NAMING_KEYS[kind].partition(".")[0]
    if not isinstance(key, Key):
        raise UserError(f"{name} must be declared as Key(default, ...), not as {key!r}.")
    if not re.fullmatch(rf"{section}\.(?!name$|model$|bias_head$)[a-zA-Z]\w*", name):
        raise UserError(f"A {kind}'s key needs a name of its own, such as {section}.my_key, not {name!r}.")
    others = (each.keys.get(name) for each in _REGISTRY.values() if (each.kind, each.name) != (kind, component))
    for other in filter(None, [KEYS.get(name), *others]):
        if (other.type, other.is_list, other.traced) != (key.type, key.is_list, key.traced):
            declared = f"{'a traced' if other.traced else 'an untraced'} key with the default {other.default!r}"
            raise UserError(f"{name} is already {declared}. Declare it in the same way, or choose another name.")


def _merged_presets(ancestors: Iterable[Mapping[str, Any]], keys: Mapping[str, Key]) -> dict[str, dict[str, Any]]:
    known, merged = {**KEYS, **keys}, {preset: dict[str, Any]() for preset in PRESETS}
    for attributes in ancestors:
        redeclared = attributes.get("keys", {})  # whose new default outranks an inherited preset
        merged = {preset: {key: own[key] for key in own if key not in redeclared} for preset, own in merged.items()}
        for preset, values in attributes.get("presets", {}).items():
            if preset not in PRESETS:
                raise UserError(f"There is no preset called {preset}. {suggest(preset, PRESETS)}")
            if unknown := [name for name in values if name not in known]:
                raise UserError(f"There is no config key called {unknown[0]}. {suggest(unknown[0], known)}")
            merged[preset] |= {name: known[name].checked(name, value) for name, value in values.items()}
    return merged


def add(component: Component) -> None:
    """A plug-in that is run again, or a copy of it, takes its own place. It takes no other's."""
    if old := _REGISTRY.get((component.kind, component.name)):
        ours, theirs = component.plugin, old.plugin
        if not (
            ours and theirs and (ours.checksum == theirs.checksum or ours.name == theirs.name or not theirs.is_file)
        ):
            owner = theirs.files[0] if theirs else "rnli_jax"
            raise UserError(f"{owner} already has a {component.kind} called {component.name}. Choose another name.")
    _REGISTRY[component.kind, component.name] = component


def registered(*kinds: str) -> list[Component]:
    """Those of some kinds, or else all but the studies. Any but the studies import JAX."""
    for kind in kinds or _TRAINED:
        importlib.import_module(f"rnli_jax.{_PACKAGES[kind]}")
    if kinds != ("study",):
        plugins.load_installed()
    return [each for each in _REGISTRY.values() if each.kind in (kinds or _TRAINED)]


def find(kind: str, name: str) -> Component:
    """A name with a dot or a slash, unless it is registered, is a path for the component that `reads_file`."""
    if (kind, name) not in _REGISTRY and name not in (names := [each.name for each in registered(kind)]):
        readers = [each for each in registered(kind) if getattr(each.value, "reads_file", False)]
        if readers and re.search(r"[./]", name):
            return readers[0]
        advice = " One of your own needs --plugin FILE." * (kind in _TRAINED)
        raise UserError(f"There is no {kind} called {name}. {suggest(name, sorted(names))}{advice}")
    return _REGISTRY[kind, name]


def used_by(settings: Settings) -> list[Component]:
    """A member's model and method, and its bias model if the method has one."""
    model, method = find("model", settings["model.name"]), find("method", settings["method.name"])
    return [model, method, *([find("bias model", settings["method.bias"])] if "method.bias" in method.keys else [])]


def reads_bias_file(settings: Settings) -> bool:
    return any(each.value.reads_file for each in used_by(settings)[2:])


def unread_method_keys(settings: Settings, keys: Iterable[str]) -> set[str]:
    """Those of these keys that belong to other methods and bias models than the member's. `settings` may be partial."""
    used = used_by({**DEFAULTS, **settings})
    own = {"method.name"}.union(*(each.keys for each in used))
    return {key for key in keys if key.startswith("method.") and key not in own}


def plugin_files() -> list[str]:
    return [file for each in _REGISTRY.values() if each.plugin for file in each.plugin.files]


def all_keys() -> dict[str, Key]:
    """Where several components declare a key, they agree on its type and on whether it is traced."""
    declared = {name: key for each in reversed(registered()) for name, key in each.keys.items()}
    return KEYS | declared | KEYS


def traced_keys() -> set[str]:
    """Members that differ only in these share one compiled step."""
    return {name for name, key in all_keys().items() if key.traced}


def shared_keys(settings: Settings) -> set[str]:
    """The traced keys that a member shares with the rest of its block all the same, since they decide its teacher."""
    if not find("method", settings["method.name"]).value.needs_teacher:
        return set()
    return {name for name in traced_keys() if name != "seed" and not name.startswith("method.")}


def _declarations(name: str) -> list[Key]:
    found = [KEYS[name]] if name in KEYS else [each.keys[name] for each in registered() if name in each.keys]
    if not found:
        raise UserError(f"There is no config key called {name}. {suggest(name, all_keys())}")
    return found


def checked(name: str, value: Any) -> Any:
    """The value in its key's own type, if some component allows it."""
    faults = []
    for key in _declarations(name):
        try:
            value = key.checked(name, value)
        except UserError as fault:
            faults.append(fault)
            continue
        if key.names:
            find(key.names, value)
        return value
    raise faults[0]


def parsed(name: str, text: str) -> Any:
    """The checked value of text from the command line."""
    if name == "preset":  # it only records where the other values came from
        raise UserError(f"A preset is not a key to set. Write --config FILE:{text}.")
    return checked(name, _declarations(name)[0].parsed(name, text))
