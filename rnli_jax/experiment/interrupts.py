"""Turns SIGTERM and Ctrl-C into a request that the loop answers between steps."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import NoReturn

import jax

from rnli_jax.parallel import processes

# Asking the other processes makes all of them wait, so they are not asked at every step.
_STEPS_BETWEEN_POLLS = 10


class StopRequest:
    def __init__(self) -> None:
        self._signal: int | None = None
        self._steps_unasked = 0

    def handle(self, number: int, frame: FrameType | None) -> None:
        if self._signal is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = number
        # Not through `sys.stderr`, whose lock the interrupted code may hold.
        with contextlib.suppress(OSError):
            os.write(2, b"\nsaving before stopping; another interrupt stops without saving\n")

    def is_due(self, after_steps: int = _STEPS_BETWEEN_POLLS) -> bool:
        """Whether to stop here. Every process gets the same answer, so all of them save the same step."""
        self._steps_unasked += after_steps
        if jax.process_count() > 1 and self._steps_unasked < _STEPS_BETWEEN_POLLS:
            return False
        self._steps_unasked = 0
        return processes.any_process(self._signal is not None)

    def leave(self) -> NoReturn:
        """Raises what the signal would have raised."""
        raise KeyboardInterrupt if self._signal == signal.SIGINT else SystemExit(128 + signal.SIGTERM)


@contextlib.contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    request = StopRequest()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, request.handle) or signal.SIG_DFL)
        yield request
