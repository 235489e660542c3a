"""Notes, warnings and progress. All go to standard error, which leaves standard output to results."""

import sys
from typing import Any

from tqdm import tqdm

# In a log file every redraw of a bar is kept, so there it is drawn far less often.
_SECONDS_BETWEEN_LOGGED_BARS = 30.0


def note(message: str) -> None:
    """Prints a line without tearing a progress bar."""
    tqdm.write(message, file=sys.stderr)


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
        file=sys.stderr,
        leave=False,
        dynamic_ncols=True,
        smoothing=0.05,
        delay=1.0 if on_terminal else _SECONDS_BETWEEN_LOGGED_BARS,
        mininterval=0.2 if on_terminal else _SECONDS_BETWEEN_LOGGED_BARS,
        maxinterval=2 * _SECONDS_BETWEEN_LOGGED_BARS,
    )
