"""The file that a table will be written to, checked before the work that fills it."""

import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from rnli_jax import storage
from rnli_jax.data.writers.text import json_lines, write_delimited
from rnli_jax.data.writers.values import Rows
from rnli_jax.util.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa

EXTENSIONS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")


class Destination:
    def __init__(self, name: str, inputs: Iterable[storage.Location]) -> None:
        """Refuses a file that cannot be written, or that is one of the inputs."""
        self._name, self._extension = name, PurePosixPath(name).suffix.lower()
        if self._extension not in EXTENSIONS or name.endswith("/"):
            raise UserError(f"--to {name} must name a file that ends in one of {', '.join(EXTENSIONS)}.")
        self._path = path = storage.locate(name)
        with storage.reporting_write_faults(path):
            if path.is_dir():
                raise UserError(f"--to {name} is a folder. Name a file in it.")
            if any(_is_same(path, each) for each in inputs):
                raise UserError(f"--to {name} is the data itself, which is never replaced. Name another file.")
            if isinstance(path, Path):
                if not path.parent.is_dir():
                    raise UserError(f"Cannot write {name}: there is no folder {path.parent}.")
                tempfile.TemporaryFile(dir=path.parent).close()

    def check_fits(self, rows: Rows) -> None:
        if self._extension == ".xlsx":
            from rnli_jax.data.writers.workbook import check_fits

            check_fits(rows, self._name)

    def write(self, rows: Rows, schema: "pa.Schema | None" = None) -> None:
        """Whole or not at all. `schema` is that of the Parquet file that the rows came from."""
        with storage.replacing(self._path) as stream:
            # The libraries for these two formats are slow to import.
            if self._extension == ".parquet":
                from rnli_jax.data.writers.parquet import write_parquet

                write_parquet(rows, stream, schema)
            elif self._extension == ".xlsx":
                from rnli_jax.data.writers.workbook import write_workbook

                write_workbook(rows, stream)
            elif self._extension == ".jsonl":
                stream.write(json_lines(rows))
            else:
                write_delimited(rows, stream, "\t" if self._extension == ".tsv" else ",")


def _is_same(path: storage.Location, other: storage.Location) -> bool:
    if isinstance(path, Path) and isinstance(other, Path) and path.exists() and other.exists():
        return path.samefile(other)
    return path == other
