"""`method.bias=FILE`: some other model's class scores for the training pairs, joined as `--predictions` are."""

import numpy as np
from scipy import special

from rnli_jax.config.components import register
from rnli_jax.config.keys import KEYS
from rnli_jax.data.joining import join, joins_on_id, listings_of
from rnli_jax.data.label_names import is_nli
from rnli_jax.data.labels import THREE_WAY, TWO_WAY, class_map
from rnli_jax.data.outputs import Outputs, read_outputs
from rnli_jax.data.pairs import quoted_labels
from rnli_jax.data.spec import file_parts
from rnli_jax.methods.bias import FixedBiasModel, Logits, TrainingSet, spread
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_ROUNDING = 0.005  # of a probability that is written with two decimals
_LEAST_PROBABILITY = 1e-12  # for one that was rounded to zero, which would make a loss infinite


@register("file")
class FileBias(FixedBiasModel):
    title = "Scores from a file"
    keys = {"method.bias": KEYS["method.bias"]}
    reads_file = True

    def fit(self, train: TrainingSet) -> Logits:
        part, *others = file_parts(self.config.bias)
        if others:
            raise UserError(f"method.bias takes one file, not {self.config.bias}. To try each, use --sweep.")
        outputs, pairs = read_outputs(part, train.classes, needs_scores=True), train.dataset.pairs
        rows = join(outputs, pairs, listings_of(train.spec, "train"))
        logits = _in_classes(outputs, _log_probabilities(outputs), tuple(train.classes))
        console.note(f"{part.path}: joined to {pairs.name} by {'id' if joins_on_id(outputs, pairs) else 'order'}")
        return logits[rows]


def _log_probabilities(outputs: Outputs) -> Logits:
    """Scores that all lie from 0 to 1 are probabilities, and any others are logits."""
    scores = outputs.scores

    def refuse(is_wrong: np.ndarray, fault: str) -> None:
        if is_wrong.any():
            raise outputs.file.error(outputs.rows[int(is_wrong.argmax())].place, fault)

    if not outputs.rows[0].categories:
        raise UserError(f"{outputs.file} gives each pair a label, but method.bias needs a score for each class.")
    refuse(~np.isfinite(scores.max(axis=1)), "its scores are not finite.")
    if scores.min() >= 0 and scores.max() <= 1:
        is_off = np.abs(scores.sum(axis=1) - 1) > _ROUNDING * scores.shape[1] + 1e-9
        refuse(is_off, "its scores look like probabilities, but do not add up to 1.")
        scores = np.log(np.maximum(scores, _LEAST_PROBABILITY))
    elif scores.min() >= 0 and np.allclose(scores.sum(axis=1), 100, atol=scores.shape[1] / 2):
        raise UserError(f"The scores of {outputs.file} look like percentages. Give probabilities or logits.")
    return np.maximum(special.log_softmax(scores, axis=1), np.log(_LEAST_PROBABILITY))


def _in_classes(outputs: Outputs, logits: Logits, classes: tuple[str, ...]) -> Logits:
    theirs = outputs.classes
    if is_nli(classes) and set(theirs) == set(TWO_WAY):
        return spread(logits[:, list(map(theirs.index, TWO_WAY))], TWO_WAY, classes)
    if set(theirs) != set(THREE_WAY if is_nli(classes) else classes):
        raise UserError(
            f"{outputs.file} has scores for {quoted_labels(theirs)}, but the training set's labels are "
            f"{quoted_labels(classes)}. Rename its columns, or add :labels=OLD=NEW."
        )
    return np.log(np.exp(logits) @ np.eye(len(classes))[class_map(theirs, classes)])
