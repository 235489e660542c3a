"""Which checkpoints a block has, and how far they got. It reads no arrays, and so needs neither JAX nor Orbax."""

import contextlib
import json

from rnli_jax import storage
from rnli_jax.storage import Location
from rnli_jax.training.progress import Progress

_COMMIT_MARKER = "commit_success.txt"
_METADATA = "_CHECKPOINT_METADATA"


def newest_first(directory: Location) -> list[Location]:
    """The whole checkpoints. Each is a folder named after its step."""
    paths = [path for path in directory.glob("*") if path.name.isdecimal()]
    if storage.in_bucket(directory):
        paths = [path for path in paths if (path / _COMMIT_MARKER).is_file()]
    return sorted(paths, key=lambda path: int(path.name), reverse=True)


def find_progress(checkpoint: Location) -> Progress | None:
    """None if the checkpoint is damaged, or a job has just removed it."""
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return Progress.from_json(json.loads((checkpoint / _METADATA).read_bytes())["custom_metadata"]["progress"])
    return None


def latest_progress(directory: Location) -> Progress | None:
    return next(filter(None, map(find_progress, newest_first(directory))), None)
