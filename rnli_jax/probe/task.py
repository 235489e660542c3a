"""The data that a probe is fitted and scored on, and the probing of one encoder."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rnli_jax.audit import verdict
from rnli_jax.audit.classifier import Predictions
from rnli_jax.data import format1, splits
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.inputs import load_inputs, load_labelled
from rnli_jax.data.labels import check_labels, label_space, to_classes
from rnli_jax.data.own_splits import own_part, own_parts
from rnli_jax.data.sources import sibling_split
from rnli_jax.data.spec import training_spec
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.experiment.subsets import with_samples
from rnli_jax.models.base import PairModel
from rnli_jax.probe import classifiers, encoders
from rnli_jax.runs import seen
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import AUTO

# No run is likely to have cut its own dev set with this one.
_STOPPING_SEED = -1


class ProbeResult(NamedTuple):
    """The probes' predictions on one encoder. `best` are those of the probe with the lower held-out loss."""

    predictions: dict[str, Predictions]
    best: Predictions


@dataclasses.dataclass(frozen=True, eq=False)
class ProbeTask:
    """The pairs to fit on, which are some `rows` of a training set, and the pairs to score."""

    train: Encoded
    rows: NDArray[np.intp]
    held_out: NDArray[np.bool_]
    scored: Encoded
    groups: Groups

    @classmethod
    def of(cls, run: StoredRun, member: int, train_spec: str | None, data_spec: str | None, pairs: int) -> "ProbeTask":
        train, scored = _sets(run, member, train_spec, data_spec)
        for classes in (run.record.provenance(member).classes, label_space(train)):
            check_labels(classes, scored)
        train = splits.without_pairs_of(train, [scored]) if not splits.is_synthetic(train.name) else train
        if not len(train) or train.fingerprint == scored.fingerprint:
            raise UserError(f"{scored.name} is what the classifiers are fitted on. Score them on other --data.")
        rows = splits.sample_rows(len(train), pairs, seed=0)
        held_out = splits.held_out_rows(train.take(rows), {"dev": splits.HELD_OUT_SHARE}, _STOPPING_SEED)["dev"]
        return cls(run.encode(train, member), rows, held_out, run.encode(scored, member), Groups.of(scored.pairs))

    def scored_vectors(self, model: PairModel, params: Any) -> NDArray[np.float32]:
        return encoders.hypothesis_vectors(model, params, self.scored.table, self.scored.hypotheses)

    def probe(self, model: PairModel, params: Any, scored_vectors: NDArray[np.float32]) -> ProbeResult:
        vectors = encoders.hypothesis_vectors(model, params, self.train.table, self.train.hypotheses.take(self.rows))
        classes = label_space(self.train)
        labels = to_classes(self.train, classes)[self.rows]
        fitted = classifiers.fit_and_predict(vectors, labels, self.held_out, len(classes), scored_vectors)
        shares = np.bincount(labels, minlength=len(classes)) / len(labels)
        predictions = {
            kind: Predictions.of(special.softmax(each.logits, axis=1).T, shares, classes, self.scored)
            for kind, each in fitted.items()
        }
        return ProbeResult(predictions, predictions[min(fitted, key=lambda kind: fitted[kind].held_out_loss)])

    def figures(self, outcome: ProbeResult) -> dict[str, Any]:
        """A probe's scores, with the verdict that an audit would give them."""
        best = outcome.best
        scores = verdict.scores(best, self.groups)
        trained = np.bincount(to_classes(self.train, best.classes)[self.rows], minlength=len(best.classes))
        found, *reasons = verdict.conclude(scores, trained[np.unique(best.gold)])
        return {
            "accuracy": scores.accuracy.score,
            "interval": list(scores.accuracy.interval),
            "balanced_accuracy": scores.balanced_accuracy.score,
            **{kind: 100 * float(np.mean(~each.wrong)) for kind, each in outcome.predictions.items()},
            "verdict": found,
            "reasons": reasons,
        }


def _sets(run: StoredRun, member: int, train_spec: str | None, data_spec: str | None) -> tuple[Dataset, Dataset]:
    """The sets to fit and score on: those that are named, or else the member's training and dev sets."""
    train = None if train_spec is None else own_parts(load_labelled(training_spec(train_spec)))["train"]
    scored = None if data_spec is None else own_part(load_labelled(data_spec), "test")
    if train and scored:
        return train, scored
    advice = "Name the pairs to fit on with --train, and to score with --data."
    try:
        own = _own_sets(run, member)
    except UserError as error:
        raise UserError(f"The data of {run.folder} cannot be read again: {error} {advice}") from error
    for key, dataset in own.items():
        if dataset.fingerprint != run.record.provenance(member).sets[key][0]["fingerprint"]:
            raise UserError(f"{dataset.name} has changed since {run.folder} was trained. {advice}")
    return train or own["data.train"], scored or own["data.dev"]


def _own_sets(run: StoredRun, member: int) -> dict[str, Dataset]:
    """Rebuilds a member's training and dev sets. Other sets are read only if they took pairs from those."""
    record, settings = run.record, run.record.members[member]
    spec = training_spec(settings["data.train"]) if record.revision else settings["data.train"]
    shaping = (AUTO, *(sibling_split(spec, "dev") or "").split("+"))
    alone = {
        **settings,
        "data.select": (),
        "data.test": tuple(each for each in settings["data.test"] if each in shaping),
    }
    if not record.revision:
        inputs = format1.load_inputs(alone, load_labelled)
    else:
        sets, earlier = record.provenance(member).sets, seen.find(run.folder, record.provenance(member), "earlier")
        inputs = with_samples(load_inputs(alone, load_labelled, earlier or splits.NOTHING), settings)
        if (len(inputs.train), len(inputs.dev)) != (sets["data.train"][0]["n"], sets["data.dev"][0]["n"]):
            inputs = with_samples(load_inputs(settings, load_labelled, earlier or splits.NOTHING), settings)
    return {"data.train": inputs.train, "data.dev": inputs.dev}
