"""The syntax of a SPEC: `NAME[:SPLIT]`, `tfds:NAME[:SPLIT]` or a path, each with any options, joined by `+`."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from rnli_jax.data import demo, xor
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.options import OPTION_START, Options, parse_options
from rnli_jax.data.table_specs import find_table
from rnli_jax.storage import absolute_path
from rnli_jax.util.errors import UserError, suggest

GENERATED = {"demo": demo, "xor": xor}

_TFDS = re.compile(r"tfds:(?P<name>[\w./-]+(?::\d+\.\d+\.\d+)?)(?::(?P<split>[\w-]*))?")


class NamedPart(NamedTuple):
    """A split of a named corpus. `suffix` is its options as typed."""

    corpus: str
    split: str
    suffix: str = ""

    @property
    def name(self) -> str:
        return f"{self.corpus}:{self.split}"

    @property
    def spec(self) -> str:
        return self.name + self.suffix


class TfdsPart(NamedTuple):
    """A split of a TFDS dataset, `NAME[/CONFIG][:VERSION]`. An empty split means the dataset's default."""

    dataset: str
    split: str
    suffix: str = ""

    @property
    def spec(self) -> str:
        return ":".join(filter(None, ["tfds", self.dataset, self.split])) + self.suffix


class FilePart(NamedTuple):
    """A file, or a table in memory that stands in for one."""

    path: str
    suffix: str = ""

    @property
    def spec(self) -> str:
        return self.path + self.suffix


Part = NamedPart | TfdsPart | FilePart


def parse_spec(spec: str, default_split: str = "test") -> list[Part]:
    """The parts that a SPEC joins. A corpus's bare name means `default_split`, which may be empty."""
    return [_parse_part(text, default_split) for text in _split_at("+", spec)]


def training_spec(spec: str) -> str:
    """The SPEC for training, in which a bare corpus name means its training split."""
    parts = parse_spec(spec, default_split="")
    named = [part if isinstance(part, FilePart) else part._replace(split=part.split or "train") for part in parts]
    return spec if named == parts else "+".join(part.spec for part in named)


def file_parts(text: str) -> list[FilePart]:
    """The files of `FILE,FILE,...`, each with its options. Those after the last serve any that has none."""
    parts = [FilePart(*_split_off_options(each)) for each in _split_at(",", text)]
    return [part._replace(suffix=part.suffix or parts[-1].suffix) for part in parts]


def names_a_file(text: str) -> bool:
    return _is_file(_split_off_options(text)[0])


def options_of(part: Part) -> Options:
    options = parse_options(part.suffix)
    if (options.dir or options.language) and not isinstance(part, TfdsPart):
        raise UserError(f"The options dir and language are only for tfds: data, not for {part[0]}.")
    return options


def splits_of(corpus: str) -> Collection[str]:
    return GENERATED[corpus].SPLITS if corpus in GENERATED else CORPORA[corpus].splits


def _split_at(mark: str, spec: str) -> list[str]:
    """Splits at each mark that is not within the path of an existing file."""
    pieces, parts = spec.split(mark), []
    while pieces:
        count = next((n for n in range(len(pieces), 1, -1) if _spans_a_file(mark, pieces[:n])), 1)
        parts.append(mark.join(pieces[:count]))
        del pieces[:count]
    if not all(parts):
        forms = "NAME[:SPLIT] or a path, or join several by +" if mark == "+" else f"FILE or FILE{mark}FILE"
        raise UserError(f"{spec!r} lacks a name or a path. Write {forms}.")
    return parts


def _spans_a_file(mark: str, pieces: list[str]) -> bool:
    head, suffix = _split_off_options(mark.join(pieces))
    return mark not in suffix and _is_file(head)


def _split_off_options(text: str) -> tuple[str, str]:
    """Options begin after the longest path of an existing file, or else at the first `:KEY=`."""
    starts = [*(match.start() for match in OPTION_START.finditer(text)), len(text)]
    start = next((start for start in reversed(starts) if _is_file(text[:start])), starts[0])
    return text[:start], text[start:]


def _is_file(text: str) -> bool:
    # Unlike Path.is_file, this is simply false for a name that is too long or out of reach.
    return "\0" not in text and os.path.isfile(absolute_path(text))  # noqa: PTH113


def _parse_part(text: str, default_split: str) -> Part:
    head, suffix = _split_off_options(text)
    if not head or "\0" in text:
        raise UserError(f"{text!r} lacks a name or a path.")
    if _is_file(head) or find_table(head):
        return FilePart(head, suffix)
    if head.partition(":")[0] == "tfds":
        if not (match := _TFDS.fullmatch(head)) or ".." in head:
            raise UserError(f"{head} is not of the form tfds:NAME[/CONFIG][:VERSION][:SPLIT].")
        return TfdsPart(match["name"], match["split"] or "", suffix)
    if not re.fullmatch(r"[\w-]+(:[\w:-]*)?", head):
        return FilePart(head, suffix)

    corpus, _, split = head.partition(":")
    if corpus not in (names := [*CORPORA, *GENERATED]):
        raise UserError(f"{corpus} is neither a file nor a known corpus. {suggest(corpus.lower(), names)}")
    split = split or default_split
    if split and split not in (splits := splits_of(corpus)):
        raise UserError(f"{corpus} has no split called {split}. {suggest(split.lower(), splits)}")
    if suffix and corpus in GENERATED:
        raise UserError(f"{corpus} is generated, so it takes no options such as {suffix}.")
    return NamedPart(corpus, split, suffix)
