"""Data sets in the cache, so that each source is parsed and tokenized once."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from rnli_jax.data import readers, tokenizer
from rnli_jax.data.cache import cached
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.files import TextFile
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.records import ReadRequest

_VERSION = f"layout 5, readers {readers.VERSION}, tokenizer {tokenizer.VERSION}"
_TEXT_FIELDS = ("premises", "hypotheses", "dropped", "categories", "tags")


def cached_dataset(
    name: str,
    read: Callable[[], Pairs],
    request: ReadRequest,
    file: TextFile,
    *,
    part: str = "",
    companions: Sequence[Path] = (),
) -> Dataset:
    """Tokenizes and caches the pairs from `read`. Cached warnings are restored to `request`.

    Args:
        part: The split that `read` takes from the file, if any.
        companions: The other files that `read` opens.
    """
    return cached(
        "pairs",
        _VERSION,
        file,
        write=lambda folder: _store(Dataset.from_pairs(read()), request, folder),
        read=lambda folder: _restore(folder, name, request),
        variant=f"{part} {request}",
        companions=companions,
    )


def _store(dataset: Dataset, request: ReadRequest, folder: Path) -> None:
    columns = {key: getattr(dataset.pairs, key) for key in _TEXT_FIELDS}
    text = {"pairs": columns, "label_names": dataset.label_names, "words": dataset.words, "warnings": request.warnings}
    (folder / "text.json").write_text(json.dumps(text))
    premises, hypotheses = dataset.premises, dataset.hypotheses
    arrays = dataset.labels, premises.values, premises.offsets, hypotheses.values, hypotheses.offsets
    np.savez(folder / "arrays.npz", *arrays)


def _restore(folder: Path, name: str, request: ReadRequest) -> Dataset:
    text = json.loads((folder / "text.json").read_text())
    request.warnings[:] = text["warnings"]
    with np.load(folder / "arrays.npz", allow_pickle=False) as stored:
        labels, *tokens = stored.values()
    pairs = Pairs(name, labels=labels, label_names=tuple(text["label_names"]), **text["pairs"])
    return Dataset(pairs, text["words"], Ragged(*tokens[:2]), Ragged(*tokens[2:]))
