"""Figure 2 of Belinkov et al. 2019: does a hypothesis-only model find the same bias in a target as in the source?"""

from collections.abc import Mapping, Sequence

import numpy as np

from rnli_jax.data.labels import class_map
from rnli_jax.data.spec import splits_of
from rnli_jax.evaluation.statistics import Difference
from rnli_jax.evaluation.systems import Answers, System
from rnli_jax.reporting import cells, published
from rnli_jax.reporting.document import BarChart, Cell, Header, Point, Section, Series, Table, grouped
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.selection import corpus_of, in_domain_set, select_among, sets_to_test
from rnli_jax.reporting.studies.findings import Findings, StudyError, register, verdicts
from rnli_jax.reporting.systems import Result, differences
from rnli_jax.reporting.titles import titles
from rnli_jax.util.wording import counted

_PUBLISHED_NOTE = (
    f"Published: {published.SOURCE}, Figure 2 (a plot, with no exact values). With full training sets and larger "
    "models, the model trained on SNLI was below the majority class on every target but MultiNLI, and one trained on "
    "the target did not beat that class on DPR, ADD-ONE-RTE, SICK or MPE."
)
_MAJORITY_NOTE = "The models are tested against always predicting the majority class of the target's training set."

# One model's system on each target that it was scored on.
Systems = Mapping[ScoredSet, Result]


@register("bias_similarity", keeps_targets=True)
def study(run: FinishedRun) -> Findings:
    source = run.record.config["data.train"]
    from_source = [member for member in run.members if run.value(member, "data.train") == source]
    others = [member for member in run.members if run.value(member, "data.train") != source]
    if not (targets := sets_to_test(run)):
        raise StudyError("no finished member has a test set")
    in_domain = in_domain_set(run, from_source)

    def trained_on(test: ScoredSet) -> Members:
        own = [member for member in run.scored_on(test, others) if _is_trained_for(run, member, test)]
        return own or (run.scored_on(test, from_source) if test == in_domain else [])

    own = {test: trained_on(test) for test in targets}
    majority = {test: _majority(run, members[0], test) for test, members in own.items() if members}
    on_source = f"Trained on {run.titles.get(source) or titles([source])[source]}"
    transferred: dict[ScoredSet, Members] = {test: run.scored_on(test, from_source) for test in targets}
    models = {
        title: {test: Result.of(run, select_among(run, title, each[test], test)) for test in targets if each[test]}
        for title, each in ((on_source, transferred), ("Trained on the target", own))
    }

    summary, first, rows = [], [], {test: _first_cells(run, majority, test) for test in targets}
    for title, systems in models.items():
        found = differences({test: (systems[test], majority[test]) for test in systems if test in majority})
        summary += verdicts(f"{title}, against the majority class", found)
        first += [_outcome(title, found)] if found else []
        for test, row in rows.items():
            row += cells.compared(systems.get(test), found.get(test))
    rates = grouped(["Majority class of"], "Test set", "Training set")
    header: Header = ["Target", *rates, *grouped(models, "Accuracy", "vs. majority")]
    notes = [_MAJORITY_NOTE, cells.testing_note("the number of targets")]
    title = "Hypothesis-only accuracy on each target"
    table = Table("bias-similarity", title, header, list(rows.values()), notes, printed=True)
    chart = _chart(title, targets, {"Majority class of the target's training set": majority, **models})
    selections = [one for test in targets for each in models.values() if test in each and (one := each[test].selection)]
    section = Section("By target", [chart, table, _PUBLISHED_NOTE])
    return Findings("Similarity of biases", summary, [section], selections, first, selections)


def _outcome(title: str, found: Mapping[ScoredSet, Difference]) -> str:
    above = [each for each in found.values() if each.points > 0]
    noise = f"by more than seed noise on {sum(each.significant for each in above)}"
    noise = noise if any(each.testable for each in found.values()) else "with too few seeds to tell that from noise"
    return f"{title}, the model beats the majority class on {len(above)} of {counted(len(found), 'target')}, {noise}."


def _is_trained_for(run: FinishedRun, member: int, test: ScoredSet) -> bool:
    """Whether the member is tested on the set, and the sweep paired the two or they are of one corpus."""
    corpus = corpus_of(test.name)
    same_corpus = corpus is not None and corpus == corpus_of(run.training_set(member)["name"])
    return "test" in run.rows(member)[test]["roles"] and ("data.test" in run.record.sweep[member] or same_corpus)


def _majority(run: FinishedRun, member: int, test: ScoredSet) -> Result:
    """Always predicts the majority class of the member's training set. Its title is that class."""
    space, counts = run.space(member, test), run.training_set(member)["labels"]
    classes = class_map(counts, space)
    commonest = int(np.bincount(classes, list(counts.values())).argmax())
    logits = np.eye(len(space), dtype=np.float32)[None, [commonest] * test.n]
    answers = Answers(System(space[commonest]), run.benchmark(test), logits, space)
    return Result.from_answers(space[commonest], test, answers, fixed=True)


def _first_cells(run: FinishedRun, majority: Systems, test: ScoredSet) -> list[Cell]:
    """The target's name, and the accuracy of its test set's and its training set's majority class."""
    if system := majority.get(test):
        cell = cells.estimate(system.score.mean(), system.score.interval)
        cell = cell.annotated(system.title, {"class": system.title})
    else:
        reason = _why_not(run, test)
        cell = cells.blank("not measured").annotated(reason, {"reason": reason}, brief=True)
    return [cells.set_name(test), cells.majority(run.score(run.scored_on(test), test)), cell]


def _why_not(run: FinishedRun, test: ScoredSet) -> str:
    """Why no member was trained on a target."""
    corpus = corpus_of(test.name)
    awaited = (run.record.provenance(member).sets["data.test"] for member in run.missing)
    if any(each["fingerprint"] == test.fingerprint for sets in awaited for each in sets):
        return "not finished"
    if corpus and run.is_absent(f"{corpus}:train"):
        return "training set not available"
    return "no training set" if corpus and "train" not in splits_of(corpus) else "not in the sweep"


def _chart(title: str, targets: Sequence[ScoredSet], models: Mapping[str, Systems]) -> BarChart:
    def points(systems: Systems) -> list[Point]:
        return [Point(targets.index(test), each.score.mean(), each.score.interval) for test, each in systems.items()]

    series = [Series(label, points(systems)) for label, systems in models.items() if systems]
    label = "accuracy (%) and 95% interval; no bar where not measured"
    return BarChart("bias-similarity-bars", title, [test.label for test in targets], label, series)
