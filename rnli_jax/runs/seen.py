"""The pairs that a run's members were trained on, which its folder records as hashes."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from rnli_jax import storage
from rnli_jax.config.sweeps import parent_of
from rnli_jax.data import format1, named
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import load_inputs, load_labelled, training_part
from rnli_jax.data.spec import NamedPart, parse_spec
from rnli_jax.data.splits import NOTHING, UNKNOWN, Seen, is_synthetic
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Provenance, Record
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


def save(folder: RunFolder, seen: Seen) -> None:
    if _read(folder, seen.digest) is None:
        with storage.replacing(folder.seen(seen.digest)) as stream:
            np.savez(stream, format=storage.FORMAT, hashes=seen.hashes)


def find(folder: RunFolder, provenance: Provenance, kind: str) -> Seen | None:
    """The recorded `trained` or `earlier` pairs, or None if their file is missing or damaged."""
    seen = _read(folder, provenance.seen[kind]) if provenance.seen else None
    return seen and dataclasses.replace(seen, unknown=kind == "earlier" and provenance.earlier_unknown)


def _read(folder: RunFolder, digest: str) -> Seen | None:
    if digest == NOTHING.digest:
        return NOTHING
    try:
        seen = Seen.of(*storage.read_arrays(folder.seen(digest), "hashes"))
    except storage.DamagedError:
        return None
    return seen if seen.digest == digest else None


def seen_by(folder: RunFolder, record: Record, members: Iterable[int], at_hand: Sequence[Dataset] = ()) -> Seen:
    """The pairs that any of these members, or its initial weights, was trained on.

    Args:
        at_hand: Sets in which to look for the training data too, if the run has no record of it.
    """
    load, parts = functools.cache(_load_if_at_hand), []
    for member in {record.member_provenances[each]: each for each in members}.values():
        trained, earlier = (find(folder, record.provenance(member), kind) for kind in ("trained", "earlier"))
        with console.muted():
            parts.append(trained or _recover_trained(folder, record, member, load, at_hand))
            parts.append(earlier or _seen_by_source(folder, record, member, at_hand))
    if (seen := Seen.union(parts)).unknown:
        console.warn(f"{folder} has no record of some pairs that it was trained on, and that data is not at hand.")
    return seen


def _load_if_at_hand(spec: str) -> Dataset | None:
    """Loads a SPEC if it is on this machine, without downloading anything."""
    try:
        corpora = (part for part in parse_spec(spec) if isinstance(part, NamedPart) and part.corpus in CORPORA)
        return load_labelled(spec) if all(named.find_split(part.corpus, part.split) for part in corpora) else None
    except UserError:
        return None


def _recover_trained(
    folder: RunFolder, record: Record, member: int, load: Callable[[str], Dataset | None], at_hand: Sequence[Dataset]
) -> Seen:
    """Recovers the training pairs of a run that did not record them, from a set that starts with its data.

    Failing that, a set that has some of the held-out pairs came from the same file, and all its others count as seen.
    """
    settings, sets = record.members[member], record.provenance(member).sets
    (train,) = sets["data.train"]
    if is_synthetic(train["name"]):
        return NOTHING
    held_out = [each for each in (*sets["data.dev"], *sets["data.test"]) if "#" in each["name"]]
    candidates = [*filter(None, [load(train["name"].removesuffix("#train"))]), *at_hand]
    size = sum(each["n"] for each in (train, *held_out))
    for dataset in candidates:
        for whole in (dataset, *([dataset.take(np.arange(size))] if size < len(dataset) else [])):
            if (cut := _training_part(whole, settings, record.revision)) and cut.fingerprint == train["fingerprint"]:
                return Seen.of(cut.pairs.hashes)
    stored = (predictions.find_pairs(folder, each["fingerprint"], each["name"]) for each in held_out)
    unseen = Seen.of(*(pairs.hashes for pairs in stored if pairs))
    related = [each.pairs.hashes[~covered] for each in candidates if (covered := unseen.covers(each)).any()]
    return dataclasses.replace(Seen.of(*related), unknown=True)


def _training_part(whole: Dataset, settings: Settings, revision: int) -> Dataset | None:
    try:
        return training_part(whole, settings, load_inputs if revision else format1.load_inputs).train
    except UserError:
        return None


def _seen_by_source(folder: RunFolder, record: Record, member: int, at_hand: Sequence[Dataset]) -> Seen:
    settings = record.members[member]
    if (parent := parent_of(settings)) is not None:
        return seen_by(folder, record, [parent], at_hand)
    if not (text := settings["train.init_from"]):
        return NOTHING
    try:
        source = RunFolder(text if os.path.isdir(text) else text.rpartition("#")[0] or text)  # noqa: PTH112
        theirs = source.read_record()
    except UserError:
        return UNKNOWN
    # It may have been moved to where its source was.
    return UNKNOWN if source.path == folder.path else seen_by(source, theirs, range(len(theirs.sweep)), at_hand)
