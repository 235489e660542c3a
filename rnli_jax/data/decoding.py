"""The text of a file, in whichever encoding it was saved."""

import io
import re
from collections.abc import Iterator

import chardet

from rnli_jax.data.files import TextFile, check_lines, open_seekable
from rnli_jax.data.records import ReadRequest

TextLine = tuple[int, str]  # its number, from 1, and its content with its line end

# Tables are hardly ever saved in these, and ASCII or a short Western text can pass for them.
_UNLIKELY = (
    *("utf-7", "hz", "hp-roman8", "mac-latin2", "mac-iceland"),
    *(f"iso8859-{part}" for part in (3, 4, 10, 14, 15)),
    *(f"cp{page}" for page in (437, 775, 852, 855, 857, 860, 861, 863, 865)),
)
_LEAST_CONFIDENCE = 0.02  # UTF-8 with a stray byte gets less, and a line of any code page more
_ADVICE = "Name the encoding after the file's name, as in :encoding=cp1251, or save the file as UTF-8."


def read_text(file: TextFile, request: ReadRequest) -> str:
    with open_seekable(file) as stream:
        data = stream.read()
    encoding = request.options.encoding or _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = 1 + count_line_ends(data[: error.start].decode(encoding, "replace"))
        raise file.error(line, f"byte {data[error.start]:#04x} is not {encoding.upper()} text. {_ADVICE}") from None
    if not (request.options.encoding or encoding.startswith("utf") or text.isascii()):
        sample = re.search(r"[^\0-\x7f].{,20}", text)
        request.warnings.append(
            f"{file} is not UTF-8, and is read as {encoding}, which gives {sample and sample[0].strip()!r}. "
            f"To confirm that, add :encoding={encoding}. If it is wrong, name another or save the file as UTF-8."
        )
    check_lines(file, count_line_ends(text), len(text))
    return text.removeprefix("\ufeff")


def _encoding(data: bytes) -> str:
    # Without a high byte the start tells enough, and ASCII's superset would be a code page, which is slow to decode.
    length, superset = (1 << 20, False) if data.isascii() else (len(data) + 1, True)
    found = chardet.detect(data, max_bytes=length, prefer_superset=superset, exclude_encodings=_UNLIKELY)
    return found["encoding"].lower() if found["encoding"] and found["confidence"] > _LEAST_CONFIDENCE else "utf-8"


def count_line_ends(text: str, start: int = 0, end: int | None = None) -> int:
    """The number of line ends. LF, CRLF and CR each count as one."""
    feeds = text.count("\n", start, end)
    if text.find("\r", start, end) < 0:  # much quicker than counting
        return feeds
    return feeds + text.count("\r", start, end) - text.count("\r\n", start, end)


def text_lines(text: str) -> Iterator[TextLine]:
    """Every line, blank ones too. Only LF, CRLF and CR end one, unlike in `str.splitlines`."""
    return enumerate(io.StringIO(text, newline=""), start=1)


def filled_lines(text: str) -> Iterator[TextLine]:
    return ((number, line) for number, line in text_lines(text) if not line.isspace())
