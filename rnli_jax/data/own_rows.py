"""A data set's rows with all their columns, as its source has them, for a copy that adds some."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rnli_jax import storage
from rnli_jax.data import named, readers, summary
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.records import REPEATED_HEADER, ReadRequest, collect, matching
from rnli_jax.data.sources import files_of, load_dataset, short_rows, show_warnings
from rnli_jax.data.spec import FilePart, NamedPart, Part, options_of, parse_spec
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa


@dataclasses.dataclass(frozen=True, eq=False)
class OwnRows:
    """Every row that a SPEC selects, in order.

    Attributes:
        dataset: Their pairs, without labels.
        schema: The types of the columns, if they come from one Parquet file.
    """

    rows: Sequence[Mapping[str, Any]]
    dataset: Dataset
    schema: "pa.Schema | None" = None


def read_own_rows(spec: str) -> OwnRows:
    parts = [_of_file(part) if isinstance(part, FilePart) else _of_corpus(part) for part in parse_spec(spec)]
    if len(parts) == 1:
        return parts[0]
    return OwnRows([row for part in parts for row in part.rows], Dataset.join([part.dataset for part in parts], spec))


def source_locations(spec: str) -> Iterator[storage.Location]:
    """The files that a SPEC reads, as far as they can be told without reading or downloading them."""
    for part in parse_spec(spec):
        if isinstance(part, FilePart):
            yield storage.locate(part.path)
        elif isinstance(part, NamedPart) and part.corpus in CORPORA and (found := named.find_split(*part[:2])):
            yield storage.locate(found)


def _of_file(part: FilePart) -> OwnRows:
    request = ReadRequest(options_of(part), for_prediction=True, keeps_fields=True)
    file = files_of(part)[0]
    every = list(readers.read_records(file, request))
    dataset = Dataset.from_pairs(dataclasses.replace(collect(every, file, request), name=part.spec))
    chosen = matching(every, file, request.options, collections.Counter())
    rows = [
        each.fields or {"premise": each.premise, "hypothesis": each.hypothesis}  # a `*_source_file` has no columns
        for each in chosen
        if each.label != REPEATED_HEADER
    ]
    if request.options.max_words:
        kept = short_rows(dataset, request.options.max_words)
        rows, dataset = [rows[row] for row in kept], dataset.take(kept)
    show_warnings(dataset, request)
    return OwnRows(rows, dataset, readers.read_schema(file))


def _of_corpus(part: Part) -> OwnRows:
    """With the same columns whatever the corpus's own layout: any id, the sentences, the label and any categories."""
    dataset = load_dataset(part.spec, for_prediction=True)
    gold: dict[tuple[str, ...], collections.deque[str | None]] = collections.defaultdict(collections.deque)
    with console.muted(), contextlib.suppress(UserError):  # its labels may be withheld
        labelled = load_dataset(part.spec).pairs
        for key, label in zip(_keys(labelled), labelled.written_labels, strict=True):
            gold[key].append(label)
    rows = []
    for index, (row, key) in enumerate(zip(summary.rows(dataset.pairs), _keys(dataset.pairs), strict=True)):
        categories = {name: values[index] for name, values in dataset.pairs.categories.items() if name not in row}
        rows.append({**row, "label": gold[key].popleft() if gold[key] else None, **categories})
    return OwnRows(rows, dataset)


def _keys(pairs: Pairs) -> Iterator[tuple[str, ...]]:
    return zip(pairs.ids or [""] * len(pairs), pairs.premises, pairs.hypotheses, strict=True)
