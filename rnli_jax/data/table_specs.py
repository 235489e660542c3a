"""Gives a table in memory a SPEC, so that it goes wherever a file does.

For one call it can stay in memory, as `table:NAME`. What must outlast the call keeps it as a file.
"""

import contextlib
import contextvars
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from rnli_jax import storage
from rnli_jax.data import cache
from rnli_jax.data.options import typed
from rnli_jax.data.pairs import NO_LABEL
from rnli_jax.data.records import ReadRequest
from rnli_jax.data.tables import Table, as_table, is_table
from rnli_jax.data.writers.text import json_lines
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import printable

PREFIX = "table:"
FOLDER = "tables"

# A SPEC, a path or a table. The libraries' own types are not ours to import.
Data = Any
# From some data and what to call it if it has no name. A SPEC is returned as it is.
SpecOf = Callable[[Data, str | None], str]

_in_memory: contextvars.ContextVar[dict[str, Table]] = contextvars.ContextVar("tables")


def find_table(spec: str) -> Table | None:
    return _in_memory.get({}).get(spec)


def is_spec(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def one_or_more(data: Data) -> list[Data]:
    is_one = is_spec(data) or is_table(data) or isinstance(data, dict) or not isinstance(data, Iterable | None)
    return [data] if is_one else list(() if data is None else data)


def numbered_specs(spec_of: SpecOf, data: Data, default: str) -> list[str]:
    """Of one set or several, which without names are called as in `test` and `test_2`."""
    return [spec_of(each, default + f"_{number}" * (number > 1)) for number, each in enumerate(one_or_more(data), 1)]


@contextlib.contextmanager
def in_memory() -> Iterator[SpecOf]:
    """Nothing is written. Without any name a table is called after its contents, so it never stands for another."""
    tables = dict(_in_memory.get({}))

    def spec_of(data: Data, default: str | None) -> str:
        if is_spec(data):
            return os.fspath(data)
        table = as_table(data)
        name = table.name or default or _name_by_contents(table)
        known = tables.setdefault(spec := PREFIX + typed(name), table.called(name))
        if (table.name or default) and (known.rows, known.suffix) != (table.rows, table.suffix):
            raise UserError(f"Two tables are called {name}. Give one another name.")
        return spec

    token = _in_memory.set(tables)
    try:
        yield spec_of
    finally:
        _in_memory.reset(token)


@contextlib.contextmanager
def kept_in(workdir: str, is_needed: Callable[[str], bool] = lambda _: False) -> Iterator[SpecOf]:
    """Writes the columns that are read to `tables/NAME.jsonl`. No file there is ever replaced.

    Args:
        is_needed: If the block fails, whether a new file must stay. The others are removed.
    """
    new: dict[str, storage.Location] = {}

    def spec_of(data: Data, default: str | None) -> str:
        if is_spec(data):
            return os.fspath(data)
        table = as_table(data)
        table = table.called(title := table.name or default or _name_by_contents(table))
        # Read here too, so that a fault is shown with its place in the table.
        if (table.pairs(request := ReadRequest()).labels == NO_LABEL).all():
            raise UserError(" ".join([f"{table} has no labels.", *request.warnings]))
        stem = typed(title)
        name = os.path.join(workdir, FOLDER, f"{stem}.jsonl")  # noqa: PTH118 (a Path would drop a slash of a URL)
        spec = name + table.suffix + f":name={stem}" * (stem != title)
        if _write_once(path := storage.locate(name), json_lines(table.used_rows()), table):
            new[name] = path
            console.note(printable(f"{table} is kept as {spec}"))
        return spec

    try:
        yield spec_of
    except BaseException:
        for name, path in new.items():
            if not is_needed(name):
                _remove(path)
        raise


def _name_by_contents(table: Table) -> str:
    return f"data-{hashlib.sha256(table.suffix.encode() + json_lines(table.used_rows())).hexdigest()[:8]}"


def _write_once(path: storage.Location, content: bytes, table: Table) -> bool:
    """Whether the file is new."""
    with storage.reporting_write_faults(path):
        if not path.exists():
            storage.write_bytes(path, content)
            return True
        if path.read_bytes() == content:
            return False
    raise UserError(f"{table} differs from the one kept as {path}. Undo the change, or choose another workdir.")


def _remove(path: storage.Location) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
        cache.tidy()  # for what was parsed from it
        if isinstance(path, Path):
            path.parent.rmdir()
