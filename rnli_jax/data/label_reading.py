"""Decides what the values of a label column mean: NLI's labels, the user's own, or something that needs `:labels=`.

Throughout, `counts` has the number of rows for each `label_key`, and `stated` the names that `:labels=` gives to keys.
"""

import collections
import difflib
import re
import reprlib
import unicodedata
from collections.abc import Collection, Iterator, Mapping

from rnli_jax.data.label_names import (
    MAX_CLASSES,
    NO_CONSENSUS_MARK,
    NUMBER,
    label_key,
    looks_like_nli,
    nearest_nli_name,
    nli_name,
)
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.data.options import typed
from rnli_jax.util.wording import printable

# Values that are no class. R writes `NA`, and the test sets of MultiNLI and ANLI say `hidden`.
_MARKS = {"": "", "na": "", "hidden": "", "-": NO_CONSENSUS_MARK, "-1": NO_CONSENSUS_MARK}
_BOOLEANS = {"true", "false", "t", "f", "y", "n"}
# Numbers, lists, objects, text with control characters, and what may stand for a missing value.
_NOT_A_NAME = re.compile(rf"{NUMBER.pattern}|\[.*\]|\{{'.*\}}|.*[\0-\x1f].*|\?+|#?n/a|nan|null|<na>")
# The usual codes for NLI's classes, in their order. The first that fits a file's values is suggested.
_CONVENTIONS = (
    *(dict(zip(each.split(), TWO_WAY, strict=True)) for each in ("1 0", "1 -1", "true false", "y n", "t f")),
    *(dict(zip(each.split(), THREE_WAY, strict=True)) for each in ("1 0 -1", "0 1 2", "1 2 3")),
)
_WHOLE_SETS = [sorted(each) for each in (TWO_WAY, THREE_WAY, THREE_WAY[::2])]
_MOST_LISTED = 12
_CLASS_SHARE = 0.05  # rows without consensus are fewer than this
_TYPO_RARITY, _TYPO_SIMILARITY = 5, 0.65


def label_meaning(written: str, stated: Mapping[str, str]) -> str:
    """A label's name. It is empty for no label, and `NO_CONSENSUS_MARK` for a row to drop."""
    key = label_key(written)
    name = stated.get(key, _MARKS.get(key, written))
    return printable(" ".join(unicodedata.normalize("NFC", name).split()))


def unclear_labels(counts: Mapping[str, int], stated: Mapping[str, str], *, expect_nli: bool = False) -> set[str]:
    """The keys that cannot be read as classes unless `:labels=` names them."""
    names = set(stated.values()) - {NO_CONSENSUS_MARK}
    words = counts.keys() - stated.keys() - _MARKS.keys()
    own = {key for key in words if not nli_name(key) or (key == "n" and "y" in stated)}  # beside `y`, `n` is no
    own -= set(map(label_key, names))
    is_free_text = len(words) > max(_MOST_LISTED, min(MAX_CLASSES - len(names), sum(counts.values()) / 2))
    if is_free_text or "0" in stated or words <= _BOOLEANS:
        return own
    if all(map(nli_name, names)) and (expect_nli or looks_like_nli(names | words)):
        return own
    nli_names = set(filter(None, map(nli_name, names | words)))
    return {key for key in own if _NOT_A_NAME.fullmatch(key) or nearest_nli_name(key) in nli_names}


def are_read_as_own(name_counts: Mapping[str, int]) -> bool:
    """Whether a file with these labels gives exactly them as a label set of its own, with no option."""
    counts = {label_key(name): count for name, count in name_counts.items()}
    return not (all(map(nli_name, counts)) or counts.keys() & _MARKS or unclear_labels(counts, {}))


def own_label_names(name_counts: Mapping[str, int], stated: Mapping[str, str]) -> tuple[str, ...]:
    """One spelling of each class, whatever the order of the rows: the stated one, or else the commonest."""
    spellings = sorted(name_counts, key=lambda name: (-name_counts[name], name))
    spellings[:0] = (label_meaning(key, stated) for key in stated)
    by_key = {label_key(name): name for name in reversed(spellings) if name not in ("", NO_CONSENSUS_MARK)}
    return tuple(by_key[key] for key in sorted(by_key))


def likely_typos(counts: Mapping[str, int], stated: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each rare key that resembles or extends a commoner one, with that one."""
    for key in sorted(counts.keys() - stated.keys() - _MARKS.keys()):
        least = 2 if counts[key] == 1 else _TYPO_RARITY * counts[key]
        commoner = [other for other in sorted(counts.keys() - _MARKS.keys()) if counts[other] >= least]
        alike = [*difflib.get_close_matches(key, commoner, 1, _TYPO_SIMILARITY), *filter(key.startswith, commoner)]
        yield from ((key, other) for other in alike[:1])


def label_advice(
    counts: collections.Counter[str], examples: Mapping[str, tuple[str, str]], unclear: Collection[str]
) -> str:
    """A `:labels=` option to paste, and an example pair for each value that it names."""
    keys = sorted(key for key in counts if key not in _MARKS or key == "-1")
    if len(unclear) > _MOST_LISTED:
        return (
            f"The column has {len(keys):,} different values in {counts.total():,} rows. If another holds the labels, "
            f"add :label=NAME. If this one does, name its classes, at most {MAX_CLASSES}, with :labels=VALUE=NAME/..."
        )
    if "-1" in keys and (counts["-1"] < _CLASS_SHARE * counts.total() or {"0", "1", "2"} <= set(keys)):
        keys.remove("-1")
    is_code = {"n": "y" in keys} | dict.fromkeys(unclear, True)
    unknown = [key for key in keys if is_code.get(key, key in _BOOLEANS or NUMBER.fullmatch(key))]

    def fits(convention: Mapping[str, str]) -> bool:
        """Whether it maps the values one to one onto a whole set of classes."""
        return sorted(convention.get(key) or nli_name(key) or "" for key in keys) in _WHOLE_SETS

    usual = next(filter(fits, _CONVENTIONS), {})
    meanings = {key: usual.get(key) or nearest_nli_name(key) or "NAME" for key in unknown}
    shown = reprlib.Repr()
    shown.maxstring = 80
    return (
        "Say what each value means, after the file's name. Corpora differ, so check this against the pairs below: "
        f":labels={'/'.join(f'{typed(key)}={name}' for key, name in meanings.items())}\n"
        "A name is entailment, neutral, contradiction or not_entailment, any word of your own, or - to drop the row."
        + "".join(f"\n  {shown.repr(key)}: {' -> '.join(map(shown.repr, examples[key]))}" for key in unknown)
    )
