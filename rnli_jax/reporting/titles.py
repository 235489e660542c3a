"""The titles of sets in tables and reports. Only a SPEC's text is read, since a stored run's files may be gone."""

import collections
import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple
from urllib.parse import unquote

from rnli_jax.data import table_specs
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.options import OPTION_START
from rnli_jax.data.spec import GENERATED

SPEC_KEYS = ("data.train", "data.dev", "data.select", "data.test")

_HELD_OUT = re.compile(r"(#(train|dev|test|fold\d+|sample|hard_\w+))+\Z")
_EXTENSION = re.compile(r"(?<=[^/])(\.[a-z][a-z0-9]{0,7})(\.(gz|bz2|xz|zst|zip))?\Z", re.IGNORECASE)
# The options that select a subset of a source's pairs. The others only say how to read it.
_FILTERS = ("where=", "max_words=", "sheet=", "member=", "language=")
# The folders of a path or a URL, at the start of a SPEC's part or of its `dir` option.
_FOLDERS = re.compile(r"(?:^|(?<=\+)|(?<=:dir=))(?!tfds:)(?:\w+://)?(?:(?!:[a-z]+=)[^+])*/(?=[^/+])")


class _Part(NamedTuple):
    """One of the sets that a SPEC joins. Each option is `KEY=VALUE`, as typed."""

    source: str
    options: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "_Part":
        source, *options = OPTION_START.split(text)
        return cls(source, tuple(options))

    @property
    def is_file(self) -> bool:
        return self.source.partition(":")[0] not in (*CORPORA, *GENERATED, "tfds")

    @property
    def stem(self) -> str:
        return _ending(self.source, 0, extension=False) if self.is_file else self.source

    @property
    def name(self) -> str:
        if self.source.startswith(table_specs.PREFIX):
            return unquote(self.source.removeprefix(table_specs.PREFIX))
        return next((unquote(each[5:]).strip() for each in self.options if each.startswith("name=")), "")

    @property
    def untitled(self) -> "_Part":
        return _Part(self.source, tuple(each for each in self.options if not each.startswith("name=")))


def whole(spec: str) -> str:
    """The SPEC that a part such as `SPEC#dev` was held out of."""
    return _HELD_OUT.sub("", spec)


def untitled(spec: str) -> str:
    """The SPEC without its `name` options, which do not affect the data."""
    parts = (part.untitled for part in _parts(whole(spec)))
    return "+".join(":".join([part.source, *part.options]) for part in parts) + spec.removeprefix(whole(spec))


def titles(specs: Iterable[str]) -> dict[str, str]:
    """A distinct title for each SPEC: its `name` option or its file's stem, plus what is needed to make it unique.

    Example:
        >>> list(titles(["/a/test.csv", "/b/test.csv#dev", "/b/x.csv:name=Mine+snli:test"]).values())
        ['a/test', 'b/test#dev', 'Mine+snli:test']
    """
    specs = list(dict.fromkeys(specs))
    joins = {whole(spec): _parts(whole(spec)) for spec in specs}
    defaults = _descriptions({part for parts in joins.values() for part in parts if not part.name})

    def wanted(parts: list[_Part]) -> str:
        if len({part.name for part in parts}) == 1 and parts[0].name:
            return parts[0].name
        return "+".join(part.name or _with_details(*defaults[part]) for part in parts)

    namesakes = collections.defaultdict(list)
    for join, parts in joins.items():
        namesakes[wanted(parts)].append(join)
    found = {}
    for title, alike in namesakes.items():
        described = _descriptions({part.untitled for join in alike for part in joins[join]})
        for join in alike:
            clashes = len(alike) > 1 and any(part.name for part in joins[join])
            details = "+".join(", ".join(described[part.untitled]) for part in joins[join])
            found[join] = _with_details(title, details) if clashes else title
    return _numbered({spec: found[whole(spec)] + spec.removeprefix(whole(spec)) for spec in specs})


def _parts(spec: str) -> list[_Part]:
    """A `+` is taken as part of a path, as in `c++/a.csv`, where only what follows it has an extension."""
    texts: list[str] = []
    for text in reversed(spec.split("+")):
        part, following = _Part.of(text), _Part.of(texts[0]).source if texts else ""
        unfinished = part.is_file and not part.options and not _EXTENSION.search(text)
        if unfinished and _EXTENSION.search(following):
            texts[0] = f"{text}+{texts[0]}"
        else:
            texts.insert(0, text)
    return list(map(_Part.of, texts))


def _descriptions(parts: Collection[_Part]) -> dict[_Part, list[str]]:
    """For each, its stem with as much of its path as is needed, and then the options that set it apart."""
    found = {}
    for part in parts:
        namesakes = {other.source for other in parts if other.stem == part.stem} - {part.source}
        source = _distinguishing_ending(part.source, namesakes) if part.is_file else part.source
        options = _distinguishing_options(part, [other for other in parts if other.source == part.source])
        found[part] = [source, *(option.removeprefix("where=") for option in options)]
    return found


def _ending(path: str, folders: int, *, extension: bool) -> str:
    ending = "/".join(path.rstrip("/").split("/")[-folders - 1 :])
    return ending if extension else _EXTENSION.sub("", ending)


def _distinguishing_ending(path: str, namesakes: Collection[str]) -> str:
    for extension in (False, True):
        for folders in range(path.count("/") + 1):
            ending = _ending(path, folders, extension=extension)
            if all(_ending(other, folders, extension=extension) != ending for other in namesakes):
                return ending
    return path


def _distinguishing_options(part: _Part, readings: Collection[_Part]) -> list[str]:
    """The options to show in a part's title. `readings` are all the parts with the same source."""
    # A subset of a named corpus always shows its filters, so that it is not mistaken for the published set.
    shared = set.intersection(*(set(each.options) for each in readings)) if part.is_file else set()

    def filters(each: _Part) -> list[str]:
        return [option for option in each.options if option.startswith(_FILTERS) and option not in shared]

    alike = [each for each in readings if filters(each) == filters(part)]
    others = [option for option in part.options if not all(option in each.options for each in alike)]
    short = shortener(f":{option}" for each in alike for option in each.options if option.startswith("dir="))
    shown = dict.fromkeys([*filters(part), *others])
    return [short(f":{option}")[1:] if option.startswith("dir=") else option for option in shown]


def _with_details(title: str, *details: str) -> str:
    return f"{title} ({', '.join(details)})" if details else title


def _numbered(wanted: dict[str, str]) -> dict[str, str]:
    """Numbers the titles that still clash, such as those of one file with its options in two orders."""
    found: dict[str, str] = {}
    for spec, title in wanted.items():
        found[spec], number = title, 1
        while list(found.values()).count(found[spec]) > 1:
            number += 1
            found[spec] = f"{title} ({number})"
    return found


def shortener(names: Iterable[str]) -> Callable[[str], str]:
    """Returns a function that drops the folders from a name's paths, keeping only enough to tell the names apart.

    A shared page or table must not reveal the user's folders.

    Example:
        >>> names = ["/data/a/test.csv", "/data/b/test.csv", "/data/mine.csv:labels=yes/no#dev", "snli:test"]
        >>> list(map(shortener(names), names))
        ['a/test.csv', 'b/test.csv', 'mine.csv:labels=yes/no#dev', 'snli:test']
    """

    def shortened(name: str, kept: int) -> str:
        return _FOLDERS.sub(lambda match: "/".join(match[0].split("/")[-kept - 1 :]), name)

    depths = dict.fromkeys(names, 0)
    while True:
        counts = collections.Counter(shortened(*each) for each in depths.items())
        if not (alike := [name for name, kept in depths.items() if counts[shortened(name, kept)] > 1]):
            return lambda name: shortened(name, depths.get(name, 0))
        depths |= {name: depths[name] + 1 for name in alike}
