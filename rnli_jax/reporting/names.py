"""Shortens paths, so that a shared page or table does not reveal the user's folders."""

import collections
import re
from collections.abc import Callable, Iterable

# The folders of a path or a URL, at the start of a SPEC's part or of its `dir` option.
_FOLDERS = re.compile(r"(?:^|(?<=\+)|(?<=:dir=))(?!tfds:)(?:\w+://)?(?:(?!:[a-z]+=)[^+])*/(?=[^/+])")


def shortener(names: Iterable[str]) -> Callable[[str], str]:
    """Returns a function that drops the folders from a name's paths, keeping only enough to tell the names apart.

    Example:
        >>> names = ["/data/a/test.csv", "/data/b/test.csv", "/data/mine.csv:labels=yes/no#dev", "snli:test"]
        >>> list(map(shortener(names), names))
        ['a/test.csv', 'b/test.csv', 'mine.csv:labels=yes/no#dev', 'snli:test']
    """

    def shortened(name: str, kept: int) -> str:
        return _FOLDERS.sub(lambda match: "/".join(match[0].split("/")[-kept - 1 :]), name)

    depths = dict.fromkeys(names, 0)
    while True:
        counts = collections.Counter(shortened(*each) for each in depths.items())
        if not (alike := [name for name, kept in depths.items() if counts[shortened(name, kept)] > 1]):
            return lambda name: shortened(name, depths.get(name, 0))
        depths |= {name: depths[name] + 1 for name in alike}
