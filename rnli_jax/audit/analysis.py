"""All that an audit finds, and its form as JSON."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnli_jax.audit import effects, words
from rnli_jax.audit.classifier import Classifier
from rnli_jax.audit.cues import Cue, find_cues
from rnli_jax.audit.effects import Effect
from rnli_jax.audit.repeats import Pool, Repeats
from rnli_jax.audit.sets import Sets, class_counts
from rnli_jax.audit.verdict import Judgement, judge
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.labels import label_space, scoring_space, to_classes
from rnli_jax.data.splits import without_pairs_of
from rnli_jax.evaluation.groups import Groups
from rnli_jax.util import console
from rnli_jax.util.wording import counted, listed

_SIDES: dict[str, words.Side] = {"hypothesis_only": "hypotheses", "premise_only": "premises"}


@dataclasses.dataclass(frozen=True, eq=False)
class Audit:
    """Cues and effects are those of the whole of `--train`.

    Attributes:
        majority_label: The test set's commonest label.
        training_majority: The test accuracy of always giving the training set's commonest label.
        hard: For the test set and any dev set, the pairs of its hard subset.
    """

    sets: Sets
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


def run_audit(sets: Sets) -> Audit:
    train, test = sets.by_role["train"], sets.by_role["test"]
    pool = Pool({role: each.pairs for role, each in sets.by_role.items()})
    space = scoring_space(label_space(train), test)
    trained, tested = (np.bincount(to_classes(each, space), minlength=len(space)) for each in (train, test))
    judgements, hard = {}, {}
    fitted = without_pairs_of(train, [each for role, each in sets.by_role.items() if role != "train"])
    fitted = fitted if len(np.unique(fitted.labels)) > 1 else train  # the verdict then says why it has none
    with console.progress("auditing", len(_SIDES) + 1, "step") as bar:
        for name, side in _SIDES.items():
            classifier = Classifier.fit(fitted, side)
            guesses = classifier.guess(test)
            seen, repeated = pool.seen_in_training("test"), pool.seen_in_training("test", side)
            judgements[name] = judge(guesses, pool.test_groups(), seen, repeated, trained, classifier.penalty)
            if side == "hypotheses":
                if "dev" in sets.by_role:
                    hard["dev"] = classifier.guess(sets.by_role["dev"]).wrong & ~pool.seen_in_training("dev")
                hard["test"] = guesses.wrong & ~seen
            bar.update()
        cues, found_effects, english = _describe(sets.whole, pool.groups("train") if train is sets.whole else None)

    repeats = pool.repeats()
    notices = [*_label_notices(train, test, space, trained, tested), *_leak_notices(repeats)]
    if templates := len(pool.templates()):
        notices.append(
            f"The training set has {counted(templates, 'hypothesis template')}, asked of many premises. The words and "
            "means treat each as one observation, so they may miss what the classifiers find."
        )
    if "dev" not in sets.by_role:
        notices.append(f"{sets.label} has too few premises to hold out a dev set. Give one with --dev.")
    if not english:
        notices.append("The text may not be English. Only English negations are counted; the rest needs no language.")
    training_majority = 100 * float(tested[trained.argmax()]) / len(test)
    return Audit(
        sets, space[tested.argmax()], training_majority, judgements, cues, found_effects, repeats, hard, notices
    )


def _describe(dataset: Dataset, groups: Groups | None) -> tuple[list[Cue], list[Effect], bool]:
    """Its cues, its effects, and whether it looks English."""
    groups = groups or Groups.of(dataset.pairs)
    classes, featurizer = label_space(dataset), words.Featurizer.of(dataset)
    gold = to_classes(dataset, classes)
    premises, hypotheses = (featurizer.encode(dataset.words, side) for side in (dataset.premises, dataset.hypotheses))
    held = words.presence(hypotheses, len(featurizer))
    return (
        find_cues(held, list(featurizer.numbers), gold, classes, groups),
        effects.find_effects(effects.measure_pairs(premises, hypotheses, featurizer), gold, classes, groups),
        effects.looks_english(held + words.presence(premises, len(featurizer)), featurizer),
    )


def _label_notices(
    train: Dataset, test: Dataset, space: Sequence[str], trained: NDArray[np.integer], tested: NDArray[np.integer]
) -> Iterator[str]:
    if any(class_counts(each).keys() - set(space) for each in (train, test)):
        yield "One of the sets is two-way, so neutral and contradiction are scored together as not_entailment."
    if unlearned := list(itertools.compress(space, (tested > 0) & (trained == 0))):
        yield f"The training set lacks {listed(unlearned)}, so the classifiers get all such test pairs wrong."


def _leak_notices(repeats: Sequence[Repeats]) -> Iterator[str]:
    for each in repeats:
        if each.set != each.source and each.pairs:
            left_out = " The classifiers and its hard subset leave such pairs out." * (each.source == "train")
            shared = f"{each.pairs:,} of its {each.n:,} pairs"
            yield f"The {each.set} set shares {shared} with the {each.source} set.{left_out}"
