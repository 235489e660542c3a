"""Train, dev and test splits that a file declares in a column."""

import re
import reprlib

import numpy as np

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.options import typed
from rnli_jax.data.pairs import ColumnValues
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_ROLES = {
    **dict.fromkeys(("train", "training", "trn", "tr"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation", "va", "trial", "eval"), "dev"),
    **dict.fromkeys(("test", "testing", "tst", "te", "holdout", "heldout"), "test"),
}


def split_column(candidates: ColumnValues, origin: object, warnings: list[str]) -> list[str]:
    """The values of the split column, or an empty list if there is none.

    A column with another name, such as `type`, counts only if it has both training rows and others.
    """
    for name, values in sorted(candidates.items(), key=lambda each: "split" not in each[0]):
        distinct = list(dict.fromkeys(values))
        roles = set(map(_role, distinct)) - {""}
        if roles and ("split" in name or {"train"} < roles):
            return [value or "(empty)" for value in values]
        if "split" in name and distinct[1:]:
            warnings.append(
                f"{origin} has the splits {reprlib.repr(distinct)}, which are not train, dev and test, so all its rows "
                f"are used. To choose some, add :where={typed(name)}=VALUE."
            )
    return []


def own_parts(dataset: Dataset) -> dict[str, Dataset]:
    """A training file's pairs by role. Rows without a split, as in a joined set, are `train`."""
    if not (roles := _roles(dataset)):
        return {"train": dataset}
    marked = np.array([role or "train" for role in roles])
    if "train" not in marked:
        raise UserError(f"No row of {dataset.name} is in the split train. Choose rows, as in :where=split=dev.")
    return {
        role: dataset.take(np.flatnonzero(marked == role), f"{dataset.name}#{role}") for role in set(marked.tolist())
    }


def own_part(dataset: Dataset, role: str) -> Dataset:
    """The rows that a file marks for a role, or all of them if it marks none."""
    if role not in (roles := _roles(dataset)):
        return dataset
    rows = np.flatnonzero(np.isin(roles, [role, ""]))
    console.note(f"{dataset.name}: using the {len(rows):,} pairs of its own {role} split")
    return dataset.take(rows, f"{dataset.name}#{role}")


def _role(value: str) -> str:
    """The role that a value such as `TRAIN`, `dev_matched` or `testSet` names, or the empty string."""
    words = (word.removesuffix("set") for word in re.findall("[a-z]+", value.lower()))
    return next((_ROLES[word] for word in words if word in _ROLES), "")


def _roles(dataset: Dataset) -> list[str]:
    """Each pair's role, or an empty list if all have the same."""
    values = dataset.pairs.tags.get("split", ())
    roles = {value: _role(value) for value in dict.fromkeys(values)}
    if odd := [value for value, role in roles.items() if value and not role]:
        raise UserError(
            f"{dataset.name} has the split {odd[0]!r}, which is none of train, dev and test. "
            "Choose the rows for each use after the file's name, as in :where=split=train, with its column's name."
        )
    return [roles[value] for value in values] if len(set(roles.values())) > 1 else []
