"""The named corpora, and finding their files."""

import dataclasses
from collections.abc import Mapping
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

    @property
    def filenames(self) -> list[str]:
        """The forms of its original file. They hold the same pairs, so any will do."""
        return [self.stem + suffix for suffix in (".jsonl", ".jsonl.gz", ".txt", ".txt.gz")]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A published corpus: where to get it, and which file holds each split."""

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


def find_split(name: str, split: str) -> TextFile:
    """The file that holds a split of a named corpus, which is downloaded if it is nowhere to be found."""
    corpus = CORPORA[name]
    for folder in data_folders(name):
        with reporting_faults(folder):
            if path := _find_unpacked(folder, corpus, split):
                return text_file(path)
            if (folder / corpus.remote.filename).exists():
                return _within(folder / corpus.remote.filename, corpus.splits[split])
    return _within(download(corpus.remote, name), corpus.splits[split])


def _find_unpacked(folder: Path, corpus: Corpus, split: str) -> Path | None:
    """The split's original file, or else one named after the split."""
    for parent in (folder, folder / Path(corpus.remote.filename).stem):  # where unzipping leaves it
        for filename in corpus.splits[split].filenames:
            if (parent / filename).exists():
                return parent / filename
    paths = sorted(folder.glob(f"{split}.*"))
    if len(paths) > 1:
        names = " and ".join(path.name for path in paths)
        raise UserError(f"{folder} holds {names}, and any could be the {split} split. Keep one.")
    return paths[0] if paths else None


def _within(distribution: Path, split: Split) -> TextFile:
    """The split in what the authors publish: an archive of all the splits, or the only split itself."""
    if distribution.suffix != ".zip":
        return text_file(distribution)
    members = {PurePosixPath(member).name: member for member in archive_members(distribution)}
    for filename in split.filenames:
        if filename in members:
            return TextFile(distribution, members[filename])
    raise UserError(f"{distribution} holds no {split.stem} file. Remove it to have it downloaded again.")
