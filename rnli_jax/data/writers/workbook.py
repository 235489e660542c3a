"""Excel workbooks (xlsx)."""

import datetime
import re
from decimal import Decimal
from typing import IO, Any

import openpyxl
from openpyxl.cell import WriteOnlyCell

from rnli_jax.data.formats.workbook import MAX_ROWS
from rnli_jax.data.writers.values import Rows, as_text, column_names, is_missing
from rnli_jax.util import formulas
from rnli_jax.util.errors import UserError

_MAX_CHARACTERS = 32_767
_LARGEST_EXACT = 10**15  # Excel rounds a longer id
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def check_fits(rows: Rows, name: object) -> None:
    """Refuses what Excel would cut."""
    advice = "Choose another format."
    if len(rows) >= MAX_ROWS:
        raise UserError(f"{name} cannot hold {len(rows):,} rows: Excel's limit is {MAX_ROWS - 1:,}. {advice}")
    for number, row in enumerate(rows, start=1):
        for column in (column for column, value in row.items() if len(_text(value)) > _MAX_CHARACTERS):
            limit = f"Excel's limit of {_MAX_CHARACTERS:,} characters"
            raise UserError(f"{name} cannot hold the {column!r} of row {number}, which is over {limit}. {advice}")


def write_workbook(rows: Rows, stream: IO[bytes]) -> None:
    book, names = openpyxl.Workbook(write_only=True), column_names(rows)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    sheet.append([_cell(sheet, name) for name in names])
    for row in rows:
        sheet.append([_cell(sheet, row.get(name)) for name in names])
    book.save(stream)


def _cell(sheet: Any, value: object) -> Any:
    if is_missing(value) or value == "":
        return None
    if isinstance(value, int | float | Decimal) and -_LARGEST_EXACT < value < _LARGEST_EXACT:
        return value
    if isinstance(value, datetime.date | datetime.time) and getattr(value, "tzinfo", None) is None:
        return value
    cell = WriteOnlyCell(sheet, text := _text(value))
    cell.data_type = "s"  # openpyxl takes `=A1` for a formula and `#N/A` for an error
    if formulas.is_like_a_formula(text):
        cell.quotePrefix = True  # so that it stays text when it is edited
    return cell


def _text(value: object) -> str:
    return _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", as_text(value))
