"""Excel workbooks (xlsx)."""

import contextlib
import functools
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import openpyxl
from defusedxml import ElementTree
from openpyxl.packaging.relationship import get_dependents
from openpyxl.utils import range_boundaries
from openpyxl.xml.constants import REL_NS

from rnli_jax.data.columns import Unreadable
from rnli_jax.data.files import TextFile, check_size, open_seekable
from rnli_jax.data.formats.header import SEARCHED_ROWS, Header, NoHeaderError, TableRow, assume_header, find_header
from rnli_jax.data.options import typed
from rnli_jax.data.records import RawPair, ReadRequest
from rnli_jax.util.errors import UserError, suggest

MAX_ROWS = 1 << 20  # Excel's own limit
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores a carriage return, for one


def read_workbook(file: TextFile, request: ReadRequest) -> list[RawPair]:
    with open_seekable(file) as stream, _reporting_damage(file):
        with zipfile.ZipFile(stream) as archive:
            if "[Content_Types].xml" not in archive.namelist():
                raise UserError(f"{file} is an archive inside an archive. Unpack it first.")
            check_size(file, sum(part.file_size for part in archive.infolist()))
        book = _Book(file, stream)
        sheet, header = _find_table(book, request)
        rows = (row for row in book.rows(sheet) if row.number > header.number)
        return [_record(file, row, header, request) for row in _unmerged(rows, header, book, sheet)]


def _record(file: TextFile, row: TableRow, header: Header, request: ReadRequest) -> RawPair:
    record = header.record(file, row.place, row.cells)
    if not request.keeps_fields:
        return record
    # A merged cell has no value of its own.
    values = [cell or None if value is None else value for cell, value in itertools.zip_longest(row.cells, row.values)]
    return record._replace(fields=header.fields(values))


@contextlib.contextmanager
def _reporting_damage(file: TextFile) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which do not matter here
            yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise UserError(f"{file} is damaged, or is not an xlsx workbook: {error}") from error


class _Book:
    def __init__(self, file: TextFile, stream: IO[bytes]) -> None:
        self.file, self._stream = file, stream
        self._open = functools.partial(openpyxl.load_workbook, stream, read_only=True)
        self._typed = self._open()
        self.sheets = {sheet.title: sheet.sheet_state == "visible" for sheet in self._typed.worksheets}

    @functools.cached_property
    def _computed(self) -> Any:
        """The same cells with the results of their formulas. Most workbooks have none, and are parsed only once."""
        return self._open(data_only=True)

    def merged(self, sheet: str) -> dict[tuple[int, int], int]:
        """The last row of each merged range, by its first row and column. Read-only openpyxl omits them."""
        with zipfile.ZipFile(self._stream) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            link = next(each.get(f"{{{REL_NS}}}id") for each in sheets if each.get("name") == sheet)
            part = get_dependents(archive, "xl/_rels/workbook.xml.rels").get(link).target
            ranges = {}
            for _, element in ElementTree.iterparse(archive.open(part)):
                if element.tag.endswith("}mergeCell"):
                    column, first, _, last = range_boundaries(element.get("ref"))
                    ranges[first, column] = last
                element.clear()
        return ranges

    def rows(self, sheet: str) -> Iterator[TableRow]:
        """The rows of a sheet that are not empty."""
        results = None
        for number, entered in _numbered(self._typed[sheet]):
            if number > MAX_ROWS:
                raise self.file.error(f"sheet {sheet}", f"there are more rows than Excel's limit of {MAX_ROWS:,}.")
            if any(cell.data_type == "f" for cell in entered):
                results = results or _numbered(self._computed[sheet])
                computed = next(row for at, row in results if at == number)
                cells = [_result(b) if a.data_type == "f" else _text(a) for a, b in zip(entered, computed, strict=True)]
            else:
                computed, cells = entered, list(map(_text, entered))
            if any(cells):
                yield TableRow(number, f"sheet {sheet}, row {number}", cells, list(map(_value, entered, computed)))


def _unmerged(rows: Iterator[TableRow], header: Header, book: _Book, sheet: str) -> Iterator[TableRow]:
    """Fills in merged cells, such as one premise beside three hypotheses. Only the first of them holds the text."""
    merged = functools.cache(lambda: book.merged(sheet))
    positions = header.columns.positions
    above: dict[int, tuple[int, object]] = {}  # for each column, the last row that had a value, and that value
    for row in rows:
        cells = [*row.cells, *[""] * (len(header.names) - len(row.cells))]
        for index in positions:
            if cells[index]:
                above[index] = row.number, cells[index]
            elif index in above and merged().get((above[index][0], index + 1), 0) >= row.number:
                cells[index] = above[index][1]
        yield row._replace(cells=cells)


def _numbered(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some writers state too few rows, and the rest would be lost
    return enumerate(sheet.iter_rows(), start=1)


def _unescaped(text: str) -> str:
    return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), text)


def _value(entered: Any, computed: Any) -> object:
    """A cell's value, or the text of a formula that was never computed."""
    value = entered.value if computed.value is None and computed.data_type != "str" else computed.value
    return _unescaped(value) if isinstance(value, str) else value


def _text(cell: Any) -> str | Unreadable:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _unescaped(value).strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return str(value)
    return Unreadable(f"the date or time {value}, not text. Format the cell as text and type it again", str(value))


def _result(cell: Any) -> str | Unreadable:
    if cell.data_type == "e" or (cell.value is None and cell.data_type != "str"):
        return Unreadable("a formula without a result. If it is meant as text, put an apostrophe before it")
    return _text(cell)


def _find_table(book: _Book, request: ReadRequest) -> tuple[str, Header]:
    """The sheet that was asked for, or else the only visible one that holds pairs."""
    file, chosen = book.file, request.options.sheet
    sheets = [sheet for sheet, visible in book.sheets.items() if visible]
    if chosen and not (sheets := [sheet for sheet in book.sheets if sheet.strip().lower() == chosen.strip().lower()]):
        raise UserError(f"{file} has no sheet called {chosen}. {suggest(chosen, book.sheets)}")
    tables, faults = {}, []
    for sheet in sheets:
        if not (preview := list(itertools.islice(book.rows(sheet), SEARCHED_ROWS))):
            continue
        try:
            tables[sheet] = find_header(file, preview, request)
        except NoHeaderError as fault:
            faults.append(fault)
            if header := assume_header(file, preview, request):
                tables[sheet] = header
    if len(tables) > 1:
        raise UserError(
            f"{file} has pairs on the sheets {' and '.join(tables)}. Choose, as in :sheet={typed(next(iter(tables)))}."
        )
    if not tables:
        raise faults[0] if faults else UserError(f"{file} holds no pairs.")
    return tables.popitem()
