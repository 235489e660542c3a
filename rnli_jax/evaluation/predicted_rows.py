"""A data set's own rows with a model's answers added, in the columns that `--predictions` reads."""

import itertools
from collections.abc import Sequence
from typing import Any

from rnli_jax.data.columns import column_key
from rnli_jax.data.options import typed
from rnli_jax.data.output_columns import is_prediction_column
from rnli_jax.data.own_rows import OwnRows
from rnli_jax.data.spec import FilePart, options_of, parse_spec
from rnli_jax.data.writers.values import column_names
from rnli_jax.evaluation.predictor import Prediction


def with_predictions(
    own: OwnRows, predictions: Sequence[Prediction], labels: Sequence[str]
) -> tuple[list[dict[str, Any]], str]:
    """The rows, and the name of their column of predicted labels."""
    names = _free_names(["prediction", *(f"p_{label}" for label in labels)], column_names(own.rows))
    answers = ([each["label"], *each["probabilities"].values()] for each in predictions)
    rows = [{**row, **dict(zip(names, cells, strict=True))} for row, cells in zip(own.rows, answers, strict=True)]
    return rows, names[0]


def _free_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The names, all with one number added if any is taken, in any case or spacing.

    Example:
        >>> _free_names(["prediction", "p_yes"], ["id", "Prediction"])
        ['prediction_2', 'p_yes_2']
    """
    keys, suffixes = set(map(column_key, taken)), itertools.chain([""], map("_{}".format, itertools.count(2)))
    suffix = next(suffix for suffix in suffixes if keys.isdisjoint(column_key(name + suffix) for name in wanted))
    return [name + suffix for name in wanted]


def reading_options(own: OwnRows, column: str, spec: str) -> str:
    """What must follow the file's name in `--predictions`, for the columns that it would not find alone."""
    first, names = parse_spec(spec)[0], column_names(own.rows)
    given = vars(options_of(first)) if isinstance(first, FilePart) else {}
    options = {role: given[role] for role in ("premise", "hypothesis", "id") if given.get(role) in names}
    options |= {"label": column} if any(map(is_prediction_column, names)) else {}
    return "".join(f":{role}={typed(name)}" for role, name in options.items())
