"""Notes, warnings and progress. All go to standard error, which leaves standard output to results."""

import contextlib
import contextvars
import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from rnli_jax.util.errors import UserError

# In a log file every redraw of a bar is kept, so there it is drawn far less often.
_SECONDS_BETWEEN_LOGGED_BARS = 30.0
_ERASE_LINE = "\r\x1b[K"
_NOTEBOOK_COLUMNS = 100
_muted = contextvars.ContextVar("muted", default=False)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Hides notes, warnings and progress, as in a process that would only repeat its leader's."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def _write(text: str) -> None:
    """Ignores a closed standard error: Ctrl-C on `rnli ... 2>&1 | tee log` must still save."""
    if _muted.get():
        return
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:
        discard(sys.stderr)


def _in_notebook() -> bool:
    """A Jupyter cell is no terminal, but it does obey a carriage return."""
    return isinstance(sys.stderr, getattr(sys.modules.get("ipykernel.iostream"), "OutStream", ()))


class _BarStream:
    """Standard error, for a bar. In a log file each redraw is a line of its own."""

    drawn = 0  # the width of the bar on a notebook's last line

    def write(self, text: str) -> None:
        if _in_notebook():
            _BarStream.drawn = len(text.rpartition("\r")[2]) if text else _BarStream.drawn
            _write(text)
        elif sys.stderr.isatty():
            _write(text)
        elif text.strip():
            _write(f"{text.strip()}\n")

    def flush(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


class Output:
    """Standard output, whose faults can then be told from those of other files."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except UnicodeEncodeError:  # a name that the terminal cannot show must not cost the results
            encoding = self._stream.encoding
            return self.write(text.encode(encoding, "backslashreplace").decode(encoding))
        except OSError as error:
            raise self._give_up(error) from None

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            raise self._give_up(error) from None

    def _give_up(self, error: OSError) -> Exception:
        discard(self._stream)
        if isinstance(error, BrokenPipeError):
            return error
        return UserError(f"Cannot write to standard output: {error.strerror or error}.")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def guarded_output() -> Iterator[None]:
    """Results that cannot be written are a `UserError`, or a `BrokenPipeError` if their reader has had enough."""
    output: Any = Output(sys.stdout or io.StringIO())  # there is none after `>&-`
    try:
        with contextlib.redirect_stdout(output):
            yield
            sys.stdout.flush()  # which the command may have replaced
    except SystemExit:  # after `--help`
        output.flush()
        raise
    except BaseException:
        with contextlib.suppress(UserError, BrokenPipeError):  # the first fault is the one to report
            output.flush()
        raise


def discard(stream: TextIO) -> None:
    """Points a broken stream at nothing, so that flushing it at exit does not fail again."""
    with Path(os.devnull).open("w") as nothing:
        os.dup2(nothing.fileno(), stream.fileno())


def note(message: str) -> None:
    """Prints a line. It takes the place of any bar, which then draws itself again below."""
    if _BarStream.drawn:
        _BarStream().write(f"\r{' ' * _BarStream.drawn}\r")
    _write(f"{_ERASE_LINE if sys.stderr.isatty() else ''}{message}\n")


def warn(message: str) -> None:
    note(f"warning: {message}")


def progress(description: str, total: int | None, unit: str, initial: int = 0) -> "tqdm[Any]":
    """A bar with the rate and the time left, shown once the work has taken a second."""
    # A notebook cannot move its cursor up, so there all bars share one line.
    shape = {"ncols": _NOTEBOOK_COLUMNS, "position": 0} if _in_notebook() else {"dynamic_ncols": True}
    is_watched = _in_notebook() or sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        unit_scale=unit == "B",
        file=_BarStream(),
        leave=False,
        smoothing=0.05,
        delay=1.0 if is_watched else _SECONDS_BETWEEN_LOGGED_BARS,
        mininterval=0.2 if is_watched else _SECONDS_BETWEEN_LOGGED_BARS,
        maxinterval=2 * _SECONDS_BETWEEN_LOGGED_BARS,
        **shape,
    )
