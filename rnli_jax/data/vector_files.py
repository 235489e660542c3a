"""Files of word vectors: the text format that GloVe, word2vec and fastText share, and word2vec's binary one.

Each row is a word and its numbers. The last two programs put a header, `ROWS DIM`, above them.
"""

import collections
import itertools
import re
import reprlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnli_jax.data.files import Line, TextFile, open_stream, read_lines, read_start
from rnli_jax.util.errors import UserError

Rows = tuple[Sequence[bytes], NDArray[np.float32]]  # words, and their vectors

_BATCH_BYTES = 2 << 20
_LINE_OVERHEAD_BYTES = 100  # about what Python spends on a line, which counts when lines are short
_THREADS = 4
_HEADER = re.compile(rb"\s*(\d{1,19})\s+(\d{1,6})\s*")
_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x1f\ufffd]")


def read_vectors(file: TextFile) -> Iterator[Rows]:
    """The file's words and their vectors, in order, a batch of a few megabytes at a time."""
    head, _, rest = read_start(file).partition(b"\n")
    if (header := _HEADER.fullmatch(head)) and _is_binary(rest):
        batches = _read_binary(file, int(header[2]))
    else:
        lines = read_lines(file)
        if (first := next(lines, None)) is None:
            raise UserError(f"{file} holds no vectors.")
        header = _HEADER.fullmatch(first[1])
        dim = int(header[2]) if header else len(list(itertools.takewhile(_is_number, first[1].split()[:0:-1])))
        if dim == 0:
            raise _row_error(file, first, "it is not a word followed by numbers.")
        batches = _parse_in_threads(file, lines if header else itertools.chain([first], lines), dim, bool(header))

    rows = 0
    for words, matrix in batches:
        yield words, matrix
        rows += len(words)
    if rows == 0:
        raise UserError(f"{file} holds no vectors.")
    if header and int(header[1]) != rows:
        raise UserError(f"{file} has {rows:,} vectors, but its header says {int(header[1]):,}. Is it cut short?")


def _is_binary(start: bytes) -> bool:
    """Whether over a tenth of the bytes are not text. In binary floats, about half are not."""
    return 10 * len(_NOT_TEXT.findall(start.decode(errors="replace"))) > len(start)


def _read_binary(file: TextFile, dim: int) -> Iterator[Rows]:
    """Reads word2vec's binary rows: a word, a space, its floats and, from some writers, a line feed."""
    row = re.compile(rb"\n?([^ ]{,1000}) (.{%d})" % (4 * dim), re.DOTALL)
    with open_stream(file) as stream:
        stream.readline()
        data = b""
        while block := stream.read(_BATCH_BYTES):
            data += block
            rows: list[re.Match[bytes]] = []
            while found := row.match(data, rows[-1].end() if rows else 0):
                rows.append(found)
            matrix = np.frombuffer(b"".join(each[2] for each in rows), "<f4").reshape(len(rows), dim)
            if not rows or not np.isfinite(matrix).all():
                break
            yield [each[1] for each in rows], matrix
            data = data[rows[-1].end() :]
    if data.strip():
        raise UserError(f"{file} is cut short, or its rows are not each a word and {dim} finite binary numbers.")


def _parse_in_threads(file: TextFile, lines: Iterator[Line], dim: int, has_header: bool) -> Iterator[Rows]:
    """Arrow parses without the GIL. `Executor.map` is not used, since it would read the whole file first."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: collections.deque[Future[Rows]] = collections.deque()
        while batch := _next_lines(lines):
            pending.append(pool.submit(_parse_batch, file, batch, dim, has_header))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _next_lines(lines: Iterator[Line]) -> list[Line]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line[1]) + _LINE_OVERHEAD_BYTES
        if size >= _BATCH_BYTES:
            break
    return batch


def _parse_batch(file: TextFile, batch: list[Line], dim: int, has_header: bool) -> Rows:
    # Nearly every batch is regular: each line is a word and `dim` numbers, one space apart.
    words, _, numbers = zip(*(text.rstrip().partition(b" ") for _, text in batch), strict=True)
    if (matrix := _parse_numbers(numbers, dim)) is not None:
        return words, matrix

    words, numbers = zip(*(_split_irregular(file, line, dim) for line in batch), strict=True)
    # A phrase such as `platform 9` looks like a row that is too long. A header settles that, unless most rows are so.
    long = [line for line, word in zip(batch, words, strict=True) if b" " in word and _is_number(word.split()[-1])]
    if long and (not has_header or 2 * len(long) > len(batch)):
        raise _width_error(file, long[0], dim)
    if (matrix := _parse_numbers(numbers, dim)) is not None:
        return words, matrix

    row = next(row for row, text in enumerate(numbers) if _parse_numbers([text], dim) is None)
    culprit = next(field for field in numbers[row].split() if _parse_numbers([field], 1) is None)
    shown = reprlib.repr(culprit.decode(errors="replace"))
    raise _row_error(file, batch[row], f"{shown} is not a finite number in single precision.")


def _split_irregular(file: TextFile, line: Line, dim: int) -> tuple[bytes, bytes]:
    """Splits off the word from a row with tabs, runs of spaces, or a word with spaces like GloVe's `. . .`."""
    fields = line[1].split()
    if line[1][:1].isspace() and len(fields) == dim:
        fields.insert(0, b"")  # the word is itself a space
    if len(fields) <= dim:
        raise _width_error(file, line, dim)
    return b" ".join(fields[:-dim]), b" ".join(fields[-dim:])


def _width_error(file: TextFile, line: Line, dim: int) -> UserError:
    return _row_error(file, line, f"expected a word and {dim} numbers, but found {len(line[1].split())} fields.")


def _parse_numbers(rows: Sequence[bytes], dim: int) -> NDArray[np.float32] | None:
    """The matrix, or None unless every row is exactly `dim` finite numbers."""
    fields = pc.split_pattern(pa.array(rows, pa.binary()), " ")
    if (fields.value_lengths().to_numpy() != dim).any():
        return None
    try:
        matrix = fields.flatten().cast(pa.float32()).to_numpy().reshape(-1, dim)
    except pa.ArrowInvalid:
        return None
    return matrix if np.isfinite(matrix).all() else None


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _row_error(file: TextFile, line: Line, cause: str) -> UserError:
    number, text = line
    if _is_binary(text):
        cause = "this is binary data, but not word2vec's. For fastText, use its .vec file and not the .bin one."
    return file.error(number, cause)
