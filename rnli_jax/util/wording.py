"""Small pieces of text that every output shares."""

import itertools
import re
from collections.abc import Iterable, Sequence

# Controls, line breaks, overrides of the text's direction, lone surrogates, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    r"""One line that any file or terminal shows as it is. What cannot be shown is spelled out.

    Example:
        >>> print(printable("red\x1b[31m\n"))
        red\x1b[31m\n
    """
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[object]) -> str:
    """The distinct items, as a sentence lists them."""
    *most, last = dict.fromkeys(map(str, items))
    return f"{', '.join(most)} and {last}" if most else last


def named(items: Iterable[object], noun: str, most: int = 3) -> str:
    """The distinct items, or their number if there are more than `most`.

    Example:
        >>> named("aba", "set"), named("abcd", "set")
        ('a and b', '4 sets')
    """
    distinct = list(dict.fromkeys(map(str, items)))
    return listed(distinct) if len(distinct) <= most else counted(len(distinct), noun)


def span(counts: Sequence[int], noun: str) -> str:
    """Such as `1 seed` or `1 to 4 seeds`."""
    low, high = min(counts), max(counts)
    return counted(high, noun) if low == high else f"{low:,} to {counted(high, noun)}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def ranges(numbers: Iterable[int]) -> list[str]:
    """Runs of consecutive numbers.

    Example:
        >>> ranges([0, 1, 2, 5, 7, 8])
        ['0-2', '5', '7-8']
    """
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda item: item[1] - item[0])
    members = ([number for _, number in run] for _, run in runs)
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in members]


def as_list(value: str | Sequence[str]) -> list[str]:
    """The items of a config value that is one text or several."""
    return [value] if isinstance(value, str) else list(value)


def value_text(value: object) -> str:
    """A config value, as it would be typed."""
    if isinstance(value, list | tuple):
        return ",".join(map(value_text, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
