"""The lines of a text file, whether it is plain, gzipped or inside a zip archive.

Nothing is unpacked to disk, and memory stays bounded whatever the file holds.
"""

import codecs
import contextlib
import dataclasses
import gzip
import itertools
import lzma
import os
import zipfile
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from rnli_jax import console
from rnli_jax.errors import UserError

MAX_LINE_BYTES = 1 << 20

Line = tuple[int, bytes]  # its number, from 1, and its content

_BLOCK_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_WIDE_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),  # first, as its mark begins with UTF-16's
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


@dataclasses.dataclass(frozen=True)
class TextFile:
    """A file on disk, or one member of the zip archive at `path`."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.path}/{self.member}"

    def error(self, line: int, cause: str) -> UserError:
        return UserError(f"{self}, line {line}: {cause}")


def absolute_path(text: str) -> Path:
    """A path as a user typed it. Unlike Path.expanduser, this leaves alone a `~name` that is no user."""
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111


def text_file(path: Path) -> TextFile:
    """The file at `path` or, if that is a zip archive, the one data file in it."""
    with reporting_faults(path):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file in it.")
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is a pipe or a device. Save the data to a file first.")
        with path.open("rb") as stream:
            if stream.read(4) not in _ZIP_MAGICS:
                return TextFile(path)
    members = archive_members(path)
    if len(members) != 1:
        names = f" ({', '.join(members[:6])}{', ...' if members[6:] else ''})" if members else ""
        raise UserError(f"{path} is a zip archive of {len(members)} files{names}. Unpack it and name one text file.")
    return TextFile(path, members[0])


def archive_members(path: Path) -> list[str]:
    """The names of the data files in a zip archive."""
    with reporting_faults(path), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    for name in names:
        member = PurePosixPath(name.replace("\\", "/"))
        if member.is_absolute() or ".." in member.parts:
            raise UserError(f"{path} is refused: its member {name!r} lies outside the archive's folder.")
    return [name for name in names if not name.endswith("/") and not _is_clutter(PurePosixPath(name))]


def read_lines(file: TextFile) -> Iterator[Line]:
    """The lines that are not blank, without their ends. UTF-16 and UTF-32 are turned into UTF-8."""
    with reporting_faults(file), contextlib.closing(_read_blocks(file)) as blocks:
        for number, line in enumerate(_split_lines(_as_utf8(blocks)), start=1):
            if len(line) > MAX_LINE_BYTES:
                raise file.error(number, "the line is longer than the limit of 1 MiB.")
            if line and not line.isspace():
                yield number, line


@contextlib.contextmanager
def reporting_faults(file: Path | TextFile) -> Iterator[None]:
    """Turns the many ways in which reading can fail into a message that names the file."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{file}: there is no such file.") from None
    except (EOFError, UnicodeError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as e:
        raise UserError(f"{file} is damaged or cut short: {e}") from e
    except OSError as e:
        raise UserError(f"{file} cannot be read: {e.strerror or e}") from e
    except RuntimeError as e:  # how zipfile reports a password or an unknown compression method
        raise UserError(f"{file} cannot be read: {e}") from e


def _is_clutter(member: PurePosixPath) -> bool:
    """Whether a member is one of the notes and macOS leftovers that archives of data come with."""
    name = member.name.lower()
    return "__MACOSX" in member.parts or name.startswith((".", "readme", "license", "licence", "icon\r"))


def _read_blocks(file: TextFile) -> Generator[bytes, None, None]:
    with contextlib.ExitStack() as stack:
        stored: IO[bytes]
        if file.member is None:
            size = file.path.stat().st_size
            stored = stack.enter_context(file.path.open("rb"))
        else:
            # zipfile stops at the size that the archive states, and then checks the member's CRC.
            archive = stack.enter_context(zipfile.ZipFile(file.path))
            size = archive.getinfo(file.member).file_size
            stored = stack.enter_context(archive.open(file.member))
        is_gzip = stored.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        stored.seek(0)
        stream = stack.enter_context(gzip.open(stored)) if is_gzip else stored
        bar = stack.enter_context(console.progress(f"reading {file.path.name}", size, "B"))
        while block := stream.read(_BLOCK_BYTES):
            yield block
            bar.update(stored.tell() - bar.n)


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    for encoding, marks in _WIDE_ENCODINGS.items():
        if first.startswith(marks):
            return map(str.encode, codecs.iterdecode(itertools.chain([first], blocks), encoding))
    return itertools.chain([first.removeprefix(codecs.BOM_UTF8)], blocks)


def _split_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Lines that end in LF, CRLF or CR. One over the limit is handed on without waiting for its end."""
    rest = b""
    for block in blocks:
        text = rest + block
        # A CR at the very end may be half of a CRLF, so it waits for the next block.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        yield from text[:end].splitlines()
        rest = text[end:]
        if len(rest) > MAX_LINE_BYTES + 1:
            break
    yield from rest.splitlines()
