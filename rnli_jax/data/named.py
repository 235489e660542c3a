"""Finding and reading a split of a named corpus."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rnli_jax import storage
from rnli_jax.data import layouts, mirror
from rnli_jax.data.corpora import CORPORA, Split
from rnli_jax.data.download import data_folders, download
from rnli_jax.data.files import TextFile, files_at, list_files, reporting_faults, text_file
from rnli_jax.data.labels import TWO_WAY, label_space
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.records import RawPair, ReadRequest, collect
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError

_DEEPEST_FOLDER = 3  # unpacking ADD-ONE-RTE's archive leaves its files this far down


class SplitFile(NamedTuple):
    file: TextFile
    layout: layouts.SplitReader


class _SplitLocation(NamedTuple):
    """Where a split is. `published` means that `path` is the authors' archive or file, which contains it."""

    path: Location
    layout: layouts.SplitReader
    published: bool = False

    def open(self, split: Split) -> SplitFile:
        path = mirror.local_file(self.path)
        return SplitFile(_within(path, split) if self.published else text_file(path), self.layout)


def find_split(name: str, split: str) -> str | None:
    """The name of the file that holds a split. One in a bucket is not fetched, and so not looked into."""
    if (place := _find_place(name, split)) is None:
        return None
    return str(place.open(CORPORA[name].splits[split]).file if isinstance(place.path, Path) else place.path)


def _find_place(name: str, split: str) -> _SplitLocation | None:
    corpus = CORPORA[name]
    wanted = corpus.splits[split]
    # Corpora that are published as one file need only one copy of it.
    kin = [other for other in CORPORA if any(each.remote == wanted.remote for each in CORPORA[other].splits.values())]
    for owner in dict.fromkeys([name, *kin]):
        for folder in data_folders(owner):
            with reporting_faults(folder):
                search = storage.searcher(folder)
                if path := _original_in(folder, search, wanted):
                    return _SplitLocation(path, corpus.layout)
                if owner == name and (path := _only(search(f"{split}.*"), folder)):
                    return _SplitLocation(path, layouts.any_format)
                if (folder / wanted.remote.filename).exists():
                    return _SplitLocation(folder / wanted.remote.filename, corpus.layout, published=True)
    return None


def fetch_split(name: str, split: str) -> SplitFile:
    """The file that holds a split, which is downloaded if it is nowhere to be found."""
    corpus = CORPORA[name]
    wanted = corpus.splits[split]
    place = _find_place(name, split) or _SplitLocation(download(wanted.remote, name), corpus.layout, published=True)
    return place.open(wanted)


def read_split(name: str, split: str, found: SplitFile, request: ReadRequest) -> Pairs:
    corpus = CORPORA[name]

    def clean(text: str) -> str:
        for mark in corpus.markup:
            text = text.replace(mark, "")
        return text.strip()  # so that every form of a corpus gives the same pairs

    def records() -> Iterator[RawPair]:
        for place, premise, hypothesis, label, categories, own_id, _, where in found.layout(found.file, request, split):
            yield RawPair(place, clean(premise), clean(hypothesis), label, categories, own_id, (), where)

    pairs = collect(records(), found.file, request, two_way=corpus.labels == TWO_WAY)
    if corpus.labels != TWO_WAY and label_space(pairs) == TWO_WAY:
        raise UserError(f"{found.file} has not_entailment labels, so it cannot be {name}, which is three-way.")
    return pairs


def _original_in(folder: Location, search: Callable[[str], Sequence[Location]], split: Split) -> Location | None:
    for filename in split.filenames:
        for depth in range(_DEEPEST_FOLDER + 1):
            for suffix in ("", ".gz"):
                if path := _only(search("*/" * depth + filename + suffix), folder):
                    return path
    return None


def _only(paths: Sequence[Location], folder: Location) -> Location | None:
    if len(paths) > 1:
        names = " and ".join(str(path).removeprefix(f"{folder}/") for path in paths)
        raise UserError(f"{folder} holds {names}, and any could be the split. Keep one.")
    return paths[0] if paths else None


def _within(distribution: Path, split: Split) -> TextFile:
    """Finds a split's file in the published archive, which may be that file itself."""
    files = files_at(distribution)
    for filename in split.filenames:
        matches = [file for file in files if PurePosixPath(file.member or file.name).match(filename)]
        if len(matches) == 1:
            return matches[0]
    raise UserError(
        f"{distribution} holds no single {split.filenames[0]} among its {list_files(files)}. "
        "Remove it to have it downloaded again."
    )
