"""Agreement among the processes of one job. With a single process, all of it costs nothing."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from rnli_jax.errors import UserError


def is_leader() -> bool:
    """Whether this is the one process that writes logs and results."""
    return jax.process_index() == 0


def any_process(flag: bool) -> bool:
    if jax.process_count() == 1:
        return flag
    return bool(multihost_utils.process_allgather(np.bool_(flag)).any())


def on_leader(task: Callable[[], Any]) -> Any:
    """Runs a task in the leader alone, and gives every process its JSON result or its `UserError`."""
    if jax.process_count() == 1:
        return task()
    outcome = {}
    if is_leader():
        try:
            outcome["result"] = task()
        except UserError as error:
            outcome["error"] = str(error)
    message = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    received = multihost_utils.broadcast_one_to_all(np.resize(message, size))
    outcome = json.loads(np.asarray(received, np.uint8).tobytes())
    if "error" in outcome:
        raise UserError(outcome["error"])
    return outcome["result"]
