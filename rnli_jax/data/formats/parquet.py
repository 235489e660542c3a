"""Parquet files, with the class names that Hugging Face's `datasets` stores in them."""

import json
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from rnli_jax.data.columns import find_columns, names_by_number
from rnli_jax.data.files import TextFile, check_size, open_seekable
from rnli_jax.data.formats.objects import Item, read_objects
from rnli_jax.data.label_names import label_key
from rnli_jax.data.records import RawPair, ReadRequest, RowError
from rnli_jax.util.errors import UserError

_LEAST_ROW_BYTES = 32  # a run of equal rows takes no room in the file


def read_parquet(file: TextFile, request: ReadRequest) -> Iterator[RawPair]:
    with open_seekable(file) as stream:
        try:
            yield from _records(file, stream, request)
        except MemoryError:  # Arrow's own is also an ArrowException
            raise
        except (pa.ArrowException, OSError, OverflowError, KeyError) as error:
            raise UserError(f"{file} is damaged or cut short: {str(error).strip()}") from error


def read_parquet_schema(file: TextFile) -> pa.Schema:
    with open_seekable(file) as stream:
        return pq.read_schema(stream)


def _records(file: TextFile, stream: IO[bytes], request: ReadRequest) -> Iterator[RawPair]:
    metadata = pq.read_metadata(stream)
    size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    check_size(file, size + _LEAST_ROW_BYTES * metadata.num_rows)
    # As a dictionary, a long text that many rows repeat is held once.
    table = pq.ParquetFile(stream, read_dictionary=[column.path for column in metadata.schema])
    names, classes = table.schema_arrow.names, {}
    try:
        columns = find_columns(names, request, sparse=True)
    except RowError:
        pass  # the sentences may be nested, and else the first row shows the fault
    else:
        if columns.label is not None:
            classes = names_by_number(_class_names(table, names[columns.label]), request)
            if not (request.options.paths or request.keeps_fields):
                names = [names[index] for index in columns.positions]
    for record in read_objects(file, _rows(table, names), request):
        name = classes and classes.get(label_key(str(record.label)))
        yield record._replace(label=name) if name else record


def _rows(table: pq.ParquetFile, names: list[str]) -> Iterator[Item]:
    """The rows as objects. Bytes are decoded as UTF-8, and invalid ones are refused later, with their row."""
    batches = table.iter_batches(columns=names, use_threads=False)
    for number, cells in enumerate((row for batch in batches for row in zip(*batch.columns, strict=True)), start=1):
        values = map(_as_python, cells)
        texts = (value.decode(errors="surrogateescape") if isinstance(value, bytes) else value for value in values)
        yield f"row {number}", dict(zip(names, texts, strict=True))


def _as_python(cell: pa.Scalar) -> object:
    try:
        return cell.as_py()
    except ValueError:  # a time in nanoseconds, which Python has no type for
        return cell


def _class_names(table: pq.ParquetFile, column: str) -> list[str]:
    try:
        names = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"][column]["names"]
        return list(map(str, names))
    except (KeyError, TypeError, ValueError, RecursionError):
        return []
