"""Finding the header of a table, which may have a title above it or be absent."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from rnli_jax.data.columns import Columns, MissingColumnError, column_key, find_columns, warn_if_unlabelled
from rnli_jax.data.files import Place, TextFile
from rnli_jax.data.label_names import nli_name
from rnli_jax.data.records import REPEATED_HEADER, RawPair, ReadRequest, RowError
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

SEARCHED_ROWS = 50

_USUAL_ORDER = ("premise", "hypothesis", "label")


class TableRow(NamedTuple):
    number: int
    place: Place
    cells: Sequence[object]
    values: Sequence[object] = ()  # in a workbook, the cells in their own types


class NoHeaderError(UserError):
    """No row names the columns. Another separator or another sheet may do better."""


@dataclasses.dataclass(frozen=True)
class Header:
    """The names of a table's columns.

    Attributes:
        number: The row that has them, or 0 if none does.
        width: How many cells that row has, with the empty ones at its end.
    """

    number: int
    names: Sequence[str]
    columns: Columns
    width: int

    def record(self, file: TextFile, place: Place, cells: Sequence[object]) -> RawPair:
        """The record of a row, which may lack its last cells."""
        if len(cells) < len(self.names):
            cells = [*cells, *[""] * (len(self.names) - len(cells))]
        try:
            record = self.columns.record(place, cells)
        except RowError as fault:
            raise file.error(place, str(fault)) from None
        if record.hypothesis in self.names:
            # Files that were joined with `cat` repeat the header, each with its byte-order mark.
            keys = {index: column_key(self.names[index]) for index in self.columns.positions}
            if all(column_key(str(cells[index])) == key for index, key in keys.items()):
                return record._replace(label=REPEATED_HEADER)
            if {column_key(str(cell)) for cell in cells} >= set(keys.values()):
                raise file.error(place, "this is a header with the columns in another order. Split the file here.")
        return record

    def fields(self, values: Sequence[object]) -> dict[str, object]:
        """A row by its columns' names. A name that repeats gets a number, and a cell beyond the header a column."""
        row: dict[str, object] = {}
        for index, (name, value) in enumerate(itertools.zip_longest(self.names, values)):
            if index < len(self.names) or any(each not in ("", None) for each in values[index:]):
                key, number = name or "", 1
                while key in row or (number > 1 and key in self.names):
                    key = f"{name or ''}_{(number := number + 1)}"
                row[key] = value
        return row


def find_header(file: TextFile, rows: Sequence[TableRow], request: ReadRequest) -> Header:
    """The header among the first rows of a table that are not empty."""
    if not rows:
        raise NoHeaderError(f"{file} holds no pairs.")
    if names := request.options.columns:
        return _header(file, rows[0]._replace(number=0, cells=names), request)
    faults = []
    for index, row in enumerate(rows):
        try:
            header = _header(file, row, request)
        except NoHeaderError as fault:
            faults.append(fault)
        else:
            _skip_titles(file, rows[:index], header, request)
            return header
    widest = max(range(len(rows)), key=lambda index: len(_names(rows[index])))
    raise NoHeaderError(f"{faults[widest]} If there is no header, list the columns: :columns={'/'.join(_USUAL_ORDER)}.")


def assume_header(file: TextFile, rows: Sequence[TableRow], request: ReadRequest) -> Header | None:
    """Assumes premise, hypothesis and label for a headerless table of two sentences and an NLI label."""
    if request.options.premise or request.options.hypothesis or request.options.label or not rows:
        return None
    if not all(len(cells := _names(row)) == len(_USUAL_ORDER) and is_label(cells[-1]) for row in rows):
        return None
    request.warnings.append(
        f"{file} has no header, so its first column is taken for the premise and its second for the hypothesis. "
        f"To confirm that, add :columns={'/'.join(_USUAL_ORDER)}."
    )
    return Header(0, _USUAL_ORDER, find_columns(_USUAL_ORDER, request), len(rows[0].cells))


def _header(file: TextFile, row: TableRow, request: ReadRequest) -> Header:
    names = _names(row)
    try:
        columns = find_columns(names, request)
    except MissingColumnError as fault:
        raise NoHeaderError(*file.error(row.place, str(fault)).args) from None
    except RowError as fault:
        raise file.error(row.place, str(fault)) from None
    warn_if_unlabelled(file, names, columns, request)
    return Header(row.number, names, columns, len(row.cells))


def _names(row: TableRow) -> list[str]:
    """The cells as text, without the empty ones at the end."""
    return list(itertools.dropwhile(lambda name: not name, map(str, reversed(row.cells))))[::-1]


def is_label(cell: object) -> bool:
    return nli_name(str(cell)) is not None or cell == "-"


def _skip_titles(file: TextFile, titles: Sequence[TableRow], header: Header, request: ReadRequest) -> None:
    """Warns of skipped rows above the header. Refuses them if they are pairs, as after sorting the whole table."""
    label = header.columns.label
    for row in titles:
        if label is not None and len(row.cells) > max(*header.columns[:2], label) and is_label(row.cells[label]):
            raise file.error(row.place, "this looks like a pair, but it is above the header. Move the header up.")
    if titles:
        count = counted(len(titles), "row")
        request.warnings.append(f"{file}: skipped {count} above the header in row {header.number}.")
