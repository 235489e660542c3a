"""JSON Lines, and JSON documents that hold a table."""

import collections
import itertools
import json
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from rnli_jax.data.columns import MissingColumnError, find_columns
from rnli_jax.data.decoding import count_line_ends
from rnli_jax.data.files import TextFile
from rnli_jax.data.formats.objects import Item, read_objects, with_paths
from rnli_jax.data.options import typed
from rnli_jax.data.records import RawPair, ReadRequest, RowError
from rnli_jax.util.errors import UserError, suggest

_Tables = dict[str, Any]  # by name, a list or an object, each as a mapping

_VALUE_START = re.compile(r"[^\s\ufeff]")


def read_json(file: TextFile, text: str, request: ReadRequest) -> Iterator[RawPair]:
    values = json_values(file, text)
    first = list(itertools.islice(values, 2))
    document = first[0][1] if len(first) == 1 and isinstance(first[0][1], dict) else {}
    tables = {key: _entries(value) for key, value in document.items() if isinstance(value, list | dict)}
    if (member := request.options.member) and not file.member:
        if member not in (tables := tables | _deeper_lists(tables)):
            advice = suggest(member, tables) if tables else ""
            raise UserError(f"{file} is not one JSON object with a list called {member}. {advice}".strip())
        return read_objects(file, _listed(file, list(tables[member].values())), request)
    if not _is_row(document, request) and (rows := _rows_of_document(file, tables, request)):
        return read_objects(file, rows, request)
    items = itertools.chain(first, values)
    rows = (row for item in items for row in (_listed(file, item[1]) if isinstance(item[1], list) else [item]))
    return read_objects(file, rows, request)


def json_values(file: TextFile, text: str) -> Iterator[Item]:
    """The top-level JSON values, each with the line where it starts. A value may span several lines."""
    # As floats, the ids 1.1 and 1.10 would be one.
    decode = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=Decimal).raw_decode
    line, start, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + count_line_ends(text, start, found.start()), found.start()
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            at = f"{text[error.pos : error.pos + 20]!r}" if text[error.pos :].strip() else "the end"
            place = f"{at}, in line {line + count_line_ends(text, start, error.pos)}"
            raise file.error(line, f"this is not valid JSON ({error.msg.removesuffix(' at')} at {place}).") from None
        except (RowError, ArithmeticError, RecursionError, ValueError) as fault:
            raise file.error(line, f"this JSON cannot be read: {fault}.") from None
        yield line, value


def _unique_keys(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(entries)) < len(entries):
        [(key, _)] = collections.Counter(key for key, _ in entries).most_common(1)
        raise RowError(f"the key {reprlib.repr(key)} appears twice")
    return row


def _entries(table: list[Any] | dict[str, Any]) -> Mapping[Any, Any]:
    return table if isinstance(table, dict) else dict(enumerate(table))


def _deeper_lists(tables: _Tables) -> _Tables:
    """The lists nested in these objects, by paths such as `data.items`."""
    found: _Tables = {}
    while tables := {
        f"{path}.{key}": value
        for path, table in tables.items()
        for key, value in table.items()
        if isinstance(key, str) and isinstance(value, list | dict)
    }:
        found |= {path: _entries(value) for path, value in tables.items() if isinstance(value, list)}
        tables = {path: value for path, value in tables.items() if isinstance(value, dict)}
    return found


def _listed(file: TextFile, rows: Sequence[Any]) -> Iterator[Item]:
    """The items as they are or, if the first is a list of names, the others as rows under that header."""
    names = list(map(str, rows[0])) if rows and isinstance(rows[0], list) else []
    for number, row in enumerate(rows[1:] if names else rows, start=1):
        if names and not (isinstance(row, list) and len(row) == len(names) == len(set(names))):
            raise file.error(f"item {number}", f"it does not have one value for each of the {len(names)} columns.")
        yield f"item {number}", dict(zip(names, row, strict=True)) if names else row


def _rows_of_document(file: TextFile, tables: _Tables, request: ReadRequest) -> Iterator[Item] | None:
    """The rows of a file that is one object around a whole table, given the lists and objects in it."""
    if _names_pairs(list(tables), request):  # by column, as pandas and Hugging Face write a table
        longest = max(tables, key=lambda name: len(tables[name]))
        if uneven := [name for name, column in tables.items() if column.keys() != tables[longest].keys()]:
            raise UserError(f"{file}: the columns {longest} and {uneven[0]} do not have the same rows.")
        return _listed(file, [{name: column[key] for name, column in tables.items()} for key in tables[longest]])
    if {"columns", "data"} <= tables.keys():  # pandas' `split` form
        return _listed(file, [list(tables["columns"].values()), *tables["data"].values()])
    if tables and all(_is_row(row, request) for row in tables.values()):  # rows by their ids
        return ((f"key {key!r}", {"idx": key, **row}) for key, row in tables.items())
    tables = tables | _deeper_lists(tables)
    lists = [key for key, table in tables.items() if any(_is_row(row, request) for row in table.values())]
    if len(lists) > 1:
        advice = "Unpack it, and then choose" if file.member else "Choose"
        raise UserError(f"{file} has pairs under {' and '.join(lists)}. {advice}, as in :member={typed(lists[0])}.")
    # If no list has the usual keys, the longest is the one whose keys the error should show.
    rows = list((tables[lists[0]] if lists else max(tables.values(), key=len, default={})).values())
    return _listed(file, rows) if any(isinstance(row, dict) for row in rows) else None


def _is_row(value: object, request: ReadRequest) -> bool:
    fields = with_paths(value, request.options.paths) if isinstance(value, dict) else {}
    return _names_pairs([str(key) for key, field in fields.items() if not isinstance(field, list | dict)], request)


def _names_pairs(names: Sequence[str], request: ReadRequest) -> bool:
    try:
        find_columns(names, request, sparse=True)
    except RowError as fault:
        return not isinstance(fault, MissingColumnError)
    return True
