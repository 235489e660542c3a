"""A config key: its default, its type and the values that it allows."""

import dataclasses
import numbers
import os
from collections.abc import Sequence
from typing import Any

from rnli_jax.util.errors import UserError, suggest

_TYPES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
# Traced values are 32 bits wide.
_LARGEST = {int: 2**31 - 1, float: 1e38}


@dataclasses.dataclass(frozen=True)
class Key:
    """Declares a config key. It has the type of its default: bool, int, float, str, or a list of one of those.

    Args:
        at_least, above, at_most, below: Bounds on a number, or on each number of a list.
        choices: The only texts that it allows.
        traced: Whether it reaches the step as a JAX scalar, so that members that differ in it share one compiled step.
            It then cannot decide a shape or a Python `if`.
        names: The kind of component that its value names, such as `model`.
        item: The type of a list's items, where the default is empty.

    Example:
        >>> Key(0.1, at_least=0, below=1).checked("method.smoothing", 0)
        0.0
    """

    default: Any
    _: dataclasses.KW_ONLY
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    choices: Sequence[str] = ()
    traced: bool = False
    names: str | None = None
    item: type | None = None

    def __post_init__(self) -> None:
        if self.type not in _TYPES:
            raise UserError(
                f"A key's default must be a bool, int, float or str, or a list of one, not {self.default!r}."
            )
        if self.traced and (self.is_list or self.type is str):
            raise UserError(f"Only a number or a bool can be traced, not {self.default!r}.")
        self.checked("The default", self.default)

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, list | tuple)

    @property
    def type(self) -> Any:
        """Of the value, or of each item of a list."""
        return self.item or type(self.default[0] if self.is_list and self.default else self.default)

    def checked(self, name: str, value: Any) -> Any:
        """The value in the key's own type, with a list as a tuple. Raises a `UserError` if it is not allowed."""
        if not self.is_list:
            return self._checked_item(name, value)
        if not isinstance(value, list | tuple):
            raise UserError(f"{name} must be a list, not {value!r}.")
        return tuple(self._checked_item(name, item) for item in value)

    def parsed(self, name: str, text: str) -> Any:
        """The unchecked value of text from the command line."""
        if self.is_list:
            return [self._parsed_item(name, item) for item in split_list(text)]
        return self._parsed_item(name, text)

    def to_json(self) -> dict[str, Any]:
        rules = {name: value for name, value in vars(self).items() if value not in (None, ()) and name != "item"}
        return {"default": self.default, "type": self.type.__name__, **rules}

    def _parsed_item(self, name: str, text: str) -> Any:
        try:
            return {"true": True, "false": False}[text.lower()] if self.type is bool else self.type(text)
        except (KeyError, ValueError):
            raise UserError(f"{name} must be {_TYPES[self.type]}, not {text!r}.") from None

    def _checked_item(self, name: str, value: Any) -> Any:
        kind = self.type
        if kind is str and isinstance(value, os.PathLike):
            value = os.fspath(value)
        accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
        if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
            raise UserError(f"{name} must be {_TYPES[kind]}, not {value!r}.")
        if fault := self._fault(value):
            raise UserError(f"{name} cannot be {value!r}. {fault}")
        return kind(value)

    def _fault(self, value: Any) -> str | None:
        if self.choices and value not in self.choices:
            return suggest(str(value), map(str, self.choices))
        if value == "" and self.default != "":
            return "It must not be empty."
        if self.type not in _LARGEST:
            return None
        least = -_LARGEST[self.type] if self.at_least is None else self.at_least
        most = _LARGEST[self.type] if self.at_most is None else self.at_most
        bounds = {
            f"above {self.above}": self.above is None or value > self.above,
            f"at least {least}": value >= least,
            f"below {self.below}": self.below is None or value < self.below,
            f"at most {most}": value <= most,
        }
        return next((f"It must be {bound}." for bound, holds in bounds.items() if not holds), None)


def split_list(text: str) -> list[str]:
    """The items between commas. The path of an existing file is one item, commas and all."""
    if os.path.isfile(text):  # noqa: PTH113 (unlike Path.is_file, it does not raise on odd names)
        return [text]
    return [item.strip() for item in text.split(",")] if text else []
