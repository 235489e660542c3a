"""Finds the files of a checkpoint, in a folder or on the Hugging Face Hub."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnli_jax import storage
from rnli_jax.data.mirror import local_folder
from rnli_jax.util.errors import AbsentData, UserError
from rnli_jax.util.offline import is_offline

CONFIG = "config.json"
TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
)
WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_PICKLE = "pytorch_model.bin"
WEIGHT_PATTERNS = (WEIGHTS, _INDEX, "model-*.safetensors")


def is_local(spec: str) -> bool:
    """Whether `spec` is a path. An existing folder takes precedence over a model of that name on the Hub."""
    return storage.is_url(spec) or spec.startswith((".", "~")) or Path(spec).is_absolute() or os.path.lexists(spec)


def find_folder(spec: str, patterns: Sequence[str]) -> Path:
    """A local folder with at least those of the checkpoint's files that match the patterns."""
    if not is_local(spec):
        return _from_hub(spec, patterns)
    folder = storage.locate(spec)
    if not (os.path.isdir(folder) if isinstance(folder, Path) else folder.is_dir()):  # noqa: PTH112 (for odd names)
        raise UserError(f"{folder} is not a folder. Name the one that holds {CONFIG}, or a model on the Hub.")
    return local_folder(folder, patterns)


def _from_hub(name: str, patterns: Sequence[str]) -> Path:
    from huggingface_hub import errors, snapshot_download  # slow to import, and not needed by a finished run
    from huggingface_hub.utils import httpx

    try:
        folder = Path(snapshot_download(name, allow_patterns=[*patterns], local_files_only=is_offline()))
    except errors.HFValidationError as error:
        raise UserError("It is neither a folder nor the name of a model on the Hugging Face Hub.") from error
    except errors.GatedRepoError as error:  # first, since it is a subclass of the next
        raise UserError(
            f"It is a gated model. Ask for access at https://huggingface.co/{name}, then run `hf auth login`."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise UserError(
            "It is not a folder, and the Hugging Face Hub has no such model. A private one needs `hf auth login`."
        ) from error
    except (OSError, httpx.HTTPError) as error:
        if is_offline():
            raise _not_cached(name) from error
        cause = str(error).strip().partition("\n")[0]
        raise AbsentData(f"It is not a folder, and could not be fetched from the Hugging Face Hub: {cause}") from error
    # Offline, the library may hand over a download that was never finished.
    if (
        is_offline()
        and WEIGHTS in patterns
        and not any((folder / each).exists() for each in (WEIGHTS, _INDEX, _PICKLE))
    ):
        raise _not_cached(name)
    return folder


def _not_cached(name: str) -> AbsentData:
    return AbsentData(
        "It is not a folder, nor complete in the Hugging Face cache, and RNLI_OFFLINE forbids downloading it. Fetch it "
        f"with `hf download {name}`, or name a folder with its {CONFIG}, {WEIGHTS} and tokenizer."
    )


def read_object(path: Path) -> dict[str, Any]:
    """The contents of one of a checkpoint's JSON files."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error}.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is damaged: it holds no JSON object.")
    return content


def weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).exists():
        return [folder / WEIGHTS]
    if (folder / _INDEX).exists():
        shards = read_object(folder / _INDEX).get("weight_map")
        if not isinstance(shards, dict):
            raise UserError(f"{folder / _INDEX} is damaged: it has no weight_map.")
        return [folder / name for name in sorted(set(map(str, shards.values())))]
    raise UserError(
        f"It has no {WEIGHTS}. A pickle such as {_PICKLE} is never read, since it can run code. To convert "
        "one that you trust, load it with `transformers` and call `save_pretrained`."
    )
