"""Finds or downloads WordNet's database files, whose format is that of wndb(5WN), and parses them once."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnli_jax import storage
from rnli_jax.data.cache import cached
from rnli_jax.data.download import Remote, data_folders, download
from rnli_jax.data.files import TextFile, files_at, read_lines, reporting_faults
from rnli_jax.data.mirror import local_file, local_folder
from rnli_jax.models.kim.wordnet_database import PARTS_OF_SPEECH, WordNet
from rnli_jax.util.errors import AbsentData, UserError

VARIABLE = "RNLI_WORDNET"
# The variable's value for running without WordNet.
NO_WORDNET = "none"
DEBIAN_FOLDER = Path("/usr/share/wordnet")
ARCHIVE = Remote("WordNet-3.0.tar.gz", "https://wordnetcode.princeton.edu/3.0/WordNet-3.0.tar.gz")
FILE_NAMES = tuple(name for part in PARTS_OF_SPEECH for name in (f"data.{part}", f"{part}.exc"))

_STORED_VERSION = "layout 1"
_MATRICES = ("senses", "hypernyms", "antonyms")
_PART_OF_LETTER = {"n": "noun", "v": "verb", "a": "adj", "s": "adj", "r": "adv"}
_HYPERNYM, _ANTONYM = "@", "!"

# A synset's part of speech and its offset in that part's file.
_Address = tuple[str, str]
_Synsets = Mapping[_Address, "_Synset"]


def is_declined() -> bool:
    return os.environ.get(VARIABLE) == NO_WORDNET


def find_wordnet(checksum: str | None = None) -> WordNet:
    """Reads the first copy found, or the first with the given checksum."""
    others = []
    for path in _copies():
        wordnet = _read(path)
        if checksum in (None, wordnet.checksum):
            return wordnet
        others.append(str(path))
    raise UserError(f"The WordNet in {' and in '.join(others)} has other contents.")


def _copies() -> list[Path]:
    """The copies here, or else a download. A folder that the user names has no fallback, so a typo is an error."""
    if is_declined():
        raise AbsentData(f"{VARIABLE} is {NO_WORDNET}.")
    if named := os.environ.get(VARIABLE):
        if not (copies := _copies_in(storage.locate(named))):
            raise UserError(f"{VARIABLE}={named} is not a folder with WordNet's {FILE_NAMES[0]} or {ARCHIVE.filename}.")
    else:
        copies = [path for folder in (DEBIAN_FOLDER, *data_folders("wordnet")) for path in _copies_in(folder)]
    return copies or [download(ARCHIVE, "wordnet")]


def _copies_in(folder: storage.Location) -> list[Path]:
    """The copies in a folder: loose database files, an unpacked archive, or the archive itself."""
    archive, places = folder / ARCHIVE.filename, (folder, folder / "dict", folder / "WordNet-3.0" / "dict")
    with reporting_faults(folder):
        copies = [local_folder(place, FILE_NAMES) for place in places if (place / FILE_NAMES[0]).exists()]
        return [*copies, local_file(archive)] if archive.exists() else copies


class _Pointer(NamedTuple):
    """A relation between two words, numbered from 1 within their synsets, or with zeros between whole synsets."""

    symbol: str
    target: _Address
    own_word: int
    target_word: int


class _Synset(NamedTuple):
    number: int
    line: int
    lemmas: Sequence[str]
    pointers: Sequence[_Pointer]


def _read(path: Path) -> WordNet:
    """Reads a folder of database files, or an archive that holds them. The result is cached."""
    first, *rest = [path / name for name in FILE_NAMES] if path.is_dir() else [path]
    return cached(
        "wordnet", _STORED_VERSION, TextFile(first), lambda folder: _store(_parse(path), folder), _load, companions=rest
    )


def boolean_matrix(pairs: Sequence[tuple[int, int]], shape: tuple[int, int]) -> sparse.csr_array:
    """True at each `(row, column)`."""
    places = np.array(pairs, np.int32).reshape(-1, 2)
    return sparse.csr_array((np.ones(len(places), bool), tuple(places.T)), shape)


def _store(wordnet: WordNet, folder: Path) -> None:
    listing = {"checksum": wordnet.checksum, "entries": wordnet.entries, "exceptions": wordnet.exceptions}
    (folder / "listing.json").write_text(json.dumps(listing))
    for name in _MATRICES:
        sparse.save_npz(folder / f"{name}.npz", getattr(wordnet, name), compressed=False)


def _load(folder: Path) -> WordNet:
    matrices = {name: sparse.load_npz(folder / f"{name}.npz") for name in _MATRICES}
    return WordNet(**json.loads((folder / "listing.json").read_text()), **matrices)


def _database_files(path: Path) -> dict[str, TextFile]:
    if path.is_dir():
        return {name: TextFile(path / name) for name in FILE_NAMES}
    files = {file.name: file for file in files_at(path)}
    if missing := [name for name in FILE_NAMES if name not in files]:
        raise UserError(f"{path} is not an archive of WordNet: it has no {missing[0]}.")
    return files


def _parse(path: Path) -> WordNet:
    files, digest = _database_files(path), hashlib.sha256()

    def records(name: str) -> Iterator[tuple[int, list[str]]]:
        """The fields of each line, without its gloss. The licence's lines begin with spaces."""
        empty = True
        for number, line in read_lines(files[name]):
            digest.update(line + b"\n")
            if not line.startswith(b" "):
                empty = False
                yield number, line.partition(b"|")[0].decode("latin-1").split()
        if empty:
            raise UserError(f"{files[name]} is empty.")

    synsets: dict[_Address, _Synset] = {}
    exceptions: dict[str, dict[str, list[str]]] = {part: {} for part in PARTS_OF_SPEECH}
    for part in PARTS_OF_SPEECH:
        for number, fields in records(f"data.{part}"):
            try:
                synsets[part, fields[0]] = _Synset(len(synsets), number, *_lemmas_and_pointers(fields))
            except (ValueError, LookupError):
                raise files[f"data.{part}"].error(number, "this is not a synset in WordNet's format.") from None
        for number, fields in records(f"{part}.exc"):
            if len(fields) < 2:
                raise files[f"{part}.exc"].error(number, "expected an inflected form and then its lemmas.")
            exceptions[part].setdefault(fields[0], []).extend(fields[1:])

    entries, senses = _entries_and_senses(synsets)
    links = _links(synsets, entries, senses.shape[0], files)
    return WordNet(digest.hexdigest(), entries, exceptions, senses, *links)


def _lemmas_and_pointers(fields: Sequence[str]) -> tuple[list[str], list[_Pointer]]:
    count_at = 4 + 2 * int(fields[3], 16)
    # An adjective may be marked with where it can stand, as in `galore(ip)`.
    lemmas = [word.partition("(")[0] for word in fields[4:count_at:2]]
    pointers = []
    for start in range(count_at + 1, count_at + 1 + 4 * int(fields[count_at]), 4):
        if fields[start] in (_HYPERNYM, _ANTONYM):
            symbol, offset, letter, words = fields[start : start + 4]
            pointers.append(_Pointer(symbol, (_PART_OF_LETTER[letter], offset), *divmod(int(words, 16), 256)))
    return lemmas, pointers


def _entries_and_senses(synsets: _Synsets) -> tuple[dict[str, dict[str, int]], sparse.csr_array]:
    entries: dict[str, dict[str, int]] = {part: {} for part in PARTS_OF_SPEECH}
    senses, count = [], 0
    for (part, _), synset in synsets.items():
        for lemma in synset.lemmas:
            if "_" not in lemma:  # no token is several words
                entry = entries[part].setdefault(lemma, count)
                count += entry == count
                senses.append((entry, synset.number))
    return entries, boolean_matrix(senses, (count, len(synsets)))


def _links(
    synsets: _Synsets, entries: Mapping[str, Mapping[str, int]], entry_count: int, files: Mapping[str, TextFile]
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The hypernym matrix over synsets, and the antonym matrix over entries."""

    def entry(address: _Address, word: int) -> int | None:
        return entries[address[0]].get(synsets[address].lemmas[word - 1]) if word else None

    hypernyms, antonyms = [], []
    for address, synset in synsets.items():
        for pointer in synset.pointers:
            target = synsets.get(pointer.target)
            if not target or pointer.own_word > len(synset.lemmas) or pointer.target_word > len(target.lemmas):
                cause = "it points to a synset or word at {1} that data.{0} lacks. That file may be cut short."
                raise files[f"data.{address[0]}"].error(synset.line, cause.format(*pointer.target))
            if pointer.symbol == _HYPERNYM:
                hypernyms.append((synset.number, target.number))
                continue
            own, opposite = entry(address, pointer.own_word), entry(pointer.target, pointer.target_word)
            if own is not None and opposite is not None:
                antonyms.append((own, opposite))
    return boolean_matrix(hypernyms, (len(synsets), len(synsets))), boolean_matrix(antonyms, (entry_count, entry_count))
