"""JSON files that carry a format version, and `.npz` files. Reading either runs no code."""

import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rnli_jax.storage.files import revise, write_bytes
from rnli_jax.storage.locations import Location
from rnli_jax.util.errors import UserError

FORMAT = 1


class DamagedError(UserError):
    """A stored file cannot be parsed, or lacks a field."""


def versioned(content: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, **content}


def check_format(content: object, origin: object, *keys: str) -> dict[str, Any]:
    """The stored content, once it is known to be in a format that this version reads."""
    if not isinstance(content, dict) or "format" not in content:
        raise DamagedError(f"{origin} is damaged: it has no format number.")
    if content["format"] != FORMAT:
        raise UserError(
            f"{origin} is in format {content['format']}, but this version of rnli_jax reads format {FORMAT}. "
            "Upgrade rnli_jax."
        )
    if missing := [key for key in keys if key not in content]:
        raise DamagedError(f"{origin} is damaged: it has no {missing[0]!r}.")
    return content


def _json_bytes(content: Mapping[str, Any]) -> bytes:
    return json.dumps(versioned(content), indent=1, allow_nan=False).encode() + b"\n"


def write_json(path: Location, content: Mapping[str, Any]) -> None:
    write_bytes(path, _json_bytes(content))


def revise_json(path: Location, make: Callable[[], Mapping[str, Any]]) -> None:
    """As `revise`, for JSON."""
    revise(path, lambda: _json_bytes(make()))


def read_json(path: Location, *keys: str) -> dict[str, Any]:
    """What `write_json` wrote, which must have the given keys."""
    if (content := find_json(path, *keys)) is None:
        raise UserError(f"Cannot read {path}: No such file or directory.")
    return content


def find_json(path: Location, *keys: str) -> dict[str, Any] | None:
    """As `read_json`, but None if there is no such file."""
    try:
        text = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged: {error}.") from error
    return check_format(content, path, *keys)


def read_arrays(path: Location, *names: str) -> list[np.ndarray]:
    """Some arrays of an `.npz` file."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            return [arrays[name] for name in names]
    except UserError:  # a fault of the bucket's, not of the file's
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise DamagedError(f"{path} is missing or damaged: {error}.") from error
