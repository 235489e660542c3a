"""Finding and reading a split of a named corpus."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rnli_jax import storage
from rnli_jax.data import layouts, mirror
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.corpus import Corpus
from rnli_jax.data.download import data_folders, download
from rnli_jax.data.files import TextFile, files_at, list_files, reporting_faults, text_file
from rnli_jax.data.formats.source_files import partner_names
from rnli_jax.data.label_names import is_nli, label_key
from rnli_jax.data.labels import THREE_WAY, TWO_WAY, label_space
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.records import RawPair, ReadRequest, collect
from rnli_jax.storage import Location
from rnli_jax.util.errors import AbsentData, UserError

_DEEPEST_FOLDER = 3  # unpacking ADD-ONE-RTE's archive leaves its files this far down


class _SplitLocation(NamedTuple):
    """Where a split is. If `path` is the authors' archive or file, `members` has the names to look for in it."""

    path: Location
    layout: layouts.SplitReader
    members: Sequence[str] = ()

    def open(self) -> TextFile:
        path = mirror.local_file(self.path)
        return _within(path, self.members) if self.members else text_file(path)


def find_split(name: str, split: str) -> str | None:
    """The name of the file that holds a split. One in a bucket is not fetched, and so not looked into."""
    if derived := CORPORA[name].derived.get(split):
        files = [find_split(*spec.split(":")) for spec in (*derived.joined, *derived.without)]
        return files[0] if all(files) else None
    found = _search(name, split)
    return found and str(found.open() if isinstance(found.path, Path) else found.path)


def fetch_split(name: str, split: str) -> tuple[TextFile, layouts.SplitReader]:
    """The file that holds a split, which is downloaded if it is nowhere to be found, and the reader for it."""
    corpus = CORPORA[name]
    found = _search(name, split) or _SplitLocation(_download(name, split), corpus.layout, corpus.files(split))
    return found.open(), found.layout


def building_advice(name: str, split: str) -> str:
    corpus = CORPORA[name]
    return (
        f"{name}:{split} is missing, and its authors offer no download. Build {corpus.files(split)[0]} as "
        f"{corpus.url} describes, and put it in {data_folders(name)[0]}."
    )


def _download(name: str, split: str) -> Path:
    corpus = CORPORA[name]
    if corpus.must_be_built:
        raise AbsentData(building_advice(name, split))
    remote = corpus.remote(split)
    # A file of labels comes first, so that sentences are never found without it.
    for labels in partner_names(remote.filename)[:1]:
        url = remote.url.replace(remote.filename, labels)
        try:
            download(dataclasses.replace(remote, filename=labels, url=url), name)
        except AbsentData as error:
            raise AbsentData(f"{error} Do the same with {remote.url}") from error
    return download(remote, name)


def _search(name: str, split: str) -> _SplitLocation | None:
    corpus = CORPORA[name]
    # Corpora that are published as one file need only one copy of it.
    kin = [other for other in CORPORA if CORPORA[other].url == corpus.url]
    for owner in dict.fromkeys([name, *kin]):
        for folder in data_folders(owner):
            with reporting_faults(folder):
                search = storage.searcher(folder)
                if path := _original_in(folder, search, corpus.files(split)):
                    return _SplitLocation(path, corpus.layout)
                if owner == name and (path := _only(search(f"{split}.*"), folder)):
                    return _SplitLocation(path, layouts.any_format)
                if (path := folder / corpus.remote(split).filename).exists() and not corpus.must_be_built:
                    return _SplitLocation(path, corpus.layout, corpus.files(split))
    return None


def read_split(name: str, split: str, file: TextFile, layout: layouts.SplitReader, request: ReadRequest) -> Pairs:
    corpus = CORPORA[name]
    request = request.with_options(labels=_label_meanings(corpus, dict(request.options.labels)))

    def clean(text: str) -> str:
        for mark in corpus.markup:
            text = text.replace(mark, "")
        return text.strip()  # so that every form of a corpus gives the same pairs

    def records() -> Iterator[RawPair]:
        for place, premise, hypothesis, label, categories, own_id, _, where, _ in layout(file, request, split):
            yield RawPair(place, clean(premise), clean(hypothesis), label, categories, own_id, (), where)

    pairs = collect(records(), file, request, two_way=corpus.labels == TWO_WAY if is_nli(corpus.labels) else None)
    if corpus.labels == THREE_WAY and label_space(pairs) == TWO_WAY:
        raise UserError(f"{file} has not_entailment labels, so it cannot be {name}, which is three-way.")
    return pairs


def _label_meanings(corpus: Corpus, stated: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """The corpus's codes and the user's `labels=`, which may rename either a code or the label that it stands for."""
    coded = {label_key(code): stated.get(label_key(label), label) for code, label in corpus.codes.items()}
    return tuple((coded | stated).items())


def _original_in(folder: Location, search: Callable[[str], Sequence[Location]], names: list[str]) -> Location | None:
    for filename, depth, suffix in itertools.product(names, range(_DEEPEST_FOLDER + 1), ("", ".gz")):
        if path := _only(search("*/" * depth + filename + suffix), folder):
            return path
    return None


def _only(paths: Sequence[Location], folder: Location) -> Location | None:
    if len(paths) > 1:
        names = " and ".join(str(path).removeprefix(f"{folder}/") for path in paths)
        raise UserError(f"{folder} holds {names}, and any could be the split. Keep one.")
    return paths[0] if paths else None


def _within(distribution: Path, filenames: Sequence[str]) -> TextFile:
    """Finds a split's file in the published archive, which may be that file itself."""
    files = files_at(distribution)
    for filename in filenames:
        matches = [file for file in files if PurePosixPath(file.member or file.name).match(filename)]
        if len(matches) == 1:
            return matches[0]
    raise UserError(
        f"{distribution} holds no single {filenames[0]} among its {list_files(files)}. "
        "Remove it to have it downloaded again."
    )
