"""Reads a file of sentence pairs, detecting its format from the content and not from the name."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rnli_jax.data.decoding import read_text
from rnli_jax.data.files import ZIP_MAGICS, TextFile, check_size, files_at, list_files, read_start
from rnli_jax.data.formats import source_files
from rnli_jax.data.formats.delimited import read_delimited
from rnli_jax.data.formats.json_text import read_json
from rnli_jax.data.formats.rte import read_rte
from rnli_jax.data.options import Options, typed
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.records import RawPair, ReadRequest, collect
from rnli_jax.util.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa

# Part of the key of every cached corpus: raise it whenever some file would give other pairs.
VERSION = 10

_JSON_START = re.compile(r"\s*(\{|\[\s*[\[\]{])")
_CLUTTERED_START = re.compile(r"\s*(```|((#|//|/\*).*+\s++)++(\{|\[\s*\{))")  # a table may have a title, JSON not
_XML_START = re.compile(r"\s*<([?!]|html\b|[^\t]*?<pair\b|[\w:-]+[^<>]*>\s*\n)")
_PARQUET_START = b"PAR1\x15"
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old Excel file, or a workbook with a password. Save it as xlsx, with no password",
    b"ARROW1\0": "an Arrow file. Save it as Parquet",
    b"\xff\xff\xff\xff": "an Arrow stream. Save it as Parquet",
    b"\xfd7zXZ\0": "compressed with xz. Unpack it, or use gzip or zip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip or zip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip or zip",
}


def files_to_read(path: Path, options: Options) -> list[TextFile]:
    """The file of pairs at a path or in the archive there, and then any file that holds its labels."""
    files = files_at(path)
    if any(file.member == "META-INF/manifest.xml" for file in files):
        raise UserError(f"{path} is an OpenDocument file. Save it as xlsx or CSV.")
    if options.member and any(file.member for file in files):
        named = [file for file in files if file.member == options.member]
        named = named or [file for file in files if file.name == options.member]
        if not named:
            raise UserError(f"{path} has no member called {options.member} among its {list_files(files)}.")
        files = named
    # A file of labels stands for its file of sentences, so that either may be named.
    files = list(dict.fromkeys(source_files.partner(file, "source") or file for file in files))
    if len(files) != 1:
        example = typed(files[0].member or "").replace("%2F", "/") if files else ""
        advice = f" Choose one, as in {path.name}:member={example}." if files else ""
        raise UserError(f"{path} is an archive of {list_files(files)}.{advice}")
    return [files[0], *filter(None, [source_files.partner(files[0], "lbl")])]


def read_pairs(file: TextFile, request: ReadRequest) -> Pairs:
    return collect(read_records(file, request), file, request)


def is_text(start: bytes) -> bool:
    """Whether a file's first bytes are those of no binary format that we know."""
    return not start.startswith((_PARQUET_START, *ZIP_MAGICS, *_UNREADABLE))


def read_records(file: TextFile, request: ReadRequest) -> Iterable[RawPair]:
    start = read_start(file)
    for magic, kind in _UNREADABLE.items():
        if start.startswith(magic):
            raise UserError(f"{file} is {kind}.")
    if request.options.sheet and not start.startswith(ZIP_MAGICS):
        raise UserError(f"{file} is not a workbook, so it has no sheet called {request.options.sheet}.")
    text = read_text(file, request) if is_text(start) else ""
    if request.options.member and not file.member and not _JSON_START.match(text):
        raise UserError(f"{file} is neither an archive nor JSON, so it has no member called {request.options.member}.")
    # The libraries for these two formats are slow to import.
    if start.startswith(_PARQUET_START):
        from rnli_jax.data.formats.parquet import read_parquet

        return _within_limit(file, read_parquet(file, request))
    if start.startswith(ZIP_MAGICS):
        from rnli_jax.data.formats.workbook import read_workbook

        return _within_limit(file, read_workbook(file, request))
    if source_files.is_sentence_file(file, text):
        return source_files.read_source_files(file, text, request)
    if _CLUTTERED_START.match(text):
        raise UserError(f"{file} begins with a Markdown code fence or a comment. Remove what is not data.")
    read = read_json if _JSON_START.match(text) else read_rte if _XML_START.match(text) else read_delimited
    return read(file, text, request)


def read_schema(file: TextFile) -> "pa.Schema | None":
    """The types of a Parquet file's columns. No other format states them."""
    if not read_start(file).startswith(_PARQUET_START):
        return None
    from rnli_jax.data.formats.parquet import read_parquet_schema

    return read_parquet_schema(file)


def _within_limit(file: TextFile, records: Iterable[RawPair]) -> Iterator[RawPair]:
    """Enforces the size limit for formats that store a repeated text once, and so understate their size."""
    size = 0
    for record in records:
        check_size(file, size := size + len(record.premise) + len(record.hypothesis) + len(record.id))
        yield record
