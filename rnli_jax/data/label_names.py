"""Label names: when two spellings are the same label, and which ones are NLI's."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import regex

# An NLI set's labels index into this tuple. Fingerprints depend on its order.
NLI_LABELS = ("entailment", "neutral", "contradiction", "not_entailment")
NO_CONSENSUS_MARK = "-"
MAX_CLASSES = 100  # labels are stored as int8

_NLI_ALIASES = {
    "entailment": ("e", "entail", "entails", "entailed"),
    "neutral": ("n",),
    "contradiction": ("c", "contradict", "contradicts", "contradictory"),
    "not_entailment": ("non_entailment", "no_entailment", "not_entailed", "non_entailed", "not_entails"),
}
NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?")
_INVISIBLE = regex.compile(r"\p{Format}")
_SPACING = regex.compile(r"\s+|(?<=\w\s*)[_-]+(?=.)")


def folded(text: str) -> str:
    """Stripped, case-folded and in Unicode's NFKC form."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def label_key(written: str) -> str:
    """What identifies a label: its text without case, spacing and inner hyphens, or its value if it is a number."""
    text = folded(_INVISIBLE.sub("", written)).replace("\N{MINUS SIGN}", "-")
    if NUMBER.fullmatch(text):
        return repr(float(text.replace(",", "."))).removesuffix(".0")
    return _SPACING.sub("", text)


_NLI_NAMES = {label_key(alias): name for name, aliases in _NLI_ALIASES.items() for alias in (name, *aliases)}


def nli_name(written: str) -> str | None:
    """The one of `NLI_LABELS` that this spells, if any."""
    return _NLI_NAMES.get(label_key(written))


def nearest_nli_name(written: str) -> str | None:
    """The NLI label that this spells or misspells. A negation, as in `unentailed`, is no typo."""
    key = "".join(filter(str.isalnum, folded(written)))
    alike = [alias for alias in _NLI_NAMES if alias.startswith("no") == key.startswith("no") and key[:2] != "un"]
    return next((_NLI_NAMES[alias] for alias in difflib.get_close_matches(key, alike, 1, 0.8)), None)


def looks_like_nli(names: Collection[str]) -> bool:
    """Whether labels are meant as NLI's. Other tasks use `neutral`, `contradicts` and single letters too."""
    nearest = set(map(nearest_nli_name, names))
    has_entailment = any(nli_name(name) in ("entailment", "not_entailment") for name in names if len(name) > 1)
    return has_entailment or None not in nearest or nearest >= set(NLI_LABELS[:3])


def is_nli(names: Iterable[str]) -> bool:
    return set(names) <= set(NLI_LABELS)


def class_indices(names: Iterable[str], classes: Sequence[str]) -> list[int]:
    """The index of each name among the classes, or -1 if it is not there."""
    # A file that has only `contradicts` is read as NLI, and must still match a user's class of that name.
    indices = {label_key(nli_name(name) or name): index for index, name in enumerate(classes)}
    indices |= {label_key(name): index for index, name in enumerate(classes)}
    return [indices.get(label_key(name), -1) for name in names]


def class_names(stated: Sequence[str]) -> list[str]:
    """The classes in a data set's metadata. If they are entailment and neutral, neutral means not_entailment."""
    if sorted(nli_name(name) or name for name in stated) == ["entailment", "neutral"]:
        return ["not_entailment" if nli_name(name) == "neutral" else "entailment" for name in stated]
    return list(stated)
