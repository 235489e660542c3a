"""Pairs as a file that `rnli` reads back with the same ids, text, labels and categories."""

import json
from collections.abc import Sequence

from rnli_jax.data import summary
from rnli_jax.data.columns import find_columns
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.label_names import is_nli
from rnli_jax.data.label_reading import are_read_as_own
from rnli_jax.data.options import typed
from rnli_jax.data.pairs import label_counts
from rnli_jax.data.records import ReadRequest, RowError

_FIELDS = ("id", "premise", "hypothesis", "label")


def _categories(dataset: Dataset) -> dict[str, Sequence[str]]:
    """The category columns, renamed where one called `label` or `text1`, say, would be read as that field."""

    def name(column: str) -> str:
        try:
            find_columns([*_FIELDS, column], ReadRequest())
        except RowError:
            return f"category_{column}"
        return f"category_{column}" if column in _FIELDS else column

    return {name(column): values for column, values in dataset.pairs.categories.items()}


def spec_options(dataset: Dataset) -> str:
    """The options that reading the file back needs: for unusual category columns, and labels such as `true`."""
    columns, options = _categories(dataset), ""
    if len(find_columns([*_FIELDS, *columns], ReadRequest()).categories) < len(columns):
        options += f":categories={'/'.join(map(typed, columns))}"
    counts = label_counts(dataset.labels, dataset.label_names)
    if not is_nli(dataset.label_names) and not are_read_as_own(counts):
        options += f":labels={'/'.join(f'{typed(name)}={typed(name)}' for name in dataset.label_names)}"
    return options


def json_lines(dataset: Dataset) -> bytes:
    columns = _categories(dataset)
    rows = (
        row | {column: values[index] for column, values in columns.items()}
        for index, row in enumerate(summary.rows(dataset.pairs))
    )
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows).encode()
