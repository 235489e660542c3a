"""The bytes and lines of a file, whether it is plain, gzipped or inside a zip or tar archive.

No archive is unpacked into a folder, and no file is unpacked past the limit.
"""

import contextlib
import dataclasses
import gzip
import io
import lzma
import math
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any, Protocol, cast

import chardet

from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

MAX_LINE_BYTES = 1 << 20

Line = tuple[int, bytes]  # its number, from 1, and its content
Place = int | str  # a line number, or words such as `row 3` where lines mean nothing

ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")

_GZIP_MAGIC = b"\x1f\x8b"
_TAR_MAGICS, _TAR_MAGIC_AT = (b"ustar\0", b"ustar  \0"), 257
_DAMAGE = (EOFError, UnicodeError, gzip.BadGzipFile, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
_LFS_POINTER = b"version https://git-lfs"
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
# Deflate packs real corpora 3 to 30 times, and a file of one repeated line up to 1,000 times.
_MAX_RATIO, _ALWAYS_ALLOWED_BYTES, _MAX_BYTES = 200, 64 << 20, 8 << 30
_ALWAYS_ALLOWED_LINES, _LEAST_MEAN_LINE = 3_000_000, 8


@dataclasses.dataclass(frozen=True)
class TextFile:
    """A file on disk, or one member of the archive at `path`."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.path}/{self.member}"

    @property
    def name(self) -> str:
        return self.path.name if self.member is None else PurePosixPath(self.member).name

    def error(self, place: Place, cause: str) -> UserError:
        return located_error(self, place, cause)


class Origin(Protocol):
    """A file or a table in memory, as a message names it."""

    def error(self, place: Place, cause: str) -> UserError: ...


def located_error(origin: object, place: Place, cause: str) -> UserError:
    return UserError(f"{origin}, {f'line {place}' if isinstance(place, int) else place}: {cause}")


def text_file(path: Path) -> TextFile:
    """The file at `path` or, if that is an archive, the one data file in it."""
    files = files_at(path)
    if len(files) != 1:
        raise UserError(f"{path} is an archive of {list_files(files)}. Unpack it and name one text file.")
    return files[0]


def files_at(path: Path) -> list[TextFile]:
    """The data files in the archive at `path`, or else that file itself. A workbook is not an archive."""
    with reporting_faults(path):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file in it.")
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is a pipe or a device. Save the data to a file first.")
        if _is_zip(path):
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if not name.endswith("/")]
            if "[Content_Types].xml" in names:
                return [TextFile(path)]
        elif read_start(TextFile(path))[_TAR_MAGIC_AT:].startswith(_TAR_MAGICS):
            with tarfile.open(path) as tar:
                names, size = [], 0
                for entry in tar:  # listing unpacks all that it passes
                    check_size(TextFile(path), size := size + entry.size + tarfile.BLOCKSIZE, math.inf)
                    names += [entry.name] * entry.isfile()
        else:
            return [TextFile(path)]
    for name in names:
        member = PurePosixPath(name.replace("\\", "/"))
        if member.is_absolute() or ".." in member.parts:
            raise UserError(f"{path} is refused: its member {name!r} lies outside the archive's folder.")
    return [TextFile(path, name) for name in names if not _is_clutter(PurePosixPath(name))]


def list_files(files: Sequence[TextFile]) -> str:
    """Text such as `2 files (a, b)`."""
    names = ", ".join(file.member or file.name for file in files[:6])
    count = counted(len(files), "file")
    return f"{count} ({names}{', ...' if files[6:] else ''})" if files else count


def check_size(file: TextFile, size: int, most: float = _MAX_BYTES) -> None:
    """Refuses a file that unpacks to this many bytes, if that is past the limit."""
    if size > most:
        raise UserError(f"{file} holds more than the limit of {most / 2**30:g} GiB. Split it.")
    if size > _ALWAYS_ALLOWED_BYTES and size > _MAX_RATIO * file.path.stat().st_size:
        raise UserError(
            f"{file} unpacks to more than the limit, which is {_MAX_RATIO} times its size or "
            f"{_ALWAYS_ALLOWED_BYTES >> 20} MiB, whichever is more. If it is real data, save it as plain text."
        )


def check_lines(file: TextFile, lines: int, characters: int) -> None:
    """Refuses a file of very many short lines, which would take long to read and hold nothing."""
    if lines > _ALWAYS_ALLOWED_LINES and characters < _LEAST_MEAN_LINE * lines:
        raise UserError(f"{file} has more than the limit of {_ALWAYS_ALLOWED_LINES:,} lines that are all but blank.")


def read_start(file: TextFile) -> bytes:
    """The first bytes of a file, unpacked, from which to detect its format."""
    with _open(file) as (stream, _, _):
        start = stream.read(4096)
    if start.startswith(_LFS_POINTER):
        raise UserError(f"{file} is a Git LFS pointer, not the data. To fetch that, run in its folder: git lfs pull")
    return start


@contextlib.contextmanager
def open_stream(file: TextFile, most: float = math.inf) -> Iterator[IO[bytes]]:
    """The unpacked bytes, to be read from start to end, with a progress bar."""
    with _open(file) as (stream, stored, size), console.progress(f"reading {file.name}", size, "B") as bar:

        def after_read() -> None:
            check_size(file, max(size, stream.tell()), most)
            bar.update(stored.tell() - bar.n)

        yield io.BufferedReader(_CallbackReader(stream, after_read))


@contextlib.contextmanager
def open_seekable(file: TextFile) -> Iterator[IO[bytes]]:
    """The unpacked bytes. A compressed file goes through a temporary file, so an oversized one takes no memory."""
    with _open(file) as (stream, stored, size):
        check_size(file, size)
        if file.member is None and stream is stored:
            yield stream
            return
    with open_stream(file, _MAX_BYTES) as stream, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def read_lines(file: TextFile) -> Iterator[Line]:
    """The lines that are not blank, as UTF-8 without their ends, of a file that may be too large to hold."""
    encoding = chardet.detect(read_start(file), include_encodings=_UNICODE, no_match_encoding="utf-8")["encoding"]
    size = 0
    with open_stream(file) as stream, io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape") as text:
        for number, each in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), start=1):
            check_lines(file, number, size := size + len(each))
            line = each.removesuffix("\n").encode(errors="surrogateescape")
            if len(line) > MAX_LINE_BYTES:
                raise file.error(number, "the line is longer than the limit of 1 MiB.")
            if line and not line.isspace():
                yield number, line


@contextlib.contextmanager
def reporting_faults(file: object) -> Iterator[None]:
    """Turns the many ways in which reading can fail into a message that names the file."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{file}: there is no such file.") from None
    except _DAMAGE as e:
        raise UserError(f"{file} is damaged or cut short: {e}") from e
    except (OSError, RuntimeError) as e:  # zipfile raises the second for a password or an unknown compression method
        raise UserError(f"{file} cannot be read: {getattr(e, 'strerror', None) or e}") from e


def _is_clutter(member: PurePosixPath) -> bool:
    """Whether a member is one of the notes and macOS leftovers that archives of data come with."""
    name = member.name.lower()
    return "__MACOSX" in member.parts or name.startswith((".", "readme", "license", "licence", "icon\r"))


def _is_zip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) in ZIP_MAGICS


@contextlib.contextmanager
def _open(file: TextFile) -> Iterator[tuple[IO[bytes], IO[bytes], int]]:
    """A stream of the unpacked bytes, the stored stream beneath it, which may be gzipped, and the stored length."""
    with reporting_faults(file), contextlib.ExitStack() as stack:
        stored: IO[bytes]
        if file.member is None:
            stored, size = stack.enter_context(file.path.open("rb")), file.path.stat().st_size
        elif _is_zip(file.path):
            # zipfile stops at the size that the archive states, and then checks the member's CRC.
            archive = stack.enter_context(zipfile.ZipFile(file.path))
            stored, size = stack.enter_context(archive.open(file.member)), archive.getinfo(file.member).file_size
            check_size(file, size, math.inf)
        else:
            tar = stack.enter_context(tarfile.open(file.path))
            stored, size = cast(IO[bytes], tar.extractfile(file.member)), tar.getmember(file.member).size
        is_gzip = stored.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        stored.seek(0)
        yield cast(IO[bytes], stack.enter_context(gzip.open(stored))) if is_gzip else stored, stored, size


class _CallbackReader(io.RawIOBase):
    def __init__(self, stream: IO[bytes], after_read: Callable[[], None]) -> None:
        self._stream, self._after_read = cast(io.BufferedIOBase, stream), after_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        self._after_read()
        return count
