"""CSV and TSV.

There are two quoting styles. Spreadsheets and CSV libraries enclose fields in quotation marks, while corpora
write one row a line and mean the marks as text. Where that matters the table is read both ways, and the reading
in which every row fits the header is kept.
"""

import contextlib
import csv
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rnli_jax.data.decoding import filled_lines, text_lines
from rnli_jax.data.files import MAX_LINE_BYTES, TextFile
from rnli_jax.data.formats.header import (
    SEARCHED_ROWS,
    Header,
    NoHeaderError,
    TableRow,
    assume_header,
    find_header,
    is_label,
)
from rnli_jax.data.label_names import label_key
from rnli_jax.data.options import SEPARATORS
from rnli_jax.data.records import RawPair, ReadRequest

_ANNOTATOR = re.compile(r"label_?\d+", re.IGNORECASE)
_AMBIGUOUS_QUOTE = "a quotation mark may be text, or may open a field of several lines"
_CSV_FAULTS = {
    "unexpected end": "a quotation mark opens a field, and none closes it.",
    "expected after": "text follows the quotation mark that closes a field.",
    "field limit": f"a field is longer than the limit of {MAX_LINE_BYTES:,} characters.",
}


class _ShapeError(Exception):
    """Why the rows do not fit the header under one quoting style."""

    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause


def read_delimited(file: TextFile, text: str, request: ReadRequest) -> list[RawPair]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    text = re.sub('\n\ufeff(?="\\w)', "\n", text)  # a quoted header again, where files were joined with `cat`
    separator, header = _find_layout(file, text, request)
    table = _Table(file, request, separator, header, [line for _, line in text_lines(text)])
    try:
        if request.options.quotes:
            return table.read_quoted() if request.options.quotes == "csv" else table.read_literal()
        return _read_either_way(table) if '"' in text else table.read_literal()
    except _ShapeError as fault:
        raise file.error(fault.line, fault.cause) from None


@dataclasses.dataclass(frozen=True)
class _Table:
    file: TextFile
    request: ReadRequest
    separator: str
    header: Header
    lines: Sequence[str]

    def read_literal(self) -> list[RawPair]:
        """Reads one row a line, with quotation marks as text."""
        records, width = [], self.header.width
        for number, cells in _split(self.lines, self.separator, self.header.number, csv.QUOTE_NONE):
            # Too wide, if only by empty cells, until its quotation marks are obeyed.
            if len(cells) > width and len(_split_line(self.lines[number - 1], self.separator)) == width:
                raise self._wrong_width(number, cells)
            records.append(self._record(number, cells))
        return records

    def read_quoted(self, *, strict: bool = False, wary: bool = False) -> list[RawPair]:
        """Reads with CSV quoting. If `wary`, a field of several lines may not contain what look like other rows."""
        faults = []
        for mend in _dialect_fixes(self.separator):
            records, multiline, lines = [], {}, list(map(mend, self.lines))
            try:
                for number, cells in _split(
                    lines, self.separator, self.header.number, strict=strict or mend is _doubled
                ):
                    records.append(self._record(number, cells))
                    if wary and len(spanned := self.separator.join(cells).splitlines()) > 1:
                        multiline[number] = spanned
                self._refuse_merged_rows(multiline, records)
                return records
            except _ShapeError as fault:
                faults.append(fault)
        raise faults[0]

    def opens_a_field(self) -> bool:
        opening = re.compile(rf'(?:^|{re.escape(self.separator)})\s*"')
        return any('"' in line and opening.search(line) for line in self.lines[self.header.number :])

    def _refuse_merged_rows(self, multiline: Mapping[int, Sequence[str]], records: Sequence[RawPair]) -> None:
        """Refuses a row of which several lines each have every column and a label: two stray marks paired up."""
        written = {record.label for record in records if isinstance(record.label, str)}
        labels = {*dict(self.request.options.labels), *map(label_key, written)} - {""}
        for number, lines in multiline.items():
            whole = (row for line in lines if len(row := line.split(self.separator)) >= len(self.header.names))
            if sum(any(is_label(cell) or label_key(cell) in labels for cell in row) for row in whole) > 1:
                raise self.file.error(number, f"{_AMBIGUOUS_QUOTE}. Add :quotes=text or :quotes=csv.")

    def _record(self, line: int, cells: Sequence[str]) -> RawPair:
        width, label = len(self.header.names), self.header.columns.label
        if len(cells) != width:
            if self._ends_in_annotators(cells):
                cells = [*[*cells, *[""] * width][: width - 1], next(filter(None, reversed(cells)))]
            # Editors trim empty last fields. A label in its place after both sentences shows that nothing else went.
            is_trimmed = label is not None and max(self.header.columns[:2]) < label < len(cells) and cells[label]
            if any(cells[width:]) or (len(cells) < width and not is_trimmed):
                raise self._wrong_width(line, cells)
        record = self.header.record(self.file, line, cells)
        if self.request.keeps_fields:
            return record._replace(fields=self.header.fields(self._with_spaces(line, cells)))
        return record

    def _with_spaces(self, line: int, cells: Sequence[str]) -> Sequence[str]:
        """The cells of a row with the spaces around them, which reading strips."""
        quoting: Any
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
            lines = (self.lines[index] for index in range(line - 1, len(self.lines)))
            with contextlib.suppress(csv.Error):
                written = next(csv.reader(lines, delimiter=self.separator, quoting=quoting))
                if list(map(str.strip, written)) == list(map(str.strip, cells)):
                    return written
        return cells

    def _ends_in_annotators(self, cells: Sequence[str]) -> bool:
        """Whether a row ends in any number of annotators' labels and then the gold label, as in GLUE's SNLI."""
        names = self.header.names
        count = len(list(itertools.takewhile(_ANNOTATOR.fullmatch, reversed(names[:-1]))))
        votes = list(filter(None, cells[len(names) - 1 - count :]))
        return (
            count > 0 and self.header.columns.label == len(names) - 1 and votes[1:] != [] and all(map(is_label, votes))
        )

    def _wrong_width(self, line: int, cells: Sequence[str]) -> _ShapeError:
        return _ShapeError(line, f"the header has {len(self.header.names)} columns, but this row has {len(cells)}.")


def _find_layout(file: TextFile, text: str, request: ReadRequest) -> tuple[str, Header]:
    """The separator with which one of the first lines is a header, and that header."""
    lines = list(itertools.islice(filled_lines(text), SEARCHED_ROWS))
    separators = [request.options.separator] if request.options.separator else list(SEPARATORS.values())
    previews = {
        separator: [
            TableRow(number, number, cells) for number, line in lines if any(cells := _split_line(line, separator))
        ]
        for separator in separators
    }
    width = len(request.options.columns or ())

    def fit(separator: str) -> int:
        widths = [len(row.cells) for row in previews[separator]]
        return widths.count(width) if width else sum(each > 1 for each in widths)

    faults = []
    for separator in sorted(separators, key=fit, reverse=True):
        try:
            return separator, _with_row_numbers(file, previews[separator], request)
        except NoHeaderError as fault:
            faults.append(fault)
    for separator in separators:
        if header := assume_header(file, previews[separator], request):
            return separator, header
    if lines and not any(len(row.cells) > 1 for rows in previews.values() for row in rows):
        cause = "this is neither JSON nor a table. If it has an unusual separator, add :separator=CHARACTER."
        raise file.error(lines[0][0], cause)
    raise faults[0]


def _with_row_numbers(file: TextFile, rows: Sequence[TableRow], request: ReadRequest) -> Header:
    """The header, moved one column on if it has no cell above the row numbers, as from R's `write.table`."""
    header = find_header(file, rows, request)
    body = [row.cells for row in rows if row.number > header.number]
    label = header.columns.label
    if not (
        header.number
        and all(len(cells) == header.width + 1 and str(cells[0]).strip('"').isdigit() for cells in body)
        and any(cells[-1] for cells in body)
        and (0 in header.columns[:3] or (label is not None and any(is_label(cells[label + 1]) for cells in body)))
    ):
        return header
    request.warnings.append(f"{file} has one more column than its header, so the first is taken for row numbers.")
    return find_header(file, [TableRow(header.number, header.number, ["", *header.names])], request)


def _read_either_way(table: _Table) -> list[RawPair]:
    is_tabbed = table.separator == "\t"
    try:
        literal = table.read_literal()
    except _ShapeError as literal_fault:
        try:
            return table.read_quoted(wary=True)
        except _ShapeError as quoted_fault:
            # The reading that got further is more likely to be the one meant.
            faults = (literal_fault, quoted_fault) if is_tabbed else (quoted_fault, literal_fault)
            raise max(faults, key=lambda fault: fault.line) from None
    if not table.opens_a_field():
        return literal
    try:
        quoted = table.read_quoted(strict=is_tabbed)
    except _ShapeError as fault:
        enclosed = [text for text in _sentences(literal) if len(text) > 2 and text[0] == text[-1] == '"']
        if not is_tabbed or any('""' in text or '\\"' in text for text in enclosed):
            table.request.warnings.append(
                f"{table.file}, line {fault.line}: {fault.cause} So all its quotation marks are kept as text. "
                "To confirm that, add :quotes=text."
            )
        return literal
    if len(quoted) == len(literal):
        return quoted if not is_tabbed or _shows_quoting(table, literal) else literal
    # The quoted reading has no row at the first line that it merges into the one before.
    starts = {record.place for record in quoted}
    line = next(
        (one.place for one, after in itertools.pairwise(literal) if after.place not in starts), literal[-1].place
    )
    if not is_tabbed:
        raise table.file.error(line, f"{_AMBIGUOUS_QUOTE}. Add :quotes=text or :quotes=csv.")
    table.request.warnings.append(
        f"{table.file}, line {line}: {_AMBIGUOUS_QUOTE}. It is kept as text, unless you add :quotes=csv."
    )
    return literal


def _shows_quoting(table: _Table, literal: Sequence[RawPair]) -> bool:
    """Whether a CSV writer made a tab-separated table in which marks only ever enclose whole fields."""
    marked = [text for text in _sentences(literal) if text.startswith('"')]
    if (
        len(marked) in (0, 2 * len(literal))
        or any('""' in text or '\\"' in text[:-1] for text in marked)
        or (table.header.number > 0 and table.lines[table.header.number - 1].startswith('"'))
        or any(str(record.label).startswith('"') for record in literal)
    ):
        return True
    # Excel encloses just the fields that have a comma, even between tabs.
    like_excel = all(text.startswith('"') == ("," in text) for text in _sentences(literal))
    table.request.warnings.append(
        f"{table.file} has quotation marks around {len(marked):,} of its sentences, and they are "
        f"{'removed, as Excel adds such marks' if like_excel else 'kept as text'}. "
        "Add :quotes=text to keep them, or :quotes=csv to remove them."
    )
    return like_excel


def _sentences(records: Iterable[RawPair]) -> Iterator[str]:
    return (text for record in records for text in (record.premise, record.hypothesis))


def _split_line(line: str, separator: str) -> list[str]:
    """Splits one line leniently, since a title need not follow the table's rules."""
    for mend in _dialect_fixes(separator):
        with contextlib.suppress(_ShapeError):
            return next(_split([mend(line)], separator, 0), (0, []))[1]
    return [cell.strip() for cell in line.split(separator)]


def _dialect_fixes(separator: str) -> Sequence[Callable[[str], str]]:
    """Functions that each rewrite one dialect as plain CSV: as is, spaces after a closing mark, backslashes."""
    padding = re.compile(rf'(?<!")("++)(?:(?!{re.escape(separator)})[^\S\r\n])++(?={re.escape(separator)}|\r?$)')
    return str, lambda line: padding.sub(r"\1", line), _doubled


def _doubled(line: str) -> str:
    """Doubles each quotation mark that has a backslash before it, as R's `write.table` and Spark write them."""
    return line.replace('\\"', '""')


def _split(
    lines: Sequence[str], separator: str, start: int, quoting: Any = csv.QUOTE_MINIMAL, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The rows after line `start` that are not empty, each with its first line, without spaces around unquoted fields.

    Args:
        strict: Whether to refuse a quotation mark in an unquoted field.
    """
    reader = csv.reader(lines[start:], delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    first = start
    try:
        for fields in reader:
            cells, end = list(map(str.strip, fields)), start + reader.line_num
            if quoting != csv.QUOTE_NONE and (strict or cells != fields):
                written = "".join(lines[first:end])  # `csv` does not tell which fields were quoted
                for index, field in enumerate(fields):
                    if '"{}"'.format(field.replace('"', '""')) in written:
                        cells[index] = field
                    elif strict and '"' in field:
                        raise _ShapeError(first + 1, "a quotation mark is in a field that is not quoted.")
            if any(cells):
                yield first + 1, cells
            first = end
    except csv.Error as error:
        cause = next((cause for words, cause in _CSV_FAULTS.items() if words in str(error)), str(error))
        raise _ShapeError(first + 1, cause) from None
