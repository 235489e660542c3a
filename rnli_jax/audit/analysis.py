"""Runs an audit, and holds its results."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnli_jax.audit import words
from rnli_jax.audit.artifacts import Cue, Effect, find_artifacts
from rnli_jax.audit.classifier import SentenceClassifier
from rnli_jax.audit.repeats import RepeatFinder, Repeats
from rnli_jax.audit.sets import AuditSets, class_counts
from rnli_jax.audit.verdict import Judgement, judge
from rnli_jax.data.labels import label_space, scoring_space, to_classes
from rnli_jax.data.splits import without_pairs_of
from rnli_jax.evaluation.groups import Groups
from rnli_jax.util import console
from rnli_jax.util.wording import counted, listed

_SIDES: dict[str, words.Side] = {"hypothesis_only": "hypotheses", "premise_only": "premises"}


@dataclasses.dataclass(frozen=True, eq=False)
class Audit:
    """An audit's results. Cues and effects are computed on the whole of `--train`.

    Attributes:
        majority_label: The test set's commonest label.
        training_majority: The test accuracy of always giving the training set's commonest label.
        hard: For the test set and any dev set, the pairs of its hard subset.
    """

    sets: AuditSets
    majority_label: str
    training_majority: float
    classifiers: Mapping[str, Judgement]
    cues: Sequence[Cue]
    effects: Sequence[Effect]
    repeats: Sequence[Repeats]
    hard: Mapping[str, NDArray[np.bool_]]
    notices: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        hypothesis_only = self.classifiers["hypothesis_only"]
        return {
            "biased": hypothesis_only.verdict in ("biased", "reversed"),
            "verdict": hypothesis_only.verdict,
            **{name: each.all.accuracy.score for name, each in self.classifiers.items()},
            "majority": hypothesis_only.all.accuracy.constant,
            "majority_label": self.majority_label,
            "training_majority": self.training_majority,
            "sets": self.sets.to_json(),
            "classifiers": {name: dataclasses.asdict(each) for name, each in self.classifiers.items()},
            "cues": list(map(dataclasses.asdict, self.cues)),
            "effects": list(map(dataclasses.asdict, self.effects)),
            "repeats": list(map(dataclasses.asdict, self.repeats)),
            "hard": {role: int(rows.sum()) for role, rows in self.hard.items()},
            "notices": list(self.notices),
        }


def run_audit(sets: AuditSets) -> Audit:
    train, test = sets.by_role["train"], sets.by_role["test"]
    pool = RepeatFinder({role: each.pairs for role, each in sets.by_role.items()})
    space = scoring_space(label_space(train), test)
    trained, tested = (np.bincount(to_classes(each, space), minlength=len(space)) for each in (train, test))
    judgements, hard = {}, {}
    fitted = without_pairs_of(train, [each for role, each in sets.by_role.items() if role != "train"])
    fitted = fitted if len(np.unique(fitted.labels)) > 1 else train  # the verdict then says why it has none
    with console.progress("auditing", len(_SIDES) + 1, "step") as bar:
        for name, side in _SIDES.items():
            classifier = SentenceClassifier.fit(fitted, side)
            predictions = classifier.predict(test)
            seen, repeated = pool.seen_in_training("test"), pool.seen_in_training("test", side)
            judgements[name] = judge(predictions, pool.test_groups(), seen, repeated, trained, classifier.penalty)
            if side == "hypotheses":
                if "dev" in sets.by_role:
                    hard["dev"] = classifier.predict(sets.by_role["dev"]).wrong & ~pool.seen_in_training("dev")
                hard["test"] = predictions.wrong & ~seen
            bar.update()
        groups = pool.groups("train") if train is sets.whole else Groups.of(sets.whole.pairs)
        cues, effects, english = find_artifacts(sets.whole, groups)

    repeats = pool.repeats()
    notices = [*_leak_notices(repeats)]
    if lacking := list(itertools.compress(space, (tested > 0) & (trained == 0))):
        notices.append(f"The training set lacks {listed(lacking)}, so the classifiers get all such test pairs wrong.")
    if any(class_counts(each).keys() - set(space) for each in (train, test)):
        notices.append("One of the sets is two-way, so neutral and contradiction both count as not_entailment.")
    if templates := len(pool.templates()):
        notices.append(
            f"The training set has {counted(templates, 'hypothesis template')}, each used with many premises. The "
            "word and length statistics count each once, so they may miss what the classifiers find."
        )
    if "dev" not in sets.by_role:
        notices.append(f"{sets.label} has too few premises to hold out a dev set. Give one with --dev.")
    if not english:
        notices.append("The text may not be English. Only English negations are counted; the rest needs no language.")
    training_majority = 100 * float(tested[trained.argmax()]) / len(test)
    return Audit(sets, space[tested.argmax()], training_majority, judgements, cues, effects, repeats, hard, notices)


def _leak_notices(repeats: Sequence[Repeats]) -> Iterator[str]:
    for each in repeats:
        if each.set != each.source and each.pairs:
            left_out = " The classifiers and its hard subset leave such pairs out." * (each.source == "train")
            shared = f"{each.pairs:,} of its {each.n:,} pairs"
            yield f"The {each.set} set shares {shared} with the {each.source} set.{left_out}"
