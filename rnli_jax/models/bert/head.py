"""What the rows of a checkpoint's classification head stand for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rnli_jax.data.label_names import class_names, label_key, nli_name
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.util.errors import UserError

LABELS_OPTION = ":labels="
_PLACEHOLDER = re.compile(r"(label|class)?[ _-]?\d+", re.IGNORECASE)


def split_labels(spec: str) -> tuple[str, str]:
    """A checkpoint's name or path, and its `:labels=...` if it has one."""
    place, option, names = spec.partition(LABELS_OPTION)
    return place, option + names


def read_classes(config: Mapping[str, Any], option: str, rows: int) -> tuple[str, ...]:
    """The class of each of a head's rows, from the option or else from `id2label`. Empty if neither names them."""
    stated = _stated_classes(config, rows)
    if not option:
        return stated
    names = [name.strip() for name in option.removeprefix(LABELS_OPTION).split("/")]
    if len(names) != rows or not all(names):
        raise UserError(f"Its head has {rows} outputs, so {LABELS_OPTION} needs {rows} names with / between them.")
    given = _canonical(names, LABELS_OPTION)
    if given != stated and set(given) == set(stated):
        raise UserError(
            f"Its config.json has the same labels in another order, {'/'.join(stated)}. Leave out {LABELS_OPTION}, "
            "or correct the id2label in a copy of the checkpoint."
        )
    return given


def _stated_classes(config: Mapping[str, Any], rows: int) -> tuple[str, ...]:
    stated = config.get("id2label")
    if not isinstance(stated, dict) or stated.keys() != set(map(str, range(rows))):
        return ()
    names = [str(stated[str(row)]) for row in range(rows)]
    return () if all(map(_PLACEHOLDER.fullmatch, names)) else _canonical(names, "Its id2label")


def _canonical(names: Sequence[str], origin: str) -> tuple[str, ...]:
    """NLI's labels in the spelling that data sets have them in, and any others as they are."""
    nli = [nli_name(name) or name for name in class_names(names)]
    if len(set(map(label_key, nli))) < len(names):
        raise UserError(f"{origin} gives one label twice: {'/'.join(names)}.")
    return tuple(nli if THREE_WAY[0] in nli and set(nli) <= {*THREE_WAY, *TWO_WAY} else names)


def order_advice(name: str, rows: int) -> str:
    example = {3: "contradiction/entailment/neutral", 2: "entailment/not_entailment"}.get(rows, "FIRST/SECOND/...")
    return f"Look up their order on its model card, and give it in the form {name}{LABELS_OPTION}{example}"
