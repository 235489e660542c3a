"""The splits that a file gives its rows in a column of its own."""

import re
import reprlib

import numpy as np

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.options import typed
from rnli_jax.data.pairs import Columns
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_ROLES = {
    **dict.fromkeys(("train", "training", "trn", "tr"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation", "va", "trial", "eval"), "dev"),
    **dict.fromkeys(("test", "testing", "tst", "te", "holdout", "heldout"), "test"),
}


def split_column(candidates: Columns, origin: object, warnings: list[str]) -> list[str]:
    """The values of the column that says what each row is for, if any does.

    One that is not called a split, such as `type`, counts only if it has rows for training and rows for scoring.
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
    """A set that is trained on, by role. Rows that have no split, as in a joined set, are `train`."""
    if not (roles := _roles(dataset)):
        return {"train": dataset}
    marked = np.array([role or "train" for role in roles])
    if "train" not in marked:
        raise UserError(f"No row of {dataset.name} is in the split train. Choose rows, as in :where=split=dev.")
    return {
        role: dataset.take(np.flatnonzero(marked == role), f"{dataset.name}#{role}") for role in set(marked.tolist())
    }


def own_part(dataset: Dataset, role: str) -> Dataset:
    """A set that is named for a role: its rows for that role or, if it marks none so, all of them."""
    if role not in (roles := _roles(dataset)):
        return dataset
    rows = np.flatnonzero(np.isin(roles, [role, ""]))
    console.note(f"{dataset.name}: using the {len(rows):,} pairs of its own {role} split")
    return dataset.take(rows, f"{dataset.name}#{role}")


def _role(value: str) -> str:
    """Of a value such as `TRAIN`, `dev_matched` or `testSet`. Empty if it names none."""
    words = (word.removesuffix("set") for word in re.findall("[a-z]+", value.lower()))
    return next((_ROLES[word] for word in words if word in _ROLES), "")


def _roles(dataset: Dataset) -> list[str]:
    """Of each pair. Empty unless its splits tell pairs apart."""
    values = dataset.pairs.tags.get("split", ())
    roles = {value: _role(value) for value in dict.fromkeys(values)}
    if odd := [value for value, role in roles.items() if value and not role]:
        raise UserError(
            f"{dataset.name} has the split {odd[0]!r}, which is none of train, dev and test. "
            "Choose the rows for each use after the file's name, as in :where=split=train, with its column's name."
        )
    return [roles[value] for value in values] if len(set(roles.values())) > 1 else []
