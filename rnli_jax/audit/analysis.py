"""Runs an audit, and holds its results."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnli_jax.audit.artifacts import Cue, Effect, find_artifacts
from rnli_jax.audit.classifier import OverlapClassifier, SentenceClassifier
from rnli_jax.audit.remedies import Remedy, obstacle, remedy
from rnli_jax.audit.repeats import RepeatFinder, Repeats
from rnli_jax.audit.sets import AuditSets, class_counts
from rnli_jax.audit.shortcuts import SHORTCUTS, Overall, weigh
from rnli_jax.audit.verdict import FOUND, Judgement, judge
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.labels import label_space, scoring_space, to_classes
from rnli_jax.data.splits import without_pairs_of
from rnli_jax.evaluation.groups import Groups
from rnli_jax.util import console
from rnli_jax.util.wording import counted, listed

# How to fit each classifier, and the part of a pair that it sees.
_CLASSIFIERS: dict[str, tuple[Callable[[Dataset], SentenceClassifier | OverlapClassifier], str]] = {
    "hypothesis_only": (functools.partial(SentenceClassifier.fit, side="hypotheses"), "hypotheses"),
    "premise_only": (functools.partial(SentenceClassifier.fit, side="premises"), "premises"),
    "overlap": (OverlapClassifier.fit, "pairs"),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Audit:
    """An audit's results. Cues and effects are computed on the whole of `--train`.

    Attributes:
        majority_label: The test set's commonest label.
        training_majority: The test accuracy of always giving the training set's commonest label.
        hard: For each shortcut, the pairs of the hard subsets of the test set and any dev set.
        remedies: For each shortcut that was found, unless training would refuse these sets.
    """

    sets: AuditSets
    majority_label: str
    training_majority: float
    classifiers: Mapping[str, Judgement]
    overall: Overall
    cues: Sequence[Cue]
    effects: Sequence[Effect]
    repeats: Sequence[Repeats]
    hard: Mapping[str, Mapping[str, NDArray[np.bool_]]]
    remedies: Mapping[str, Remedy]
    notices: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        hypothesis_only = self.classifiers["hypothesis_only"]
        return {
            "overall": self.overall.to_json(),
            "commands": {name: each.commands() for name, each in self.remedies.items()},
            "biased": hypothesis_only.verdict in FOUND,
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
            **{
                SHORTCUTS[name].hard: {role: int(rows.sum()) for role, rows in subsets.items()}
                for name, subsets in self.hard.items()
            },
            "notices": list(self.notices),
        }


def run_audit(sets: AuditSets) -> Audit:
    train, test = sets.by_role["train"], sets.by_role["test"]
    pool = RepeatFinder({role: each.pairs for role, each in sets.by_role.items()})
    space = scoring_space(label_space(train), test)
    trained, tested = (np.bincount(to_classes(each, space), minlength=len(space)) for each in (train, test))
    seen = {role: pool.seen_in_training(role) for role in sets.by_role if role != "train"}
    if "dev" in seen:  # its hard subsets pick a model for the test set
        dev = sets.by_role["dev"]
        seen["dev"] |= ~np.isin(dev.pairs.hashes, without_pairs_of(dev, [test]).pairs.hashes)
    judgements, predictions, hard, test_groups = {}, {}, {}, pool.test_groups()
    fitted = without_pairs_of(train, [each for role, each in sets.by_role.items() if role != "train"])
    fitted = fitted if len(np.unique(fitted.labels)) > 1 else train  # the verdict then says why it has none
    with console.progress("auditing", len(_CLASSIFIERS) + 1, "step") as bar:
        for name, (fit, part) in _CLASSIFIERS.items():
            classifier = fit(fitted)
            guesses = {role: classifier.predict(sets.by_role[role]) for role in seen}
            predictions[name], repeated = guesses["test"], pool.seen_in_training("test", part)
            judgements[name] = judge(guesses["test"], test_groups, seen["test"], repeated, trained, classifier.penalty)
            if name in SHORTCUTS:
                hard[name] = {role: each.wrong & ~seen[role] for role, each in guesses.items()}
            bar.update()
        groups = pool.groups("train") if train is sets.whole else Groups.of(sets.whole.pairs)
        cues, effects, english = find_artifacts(sets.whole, groups)

    overall, repeats = weigh(judgements, predictions, test_groups, ~seen["test"]), pool.repeats()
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
    if refusal := obstacle(sets) if overall.shortcuts else None:
        notices.append(f"No training command is given. {refusal}")
    remedies = {name: remedy(sets, SHORTCUTS[name].bias) for name in overall.shortcuts if not refusal}
    majorities = space[tested.argmax()], 100 * float(tested[trained.argmax()]) / len(test)
    return Audit(sets, *majorities, judgements, overall, cues, effects, repeats, hard, remedies, notices)


def _leak_notices(repeats: Sequence[Repeats]) -> Iterator[str]:
    for each in repeats:
        if each.set != each.source and each.pairs:
            left_out = " The classifiers and its hard subsets leave such pairs out." * (each.source == "train")
            shared = f"{each.pairs:,} of its {each.n:,} pairs"
            yield f"The {each.set} set shares {shared} with the {each.source} set.{left_out}"
