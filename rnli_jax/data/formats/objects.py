"""Rows that are objects with named fields, which may be nested, as JSON, Parquet and XML have them."""

import functools
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rnli_jax.data.columns import Columns, MissingColumnError, find_columns, warn_if_unlabelled
from rnli_jax.data.files import Origin, Place
from rnli_jax.data.records import RawPair, ReadRequest, RowError
from rnli_jax.util.errors import UserError

Item = tuple[Place, Any]

_SHOWN_PATHS = 20


def read_objects(file: Origin, items: Iterable[Item], request: ReadRequest) -> Iterator[RawPair]:
    """Reads objects as pairs. Only the sentences are required, and a field that an option names must be in some row."""
    paths, first = request.options.paths, None
    seen: dict[str, None] = {}

    @functools.lru_cache(64)
    def columns_of(keys: tuple[str, ...]) -> Columns:
        seen.update(dict.fromkeys(keys))
        return find_columns(keys, request, sparse=True)

    for place, row in items:
        try:
            if not isinstance(row, dict):
                raise RowError(f"{reprlib.repr(row)} is not a JSON object.")
            fields, first = with_paths(row, paths) if paths else row, first or row
            record = columns_of(tuple(fields)).record(place, list(fields.values()))
            yield record._replace(fields=row) if request.keeps_fields else record
        except RowError as fault:
            raise file.error(place, f"{fault}{_nested(row) * isinstance(fault, MissingColumnError)}") from None
    if first:
        try:
            columns = find_columns(list(seen), request, mixed=True)
        except RowError as fault:
            raise UserError(f"{file}: {fault}{_nested(first)}") from None
        warn_if_unlabelled(file, [*seen, *_leaves(first)], columns, request)


def with_paths(row: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """The row with a field for each path such as `a.b.0.c` that leads somewhere, unless it has such a key."""
    found = {}
    for path in paths:
        value: Any = row
        try:
            for step in path.split("."):
                value = value[int(step) if isinstance(value, list) else step]
        except (LookupError, TypeError, ValueError):
            continue
        found[path] = value
    return found | row


def _nested(row: object) -> str:
    return f" A name may be a path: {', '.join(paths)}." if (paths := _leaves(row)) else ""


def _leaves(row: object) -> list[str]:
    """The paths of a row's first nested values, the shallowest first."""
    level = [("", row)]
    leaves: list[str] = []
    while level and len(leaves) < _SHOWN_PATHS:
        leaves += [path[1:] for path, value in level if path.count(".") > 1 and not isinstance(value, dict | list)]
        level = [
            (f"{path}.{key}", child)
            for path, value in level
            if isinstance(value, dict | list)
            for key, child in (value.items() if isinstance(value, dict) else enumerate(value[:2]))
        ]
    return leaves[:_SHOWN_PATHS]
