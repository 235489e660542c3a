"""Which fields of a row hold the premise, the hypothesis, the label and the categories."""

import dataclasses
import math
import re
import reprlib
from collections.abc import Sequence
from typing import NamedTuple

import regex

from rnli_jax.data.files import MAX_LINE_BYTES, Place
from rnli_jax.data.label_names import class_names, folded, label_key, nli_name
from rnli_jax.data.options import typed
from rnli_jax.data.records import EMPTY_ROW, RawPair, ReadRequest, RowError

# For each role, tiers of names. One counts only where no field has a name of an earlier tier.
USUAL_NAMES = {
    "premise": (
        "premise sentence1 sentence_a sent1 s1 text1 text_a",
        "context text",
        "premises prem p t sent_a seq1 question1 evidence",
        "evidence_sentence",
    ),
    "hypothesis": (
        "hypothesis sentence2 sentence_b sent2 s2 text2 text_b",
        "text_pair",
        "hypotheses hypo hypoth hyp h sent_b seq2 question2 claim",
    ),
    "label": (
        "label gold_label entailment_label entailment_judgment",
        "labels gold class",
        "lbl lab gold_labels majority_label entailment judgment judgement",
    ),
    "id": ("id", "uid", "pair_id", "idx"),
}
# Any of these may say what a row is for. Their values decide.
_SPLIT = re.compile(r"split|set|partition|train|^(fold|part|phase|stage|usage|use|mode|type|role|group|division)$")
_CATEGORIES = (
    *("genre", "heuristic", "subcase", "category", "phenomenon", "domain", "item", "template"),
    *("lexical_semantics", "predicate_argument_structure", "logic", "knowledge"),  # GLUE's diagnostic set
)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_SHOWN = reprlib.Repr()
_SHOWN.maxlist = 20


class MissingColumnError(RowError):
    """The names are not those of a table of pairs. In a table, they may be a title above the header."""


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """Stands in for a cell that is no text, with the reason and, if known, what the cell displays."""

    cause: str
    written: str = ""


class Columns(NamedTuple):
    """Positions among a row's fields.

    Attributes:
        splits: Those that may name the row's split, each with its name.
        label_columns: The candidate label columns, if there are several, each with its name. They must agree.
        where: Those of the `where` option, with None for one that this row lacks.
    """

    premise: int
    hypothesis: int
    label: int | None
    id: int | None
    categories: tuple[tuple[str, int], ...]
    splits: tuple[tuple[str, int], ...]
    label_columns: tuple[tuple[str, int], ...]
    where: tuple[int | None, ...]

    @property
    def positions(self) -> list[int]:
        """The positions of all the fields that are read."""
        named = (index for _, index in self.categories + self.splits + self.label_columns)
        return sorted({index for index in (*self[:4], *named, *self.where) if index is not None})

    def record(self, place: Place, fields: Sequence[object]) -> RawPair:
        # What pandas makes of a spreadsheet's empty row.
        is_empty = fields[self.premise] is None and all(index is None or fields[index] is None for index in self[:3])
        if self.label_columns:
            _check_agreement({name: _as_text(fields[index]) for name, index in self.label_columns})
        return RawPair(
            place,
            _sentence(fields[self.premise], "premise"),
            _sentence(fields[self.hypothesis], "hypothesis"),
            EMPTY_ROW if is_empty else "" if self.label is None else _as_text(fields[self.label]),
            tuple((name, tag_text(fields[i])) for name, i in self.categories) if self.categories else (),
            "" if self.id is None else tag_text(fields[self.id]),
            tuple((name, tag_text(fields[i])) for name, i in self.splits) if self.splits else (),
            tuple("" if i is None else tag_text(fields[i]) for i in self.where) if self.where else (),
        )


def column_key(name: str) -> str:
    """A column's name without case or separators, so that `Sentence 1` and `sentence_1` are equal."""
    return regex.sub(r"[\s_.\p{Format}-]+", "", folded(name))


def find_columns(names: Sequence[str], request: ReadRequest, *, sparse: bool = False, mixed: bool = False) -> Columns:
    """The columns that the options name, or else those with one of the usual names.

    Args:
        sparse: Whether these are the keys of one row, which may leave out all but its sentences.
        mixed: Whether these are the keys of many rows, which may each have another name for a role.
    """
    if request.column_finder:
        return request.column_finder(names)
    options, keys = request.options, [column_key(name) for name in names]
    chosen = {role: getattr(options, role, None) for role in USUAL_NAMES}
    taken = {column_key(name) for name in (options.premise, options.hypothesis, options.label) if name}
    taken |= set() if "h" in keys else {"p", "t"}  # alone, these are likelier to be numbers
    taken |= {"entailment"} if {"contradiction", "notentailment"} & set(keys) else set()  # a class's probability

    def matching(wanted: Sequence[str]) -> list[int]:
        wanted_keys = set(map(column_key, wanted))
        return [index for index, key in enumerate(keys) if key in wanted_keys]

    def candidates(role: str) -> list[int]:
        if name := chosen[role]:
            return [index for index, each in enumerate(names) if each == name] or matching([name])
        tiers = ([index for index in matching(tier.split()) if keys[index] not in taken] for tier in USUAL_NAMES[role])
        return next(filter(None, tiers), [])

    def missing(wanted: str, advice: str = "") -> str:
        return f"no field is called {wanted}. The fields are {_SHOWN.repr(list(names))}.{advice}"

    found = {role: candidates(role) for role in USUAL_NAMES}
    for role in ("premise", "hypothesis"):
        if not found[role]:
            wanted = chosen[role] or " or ".join(USUAL_NAMES[role][0].split()[:2])
            raise MissingColumnError(missing(wanted, f" Name the right one after the file's name, as :{role}=NAME."))
        if len(found[role]) > 1 and not mixed:
            raise RowError(_ambiguous(role, *(names[index] for index in found[role][:2])))
    label = None if request.for_prediction else options.label
    for name in filter(None, () if sparse else (label, options.id, *(options.categories or ()), *dict(options.where))):
        if not matching([name]):
            raise RowError(missing(name))
    first = {role: indices[0] if indices else None for role, indices in found.items()}
    roles = [index for role in ("premise", "hypothesis", "label") if (index := first[role]) is not None]
    if len(set(roles)) < len(roles):
        raise RowError("the options give one field two roles.")

    label_columns = [
        (names[index], index) for index in found["label"] if found["label"][1:] and not request.for_prediction
    ]
    if len(dict(label_columns)) < len(label_columns):
        raise RowError(_ambiguous("label", label_columns[0][0], label_columns[0][0]))
    categories = {
        re.sub(r"\W+", "_", names[index].strip().lower()): index
        for index in matching(options.categories or _CATEGORIES)
        if index not in roles
    }
    where = tuple(next(iter(matching([name])), None) for name, _ in options.where)
    # Rows that are chosen by their split are used as they are.
    splits = tuple((key, i) for i, key in enumerate(keys) if _SPLIT.search(key) and i not in (*roles, *where))
    optional = first["label"], first["id"], tuple(categories.items()), splits, tuple(label_columns), where
    return Columns(roles[0], roles[1], *optional)


def _ambiguous(role: str, first: str, second: str) -> str:
    advice = "Rename one" if first == second else f"Choose after the file's name, as in :{role}={typed(first)}"
    return f"both {first!r} and {second!r} could be the {role}. {advice}."


def _check_agreement(labels: dict[str, str]) -> None:
    """Refuses a row whose label columns differ, unless it is a repeated header."""
    meanings = {nli_name(label) or label_key(label): name for name, label in labels.items()}
    if len(meanings) > 1 and list(labels) != list(labels.values()):
        raise RowError(f"the labels differ, and {_ambiguous('label', *list(meanings.values())[:2])}")


def warn_if_unlabelled(origin: object, names: Sequence[str], columns: Columns, request: ReadRequest) -> None:
    """Suggests `:label=` if there is no label column, but there are unused columns."""
    others = [name for index, name in enumerate(names) if name and index not in columns.positions]
    if columns.label is None and others and not request.for_prediction:
        request.warnings.append(
            f"{origin} has no field called {request.options.label or 'label'}. "
            f"If one of {_SHOWN.repr(others)} holds the labels, add :label=NAME after the file's name."
        )


def names_by_number(stated: Sequence[str], request: ReadRequest) -> dict[str, str]:
    """The name of each class number, from a data set's own metadata. The `labels` option outranks it."""
    chosen = dict(request.options.labels)
    return {str(number): name for number, name in enumerate(class_names(stated)) if str(number) not in chosen}


def _sentence(value: object, role: str) -> str:
    if not isinstance(value, str):
        if not _as_text(value):
            return ""
        cause = value.cause if isinstance(value, Unreadable) else f"{reprlib.repr(value)}, which is not text"
        raise RowError(f"the {role} is {cause}.")
    if not value.isascii() and _SURROGATE.search(value):
        raise RowError(f"the {role} is not whole Unicode text: it holds half of a surrogate pair or a stray byte.")
    if len(value) > MAX_LINE_BYTES:
        raise RowError(f"the {role} is longer than the limit of {MAX_LINE_BYTES:,} characters.")
    return value


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):  # NaN is pandas' empty cell
        return ""
    return f"[{value.cause}]" if isinstance(value, Unreadable) else str(value)  # brackets make it no label


def tag_text(value: object) -> str:
    """The text of an id, a split or a category."""
    if isinstance(value, Unreadable):
        return value.written
    text = ";".join(map(_as_text, value)) if isinstance(value, list) else _as_text(value)
    return _sentence(text.strip(), "id or category")
