"""The `data` verb. It does not import JAX."""

import argparse
import json
import re
import sys
from pathlib import PurePath

from rnli_jax.data import summary
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.inputs import report_dropped
from rnli_jax.data.layouts import WHOLE
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.sources import load_dataset
from rnli_jax.data.spec import FilePart, NamedPart, Part, TfdsPart, options_of, parse_spec, splits_of
from rnli_jax.data.tfds import folders, reading, writing
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError

_EXTENSIONS = re.compile(r"(\.(csv|tsv|txt|jsonl?|parquet|xlsx|zip|tar|t?gz))+$", re.IGNORECASE)


def run(arguments: argparse.Namespace) -> None:
    if arguments.spec is None:
        if arguments.rows or arguments.to_tfds is not None:
            raise UserError("--rows and --to-tfds need a SPEC, as in: rnli data demo:dev --rows")
        print(json.dumps(summary.catalogue()) if arguments.json else summary.catalogue_text())
    elif arguments.to_tfds is not None:
        _write_tfds(arguments.spec, arguments.to_tfds)
    elif arguments.rows:
        pairs = _load_pairs(arguments.spec)
        sys.stdout.writelines(f"{json.dumps(row)}\n" for row in summary.rows(pairs))
    else:
        dataset = load_dataset(arguments.spec)
        print(json.dumps(summary.counts(dataset.pairs)) if arguments.json else summary.dataset_text(dataset))


def _load_pairs(spec: str) -> Pairs:
    dataset = load_dataset(spec)
    report_dropped(dataset)
    return dataset.pairs


def _write_tfds(spec: str, folder: str) -> None:
    """Writes a SPEC as a TFDS dataset, and prints the SPEC that reads each split back."""
    if not folder:
        raise UserError("--to-tfds needs a folder.")
    root = folders.data_root(folder)
    parts = parse_spec(spec, default_split="")
    if len(parts) == 1 and not isinstance(parts[0], FilePart):
        name, splits = writing.dataset_name(parts[0][0].partition(":")[0]), _load_splits(parts[0])
    else:
        name, splits = writing.dataset_name(" ".join(map(_title, parts))), {"train": _load_pairs(spec)}
    corpora = [CORPORA[part.corpus] for part in parts if isinstance(part, NamedPart) and part.corpus in CORPORA]
    sources = [f"{corpus.citation}. Licence: {corpus.licence}." for corpus in corpora]
    target = writing.write_dataset(root, name, splits, "\n".join(["Sentence pairs, written by rnli_jax.", *sources]))
    console.note(f"wrote {sum(map(len, splits.values())):,} pairs to {target}. Read them as:")
    escaped = str(root).replace("%", "%25").replace("+", "%2B").replace(",", "%2C").replace("=", "%3D")
    for split in splits:
        print(f"tfds:{name}:{split}:dir={escaped}")


def _title(part: Part) -> str:
    """The words for a dataset's name: the corpus and split, or the file's stem, member and sheet."""
    if not isinstance(part, FilePart):
        return f"{part[0]} {part.split}"
    options = options_of(part)
    names = (PurePath(part.path).name, options.member or "")
    return " ".join([*(_EXTENSIONS.sub("", name) for name in names), options.sheet or ""])


def _load_splits(part: NamedPart | TfdsPart) -> dict[str, Pairs]:
    """The split that is named or, for a bare name, every split that can be had."""
    if part.split:
        wanted = [part.split]
    elif isinstance(part, NamedPart):
        wanted = [split for split in splits_of(part.corpus) if split != WHOLE]
    else:
        wanted = reading.open_prepared(part).splits
    splits, absent = {}, {}
    for split in wanted:
        try:
            pairs = _load_pairs(part._replace(split=split).spec)
            splits[reading.STORED_WHOLE if split == WHOLE else split] = pairs
        except AbsentData as error:
            absent[split] = error
    if not splits:
        raise absent[wanted[0]]
    for split, reason in absent.items():
        console.warn(f"{part[0]}:{split} is left out. {reason}")
    return splits
