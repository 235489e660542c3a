"""What every reader produces, and the one step that turns it into labelled pairs."""

import collections
import dataclasses
import functools
import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rnli_jax.data.files import Place, TextFile, located_error
from rnli_jax.data.label_advice import label_advice
from rnli_jax.data.label_names import NLI_LABELS, NO_CONSENSUS_MARK, folded, label_key, nli_name
from rnli_jax.data.options import Options
from rnli_jax.data.own_splits import split_column
from rnli_jax.data.pairs import NO_LABEL, TWO_WAY_NEUTRAL, Pairs
from rnli_jax.util.errors import UserError

Categories = tuple[tuple[str, str], ...]  # each column with its value


class Dropped(NamedTuple):
    """In place of a label: why the row is left out."""

    reason: str


NO_CONSENSUS = Dropped("no consensus")
REPEATED_HEADER = Dropped("repeated header")
EMPTY_ROW = Dropped("empty row")


class Record(NamedTuple):
    place: Place
    premise: str
    hypothesis: str
    label: str | Dropped  # as written; empty if there is none
    categories: Categories = ()
    id: str = ""
    splits: Categories = ()  # the columns that may name its split
    where: tuple[str, ...] = ()  # its values in the columns of the `where` option


class RowError(Exception):
    """What is wrong with one row. The caller knows where the row is."""


@dataclasses.dataclass(frozen=True)
class Request:
    """How to read something.

    Attributes:
        for_prediction: Whether to ignore the labels, so that none can drop a row or cause a refusal.
        warnings: Where readers put what the user should know. They are cached, and shown on every load.
    """

    options: Options = dataclasses.field(default_factory=Options)
    for_prediction: bool = False
    warnings: list[str] = dataclasses.field(default_factory=list, repr=False)


def collect(
    records: Iterable[Record], origin: TextFile | str, request: Request, *, two_way: bool | None = None
) -> Pairs:
    """The pairs among the records, with their labels mapped by name.

    Args:
        two_way: Whether every label but entailment means not_entailment, if that is known.
    """
    shared = functools.lru_cache(1024)(lambda value: value)  # rows of one kind then share their strings
    every = [
        Record(*row[:4], shared(row.categories), row.id, shared(row.splits), row.where)
        if row.categories or row.splits
        else row
        for row in records
    ]
    dropped: collections.Counter[str] = collections.Counter()
    rows = _chosen(every, origin, request.options, dropped)
    if request.for_prediction:
        meanings = {row.label: REPEATED_HEADER if row.label == REPEATED_HEADER else NO_LABEL for row in rows}
    else:
        meanings = _meanings(rows, origin, request)
    dropped.update(meaning.reason for row in rows if isinstance(meaning := meanings[row.label], Dropped))
    if not (rows := [row for row in rows if not isinstance(meanings[row.label], Dropped)]):
        reasons = "".join(f" Rows dropped for {reason}: {count:,}." for reason, count in dropped.items())
        hint = " If its labels are withheld, it can only be given to `rnli predict`." * (NO_CONSENSUS.reason in dropped)
        raise UserError(f"{origin} holds no pairs.{reasons}{hint}")

    labels = np.array([meanings[row.label] for row in rows], np.int8)
    splits = split_column(_by_column([row.splits for row in rows]), origin, request.warnings)
    tags = {"id": [row.id for row in rows], "split": splits}
    written = {label_key(label) for label in {row.label for row in every} if isinstance(label, str)}
    if two_way is None and not request.for_prediction and _has_two_way_neutral(written, request.options):
        request.warnings.append(
            f"{origin} has entailment and neutral but no contradiction, so it is two-way, and neutral counts as "
            "not_entailment. To keep it three-way, add :labels=neutral=neutral."
        )
        if not (two_way := "entails" in written):  # SciTail's own word leaves no doubt, so that is read as two-way
            tags[TWO_WAY_NEUTRAL] = np.where(labels == NLI_LABELS.index("neutral"), "yes", "").tolist()
    if two_way:
        labels[labels > NLI_LABELS.index("entailment")] = NLI_LABELS.index("not_entailment")
    sentences = [row.premise for row in rows], [row.hypothesis for row in rows]
    tags = {name: values for name, values in tags.items() if any(values)}
    return Pairs(str(origin), *sentences, labels, dict(dropped), _by_column([row.categories for row in rows]), tags)


def _chosen(rows: list[Record], origin: object, options: Options, dropped: collections.Counter[str]) -> list[Record]:
    """Those that the `where` option asks for. The others are counted in `dropped`."""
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


def _meanings(rows: Sequence[Record], origin: object, request: Request) -> dict[str | Dropped, int | Dropped]:
    """For each label as written: an index into `NLI_LABELS`, `NO_LABEL`, or the reason to drop the row."""
    stated = dict(request.options.labels)
    first = {row.label: row for row in reversed(rows)}
    keys = {label: label_key(label) for label in first if isinstance(label, str)}
    meanings = {label: _meaning(keys[label], stated) if isinstance(label, str) else label for label in first}

    def advice() -> str:
        counts = collections.Counter(keys[row.label] for row in rows if isinstance(row.label, str))
        return label_advice(counts, {key: first[label][1:3] for label, key in keys.items()})

    if odd := next((row for row in rows if meanings[row.label] is None), None):
        known = f"none of those that :labels= gives ({', '.join(stated)})" if stated else "not a label that is known"
        raise located_error(origin, odd.place, f"{reprlib.repr(odd.label)} is {known}. {advice()}")
    if list(stated) == ["0", "1", "2"] and len(unused := stated.keys() - keys.values()) == 1:
        request.warnings.append(
            f"{origin} has no label {unused.pop()}. Are three names in :labels= right for it? {advice()}"
        )
    return {label: meaning for label, meaning in meanings.items() if meaning is not None}


def _meaning(key: str, stated: Mapping[str, str]) -> int | Dropped | None:
    key = stated.get(key, key)
    if key in (NO_CONSENSUS_MARK, "-1"):
        return NO_CONSENSUS
    if key in ("", "na", "hidden"):  # R writes `NA`, and the test sets of MultiNLI and ANLI say `hidden`
        return NO_LABEL
    name = None if key == "n" and "y" in stated else nli_name(key)  # beside `y`, `n` is no
    return NLI_LABELS.index(name) if name else None


def _has_two_way_neutral(written: Collection[str], options: Options) -> bool:
    stated = dict(options.labels)
    names = {nli_name(stated.get(key, key)) for key in written} - {None}
    return names == {"entailment", "neutral"} and "neutral" not in stated.values()


def _by_column(rows: Sequence[Categories]) -> dict[str, list[str]]:
    """The columns that have a value in any row."""
    columns: dict[str, list[str]] = collections.defaultdict(lambda: [""] * len(rows))
    for index, row in enumerate(rows):
        for column, value in row:
            if value:
                columns[column][index] = value
    return dict(columns)
