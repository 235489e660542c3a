"""The rows that every reader produces, and `collect`, which turns them into labelled pairs."""

import collections
import dataclasses
import functools
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rnli_jax.data.files import Place, located_error
from rnli_jax.data.label_names import NLI_LABELS, NO_CONSENSUS_MARK, class_indices, folded, is_nli, label_key, nli_name
from rnli_jax.data.label_reading import label_advice, label_meaning, likely_typos, own_label_names, unclear_labels
from rnli_jax.data.options import Options, typed
from rnli_jax.data.own_splits import split_column
from rnli_jax.data.pairs import NO_LABEL, TWO_WAY_NEUTRAL, Pairs
from rnli_jax.util.errors import UserError

Categories = tuple[tuple[str, str], ...]  # each column with its value


class Dropped(NamedTuple):
    """Stands in for the label of a row that is left out."""

    reason: str


NO_CONSENSUS = Dropped("no consensus")
REPEATED_HEADER = Dropped("repeated header")
EMPTY_ROW = Dropped("empty row")


class RawPair(NamedTuple):
    place: Place
    premise: str
    hypothesis: str
    label: str | Dropped  # as written; empty if there is none
    categories: Categories = ()
    id: str = ""
    splits: Categories = ()  # the columns that may name its split
    where: tuple[str, ...] = ()  # its values in the columns of the `where` option
    fields: Mapping[str, Any] | None = None  # the whole row as its source has it, if `keeps_fields`


class RowError(Exception):
    """A fault in one row. The caller adds the file and the place."""


@dataclasses.dataclass(frozen=True)
class ReadRequest:
    """The options for reading a source, and the warnings that reading it gives.

    Attributes:
        for_prediction: Whether to ignore the labels, so that none can drop a row or cause a refusal.
        warnings: Where readers put what the user should know. They are cached, and shown on every load.
        keeps_fields: Whether each record carries its whole row.
        column_finder: Replaces `find_columns`, for a table that holds something other than pairs.
    """

    options: Options = dataclasses.field(default_factory=Options)
    for_prediction: bool = False
    warnings: list[str] = dataclasses.field(default_factory=list, repr=False)
    keeps_fields: bool = dataclasses.field(default=False, repr=False)
    column_finder: Callable[[Sequence[str]], Any] | None = dataclasses.field(default=None, repr=False)

    def with_options(self, **options: Any) -> "ReadRequest":
        return dataclasses.replace(self, options=dataclasses.replace(self.options, **options))


def collect(records: Iterable[RawPair], origin: object, request: ReadRequest, *, two_way: bool | None = None) -> Pairs:
    """Filters the rows and maps their labels by name.

    Args:
        two_way: For a corpus that is known to be NLI, whether every label but entailment means not_entailment.
    """
    shared = functools.lru_cache(1024)(lambda value: value)  # rows of one kind then share their strings
    every = [
        RawPair(*row[:4], shared(row.categories), row.id, shared(row.splits), row.where)
        if row.categories or row.splits
        else row
        for row in records
    ]
    dropped: collections.Counter[str] = collections.Counter()
    rows = matching(every, origin, request.options, dropped)
    if request.for_prediction:
        rows = [row if row.label == REPEATED_HEADER else row._replace(label="") for row in rows]
        request = request.with_options(labels=())
    label_names, meanings = _read_labels(rows, origin, request, expect_nli=two_way is not None)
    dropped.update(meaning.reason for row in rows if isinstance(meaning := meanings[row.label], Dropped))
    if not (rows := [row for row in rows if not isinstance(meanings[row.label], Dropped)]):
        reasons = "".join(f" Rows dropped for {reason}: {count:,}." for reason, count in dropped.items())
        hint = " If its labels are withheld, it can only be given to `rnli predict`." * (NO_CONSENSUS.reason in dropped)
        raise UserError(f"{origin} holds no pairs.{reasons}{hint}")

    labels = np.array([meanings[row.label] for row in rows], np.int8)
    splits = split_column(_by_column([row.splits for row in rows]), origin, request.warnings)
    tags = {"id": [row.id for row in rows], "split": splits}
    written = {label_key(label) for label in {row.label for row in every} if isinstance(label, str)}
    is_labelled_nli = is_nli(label_names) and not request.for_prediction
    if two_way is None and is_labelled_nli and _has_two_way_neutral(written, request.options):
        request.warnings.append(
            f"{origin} has entailment and neutral but no contradiction, so it is two-way, and neutral counts as "
            "not_entailment. To keep it three-way, add :labels=neutral=neutral."
        )
        if not (two_way := "entails" in written):  # SciTail's own word leaves no doubt, so that is read as two-way
            tags[TWO_WAY_NEUTRAL] = np.where(labels == NLI_LABELS.index("neutral"), "yes", "").tolist()
    if two_way and is_labelled_nli:
        labels[labels > NLI_LABELS.index("entailment")] = NLI_LABELS.index("not_entailment")
    sentences = [row.premise for row in rows], [row.hypothesis for row in rows]
    tags = {name: values for name, values in tags.items() if any(values)}
    categories = _by_column([row.categories for row in rows])
    return Pairs(str(origin), *sentences, labels, dict(dropped), categories, tags, label_names)


def matching(rows: list[RawPair], origin: object, options: Options, dropped: collections.Counter[str]) -> list[RawPair]:
    """The rows that match the `where` option. The others are counted in `dropped`."""
    for index, (column, values) in enumerate(options.where):
        if not all(row.where or isinstance(row.label, Dropped) for row in rows):
            raise UserError(f"{origin} is not read by column, so where= does not apply to it.")
        keys = {row.where[index]: folded(row.where[index]) for row in rows if row.where}
        wanted = set(map(folded, values))
        if absent := [value for value in values if folded(value) not in keys.values()]:
            raise UserError(f"No row of {origin} has {column}={absent[0]}. Its values are {reprlib.repr(list(keys))}.")
        count, rows = len(rows), [row for row in rows if row.where and keys[row.where[index]] in wanted]
        dropped += collections.Counter({f"another {column}": count - len(rows)})
    return rows


def _read_labels(
    rows: Sequence[RawPair], origin: object, request: ReadRequest, *, expect_nli: bool
) -> tuple[tuple[str, ...], dict[str | Dropped, int | Dropped]]:
    """The label names, and for each label as written its index there, `NO_LABEL`, or why its rows are dropped."""
    stated, first = dict(request.options.labels), {row.label: row for row in reversed(rows)}
    written = collections.Counter(row.label for row in rows if isinstance(row.label, str))
    keys = {label: label_key(label) for label in written}
    counts = _totals(written, keys)
    examples = {key: first[label] for label, key in reversed(keys.items())}

    def advice(unclear: Collection[str]) -> str:
        return label_advice(counts, {key: row[1:3] for key, row in examples.items()}, unclear)

    if unclear := unclear_labels(counts, stated, expect_nli=expect_nli):
        odd = next(first[label] for label, key in keys.items() if key in unclear)
        known = f"none of those that :labels= gives ({', '.join(stated)})" if stated else "not a label that is known"
        raise located_error(origin, odd.place, f"{reprlib.repr(odd.label)} is {known}. {advice(unclear)}")
    if list(stated) == ["0", "1", "2"] and len(unused := stated.keys() - counts.keys()) == 1:
        request.warnings.append(
            f"{origin} has no label {unused.pop()}. Are three names in :labels= right for it? {advice(())}"
        )

    names = {label: label_meaning(label, stated) for label in written}
    label_names = own_label_names(_totals(written, names), stated)
    if all(map(nli_name, label_names)):
        label_names, names = NLI_LABELS, {label: nli_name(name) or name for label, name in names.items()}
    for typo, usual in () if is_nli(label_names) else likely_typos(counts, stated):
        row, name = examples[typo], names[str(examples[usual].label)]
        cause = (
            f"{row.label!r} is read as a class of its own, but may be a typo of {name!r}. If it is, add "
            f":labels={typed(typo)}={typed(name)}. If not, add :labels={typed(typo)}={typed(names[str(row.label)])}."
        )
        request.warnings.append(str(located_error(origin, row.place, cause)))
    marks: dict[str, int | Dropped] = {"": NO_LABEL, NO_CONSENSUS_MARK: NO_CONSENSUS}
    indices = dict(zip(names, class_indices(names.values(), label_names), strict=True))
    return label_names, {
        label: label if isinstance(label, Dropped) else marks.get(names[label], indices[label]) for label in first
    }


def _totals(counts: Mapping[str, int], groups: Mapping[str, str]) -> collections.Counter[str]:
    totals: collections.Counter[str] = collections.Counter()
    for label, count in counts.items():
        totals[groups[label]] += count
    return totals


def _has_two_way_neutral(written: Collection[str], options: Options) -> bool:
    stated = dict(options.labels)
    names = {nli_name(stated.get(key, key)) for key in written} - {None}
    return names == {"entailment", "neutral"} and "neutral" not in map(nli_name, stated.values())


def _by_column(rows: Sequence[Categories]) -> dict[str, list[str]]:
    """The columns that have a value in any row."""
    columns: dict[str, list[str]] = collections.defaultdict(lambda: [""] * len(rows))
    for index, row in enumerate(rows):
        for column, value in row:
            if value:
                columns[column][index] = value
    return dict(columns)
