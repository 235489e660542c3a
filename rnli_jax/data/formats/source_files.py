"""The layout of Belinkov et al.'s code: `PREMISE|||HYPOTHESIS` lines in a `*_source_file`, labels in a `*_lbl_file`."""

import itertools
import re
from collections.abc import Iterator

from rnli_jax.data.decoding import filled_lines, read_text
from rnli_jax.data.files import TextFile, files_at
from rnli_jax.data.records import RawPair, ReadRequest

_DIVIDER = "|||"
_KIND = re.compile(r"(source|lbl)(?=(?:_concat)?_file[^/]*$)", re.IGNORECASE)


def is_sentence_file(file: TextFile, text: str) -> bool:
    return _KIND.search(file.name) is not None and _DIVIDER in text


def partner_names(name: str) -> list[str]:
    """The possible names of the label file for a sentence file, or the reverse. Empty for any other name."""
    if not (own := _KIND.search(name)):
        return []
    kind = "lbl" if own[1].lower() == "source" else "source"
    plain = _KIND.sub(kind.upper() if own[1].isupper() else kind, name).removesuffix(".gz")
    return [plain, f"{plain}.gz"]


def read_source_files(file: TextFile, text: str, request: ReadRequest) -> Iterator[RawPair]:
    labels = None if request.for_prediction else partner(file, "lbl")
    if labels is None:
        if not request.for_prediction:
            request.warnings.append(f"{file} has no {_KIND.sub('lbl', file.name)} beside it, so it has no labels.")
        for number, line in filled_lines(text):
            yield RawPair(number, *_sentences(file, number, line), "")
        return

    lines = itertools.zip_longest(filled_lines(text), filled_lines(read_text(labels, request)), fillvalue=(0, ""))
    for count, ((number, line), (label_number, label)) in enumerate(lines, start=1):
        if not label:
            raise file.error(number, f"this pair has no label, since {labels.name} has only {count - 1:,}.")
        if not line:
            raise labels.error(label_number, f"this label has no pair, since {file.name} has only {count - 1:,}.")
        if len({count, number, label_number}) == 3:
            raise file.error(number, f"{labels.name} has blank lines in other places, so its labels may be shifted.")
        place = f"line {number} (line {label_number} of {labels.name})"
        yield RawPair(place, *_sentences(file, number, line), label.strip())


def _sentences(file: TextFile, number: int, line: str) -> tuple[str, str]:
    premise, _, hypothesis = line.partition(_DIVIDER)
    if _DIVIDER not in line or _DIVIDER in line[len(premise) + 1 :]:
        raise file.error(number, f"the line must have {_DIVIDER} once, between the premise and the hypothesis.")
    return premise.strip(), hypothesis.strip()


def partner(file: TextFile, kind: str) -> TextFile | None:
    """The file of this kind, `source` or `lbl`, that goes with one of the other kind, if it exists."""
    if not (own := _KIND.search(file.name)) or own[1].lower() == kind:
        return None
    if file.member is not None:
        other = TextFile(file.path, _KIND.sub(kind.upper() if own[1].isupper() else kind, file.member))
        return other if other in files_at(file.path) else None
    paths = map(file.path.with_name, partner_names(file.name))
    return next((TextFile(path) for path in paths if path.is_file()), None)
