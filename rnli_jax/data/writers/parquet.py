"""Parquet."""

import contextlib
import io
from collections.abc import Sequence
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from rnli_jax.data.writers.values import Rows, as_text, column_names, is_missing


def write_parquet(rows: Rows, stream: IO[bytes], source: pa.Schema | None) -> None:
    """The columns of `source` keep their types, and its metadata, such as class names, is passed on."""
    types = {field.name: field.type for field in source or ()}
    columns = {name: [row.get(name) for row in rows] for name in column_names(rows)}
    arrays = {
        as_text(name): _typed(values, types[name]) if name in types else _inferred(values)
        for name, values in columns.items()
    }
    pq.write_table(pa.table(arrays, metadata=source and source.metadata), stream)


def _typed(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        values = [value and value.encode(errors="surrogateescape") for value in values]  # they were read as text
    return pa.array(values, kind)


def _inferred(values: Sequence[Any]) -> pa.Array:
    """A column that has no one type in Parquet becomes text."""
    plain = list(map(_with_floats, values))
    kinds = set(map(type, plain)) - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            array = pa.array(plain)
            pq.write_table(pa.table({"trial": array[:0]}), io.BytesIO())  # Arrow has types that Parquet lacks
            return array
    return pa.array([None if is_missing(value) else as_text(value) for value in values], pa.string())


def _with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_floats(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_floats, value))
    return float(value) if isinstance(value, Decimal) else value
