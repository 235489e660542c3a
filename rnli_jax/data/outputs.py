"""Reads a file of some system's predicted labels or class scores."""

import collections
import contextlib
import dataclasses
import functools
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data import readers
from rnli_jax.data.decoding import filled_lines, read_text
from rnli_jax.data.files import Origin, TextFile, read_start
from rnli_jax.data.formats.header import NoHeaderError
from rnli_jax.data.formats.json_text import json_values
from rnli_jax.data.formats.objects import Item, read_objects
from rnli_jax.data.label_names import NUMBER, class_indices, class_names, is_nli, label_key, nli_name
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.data.options import typed
from rnli_jax.data.output_columns import find_output_columns, is_class, numbers_in
from rnli_jax.data.pairs import quoted_labels
from rnli_jax.data.records import Dropped, RawPair, ReadRequest, RowError, matching
from rnli_jax.data.sources import files_of
from rnli_jax.data.spec import FilePart, options_of
from rnli_jax.data.table_specs import find_table
from rnli_jax.data.tables import Table
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.formulas import unguarded

_ANSWER = "prediction"
_JSON_START = re.compile(r'\s*(\{|\[\s*[-\d"\[\]{])')
_DEFAULT_NAME = re.compile(r"label(\d+)")  # `LABEL_0`, from a model that does not name its classes


@dataclasses.dataclass(frozen=True, eq=False)
class Outputs:
    """A file's rows, in its order.

    Attributes:
        rows: The place of each, with its id and sentences if it has them.
        scores: `(rows, classes)`. A predicted label has 1, and the other classes 0.
        guessed_id: The name of the column that the ids come from, if it is not one of the usual names.
    """

    file: Origin
    rows: Sequence[RawPair]
    scores: NDArray[np.float64]
    classes: tuple[str, ...]
    guessed_id: str | None = None


def read_outputs(part: FilePart, labels: Sequence[str], *, needs_scores: bool = False) -> Outputs:
    """`labels` are those that the data tells apart."""
    table = find_table(part.path)
    request = ReadRequest(table.options if table else options_of(part), for_prediction=True)
    guessed: list[str] = []
    finder = functools.partial(
        find_output_columns, request=request, classes=labels, guessed_ids=guessed, needs_scores=needs_scores
    )
    request = dataclasses.replace(request, column_finder=finder)
    file: Table | TextFile = table or files_of(part)[0]
    try:
        records = list(file.records(request) if isinstance(file, Table) else _records(file, request, labels))
    except NoHeaderError as error:
        advice = str(error).replace("=premise/hypothesis/label", f"=id/{_ANSWER}").replace("no pairs", "no predictions")
        raise UserError(advice) from None
    for warning in dict.fromkeys(request.warnings):
        console.warn(warning if warning.startswith(str(file)) else f"{file}: {warning}")
    chosen = matching(records, file, request.options, collections.Counter())
    if not (rows := [row for row in chosen if not isinstance(row.label, Dropped)]):
        raise UserError(f"{file} holds no predictions.")
    read = _scores if rows[0].categories else _one_hot
    scores, classes = read(file, rows, dict(request.options.labels), labels)
    return Outputs(file, rows, scores, classes, guessed[0] if guessed else None)


def _records(file: TextFile, request: ReadRequest, labels: Sequence[str]) -> Iterable[RawPair]:
    """Answers with no field's name are given one. All else is a table like any other."""
    options, items = request.options, None
    if not (options.columns or options.sheet or (options.member and not file.member)):
        text = read_text(file, request) if readers.is_text(read_start(file)) else ""
        items = _json_rows(file, text) if _JSON_START.match(text) else _bare_lines(text, labels)
    if not items:
        return readers.read_records(file, request)
    return read_objects(file, ((at, row if isinstance(row, dict) else {_ANSWER: row}) for at, row in items), request)


def _bare_lines(text: str, labels: Sequence[str]) -> list[Item]:
    """The lines of a file with no header, in which each is a label or a list of scores."""
    first = next(filled_lines(text), (0, ""))[1].strip()
    numbers = numbers_in(first)
    if numbers:  # pandas numbers the columns of an array
        is_bare = re.findall(r"[\d.]+", first) != list(map(str, range(len(numbers))))
    else:
        is_bare = is_class(first.strip('"'), labels) or bool(NUMBER.fullmatch(_class_key(first)))
    return [(number, line.strip().strip('"')) for number, line in filled_lines(text)] if is_bare else []


def _json_rows(file: TextFile, text: str) -> list[Item]:
    """The items of a list or of JSON Lines, or answers by their ids. Nothing for JSON that holds a table otherwise."""
    if len(values := list(json_values(file, text))) > 1:
        return values
    document = values[0][1]
    if isinstance(document, dict):
        nested = [value for value in document.values() if isinstance(value, list | dict)]
        if len(nested) == 1 and isinstance(nested[0], list):
            document = nested[0]
        elif any(isinstance(value, dict) for value in nested) or _is_by_column(document):
            return []
        else:
            return [(f"key {key!r}", {"id": key, _ANSWER: answer}) for key, answer in document.items()]
    if document and isinstance(document[0], list) and all(isinstance(name, str) for name in document[0]):
        return []  # a header
    return [(f"item {number}", row) for number, row in enumerate(document, start=1)]


def _is_by_column(document: Mapping[str, object]) -> bool:
    with contextlib.suppress(RowError):
        find_output_columns(list(document), ReadRequest(), THREE_WAY)
        return not all(key.isdigit() for key in document)
    return False


def _class_key(written: str) -> str:
    key = label_key(written)
    return match[1] if (match := _DEFAULT_NAME.fullmatch(key)) else key


def _class_name(written: str, stated: Mapping[str, str], labels: Sequence[str]) -> str:
    written = written if written in labels else unguarded(written)
    name = stated.get(label_key(written)) or stated.get(_class_key(written)) or written
    if is_nli(labels):
        return nli_name(name) or name
    return labels[index] if (index := class_indices([name], labels)[0]) >= 0 else name


def _order_advice(labels: Sequence[str], count: int) -> str:
    example = (TWO_WAY if count == 2 else sorted(THREE_WAY)) if is_nli(labels) else labels
    return (
        "Say which class each is, counting from 0, after the file's name. Systems differ, so check the order: "
        f":labels={'/'.join(map(typed, example))}"
    )


def _scores(
    file: Origin, rows: Sequence[RawPair], stated: Mapping[str, str], labels: Sequence[str]
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    written = list(dict(rows[0].categories))
    values = []
    for row in rows:
        if (scores := dict(row.categories)).keys() != set(written):
            has = f"scores for {quoted_labels(scores)}" if scores else "no scores"
            raise file.error(row.place, f"this row has {has}, but the first has them for {quoted_labels(written)}.")
        values.append([float(scores[name]) for name in written])
    if len(written) < 2:
        raise file.error(rows[0].place, "this row has one score, but it needs one for each class.")
    if len(rows) > 3 and (np.diff([scores[0] for scores in values]) == 1).all():
        named = f":columns=id/{_ANSWER}" if len(written) == 2 else ":columns=id/ and then each class"
        raise UserError(f"The first column of {file} counts its rows, so it is no score. Name the columns, as {named}.")
    if all(_class_key(name).isdigit() for name in written) and len(stated) != len(written):
        given = f", but :labels= names {len(stated)} classes" if stated else " with no names"
        raise UserError(f"{file} has {len(written)} scores a row{given}. {_order_advice(labels, len(written))}")
    classes = class_names([_class_name(name, stated, labels) for name in written])
    if unknown := [name for name in classes if is_nli(labels) and not nli_name(name)]:
        raise UserError(f"{file} has scores for {unknown[0]!r}, which is no NLI label. Name it with :labels=OLD=NEW.")
    return np.array(values), tuple(classes)


def _one_hot(
    file: Origin, rows: Sequence[RawPair], stated: Mapping[str, str], labels: Sequence[str]
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    names = {written: _class_name(written, stated, labels) for written in {str(row.label) for row in rows}}
    declared = [_class_name(name, {}, labels) for name in dict.fromkeys(stated.values())]
    classes = THREE_WAY if is_nli(labels) else tuple(dict.fromkeys([*labels, *declared]))
    used = list({*names.values(), *declared})
    if is_nli(labels) and "not_entailment" in (class_names(used) if declared else used):
        classes, names = TWO_WAY, {key: TWO_WAY[1] if name in THREE_WAY[1:] else name for key, name in names.items()}
    for row in rows:
        if row.categories or not row.label:
            raise file.error(row.place, "this row has no predicted label.")
        if names[str(row.label)] not in classes:
            is_number = NUMBER.fullmatch(_class_key(str(row.label)))
            advice = _order_advice(labels, len(names)) if is_number else "Say what it means with :labels=OLD=NEW."
            raise file.error(row.place, f"{reprlib.repr(row.label)} is none of {quoted_labels(classes)}. {advice}")
    return np.eye(len(classes))[[classes.index(names[str(row.label)]) for row in rows]], classes
