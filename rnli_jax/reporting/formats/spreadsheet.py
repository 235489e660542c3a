"""A table as CSV: numbers in full, and a column of its own for everything that a cell says in small print."""

import csv
import io

from rnli_jax.reporting.document import Cell, Fields, Table
from rnli_jax.util.formulas import guarded
from rnli_jax.util.wording import printable

_DECIMALS = 12


def _entry(value: float | str | None) -> float | str | None:
    if not isinstance(value, str):
        return value if value is None else round(value, _DECIMALS)
    return guarded(printable(value))


def _fields(cell: Cell, *, numeric: bool) -> Fields:
    """The reason for a missing number goes in a `note` column, so that numeric columns hold only numbers."""
    notes = [*cell.flags, *([cell.text] if numeric and cell.value is None and cell.text.strip("-") else [])]
    return {"": cell.value if numeric else cell.text, **cell.fields, **({"note": "; ".join(notes)} if notes else {})}


def csv_text(table: Table) -> str:
    rows = [
        [_fields(cell, numeric=kind == "number") for cell, kind in zip(row, table.kinds, strict=True)]
        for row in table.cells
    ]
    places = [
        (index, field)
        for index in range(len(table.columns))
        for field in dict.fromkeys(["", *(field for row in rows for field in row[index])])
    ]
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    titles = [column.full_title for column in table.columns]
    writer.writerow(_entry(f"{titles[index]} ({field})" if field else titles[index]) for index, field in places)
    writer.writerows([_entry(row[index].get(field)) for index, field in places] for row in rows)
    return stream.getvalue()
