"""The challenge and transfer sets that are on this machine. None is ever downloaded here."""

import dataclasses
from collections.abc import Sequence

from rnli_jax.data.corpora import CORPUS_OF, TEST_SPLITS
from rnli_jax.data.label_names import class_indices, is_nli
from rnli_jax.data.named import find_split
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.relatives import is_among
from rnli_jax.data.sources import load_dataset
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

# The category column that names the published hard subset that a pair is in.
HARD = "hard subset"
# A set with less of a hard subset than this only happens to share some pairs with it.
_FEWEST_PAIRS, _LEAST_SHARE = 50, 0.1


def _test_sets(classes: Sequence[str]) -> list[str]:
    """Of the corpora that a model with these classes can be scored on."""

    def fits(labels: Sequence[str]) -> bool:
        return is_nli(classes) if is_nli(labels) else -1 not in class_indices(labels, classes)

    return [spec for spec in TEST_SPLITS if fits(CORPUS_OF[spec].labels)]


def _is_at_hand(spec: str) -> bool:
    return find_split(*spec.split(":")) is not None


def sets_at_hand(classes: Sequence[str]) -> list[str]:
    """Their SPECs, with a note of those that are absent."""
    if not (wanted := _test_sets(classes)):
        raise UserError(f"No named corpus has the labels {'/'.join(classes)}. Name your own set with --data.")
    if not (found := list(filter(_is_at_hand, wanted))):
        raise UserError(
            "No test set is on this machine, and none is downloaded unasked. Name some, as in --data "
            f"{wanted[0]}, or set RNLI_DATA_DIR to where they are. `rnli data` lists the corpora."
        )
    if absent := [spec for spec in wanted if spec not in found]:
        console.note(f"Not on this machine, so not scored: {', '.join(absent)}. To download one, name it with --data.")
    return found


def with_hard_subset(pairs: Pairs) -> Pairs:
    """With a `HARD` category, if the pairs hold some of a hard subset that is on this machine."""
    for spec in (spec for spec in _test_sets(pairs.label_names) if CORPUS_OF[spec].part_of):
        try:
            if not _is_at_hand(spec):
                continue
            with console.muted():
                is_hard = is_among(pairs, load_dataset(spec).pairs)
        except UserError as error:
            console.warn(f"The pairs of {spec} are not scored apart. {error}")
            continue
        if is_hard.sum() >= max(_FEWEST_PAIRS, _LEAST_SHARE * len(pairs)):
            column = [spec if each else "" for each in is_hard]
            return dataclasses.replace(pairs, categories={**pairs.categories, HARD: column})
    return pairs
