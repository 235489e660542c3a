"""Notes, warnings and progress. All go to standard error, which leaves standard output to results."""

import os
import sys
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

# In a log file every redraw of a bar is kept, so there it is drawn far less often.
_SECONDS_BETWEEN_LOGGED_BARS = 30.0


class _Stderr:
    """Standard error, except that losing its reader is no fault: Ctrl-C on `rnli ... | tee` must still save."""

    def write(self, text: str) -> None:
        try:
            sys.stderr.write(text)
            sys.stderr.flush()
        except OSError:
            discard(sys.stderr)

    def flush(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


_STDERR = _Stderr()


def discard(stream: TextIO) -> None:
    """Points a broken stream at nothing, so that flushing it at exit does not fail again."""
    with Path(os.devnull).open("w") as nothing:
        os.dup2(nothing.fileno(), stream.fileno())


def note(message: str) -> None:
    """Prints a line without tearing a progress bar."""
    tqdm.write(message, file=_STDERR)


def warn(message: str) -> None:
    note(f"warning: {message}")


def progress(description: str, total: int | None, unit: str, initial: int = 0) -> "tqdm[Any]":
    """A bar with the rate and the time left, shown once the work has taken a second."""
    on_terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        unit_scale=unit == "B",
        file=_STDERR,
        leave=False,
        dynamic_ncols=True,
        smoothing=0.05,
        delay=1.0 if on_terminal else _SECONDS_BETWEEN_LOGGED_BARS,
        mininterval=0.2 if on_terminal else _SECONDS_BETWEEN_LOGGED_BARS,
        maxinterval=2 * _SECONDS_BETWEEN_LOGGED_BARS,
    )
