"""Text files of sentence pairs. A reader for each format gives records; `read_pairs` labels them."""

import collections
import functools
import itertools
import json
import re
import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rnli_jax import console
from rnli_jax.data.files import TextFile, read_lines
from rnli_jax.data.pairs import LABELS, NO_LABEL, Pairs
from rnli_jax.errors import UserError, suggest

# Part of the key of every cached corpus: raise it whenever some file would give other pairs.
VERSION = 1

MAX_JSON_DEPTH = 100
NO_CONSENSUS = "no consensus"

_COLUMN_NAMES = {
    "premise": ("premise", "sentence1"),
    "hypothesis": ("hypothesis", "sentence2"),
    "label": ("label", "gold_label"),
}
_LABEL_IDS = {name: index for index, name in enumerate(LABELS)} | {
    "non_entailment": LABELS.index("not_entailment"),
    "": NO_LABEL,
}
_NO_CONSENSUS_MARKS = ("-", "-1", "-1.0")
_QUOTED_FIELD = re.compile(r'"(?:[^"]++|"")*+"')


class _Record(NamedTuple):
    line: int
    premise: str
    hypothesis: str
    label: str  # as written; empty if there is none


class _Columns(NamedTuple):
    """Positions among a row's fields."""

    premise: int
    hypothesis: int
    label: int | None


class _LineError(Exception):
    """What is wrong with one line. The caller knows which line it is."""


_Lines = Iterator[tuple[int, str]]


def read_pairs(file: TextFile) -> Pairs:
    """The pairs of a file in any known format, which is told from the content and not from the name."""
    premises, hypotheses, labels = [], [], []
    dropped: collections.Counter[str] = collections.Counter()
    for record in _read_records(file):
        try:
            label = _label_id(record.label)
        except _LineError as fault:
            raise file.error(record.line, str(fault)) from None
        if label is None:
            dropped[NO_CONSENSUS] += 1
        else:
            premises.append(record.premise)
            hypotheses.append(record.hypothesis)
            labels.append(label)
    if not labels:
        reasons = "".join(f" Rows dropped for {reason}: {count:,}." for reason, count in dropped.items())
        raise UserError(f"{file} holds no pairs.{reasons}")
    return Pairs(str(file), premises, hypotheses, np.array(labels, np.int8), dict(dropped))


def _read_records(file: TextFile) -> Iterator[_Record]:
    lines = _decode_lines(file)
    if (first := next(lines, None)) is None:
        return iter(())
    number, text = first
    if text.lstrip().startswith("{"):
        return _read_json_lines(file, itertools.chain([first], lines))
    if "\t" in text:
        return _undo_quoting(file, list(_read_tab_separated(file, itertools.chain([first], lines))))
    raise file.error(
        number,
        f"{reprlib.repr(text)} begins neither JSON Lines (one object a line) nor a tab-separated table with a header.",
    )


def _decode_lines(file: TextFile) -> _Lines:
    for number, line in read_lines(file):
        try:
            # Files joined with `cat` keep their byte-order marks.
            yield number, line.decode().removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            cause = f"byte {line[error.start]:#04x} is not UTF-8 text. Save the file as UTF-8."
            raise file.error(number, cause) from None


def _read_json_lines(file: TextFile, lines: _Lines) -> Iterator[_Record]:
    for number, line in lines:
        try:
            row = _parse_object(line)
            columns, fields = _find_columns(tuple(row)), list(row.values())
            label = None if columns.label is None else fields[columns.label]
            yield _Record(
                number,
                _require_text(fields[columns.premise], "premise"),
                _require_text(fields[columns.hypothesis], "hypothesis"),
                "" if label is None else str(label),
            )
        except _LineError as fault:
            raise file.error(number, str(fault)) from None


def _read_tab_separated(file: TextFile, lines: _Lines) -> Iterator[_Record]:
    """One row a line, whatever quotation marks it has, so an unmatched one cannot swallow the next row."""
    number, line = next(lines)
    header = tuple(map(_unquote, line.rstrip().split("\t")))
    try:
        columns = _find_columns(header)
    except _LineError as fault:
        raise file.error(number, str(fault)) from None
    for number, line in lines:
        fields = line.split("\t")
        if len(fields) < len(header) or "".join(fields[len(header) :]).strip():
            raise file.error(number, f"the header has {len(header)} columns, but this row has {len(fields)}.")
        label = "" if columns.label is None else _unquote(fields[columns.label])
        yield _Record(number, fields[columns.premise], fields[columns.hypothesis], label)


def _undo_quoting(file: TextFile, records: list[_Record]) -> Iterator[_Record]:
    """Removes the quoting of spreadsheets and CSV libraries, if the table as a whole shows it.

    Corpora write quotation marks as they are. One sentence could be in either style, but a CSV writer
    leaves no mark outside a quoted field, and either doubles those inside or quotes every field.
    """
    marked = [text for record in records for text in (record.premise, record.hypothesis) if '"' in text]
    if not marked or not all(map(_QUOTED_FIELD.fullmatch, marked)):
        return iter(records)
    if len(marked) < 2 * len(records) and not any('""' in text for text in marked):
        console.warn(
            f"{file} has quotation marks around {len(marked):,} of its sentences, and they are kept as text. "
            "If a spreadsheet added them, save the table as JSON Lines."
        )
        return iter(records)
    return (_Record(line, _unquote(p), _unquote(h), label) for line, p, h, label in records)


def _unquote(field: str) -> str:
    return field[1:-1].replace('""', '"') if _QUOTED_FIELD.fullmatch(field) else field


@functools.lru_cache(maxsize=64)
def _find_columns(names: tuple[str, ...]) -> _Columns:
    keys = [_normalize(name) for name in names]

    def find(role: str) -> int | None:
        matches = [index for index, key in enumerate(keys) if key in _COLUMN_NAMES[role]]
        if len(matches) > 1:
            rivals = " and ".join(repr(names[index]) for index in matches[:2])
            raise _LineError(f"both {rivals} could be the {role}. Rename or remove one.")
        return matches[0] if matches else None

    def require(role: str) -> int:
        if (index := find(role)) is None:
            wanted = " or ".join(_COLUMN_NAMES[role])
            raise _LineError(f"no field is called {wanted}. The fields are {reprlib.repr(list(names))}.")
        return index

    return _Columns(require("premise"), require("hypothesis"), find("label"))


@functools.lru_cache(maxsize=64)
def _label_id(label: str) -> int | None:
    """An index into `LABELS`, `NO_LABEL`, or None where the annotators did not agree."""
    if label.strip() in _NO_CONSENSUS_MARKS:
        return None
    if (name := _normalize(label)) in _LABEL_IDS:
        return _LABEL_IDS[name]
    if re.fullmatch(r"-?\d+(\.\d*)?", label.strip()):
        raise _LineError(
            f"the label {reprlib.repr(label)} is a bare number, and corpora number their classes in "
            f"different orders. Write its name: {', '.join(LABELS)}."
        )
    raise _LineError(f"{reprlib.repr(label)} is not a label. {suggest(name, LABELS)}")


def _normalize(name: str) -> str:
    return re.sub(r"[\s-]", "_", name.strip().lower())


def _parse_object(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
        too_deep = line.count("{") + line.count("[") > MAX_JSON_DEPTH and _depth(row) > MAX_JSON_DEPTH
    except RecursionError:
        too_deep = True
    except json.JSONDecodeError as error:
        raise _LineError(f"the line is not one whole JSON object ({error.msg}: column {error.colno}).") from None
    except ValueError:
        raise _LineError("the line holds a number with too many digits.") from None
    if too_deep:
        raise _LineError(f"the JSON is nested deeper than the limit of {MAX_JSON_DEPTH}.")
    if not isinstance(row, dict):
        raise _LineError(f"{reprlib.repr(row)} is not a JSON object.")
    return row


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _require_text(value: object, role: str) -> str:
    if not isinstance(value, str):
        raise _LineError(f"the {role} is {reprlib.repr(value)}, which is not text.")
    if not value.isascii() and re.search(r"[\ud800-\udfff]", value):
        raise _LineError(f"the {role} holds half of a Unicode surrogate pair.")
    return value
