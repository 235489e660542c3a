"""What to tell a user whose labels are not known by name. The option in it can be pasted."""

import collections
import difflib
import reprlib
from collections.abc import Mapping

from rnli_jax.data.label_names import NLI_LABELS, nli_name
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.data.options import typed

# Usual spellings, in the order of their classes. The first that fits a file's values is offered.
_CONVENTIONS = (
    *(dict(zip(each.split(), TWO_WAY, strict=True)) for each in ("1 0", "1 -1", "true false", "yes no", "y n", "t f")),
    *(
        dict(zip(each.split(), THREE_WAY, strict=True))
        for each in (
            *("1 0 -1", "0 1 2", "1 2 3", "yes maybe no", "yes unknown no", "y u n", "true neither false"),
            *("supports notenoughinfo refutes", "supports nei refutes"),
        )
    ),
)
_WHOLE_SETS = [sorted(each) for each in (TWO_WAY, THREE_WAY, THREE_WAY[::2])]
_MOST_VALUES = 12
_CLASS_SHARE = 0.05  # rows without consensus are fewer than this


def label_advice(counts: collections.Counter[str], examples: Mapping[str, tuple[str, str]]) -> str:
    """From the number of rows with each label, and a pair for each."""
    keys = sorted(key for key in counts if key not in ("", "na", "hidden", "-"))
    if len(keys) > _MOST_VALUES:
        return f"The column has {len(keys):,} different values. If another holds the labels, add :label=NAME."
    if "-1" in keys and (counts["-1"] < _CLASS_SHARE * counts.total() or {"0", "1", "2"} <= set(keys)):
        keys.remove("-1")
    unknown = [key for key in keys if not nli_name(key) or (key == "n" and "y" in keys)]

    def fits(convention: Mapping[str, str]) -> bool:
        """Whether it makes of all the values a whole set of classes, one each."""
        return sorted(convention.get(key) or nli_name(key) or "" for key in keys) in _WHOLE_SETS

    usual = next(filter(fits, _CONVENTIONS), {})
    meanings = {key: usual.get(key) or _misspelt(key) or "NAME" for key in unknown}
    shown = reprlib.Repr()
    shown.maxstring = 80
    return (
        "Say what each value means, after the file's name. Corpora differ, so check this against the pairs below: "
        f":labels={'/'.join(f'{typed(key)}={name}' for key, name in meanings.items())}"
        + f"\nEach NAME is one of {', '.join(NLI_LABELS)}, or - to drop the row." * ("NAME" in meanings.values())
        + "".join(f"\n  {shown.repr(key)}: {' -> '.join(map(shown.repr, examples[key]))}" for key in unknown)
    )


def _misspelt(key: str) -> str | None:
    """The label that this nearly spells. A word such as `unentailed` is near one too, but begins otherwise."""
    alike = [name for name in NLI_LABELS if set(name[:3]) == set(key[:3])]
    return next(iter(difflib.get_close_matches(key, alike, 1, 0.75)), None)
