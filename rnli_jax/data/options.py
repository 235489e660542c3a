"""The options in a SPEC, which say how to read a file: `pairs.csv:premise=first:encoding=cp1251`."""

import codecs
import dataclasses
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

import regex

from rnli_jax.data.label_names import (
    MAX_CLASSES,
    NO_CONSENSUS_MARK,
    label_key,
    looks_like_nli,
    nearest_nli_name,
    nli_name,
)
from rnli_jax.util.errors import UserError, suggest

# A colon starts an option only before `KEY=`, so paths and values such as `gs://bucket` may have colons.
OPTION_START = re.compile(r":(?=\w+=)")
SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclasses.dataclass(frozen=True)
class Options:
    """Unset options are detected from the file. docs/data.md describes each.

    Attributes:
        labels: Labels as the file writes them, each with the name that it stands for.
        where: Columns, each with the values that a row may have there.
    """

    premise: str | None = None
    hypothesis: str | None = None
    label: str | None = None
    id: str | None = None
    name: str | None = dataclasses.field(default=None, repr=False)  # no part of a cache's key
    labels: tuple[tuple[str, str], ...] = ()
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()
    max_words: int | None = dataclasses.field(default=None, repr=False)
    categories: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    encoding: str | None = None
    separator: str | None = None
    quotes: str | None = None
    sheet: str | None = None
    member: str | None = None
    dir: str | None = None
    language: str | None = None

    @property
    def paths(self) -> list[str]:
        """The names of columns that may be paths into nested rows."""
        names = (self.premise, self.hypothesis, self.label, self.id, *(self.categories or ()), *dict(self.where))
        return [name for name in names if name and "." in name]


def typed(value: str) -> str:
    """Percent-encodes a value for an option, so that neither a SPEC nor a shell interprets any of it."""
    return regex.sub(r"[^\w.-]", lambda mark: quote(mark[0], safe="", errors="replace"), value)


def parse_options(text: str) -> Options:
    """The options in text such as `:label=gold:sheet=Test`."""
    keys = [field.name for field in dataclasses.fields(Options)]
    values: dict[str, Any] = {}
    for option in OPTION_START.split(text)[1:]:
        key, _, value = option.partition("=")
        if key not in keys:
            raise UserError(f"There is no data option called {key}. {suggest(key.lower(), keys)}")
        if key in values and key != "where":
            raise UserError(f"The option {key} is given twice in {text}.")
        if not value:
            raise UserError(f"The option {key} needs a value.")
        values[key] = (*values.get(key, ()), _where(value)) if key == "where" else _PARSERS.get(key, unquote)(value)
    return Options(**values)


def _names(text: str) -> tuple[str, ...]:
    return tuple(map(unquote, text.split("/")))


def _where(text: str) -> tuple[str, tuple[str, ...]]:
    column, equals, values = text.partition("=")
    if not (column and equals):
        raise UserError(f"where={text} is not of the form where=COLUMN=VALUE, as in where=split=train.")
    return unquote(column), _names(values)


def _labels(text: str) -> tuple[tuple[str, str], ...]:
    """Parses `NAME/NAME/...`, which numbers the names from 0, or `WRITTEN=NAME/...`."""
    items = text.split("/")
    if len({"=" in item for item in items}) > 1:
        raise UserError(f"labels={text} mixes two forms. Write either NAME/NAME/... or WRITTEN=NAME/WRITTEN=NAME/...")
    meanings: dict[str, str] = {}
    for number, item in enumerate(items):
        written, equals, meaning = item.rpartition("=")
        key = label_key(unquote(written)) if equals else str(number)
        if not label_key(name := unquote(meaning)):
            raise UserError(f"labels={text} has an empty name.")
        if label_key(meanings.setdefault(key, name)) != label_key(name):
            raise UserError(f"labels={text} gives {written} two meanings.")
    names = sorted(set(meanings.values()) - {NO_CONSENSUS_MARK})
    if len(names) > MAX_CLASSES:
        raise UserError(f"labels= gives {len(names)} names. The limit is {MAX_CLASSES}.")
    for name in names if looks_like_nli(names) else ():
        if (nearest := nearest_nli_name(name)) and not nli_name(name):
            raise UserError(f"In labels={text}, {name!r} is not a label. Did you mean {nearest}?")
    return tuple(meanings.items())


def _encoding(text: str) -> str:
    try:
        "text".encode(text)  # unlike a look-up, this refuses codecs such as `zip`
    except (LookupError, ValueError):
        raise UserError(f"encoding={text} is not a text encoding. Try utf-8, cp1252, cp1251 or mac_roman.") from None
    return codecs.lookup(text).name


def _separator(text: str) -> str:
    separator = SEPARATORS.get(text.lower(), unquote(text))
    if len(separator) != 1 or separator in ' "\r\n':
        raise UserError(f"separator={text} cannot be used. Give {', '.join(SEPARATORS)} or another single character.")
    return separator


def _quotes(text: str) -> str:
    if text not in ("csv", "text"):
        raise UserError(f"quotes={text} is neither quotes=csv (they enclose fields) nor quotes=text (they are text).")
    return text


def _max_words(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,8}", text):
        raise UserError(f"max_words={text} is not a whole number above 0.")
    return int(text)


_PARSERS: dict[str, Callable[[str], object]] = {
    "labels": _labels,
    "categories": _names,
    "columns": _names,
    "encoding": _encoding,
    "separator": _separator,
    "quotes": _quotes,
    "max_words": _max_words,
}
