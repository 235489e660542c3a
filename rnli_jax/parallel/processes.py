"""Agreement among the processes of one job. With a single process, all of it costs nothing."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from rnli_jax.util.errors import UserError

_T = TypeVar("_T")


def is_leader() -> bool:
    """Whether this is the one process that writes logs and results."""
    return jax.process_index() == 0


def any_process(flag: bool) -> bool:
    if jax.process_count() == 1:
        return flag
    return bool(multihost_utils.process_allgather(np.bool_(flag)).any())


def _broadcast(value: Any, source: int) -> Any:
    """One process's JSON value, in every process."""
    message, is_source = np.frombuffer(json.dumps(value).encode(), np.uint8), jax.process_index() == source
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message)), is_source))
    # Each length would be compiled for, so there are few of them.
    received = multihost_utils.broadcast_one_to_all(np.resize(message, 1024 << (size >> 10).bit_length()), is_source)
    return json.loads(np.asarray(received, np.uint8)[:size].tobytes())


def together(task: Callable[[], _T]) -> _T:
    """Runs a task in every process. A `UserError` in any is raised in all, so that none is left waiting."""
    if jax.process_count() == 1:
        return task()
    try:
        result, fault = task(), None
    except UserError as error:
        fault = str(error)
    if (failed := multihost_utils.process_allgather(np.bool_(fault is not None))).any():
        first = int(failed.argmax())
        raise UserError(f"{f'In process {first}: ' if first else ''}{_broadcast(fault, first)}")
    return result


def on_leader(task: Callable[[], Any]) -> Any:
    """Runs a task in the leader alone, and gives every process its JSON result or its `UserError`."""
    if jax.process_count() == 1:
        return task()
    return _broadcast(together(lambda: task() if is_leader() else None), 0)


def gathered(value: Any) -> list[Any]:
    """Every process's JSON value, in every process."""
    if jax.process_count() == 1:
        return [value]
    return [_broadcast(value, source) for source in range(jax.process_count())]


def check_same(what: str, value: Any) -> None:
    """Refuses to go on unless every process has the same JSON value."""
    if jax.process_count() > 1:
        digest = hashlib.sha256(json.dumps(value).encode()).hexdigest()
        if any_process(digest != _broadcast(digest, 0)):
            raise UserError(f"The processes differ in their {what}. Give them all the same command and files.")
