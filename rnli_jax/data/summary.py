"""What `rnli data` shows of a data set, and of the named corpora."""

import collections
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rnli_jax.data import named
from rnli_jax.data.corpora import CORPORA, CORPUS_OF, SELECTION_SPLITS
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.pairs import Pairs, label_counts
from rnli_jax.data.spec import GENERATED
from rnli_jax.util import tables
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted, printable

_INDENT = "  "
_SHOWN_VALUES = 8
_SHOWN_CHARACTERS = 200


def counts(pairs: Pairs) -> dict[str, Any]:
    """The numbers of pairs, of each label and of dropped rows. Unlabelled pairs count only in `n`."""
    return {"n": len(pairs), "labels": label_counts(pairs.labels, pairs.label_names), "dropped": dict(pairs.dropped)}


def rows(pairs: Pairs) -> Iterator[dict[str, str | None]]:
    for row, label in enumerate(pairs.written_labels):
        pair = {"premise": pairs.premises[row], "hypothesis": pairs.hypotheses[row], "label": label}
        yield {"id": pairs.ids[row], **pair} if pairs.ids and pairs.ids[row] else pair


def dataset_text(dataset: Dataset) -> str:
    pairs = dataset.pairs
    labels = counts(pairs)["labels"]
    if unlabelled := len(pairs) - sum(labels.values()):
        labels["no label"] = unlabelled
    sections = {
        "Labels": _table(
            [[_excerpt(name), f"{n:,}", f"{n / len(pairs):.1%}"] for name, n in labels.items()], left=False
        ),
        "Dropped rows": _table([[reason, f"{n:,}"] for reason, n in pairs.dropped.items()], left=False) or "none",
        "Tokens a sentence": _lengths(dataset),
        "Categories": _table([[column, _commonest(values)] for column, values in pairs.categories.items()]),
        "Its own splits": _commonest(pairs.tags.get("split", ())),
        "Ids": ", ".join(map(_excerpt, pairs.ids[:3])) + ", ..." * (len(pairs) > 3) if pairs.ids else "",
        "Examples": _examples(pairs),
        "Source": _source(dataset.name),
    }
    title = f"{dataset.name}: {counted(len(pairs), 'pair')}, {len(dataset.words):,} distinct tokens"
    shown = (f"{heading}\n{textwrap.indent(text, _INDENT)}" for heading, text in sections.items() if text)
    return "\n\n".join([title, *shown])


def catalogue() -> dict[str, dict[str, Any]]:
    """Each named corpus and the state of its splits. Nothing is read or downloaded."""
    return {
        name: {
            "labels": list(corpus.labels),
            "licence": corpus.licence,
            "citation": corpus.citation,
            "challenges": corpus.challenges,
            "splits": {split: {"official_size": size, **_state(name, split)} for split, size in corpus.splits.items()},
        }
        for name, corpus in CORPORA.items()
    }


def catalogue_text() -> str:
    table, faults = [["corpus", "labels", "licence", "on this machine", "missing"]], []
    for name, corpus in catalogue().items():
        splits = corpus["splits"]
        here = [split for split in splits if splits[split]["state"] == "present"]
        missing = [split for split in splits if split not in here]
        table.append([name, f"{len(corpus['labels'])}-way", corpus["licence"], *map(_split_names, (here, missing))])
        faults += [f"{name}:{split} is unusable. {each['fault']}" for split, each in splits.items() if "fault" in each]
    generated = "; ".join(f"{name} ({', '.join(module.SPLITS)})" for name, module in GENERATED.items())
    closing = f"Generated: {generated}.\nFor one set's counts and examples, run: rnli data NAME:SPLIT"
    return "\n\n".join([tables.table([], table, left=True), *faults, closing])


def _split_names(splits: Sequence[str]) -> str:
    """ANLI's rounds go without saying beside the split that joins them."""
    return " ".join(split for split in splits if split.rpartition("_r")[0] not in splits)


def _state(name: str, split: str) -> dict[str, str]:
    try:
        found = named.find_split(name, split)
    except UserError as error:
        return {"state": "unusable", "fault": str(error)}
    return {"state": "present", "file": found} if found else {"state": "missing"}


def _lengths(dataset: Dataset) -> str:
    table = [["", "least", "median", "mean", "most"]]
    for side, lengths in (("premise", dataset.premises.lengths), ("hypothesis", dataset.hypotheses.lengths)):
        table.append([side, f"{lengths.min()}", f"{np.median(lengths):g}", f"{lengths.mean():.1f}", f"{lengths.max()}"])
    return _table(table, left=False)


def _commonest(cells: Sequence[str]) -> str:
    values = collections.Counter(value for cell in cells for value in cell.split(";") if value)
    shown = ", ".join(f"{_excerpt(value)} {count:,}" for value, count in values.most_common(_SHOWN_VALUES))
    return shown + f", and {len(values) - _SHOWN_VALUES:,} more" * (len(values) > _SHOWN_VALUES)


def _examples(pairs: Pairs) -> str:
    """The first pair of each label, which shows at a glance whether the columns and the label order are right."""
    table, labels = [], pairs.written_labels
    for row in np.unique(pairs.labels, return_index=True)[1].tolist():
        label = _excerpt(labels[row] or "no label")
        table += [[label, f"P: {_excerpt(pairs.premises[row])}"], ["", f"H: {_excerpt(pairs.hypotheses[row])}"]]
    return _table(table)


def _source(name: str) -> str:
    if not (corpus := CORPUS_OF.get(name)):
        return ""
    selection = f"Models are picked for it on {SELECTION_SPLITS[name]}." if name in SELECTION_SPLITS else ""
    challenge = corpus.challenges and f"It is a challenge set for the {corpus.challenges} shortcut."
    return "\n".join(filter(None, [corpus.citation, f"Licence: {corpus.licence}", challenge, selection, corpus.caveat]))


def _excerpt(text: str) -> str:
    return printable(text[:_SHOWN_CHARACTERS]) + "..." * (len(text) > _SHOWN_CHARACTERS)


def _table(rows: Sequence[Sequence[str]], *, left: bool = True) -> str:
    return tables.table([], rows, left=left, indent=len(_INDENT))
