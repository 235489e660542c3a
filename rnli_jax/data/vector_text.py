"""Word vectors in the text format that GloVe, word2vec and fastText share.

Each line is a word and its numbers. The last two programs put a header, `ROWS DIM`, above them.
"""

import collections
import itertools
import reprlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnli_jax.data.files import Line, TextFile, read_lines
from rnli_jax.errors import UserError

Batch = tuple[Sequence[bytes], NDArray[np.float32]]  # words, and a row for each

_BATCH_BYTES = 2 << 20
_LINE_OVERHEAD_BYTES = 100  # about what Python spends on a line, which counts when lines are short
_THREADS = 4


def read_vectors(file: TextFile) -> Iterator[Batch]:
    """The file's words and their vectors, in order, a batch of a few megabytes at a time."""
    lines = read_lines(file)
    if (first := next(lines, None)) is None:
        raise UserError(f"{file} holds no vectors.")
    fields = first[1].split()
    if len(fields) == 2 and all(field.isdigit() and len(field) < 20 for field in fields):
        stated_rows, dim = map(int, fields)
    else:
        stated_rows, dim = None, len(list(itertools.takewhile(_is_number, fields[:0:-1])))
        lines = itertools.chain([first], lines)
    if dim == 0:
        raise _row_error(file, first, "it is not a word followed by numbers.")

    rows = 0
    for words, matrix in _parse_in_threads(file, lines, dim):
        yield words, matrix
        rows += len(words)
    if rows == 0:
        raise UserError(f"{file} holds no vectors.")
    if stated_rows not in (None, rows):
        raise UserError(f"{file} has {rows:,} vectors, but its header says {stated_rows:,}. Is it cut short?")


def _parse_in_threads(file: TextFile, lines: Iterator[Line], dim: int) -> Iterator[Batch]:
    """Arrow parses without the GIL. `Executor.map` would not do here: it reads all of its input first."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: collections.deque[Future[Batch]] = collections.deque()
        while batch := _next_lines(lines):
            pending.append(pool.submit(_parse_batch, file, batch, dim))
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


def _parse_batch(file: TextFile, batch: list[Line], dim: int) -> Batch:
    # Nearly every batch is regular: each line is a word and `dim` numbers, one space apart.
    words, _, numbers = zip(*(text.rstrip().partition(b" ") for _, text in batch), strict=True)
    if (matrix := _parse_numbers(numbers, dim)) is not None:
        return words, matrix

    words, numbers = zip(*(_split_with_care(file, line, dim) for line in batch), strict=True)
    if (matrix := _parse_numbers(numbers, dim)) is not None:
        return words, matrix

    row = next(row for row, text in enumerate(numbers) if _parse_numbers([text], dim) is None)
    culprit = next(field for field in numbers[row].split() if _parse_numbers([field], 1) is None)
    shown = reprlib.repr(culprit.decode(errors="replace"))
    raise _row_error(file, batch[row], f"{shown} is not a finite number in single precision.")


def _split_with_care(file: TextFile, line: Line, dim: int) -> tuple[bytes, bytes]:
    """The word and the numbers, despite tabs, runs of spaces, or a word with spaces like GloVe's `. . .`."""
    fields = line[1].split()
    if line[1][:1].isspace() and len(fields) == dim:
        fields.insert(0, b"")  # the word is itself a space
    word = fields[:-dim]
    if not word or (len(word) > 1 and _is_number(word[-1])):
        raise _row_error(file, line, f"expected a word and {dim} numbers, but found {len(fields)} fields.")
    return b" ".join(word), b" ".join(fields[-dim:])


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
    if not "".join(text.decode(errors="surrogateescape").split()).isprintable():
        cause = (
            "this is binary data, not text. For word2vec or fastText, use the text form of the vectors "
            "(.txt or .vec) and not the .bin file."
        )
    return file.error(number, cause)
