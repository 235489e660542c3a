"""The original files of the corpora that have a layout of their own. Each reader gives one split's records."""

import itertools
import math
import random
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rnli_jax.data.decoding import filled_lines, read_text, text_lines
from rnli_jax.data.files import TextFile
from rnli_jax.data.label_names import label_key
from rnli_jax.data.readers import read_records
from rnli_jax.data.records import Dropped, RawPair, ReadRequest

SplitReader = Callable[[TextFile, ReadRequest, str], Iterable[RawPair]]

WHOLE = "all"  # the split that holds every other

_SICK_SPLITS = {"train": "train", "trial": "dev", "test": "test"}
_JOCI_LABELS: dict[str, str | Dropped] = {
    "0": Dropped("makes no sense"),
    "1": "contradiction",
    **dict.fromkeys("234", "neutral"),
    "5": "entailment",
}
_BYTES_LITERAL = re.compile(r"""b(['"])(?P<text>(?:(?!\1)[^\\]|\\[\\'nrt]|\\x[0-9a-f]{2})*)\1""")
_JOCI_SEED = 1234
_MPE_PREMISES = [f"premise{number}" for number in range(1, 5)]
_MPE_CAPTION_ID = re.compile(r"^\d+\.jpg#\d+/")
_RECAST_KEYS = ("text", "hypothesis", "entailed", "partof")


def any_format(file: TextFile, request: ReadRequest, split: str) -> Iterable[RawPair]:
    """A file that holds just this split, and that the usual readers understand."""
    return read_records(file, request)


def scitail(file: TextFile, request: ReadRequest, split: str) -> Iterable[RawPair]:
    """Three columns with no header, or its other form, which is JSON Lines."""
    return read_records(file, _with(request, columns=("premise", "hypothesis", "label")))


def sick(file: TextFile, request: ReadRequest, split: str) -> Iterator[RawPair]:
    """One table, with the split in a column."""
    for record in read_records(file, request):
        written = dict(record.splits).get("semevalset", "")
        if (own := _SICK_SPLITS.get(written.lower())) is None:
            raise file.error(record.place, f"SemEval_set is {written!r}, not TRAIN, TRIAL or TEST.")
        if split in (own, WHOLE):
            yield record


def joci(file: TextFile, request: ReadRequest, split: str) -> list[RawPair]:
    """One table with ordinal labels, split as Belinkov et al.'s code splits it."""
    records = []
    for record in read_records(file, _with(request, categories=("context_from", "hypothesis_from"))):
        if (label := _JOCI_LABELS.get(label_key(str(record.label)))) is None:
            raise file.error(record.place, f"the label {record.label!r} is not on JOCI's scale of 0 to 5.")
        records.append(record._replace(label=label))
    if split == WHOLE:
        return records
    generated = [record for record in records if "AGCI" in dict(record.categories).get("hypothesis_from", "")]
    _shuffle_as_python_2(generated, _JOCI_SEED)
    train, tenth = int(0.8 * len(generated)), int(0.1 * len(generated))
    start, size = {"train": (0, train), "dev": (train, tenth), "test": (train + tenth, tenth)}[split]
    return generated[start : start + size]


def mpe(file: TextFile, request: ReadRequest, split: str) -> Iterator[RawPair]:
    """The four premises of an item, joined."""
    for line, premises, hypothesis, label in _mpe_items(file, request):
        yield RawPair(line, " ".join(premises), hypothesis, label)


def mpe_single(file: TextFile, request: ReadRequest, split: str) -> Iterator[RawPair]:
    """A pair for each premise of an item, all with the item's label."""
    for line, premises, hypothesis, label in _mpe_items(file, request):
        yield from (RawPair(line, premise, hypothesis, label) for premise in premises)


def add_one_rte(file: TextFile, request: ReadRequest, split: str) -> Iterator[RawPair]:
    """Seven columns with no header. The label comes from the first, a mean score from 1 to 5."""
    names = ("label", "binary", "sentence id", "adjective", "noun", "premise", "hypothesis")
    for record in read_records(file, _with(request, columns=names)):
        try:
            score = float(str(record.label))
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            raise file.error(record.place, f"the mean score {record.label!r} is not a number.")
        if split == "test" and 3 < score < 4:
            yield record._replace(label=Dropped("mean score between 3 and 4"))
        else:
            yield record._replace(label="entailment" if score >= 3.5 else "not_entailment")


def recast(file: TextFile, request: ReadRequest, split: str) -> Iterator[RawPair]:
    """Blocks of `key: value` lines, as White et al. 2017 publish DPR, FN+ and SPR."""
    for line, block in _blocks(file, request):
        if missing := [key for key in _RECAST_KEYS if key not in block]:
            raise file.error(line, f"the block that starts here has no `{missing[0]}:` line.")
        premise, hypothesis, label, own = (block[key] for key in _RECAST_KEYS)
        if own.lower() not in ("train", "dev", "test"):
            raise file.error(line, f"the block that starts here is part of {own!r}, not of train, dev or test.")
        if split in (own.lower(), WHOLE):
            yield RawPair(line, premise, hypothesis, label)


def anli(file: TextFile, request: ReadRequest, split: str) -> Iterator[RawPair]:
    """JSON Lines. The round becomes a category, so that joined rounds are also scored apart."""
    category = ("round", split.rpartition("_")[2])
    return (record._replace(categories=(*record.categories, category)) for record in read_records(file, request))


def qqp(file: TextFile, request: ReadRequest, split: str) -> Iterable[RawPair]:
    """GLUE's table."""
    return read_records(file, request if request.for_prediction else _with(request, label="is_duplicate"))


def paws_qqp(file: TextFile, request: ReadRequest, split: str) -> Iterator[RawPair]:
    """A table. Under Python 3, the authors' script writes each sentence as a bytes literal, such as `b'Why ?'`."""

    def unwrapped(text: str) -> str:
        literal = _BYTES_LITERAL.fullmatch(text)
        return literal["text"].encode().decode("unicode_escape").encode("latin-1").decode() if literal else text

    for record in read_records(file, request):
        try:
            yield record._replace(premise=unwrapped(record.premise), hypothesis=unwrapped(record.hypothesis))
        except UnicodeError:
            raise file.error(record.place, "a sentence is a bytes literal that is not UTF-8.") from None


def _with(request: ReadRequest, **options: Any) -> ReadRequest:
    """The request with a layout's default options, where the user has not set them."""
    unset = {key: value for key, value in options.items() if getattr(request.options, key) is None}
    return request.with_options(**unset)


def _shuffle_as_python_2(items: list[RawPair], seed: int) -> None:
    """Python 3 shuffles in another way, but promises to keep the stream of `random()`."""
    draw = random.Random(seed).random
    for last in range(len(items) - 1, 0, -1):
        other = int(draw() * (last + 1))
        items[last], items[other] = items[other], items[last]


def _mpe_items(file: TextFile, request: ReadRequest) -> Iterator[tuple[int, list[str], str, str]]:
    lines = filled_lines(read_text(file, request))
    number, header = next(lines, (1, ""))
    names = header.lower().split()
    if missing := [name for name in (*_MPE_PREMISES, "hypothesis", "gold_label") if name not in names]:
        raise file.error(number, f"MPE's header has a column called {missing[0]}, and this one does not.")
    for number, line in lines:
        cells = line.strip().split("\t")
        if len(cells) == len(names) - 1 and re.fullmatch(r"\d+ +\w+", cells[-1]):
            cells[-1:] = cells[-1].split()  # line 468 of the published dev file has spaces for its last tab
        if len(cells) != len(names):
            raise file.error(number, f"the header has {len(names)} columns, but this row has {len(cells)}.")
        row = dict(zip(names, cells, strict=True))
        if not all(_MPE_CAPTION_ID.match(row[name].strip()) for name in _MPE_PREMISES):
            raise file.error(number, "a premise does not begin with ID.jpg#N/, as it does in the published file.")
        premises = [_MPE_CAPTION_ID.sub("", row[name].strip()).strip() for name in _MPE_PREMISES]
        yield number, premises, row["hypothesis"], row["gold_label"]


def _blocks(file: TextFile, request: ReadRequest) -> Iterator[tuple[int, dict[str, str]]]:
    """Each run of lines that are not blank, with the number of its first."""
    runs = itertools.groupby(text_lines(read_text(file, request)), lambda each: each[1].isspace())
    for lines in (list(run) for is_blank, run in runs if not is_blank):
        block: dict[str, str] = {}
        for number, line in lines:
            key, colon, value = line.partition(":")
            key = key.strip().lower()
            if not colon:
                raise file.error(number, "this is not a `key: value` line.")
            if key in block and key in _RECAST_KEYS:
                raise file.error(number, f"this block already has a `{key}:` line. Is a blank line missing?")
            block[key] = value.strip()
        yield lines[0][0], block
