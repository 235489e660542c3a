"""Data in memory: a pandas DataFrame, a Hugging Face `Dataset` or a list of dicts. Neither library is imported."""

import collections
import contextlib
import copy
import dataclasses
import functools
import math
import re
import reprlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rnli_jax.data.columns import find_columns, names_by_number
from rnli_jax.data.files import Place, located_error
from rnli_jax.data.formats.objects import read_objects
from rnli_jax.data.label_names import label_key
from rnli_jax.data.options import parse_options, typed
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.records import RawPair, ReadRequest, RowError, collect
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

Row = dict[str, Any]

_SUGGESTED_OPTION = re.compile(r"(?<!\w):(premise|hypothesis|label|labels|id|where)=")


class Table:
    """A copy of some rows, with the options that would follow a file's name. It is needed only to give options.

    Args:
        rows: A DataFrame, a `Dataset` or a list of dicts. A DataFrame's index is a column if it has a name.
        name: What results and reports call it.
        premise, hypothesis, label, id: Columns that have none of the usual names.
        labels: What 0, 1, 2 and so on mean, or a mapping from each value to its meaning.
        where: For each column, the value or values of the rows to keep.
        categories: Columns for breakdowns.

    Example:
        >>> Table([{"q": "A dog runs.", "a": "It moves.", "y": 0}], premise="q", hypothesis="a", label="y")
        Table(1 row:premise=q:hypothesis=a:label=y)
    """

    def __init__(
        self,
        rows: Any,
        *,
        name: str | None = None,
        premise: str | None = None,
        hypothesis: str | None = None,
        label: str | None = None,
        id: str | None = None,  # noqa: A002 (as in a SPEC)
        labels: str | Iterable[str] | Mapping[Any, str] | None = None,
        where: str | Mapping[str, Any] | None = None,
        categories: str | Iterable[str] | None = None,
    ) -> None:
        self.name = name
        named = {"premise": premise, "hypothesis": hypothesis, "label": label, "id": id}
        self.suffix = "".join(f":{key}={typed(str(value))}" for key, value in named.items() if value is not None)
        self.suffix += _option("labels", labels) + _option("categories", categories) + _where(where)
        self.options = parse_options(self.suffix)
        self._index, self.rows, class_names = _contents(rows)
        if class_names and (column := self._column("label")) in class_names:
            meanings = names_by_number(class_names[column], ReadRequest(self.options))
            for row in self.rows:
                row[column] = meanings.get(label_key(str(row[column])), row[column])

    def __repr__(self) -> str:
        return f"Table({counted(len(self.rows), 'row')}{self.suffix})"

    def __str__(self) -> str:
        return f"table:{self.name}" if self.name else "the table"

    def called(self, name: str) -> "Table":
        named = copy.copy(self)
        named.name = name
        return named

    def error(self, place: Place, cause: str) -> UserError:
        return UserError(_advised(str(located_error(self, place, cause))))

    def own_ids(self) -> dict[str, str | int]:
        """Each id as the table has it, by the text that it is read as."""
        column = self._column("id")
        return {str(own).strip(): own for row in self.rows if isinstance(own := row.get(column), str | int)}

    def _column(self, role: str) -> Any:
        """The name of the `label` or `id` column, or None."""
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        with contextlib.suppress(RowError):  # which reading reports
            columns = find_columns([*names, *self.options.paths], ReadRequest(self.options), sparse=True, mixed=True)
            return dict(enumerate(names)).get(getattr(columns, role))
        return None

    def records(self, request: ReadRequest) -> Iterator[RawPair]:
        places = (f"index {reprlib.repr(each)}" for each in self._index)
        return read_objects(self, zip(places, self.rows, strict=True), request)

    def pairs(self, request: ReadRequest) -> Pairs:
        """Read with the table's own options. Any warnings are left in `request`."""
        request = dataclasses.replace(request, options=self.options)
        try:
            pairs = collect(self.records(request), self, request)
        except UserError as error:
            raise UserError(_advised(str(error))) from None
        request.warnings[:] = map(_advised, request.warnings)
        return pairs

    def used_rows(self) -> list[Row]:
        """Without the columns that are never read, which may be private."""
        roots = {path.partition(".")[0] for path in self.options.paths}

        @functools.lru_cache(64)
        def used(names: tuple[str, ...]) -> Sequence[str]:
            with contextlib.suppress(RowError):  # which reading reports
                keys = [*names, *(path for path in self.options.paths if path not in names)]
                read = {keys[index] for index in find_columns(keys, ReadRequest(self.options), sparse=True).positions}
                return [name for name in names if name in read | roots]
            return names

        return [{name: row[name] for name in used(tuple(row))} for row in self.rows]


def is_table(value: object) -> bool:
    """Whether a value is meant as one table, and not as a SPEC or a list of sets."""
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Mapping)
    return isinstance(value, Table) or _is_a(value, "pandas", "DataFrame") or _is_a(value, "datasets", "Dataset")


def as_table(value: object) -> Table:
    return value if isinstance(value, Table) else Table(value)


def _advised(message: str) -> str:
    """Says where a table takes an option that a message suggests for a file."""
    if "rnli_jax.Table" in message or not (option := _SUGGESTED_OPTION.search(message)):
        return message
    return f'{message}\nFor a table, write rnli_jax.Table(rows, {option[1]}="...").'


def _is_a(value: object, library: str, kind: str) -> bool:
    """Whoever has such a value has imported its library."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _option(key: str, value: Any) -> str:
    """Text is taken as a SPEC has it, so that the advice in a message can be pasted."""
    if value is None or isinstance(value, str):
        return "" if value is None else f":{key}={value}"
    if isinstance(value, Mapping):
        return f":{key}={'/'.join(f'{typed(str(old))}={typed(str(new))}' for old, new in value.items())}"
    return f":{key}={'/'.join(typed(str(each)) for each in value)}"


def _where(where: str | Mapping[str, Any] | None) -> str:
    if not isinstance(where, Mapping):
        return _option("where", where)
    lists = {column: each if isinstance(each, list | tuple | set) else [each] for column, each in where.items()}
    return "".join(_option(f"where={typed(column)}", values) for column, values in lists.items())


def _contents(data: Any) -> tuple[Sequence[object], list[Row], dict[str, list[str]]]:
    """What the user calls each row, the rows in plain Python, and the class names of the columns that state them."""
    if _is_a(data, "pandas", "DataFrame"):
        return data.index.tolist(), _frame_rows(data), {}
    class_names = {}
    if _is_a(data, "datasets", "Dataset"):
        class_names = {
            name: each.names for name, each in data.features.items() if _is_a(each, "datasets", "ClassLabel")
        }
        data = data.to_list()
    if not isinstance(data, list | tuple):
        is_split = _is_a(data, "datasets", "DatasetDict")
        advice = f" Choose one of its splits: {', '.join(data)}." if is_split else ""
        raise UserError(f"A table must be a DataFrame, a Dataset or a list of dicts, not {_kind(data)}.{advice}")
    for index, row in enumerate(data):
        if not isinstance(row, Mapping):
            raise UserError(f"Each row must be a dict, but the one at index {index} is {_kind(row)}.")
    return range(len(data)), list(map(_plain, data)), class_names


def _kind(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _frame_rows(frame: Any) -> list[Row]:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = list(map(str, frame.columns))
    if twice := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise UserError(f"The DataFrame has two columns called {twice[0]!r}. Rename or drop one.")
    return [dict(zip(names, map(_plain, row), strict=True)) for row in frame.itertuples(index=False, name=None)]


def _plain(value: Any) -> Any:
    """Every kind of missing value becomes None."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):  # one missing value turns a column of integers into floats
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if isinstance(value, bytes):  # invalid ones are refused later, with their row
        return value.decode(errors="surrogateescape")
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    pandas = sys.modules.get("pandas")
    return None if pandas and (value is pandas.NA or value is pandas.NaT) else value
