"""Loads the data set that a SPEC names, and finds the related splits of its corpus."""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from rnli_jax import storage
from rnli_jax.data import demo, named, readers
from rnli_jax.data.cache import cached
from rnli_jax.data.corpora import CORPORA, CORPUS_OF, SELECTION_SPLITS
from rnli_jax.data.corpus import Derived
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.files import TextFile
from rnli_jax.data.formats.source_files import partner
from rnli_jax.data.layouts import WHOLE
from rnli_jax.data.mirror import local_file
from rnli_jax.data.pairs import NO_LABEL, Pairs
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.records import ReadRequest
from rnli_jax.data.relatives import SAMPLE, are_related, shares_a_sentence
from rnli_jax.data.spec import GENERATED, FilePart, NamedPart, Part, TfdsPart, options_of, parse_spec, splits_of
from rnli_jax.data.table_specs import find_table
from rnli_jax.data.tfds import reading as tfds
from rnli_jax.data.tfds.folders import INFO
from rnli_jax.data.tokenizer import VERSION
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_CACHE_VERSION = f"layout 5, readers {readers.VERSION}, tokenizer {VERSION}"
_TEXT_FIELDS = ("premises", "hypotheses", "dropped", "categories", "tags")


def load_dataset(spec: str, *, for_prediction: bool = False, tokenizer: int = VERSION) -> Dataset:
    """The tokenized pairs that a SPEC stands for. Each file is parsed once and then cached.

    Args:
        for_prediction: Ignores the labels. Every row is then a pair, in order, and each has `NO_LABEL`.
        tokenizer: The version to use. Each part is tokenized before joining, which fixes the order of the words.

    Raises:
        AbsentData: If a named corpus is not on this machine and cannot be downloaded.
        UserError: For any other fault in the SPEC or the data.
    """
    requests = [(part, ReadRequest(options_of(part), for_prediction)) for part in parse_spec(spec)]
    parts = [_load_part(part, request).tokenized_by(tokenizer) for part, request in requests]
    return parts[0] if len(parts) == 1 else Dataset.join(parts, spec)


def _load_part(part: Part, request: ReadRequest) -> Dataset:
    match part:
        case NamedPart():
            dataset = _load_named(part, request)
        case TfdsPart():
            dataset = _load_tfds(part, request)
        case FilePart() if table := find_table(part.path):
            dataset = Dataset.from_pairs(dataclasses.replace(table.pairs(request), name=part.spec))
        case FilePart():
            dataset = _load_file(part, request)
    if request.options.max_words:
        dataset = dataset.take(short_rows(dataset, request.options.max_words))
    show_warnings(dataset, request)
    return dataset


def show_warnings(dataset: Dataset, request: ReadRequest) -> None:
    """They are shown on every load, cached or not."""
    for warning in dict.fromkeys(request.warnings):
        console.warn(warning)
    if empty := np.count_nonzero((dataset.premises.lengths == 0) | (dataset.hypotheses.lengths == 0)):
        console.warn(f"{dataset.name} has an empty sentence in {empty:,} of its {len(dataset):,} pairs. They are kept.")


def short_rows(dataset: Dataset, most: int) -> list[int]:
    """The pairs that `:max_words=` keeps."""
    sentences = zip(dataset.pairs.premises, dataset.pairs.hypotheses, strict=True)
    rows = [row for row, pair in enumerate(sentences) if len(" ".join(pair).split()) <= most]
    if not rows:
        raise UserError(f"No pair of {dataset.name} has at most {most} words.")
    return rows


def sibling_split(spec: str, split: str) -> str | None:
    """The SPEC of another split of the same corpora, such as `snli:dev` for `snli:train`.

    None if a part of `spec` is a path or has no such split, or if `spec` itself includes any of that split.
    """
    parts = [tfds.settled(part) if isinstance(part, TfdsPart) else part for part in parse_spec(spec)]
    siblings = [_sibling(part, split) for part in parts]
    if any(sibling is None or sibling[:2] in [part[:2] for part in parts] for sibling in siblings):
        return None
    found = "+".join(dict.fromkeys(sibling.spec for sibling in siblings if sibling))
    return None if are_related(found, spec) else found


def selection_split(name: str) -> str | None:
    """The `NAME:SPLIT` on which to pick a model for a named test set, or None for any other name."""
    return SELECTION_SPLITS.get(re.sub(":name=[^:+]*", "", name.removesuffix(SAMPLE)))


def challenged_shortcut(spec: str) -> str | None:
    """The shortcut, `overlap` or `hypothesis`, that a SPEC was made to defeat. None unless it is a challenge set."""
    corpora = [CORPORA.get(part.partition(":")[0]) for part in spec.split("+")]
    shortcuts = {corpus.challenges if corpus else None for corpus in corpora}
    return demo.CHALLENGES.get(spec.removesuffix(SAMPLE)) or (shortcuts.pop() if len(shortcuts) == 1 else None)


def caveat(name: str) -> str | None:
    """The caveat to show beside transfer results on a `NAME:SPLIT`, if it has one."""
    return corpus.caveat if (corpus := CORPUS_OF.get(name.removesuffix(SAMPLE))) else None


def _sibling(part: Part, role: str) -> Part | None:
    if isinstance(part, FilePart) or part.split == WHOLE:
        return None
    if isinstance(part, TfdsPart):
        return tfds.sibling(part, role)
    stand_in = CORPORA[part.corpus].stand_ins.get(role, role) if part.corpus in CORPORA else role
    same_round = part.split.replace("train_", f"{role}_") if part.split.startswith("train_") else None
    splits = (split for split in (same_round, stand_in) if split and split in splits_of(part.corpus))
    return next((part._replace(split=split) for split in splits), None)


def _load_named(part: NamedPart, request: ReadRequest) -> Dataset:
    if part.corpus in GENERATED:
        pairs = GENERATED[part.corpus].generate(part.split)
        labels = np.full_like(pairs.labels, NO_LABEL) if request.for_prediction else pairs.labels
        return Dataset.from_pairs(dataclasses.replace(pairs, labels=labels))
    if derived := CORPORA[part.corpus].derived.get(part.split):
        return _load_derived(part, derived, request)
    file, layout = named.fetch_split(part.corpus, part.split)
    read = functools.partial(named.read_split, part.corpus, part.split, file, layout, request)
    labels_file = partner(file, "lbl")
    dataset = _cached(part.spec, read, request, file, part.name, [labels_file.path] if labels_file else [])
    official = CORPORA[part.corpus].splits[part.split]
    if official not in (None, len(dataset)) and not (request.for_prediction or request.options.where):
        request.warnings.append(
            f"{part.name} has {len(dataset):,} pairs in {file}, not the official {official:,}, "
            "so its figures are not comparable with published ones."
        )
    return dataset


def _load_derived(part: NamedPart, derived: Derived, request: ReadRequest) -> Dataset:
    def load(name: str, own: ReadRequest) -> Dataset:
        dataset = _load_named(NamedPart(*name.split(":")), own)
        request.warnings.extend(own.warnings)
        return dataset

    whole = Dataset.join([load(name, dataclasses.replace(request, warnings=[])) for name in derived.joined], part.spec)
    if not derived.without:
        return whole
    shared = shares_a_sentence(whole.pairs, [load(name, ReadRequest()).pairs for name in derived.without])
    if shared.all():
        raise UserError(f"{part.name} holds no pairs: each shares a sentence with {' or '.join(derived.without)}.")
    kept = whole.take(np.flatnonzero(~shared))
    dropped = (
        {**kept.pairs.dropped, "sentence shared with a test set": int(shared.sum())}
        if shared.any()
        else kept.pairs.dropped
    )
    return dataclasses.replace(kept, pairs=dataclasses.replace(kept.pairs, dropped=dropped))


def _load_tfds(part: TfdsPart, request: ReadRequest) -> Dataset:
    prepared = tfds.open_prepared(part)
    part = tfds.settled(part, prepared)
    files, read = prepared.fetch(part.split), functools.partial(prepared.read, part.split, part.spec, request)
    return _cached(part.spec, read, request, TextFile(files[0].with_name(INFO)), part.split, files)


def files_of(part: FilePart) -> list[TextFile]:
    """The file of pairs, on this machine, and then any file that holds its labels."""
    return readers.files_to_read(local_file(storage.locate(part.path)), options_of(part))


def _load_file(part: FilePart, request: ReadRequest) -> Dataset:
    file, *companions = files_of(part)
    with contextlib.suppress(MemoryError):  # leaving the block frees what was read, so there is room for a message
        paths = [each.path for each in companions]
        return _cached(part.spec, lambda: readers.read_pairs(file, request), request, file, companions=paths)
    raise UserError(f"{file} holds more text than fits in memory. Split it, or use a machine with more memory.")


def _cached(
    name: str,
    read: Callable[[], Pairs],
    request: ReadRequest,
    file: TextFile,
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
        _CACHE_VERSION,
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
