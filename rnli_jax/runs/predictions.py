"""Each scored pair, and each member's logits for it. With these, a report needs no data, weights or JAX."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.pairs import Pairs
from rnli_jax.runs.folder import BlockFolder, RunFolder


def save_pairs(folder: RunFolder, fingerprint: str, pairs: Pairs) -> None:
    """Stores a set's pairs. Ids are no part of a fingerprint, so new ids replace the stored ones."""
    stored = find_pairs(folder, fingerprint, pairs.name)
    if stored is not None and (pairs.ids is None or list(pairs.ids) == stored.ids):
        return
    write_pairs(folder, fingerprint, dataclasses.replace(pairs, categories=(stored or pairs).categories))


def write_pairs(folder: RunFolder, fingerprint: str, pairs: Pairs) -> None:
    content = {
        "premises": list(pairs.premises),
        "hypotheses": list(pairs.hypotheses),
        "labels": pairs.written_labels,
        "label_names": pairs.label_names,
        "categories": {column: list(values) for column, values in pairs.categories.items()},
    }
    storage.write_json(folder.pairs(fingerprint), content if pairs.ids is None else {**content, "ids": list(pairs.ids)})


def load_pairs(folder: RunFolder, fingerprint: str, name: str) -> Pairs:
    stored = storage.read_json(folder.pairs(fingerprint), "premises", "hypotheses", "labels", "categories")
    names = tuple(stored.get("label_names", NLI_LABELS))
    labels = np.array([names.index(label) for label in stored["labels"]], np.int8)
    tags = {"id": stored["ids"]} if "ids" in stored else {}
    return Pairs(name, stored["premises"], stored["hypotheses"], labels, {}, stored["categories"], tags, names)


def find_pairs(folder: RunFolder, fingerprint: str, name: str) -> Pairs | None:
    """The stored pairs, or None if they are missing or damaged."""
    try:
        return load_pairs(folder, fingerprint, name) if folder.pairs(fingerprint).exists() else None
    except storage.DamagedError:
        return None


def has_logits(block: BlockFolder, fingerprint: str) -> bool:
    try:
        load_logits(block, fingerprint)
    except storage.DamagedError:
        return False
    return True


def save_logits(block: BlockFolder, fingerprint: str, logits: NDArray[np.float32]) -> None:
    write_logits(block.logits(fingerprint), logits)


def load_logits(block: BlockFolder, fingerprint: str) -> NDArray[np.float32]:
    """A block's `(members, pairs, classes)` logits on one set."""
    return read_logits(block.logits(fingerprint))


def write_logits(path: storage.Location, logits: NDArray[np.floating]) -> None:
    with storage.replacing(path) as stream:
        np.savez(stream, format=storage.FORMAT, logits=logits)


def read_logits(path: storage.Location) -> NDArray[np.float32]:
    version, logits = storage.read_arrays(path, "format", "logits")
    storage.check_format({"format": version.tolist()}, path)
    return logits
