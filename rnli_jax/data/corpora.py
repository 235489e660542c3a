"""The named corpora, and finding their files."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from rnli_jax.data.download import Remote, data_folders, download
from rnli_jax.data.files import TextFile, archive_members, reporting_faults, text_file
from rnli_jax.errors import UserError


@dataclasses.dataclass(frozen=True)
class Split:
    """One split of a corpus.

    Attributes:
        stem: The name of its original file, without a folder or a suffix.
        size: The official number of labelled pairs.
    """

    stem: str
    size: int


@dataclasses.dataclass(frozen=True)
class Corpus:
    remote: Remote
    splits: Mapping[str, Split]


CORPORA = {
    "snli": Corpus(
        Remote(
            "snli_1.0.zip",
            "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
            "sha256:afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
        ),
        {
            "train": Split("snli_1.0_train", 549_367),
            "dev": Split("snli_1.0_dev", 9_842),
            "test": Split("snli_1.0_test", 9_824),
        },
    ),
    "snli_hard": Corpus(
        Remote(
            "snli_1.0_test_hard.jsonl",
            "https://nlp.stanford.edu/projects/snli/snli_1.0_test_hard.jsonl",
            "md5:75430b13d2a95c752935cb993d00d7fb",
        ),
        {"test": Split("snli_1.0_test_hard", 3_261)},
    ),
}

# The forms of an original file all hold the same pairs, so the first that is there will do.
_SUFFIXES = (".jsonl", ".jsonl.gz", ".txt", ".txt.gz")


def find_split(name: str, split: str) -> TextFile:
    """The file that holds a split of a named corpus, which is downloaded if it is nowhere to be found."""
    corpus = CORPORA[name]
    for folder in data_folders(name):
        with reporting_faults(folder):
            if file := next(_files_in(folder, corpus, split), None):
                return file
    path = download(corpus.remote, name)
    if file := next(_files_in(path.parent, corpus, split), None):
        return file
    raise UserError(
        f"{path} holds no {corpus.splits[split].stem} file. Remove it to have it downloaded again."
    )


def _files_in(folder: Path, corpus: Corpus, split: str) -> Iterator[TextFile]:
    """The files in `folder` that hold the split, best first."""
    filenames = [corpus.splits[split].stem + suffix for suffix in _SUFFIXES]
    archive = folder / corpus.remote.filename
    for parent in (folder, folder / archive.stem):  # the second is where unpacking leaves them
        yield from (text_file(parent / filename) for filename in filenames if (parent / filename).exists())

    own_files = sorted(folder.glob(f"{split}.*"))
    if len(own_files) > 1:
        names = " and ".join(path.name for path in own_files)
        raise UserError(f"{folder} holds {names}, and any could be the {split} split. Keep one.")
    yield from map(text_file, own_files)

    if archive.suffix == ".zip" and archive.exists():
        members = {PurePosixPath(member).name: member for member in archive_members(archive)}
        yield from (TextFile(archive, members[filename]) for filename in filenames if filename in members)
