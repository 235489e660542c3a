"""Word vectors: from a file, a named download, or a hash of each word."""

import functools
import hashlib
import json
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.cache import cached
from rnli_jax.data.download import Remote, data_folders, download
from rnli_jax.data.files import TextFile, reporting_faults, text_file
from rnli_jax.data.mirror import local_file
from rnli_jax.data.vector_files import read_vectors
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError

NAMED_VECTORS = {
    # The checksum is known only for Stanford's archive. The same vectors, zipped again, would have another.
    "glove.840B.300d": Remote(
        "glove.840B.300d.zip",
        "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip",
        mirrors={
            "https://nlp.stanford.edu/data/glove.840B.300d.zip": (
                "sha256:c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f"
            )
        },
    ),
}
_KNOWN_WIDTHS = {"glove.840B.300d": 300}
MAX_RANDOM_DIM = 65_536

_STORED_VERSION = "layout 1"
_STORED_TYPE = np.dtype("<f4")
_WORDS_SCHEMA = pa.schema({"word": pa.binary()})


class Vectors(Protocol):
    """A table of word vectors."""

    name: str  # the name or absolute path that `open_vectors` takes
    checksum: str  # of the words and numbers, whatever the file's format
    dim: int

    def lookup(self, words: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Each word's vector, as typed or else in lower case, and a mask of those found. The rest are zero."""


def open_vectors(spec: str) -> Vectors:
    """Opens `random:DIM`, a name in `NAMED_VECTORS`, or a path. A file is parsed once and then cached."""
    if spec.startswith("random:"):
        return _RandomVectors(_parse_dim(spec))
    if spec in NAMED_VECTORS:
        try:
            published = find_published(NAMED_VECTORS[spec], "vectors", f"{spec}.txt", f"{spec}.txt.gz")
        except AbsentData as error:
            raise AbsentData(f"{error} For a new run, data.vectors can name another file, or random:300.") from error
        return _open_file(published, spec)
    path = storage.locate(spec)
    with reporting_faults(path):
        if not spec or not path.exists():
            raise UserError(
                f"There is no vector file at {spec!r}. Give a path, {', '.join(NAMED_VECTORS)} or random:DIM."
            )
    return _open_file(local_file(path), str(path))


def vector_width(spec: str) -> int:
    """The vectors' dimension, found without a download."""
    return _KNOWN_WIDTHS.get(spec) or open_vectors(spec).dim


class _RandomVectors:
    """For every word, a standard normal vector that depends on nothing but the word."""

    def __init__(self, dim: int) -> None:
        self.name = f"random:{dim}"
        self.checksum = hashlib.sha256(self.name.encode()).hexdigest()
        self.dim = dim

    def lookup(self, words: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        matrix = np.empty((len(words), self.dim), np.float32)
        generator = np.random.RandomState()  # unlike Generator, its streams are promised never to change
        for row, word in enumerate(words):
            generator.seed(np.frombuffer(hashlib.sha256(_encode(word)).digest(), "<u4"))
            matrix[row] = generator.standard_normal(self.dim)
        return matrix, np.ones(len(words), bool)


class StoredVectors:
    """The vectors that `_store` wrote to a folder. Only the rows asked for are ever in memory."""

    def __init__(self, folder: Path, name: str) -> None:
        facts = json.loads((folder / "facts.json").read_text())
        self.name = name
        self.checksum: str = facts["checksum"]
        self.dim: int = facts["dim"]
        self._words = _read_words(folder)
        # Not memory-mapped: the pages mapped around scattered rows would add up to the whole file.
        self._matrix = pa.OSFile(os.fsencode(folder / "matrix.f32"))

    def lookup(self, words: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        spellings = [(_encode(word), _encode(word.lower())) for word in words]
        rows = self._find_rows({spelling for pair in spellings for spelling in pair})
        matrix, found = np.zeros((len(words), self.dim), np.float32), np.zeros(len(words), bool)
        row_bytes = self.dim * _STORED_TYPE.itemsize

        def find(spelling: bytes) -> int | None:
            return rows.get(spelling) if spelling in rows or spelling.isascii() else self.other_forms.get(spelling)

        for index, (typed, lower) in enumerate(spellings):
            if (row := find(typed)) is not None or (row := find(lower)) is not None:
                matrix[index] = np.frombuffer(self._matrix.read_at(row_bytes, row * row_bytes), _STORED_TYPE)
                found[index] = True
        return matrix, found

    @functools.cached_property
    def other_forms(self) -> dict[bytes, int]:
        """The first row of each word that is not in Unicode's NFC form, keyed by that form, which tokens have."""
        rows: dict[bytes, int] = {}
        for row, word in enumerate(word for chunk in self._words.chunks for word in chunk.to_pylist()):
            if not word.isascii() and not unicodedata.is_normalized("NFC", text := word.decode(errors="replace")):
                rows.setdefault(_encode(unicodedata.normalize("NFC", text)), row)
        return rows

    def _find_rows(self, words: set[bytes]) -> dict[bytes, int]:
        """The first row of each of these words that is in the file. One scan is quicker than building an index."""
        rows = pc.indices_nonzero(pc.is_in(self._words, pa.array(words, pa.binary())))[::-1]
        return dict(zip(self._words.take(rows).to_pylist(), rows.to_pylist(), strict=True))


def _parse_dim(spec: str) -> int:
    digits = spec.removeprefix("random:")
    if not (digits.isdecimal() and len(digits) < 10 and 1 <= int(digits) <= MAX_RANDOM_DIM):
        raise UserError(f"{spec!r} needs a width from 1 to {MAX_RANDOM_DIM:,}, as in random:300.")
    return int(digits)


def find_published(remote: Remote, kind: str, *unpacked_names: str) -> Path:
    """A published file from `data_folders(kind)`, or else downloaded. An unpacked copy is preferred."""
    for folder in data_folders(kind):
        for path in (folder / name for name in (*unpacked_names, remote.filename)):
            with reporting_faults(path):
                if path.exists():
                    return local_file(path)
    return download(remote, kind)


def _open_file(path: Path, name: str) -> Vectors:
    file = text_file(path)
    return cached("vectors", _STORED_VERSION, file, functools.partial(_store, file), lambda at: StoredVectors(at, name))


def _store(file: TextFile, folder: Path) -> None:
    words_digest, matrix_digest = hashlib.sha256(), hashlib.sha256()
    with (
        (folder / "matrix.f32").open("wb") as matrix_file,
        (folder / "words.arrow").open("wb") as words_stream,
        pa.ipc.new_file(words_stream, _WORDS_SCHEMA) as words_file,
    ):
        for words, matrix in read_vectors(file):
            numbers = matrix.astype(_STORED_TYPE, copy=False).data
            matrix_file.write(numbers)
            matrix_digest.update(numbers)
            words_file.write(pa.record_batch([words], _WORDS_SCHEMA))
            words_digest.update(b"\n".join(words) + b"\n")
    checksum = hashlib.sha256(words_digest.digest() + matrix_digest.digest()).hexdigest()
    (folder / "facts.json").write_text(json.dumps({"dim": matrix.shape[1], "checksum": checksum}))
    _warn_of_unusable_rows(file, _read_words(folder))


def _warn_of_unusable_rows(file: TextFile, words: pa.ChunkedArray) -> None:
    if repeats := len(words) - pc.count_distinct(words).as_py():
        console.warn(f"{file} repeats a word in {repeats:,} of its rows. Each word keeps its first vector.")
    try:
        words.cast(pa.string())
    except pa.ArrowInvalid:
        console.warn(f"{file} has words that are not UTF-8. No text will match them.")


def _read_words(folder: Path) -> pa.ChunkedArray:
    with pa.OSFile(os.fsencode(folder / "words.arrow")) as stream:
        return pa.ipc.open_file(stream).read_all()["word"]


def _encode(word: str) -> bytes:
    return word.encode(errors="surrogatepass")
