"""Which fields of a row hold a system's answer: a predicted label, or a score for each class."""

import contextlib
import re
import reprlib
from collections.abc import Iterable, Sequence
from decimal import Decimal

from rnli_jax.data.columns import USUAL_NAMES, Columns, MissingColumnError, column_key, tag_text
from rnli_jax.data.files import Place
from rnli_jax.data.label_names import NLI_LABELS, is_nli, nli_name
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.data.options import typed
from rnli_jax.data.records import EMPTY_ROW, REPEATED_HEADER, Categories, RawPair, ReadRequest, RowError

# As `:id=`: join by order, whatever ids the file has.
NO_ID = "none"

_PREDICTED = re.compile(r"(y|model)?pred(s|ictions?|icted)?(label|class)?s?|label(pred|predicted)|yhat|prediction\d+")
_SCORE_LISTS = ("logits", "probabilities", "probs", "logprobs", "scores")
_SCORE_WORD = "logits?|probability|probs?|scores?"
# A class's name in a column's, as in `p_neutral`, `P(neutral)` or `neutral_score`.
_AFFIXED = re.compile(rf"(?:(?P<before>{_SCORE_WORD}|p)[\W_]+)?(?P<name>.+?)\)?(?:[\W_]+(?P<after>{_SCORE_WORD}))?")
_NUMBERED = re.compile(rf"(?P<stem>{_SCORE_WORD}|p|class|label|[vx]|)(?P<number>\d+)")
_LIKE_AN_ID = re.compile(r"(example|sample|item|pair|row|instance|gu|uu|q)id|index|unnamed:?0|")
_SHOWN = reprlib.Repr()
_SHOWN.maxlist = 20


class OutputColumns(Columns):
    """`categories` are the columns of class scores. `premise` equals `hypothesis` if the rows have no sentences.

    A record has either a label or, as its categories, each class's score. Bare scores are named by number from 0.
    """

    def record(self, place: Place, fields: Sequence[object]) -> RawPair:
        if all(field is None for field in fields):
            return RawPair(place, "", "", EMPTY_ROW)
        sentences = [tag_text(fields[index]) if self.premise != self.hypothesis else "" for index in self[:2]]
        answer = {name: fields[index] for name, index in self.categories} if self.label is None else fields[self.label]
        own_id = "" if self.id is None else tag_text(fields[self.id])
        where = tuple("" if index is None else tag_text(fields[index]) for index in self.where)
        if _repeats_header(answer):
            return RawPair(place, "", "", REPEATED_HEADER)
        scores = _scores(answer)
        return RawPair(place, sentences[0], sentences[1], "" if scores else tag_text(answer), scores, own_id, (), where)


def find_output_columns(
    names: Sequence[str],
    request: ReadRequest,
    classes: Sequence[str],
    guessed_ids: list[str] | None = None,
    needs_scores: bool = False,
) -> OutputColumns:
    """A column called `label` comes last, since beside any other answer it holds the gold label.

    Args:
        classes: The labels of the data, by which columns of class scores are known.
        guessed_ids: Gets the name of a column that is read as the id only because it looks like one.
        needs_scores: Whether to pass over a column of predicted labels.
    """
    options, keys = request.options, [column_key(name) for name in names]

    def first(wanted: Iterable[str]) -> int | None:
        return next((keys.index(key) for key in map(column_key, wanted) if key in keys), None)

    def usual(role: str) -> int | None:
        chosen = getattr(options, role)
        return first([chosen] if chosen else " ".join(USUAL_NAMES[role][: None if role == "id" else 1]).split())

    def missing(wanted: str, advice: str = "") -> str:
        return f"no field is called {wanted}. The fields are {_SHOWN.repr(list(names))}.{advice}"

    predicted = [] if needs_scores else list(filter(is_prediction_column, names))
    if len(predicted) > 1 and not options.label:
        raise RowError(
            f"both {predicted[0]!r} and {predicted[1]!r} could be the prediction. "
            f"Choose after the file's name, as in :label={typed(predicted[0])}."
        )
    answer = first([options.label] if options.label else [*predicted, *_SCORE_LISTS])
    scores = {} if options.label or answer is not None else _class_columns(names, classes) or _numbered_columns(keys)
    if may_be_gold := answer is None and not scores and not options.label:
        answer = first(" ".join(USUAL_NAMES["label"][:2]).split())
    if answer is None and not scores:
        if needs_scores:
            raise MissingColumnError(missing("logits, or after a class", " It needs a score for each class."))
        advice = " Name the one with the predictions after the file's name, as :label=NAME."
        raise MissingColumnError(missing(options.label or "prediction or logits, or after a class", advice))
    for name in (*dict(options.where), *([options.id] if options.id not in (None, NO_ID) else ())):
        if first([name]) is None:
            raise RowError(missing(name))

    own_id, sentences = None if options.id == NO_ID else usual("id"), [usual("premise"), usual("hypothesis")]
    if own_id is None and not options.id and guessed_ids is not None:
        own_id = next((index for index, key in enumerate(keys) if _LIKE_AN_ID.fullmatch(key) and index != answer), None)
        guessed_ids += [] if own_id is None else [names[own_id]]
    where = tuple(first([name]) for name, _ in options.where)
    read = {index for index in (answer, own_id, *scores.values(), *sentences, *where) if index is not None}
    unread = [name for index, name in enumerate(names) if index not in read and keys[index] not in ("", "score")]
    if answer is not None and may_be_gold and unread:
        request.warnings.append(
            f"its field {names[answer]!r} is taken for the predictions. To confirm that, add "
            f":label={typed(names[answer])}, or else name one of {_SHOWN.repr(unread)}."
        )
    premise, hypothesis = [min(read) if index is None or None in sentences else index for index in sentences]
    return OutputColumns(premise, hypothesis, answer, own_id, tuple(scores.items()), (), (), where)


def is_prediction_column(name: str) -> bool:
    return bool(_PREDICTED.fullmatch(column_key(name)))


def _class_columns(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """The columns of the first pattern that names two classes. With an affix, all that have it are classes."""
    patterns: dict[tuple[str | None, str | None], dict[str, int]] = {}
    for index, name in enumerate(names):
        if match := _AFFIXED.fullmatch(name.strip().lower()):
            patterns.setdefault((match["before"], match["after"]), {})[match["name"]] = index
    for affixes, columns in patterns.items():
        known = {name: index for name, index in columns.items() if is_class(name, classes)}
        if len(known) > 1:
            # Beside all of NLI's classes, a further column such as `p_max` is something else.
            is_whole = is_nli(classes) and set(map(nli_name, known)) in (set(THREE_WAY), set(TWO_WAY))
            return columns if any(affixes) and not is_whole else known
    return {}


def is_class(name: str, classes: Sequence[str]) -> bool:
    return nli_name(name) in NLI_LABELS if is_nli(classes) else column_key(name) in map(column_key, classes)


def _numbered_columns(keys: Sequence[str]) -> dict[str, int]:
    """Such as `logit_0` and `logit_1`, or R's `V1` and `V2`. SNLI's `label1` and `label2` are annotators' labels."""
    stems: dict[str, dict[int, int]] = {}
    for index, key in enumerate(keys):
        if match := _NUMBERED.fullmatch(key):
            stems.setdefault(match["stem"], {})[int(match["number"])] = index
    for stem, columns in stems.items():
        start = 0 if 0 in columns or stem in ("", "label") else 1
        if len(columns) > 1 and sorted(columns) == list(range(start, start + len(columns))):
            return {str(number - start): columns[number] for number in sorted(columns)}
    return {}


def _repeats_header(answer: object) -> bool:
    """As in shards that were joined with `cat`."""
    if isinstance(answer, dict):
        return bool(answer) and all(
            isinstance(cell, str) and _names_a_column(cell, name) for name, cell in answer.items()
        )
    return isinstance(answer, str) and bool(_PREDICTED.fullmatch(key := column_key(answer)) or key in _SCORE_LISTS)


def _names_a_column(cell: str, name: str) -> bool:
    return not name.isdigit() and name in cell.lower()


def _scores(answer: object) -> Categories:
    """Each class and its score, or nothing if the answer is a label."""
    if isinstance(answer, str):
        answer = numbers_in(answer) or answer
    if isinstance(answer, list) and all(isinstance(each, dict) and {"label", "score"} <= set(each) for each in answer):
        answer = {each["label"]: each["score"] for each in answer}  # from a pipeline of `transformers`
    if isinstance(answer, list):
        answer = dict(enumerate(answer))
    if not isinstance(answer, dict):
        return ()
    return tuple((str(name), _score_text(value)) for name, value in answer.items())


def _score_text(value: object) -> str:
    return str(value if isinstance(value, float | Decimal) else _number(value))


def numbers_in(text: str) -> list[float]:
    """Those of a list of two or more, as Python, NumPy or a headerless table writes it. Otherwise, none."""
    items = re.split(r"[\s;]+" if ";" in text or "\t" in text else r"[\s,]+", text.strip().strip("[]() "))
    with contextlib.suppress(RowError):
        return list(map(_number, items)) if len(items) > 1 else []
    return []


def _number(value: object) -> float:
    if isinstance(value, str | int | float | Decimal) and not isinstance(value, bool):
        text = str(value).replace(",", ".").replace("\N{MINUS SIGN}", "-").strip(' "')
        with contextlib.suppress(ValueError):
            return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    raise RowError(f"the score {reprlib.repr(value)} is not a number.")
