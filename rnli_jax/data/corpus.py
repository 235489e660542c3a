"""What is declared about a published corpus."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, NamedTuple

from rnli_jax.data import layouts
from rnli_jax.data.download import Remote
from rnli_jax.data.labels import THREE_WAY

Shortcut = Literal["hypothesis", "overlap"]


class Derived(NamedTuple):
    """A split with no file of its own: the `joined` splits, less each pair that shares a sentence with `without`.

    Both name published splits as `NAME:SPLIT`.
    """

    joined: tuple[str, ...]
    without: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Corpus:
    """A published corpus. In `url` and `filenames`, `{}` stands for a split's name.

    Attributes:
        codes: The label that each value in its files stands for, where that is not the label's own name.
        splits: The official number of labelled pairs in each, if it is known.
        url: The published file or archive.
        must_be_built: Whether `url` only says how to build the files, so that nothing can be downloaded.
        filenames: The forms of a split's original file, which all hold the same pairs. A form may include its folder.
        published_as: What fills `url` and `filenames` in place of a split's name.
        layout: Reads its original files.
        stand_ins: The splits that serve as `dev` and `test` when training on it. With None, pairs are held out.
        markup: What to remove from its sentences.
        challenges: The shortcut that it was made to defeat, if it is a challenge set.
        part_of: The `NAME:SPLIT` that holds all of its pairs.
        rewrites: The `NAME:SPLIT` whose sentences it pairs anew, so that even one shared sentence is a leak.
        caveat: What a reader of transfer figures on it must know.
    """

    citation: str
    licence: str = "not stated"
    labels: tuple[str, ...] = THREE_WAY
    codes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    splits: Mapping[str, int | None]
    derived: Mapping[str, Derived] = dataclasses.field(default_factory=dict)
    url: str
    must_be_built: bool = False
    checksum: str | None = None
    filenames: tuple[str, ...]
    published_as: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    layout: layouts.SplitReader = layouts.any_format
    stand_ins: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    markup: tuple[str, ...] = ()
    challenges: Shortcut | None = None
    part_of: str | None = None
    rewrites: str | None = None
    caveat: str | None = None

    def remote(self, split: str) -> Remote:
        url = self._filled(self.url, split)
        return Remote(url.rpartition("/")[2].partition("?")[0], url, self.checksum)

    def files(self, split: str) -> list[str]:
        return [self._filled(filename, split) for filename in self.filenames]

    def _filled(self, pattern: str, split: str) -> str:
        return pattern.format(*self.published_as.get(split, [split]))
