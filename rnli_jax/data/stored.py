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
from rnli_jax.data.records import Request

_VERSION = f"layout 4, readers {readers.VERSION}, tokenizer {tokenizer.VERSION}"


def cached_dataset(
    name: str,
    read: Callable[[], Pairs],
    request: Request,
    file: TextFile,
    *,
    part: str = "",
    companions: Sequence[Path] = (),
) -> Dataset:
    """The tokenized form of what `read` gives. Its warnings are in `request` even if it ran in an earlier process.

    Args:
        part: What `read` takes from the file, if the request does not say it all.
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


def _store(dataset: Dataset, request: Request, folder: Path) -> None:
    pairs = dataset.pairs
    columns = {key: getattr(pairs, key) for key in ("premises", "hypotheses", "dropped", "categories", "tags")}
    text = {"pairs": columns, "label_names": pairs.label_names, "words": dataset.words, "warnings": request.warnings}
    (folder / "text.json").write_text(json.dumps(text))
    np.savez(
        folder / "arrays.npz",
        labels=pairs.labels,
        premise_values=dataset.premises.values,
        premise_offsets=dataset.premises.offsets,
        hypothesis_values=dataset.hypotheses.values,
        hypothesis_offsets=dataset.hypotheses.offsets,
    )


def _restore(folder: Path, name: str, request: Request) -> Dataset:
    text = json.loads((folder / "text.json").read_text())
    request.warnings[:] = text["warnings"]
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        return Dataset(
            Pairs(name, labels=arrays["labels"], label_names=tuple(text["label_names"]), **text["pairs"]),
            text["words"],
            Ragged(arrays["premise_values"], arrays["premise_offsets"]),
            Ragged(arrays["hypothesis_values"], arrays["hypothesis_offsets"]),
        )
