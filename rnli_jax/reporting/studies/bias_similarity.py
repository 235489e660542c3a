"""Figure 2 of Belinkov et al. 2019: does a hypothesis-only model find the same bias in a target as in the source?"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from rnli_jax.data.labels import class_map
from rnli_jax.data.spec import splits_of
from rnli_jax.reporting import cells, contests, grouping, picking, published
from rnli_jax.reporting.contests import Entrant
from rnli_jax.reporting.document import BarChart, Cell, Column, Point, Section, Series, Table
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.studies.findings import Findings, UnfitError, verdicts
from rnli_jax.reporting.titles import titles

_MAJORITY, _ON_TARGET = "Majority class", "Trained on the target"
_PUBLISHED_NOTE = (
    f"Published: {published.SOURCE}, Figure 2, which we have no exact values for. With full training sets and larger "
    "models, its model trained on SNLI was below the majority class on every target but MultiNLI, and one trained on "
    "the target did not beat that class on DPR, ADD-ONE-RTE, SICK or MPE."
)

# A model's entrant on each target that it has one for.
Bars = Mapping[ScoredSet, Entrant]


def study(run: FinishedRun) -> Findings:
    source = run.record.config["data.train"]
    from_source = [member for member in run.members if run.value(member, "data.train") == source]
    others = [member for member in run.members if run.value(member, "data.train") != source]
    if not (targets := picking.sets_to_test(run)):
        raise UnfitError("no finished member has a test set")
    in_domain = picking.in_domain_set(run, from_source)

    def own_members(test: ScoredSet) -> Members:
        tested = [member for member in run.scored_on(test, others) if "test" in run.rows(member)[test]["roles"]]
        own = [member for member in tested if _is_trained_for(run, member, test)]
        return own or (run.scored_on(test, from_source) if test == in_domain else [])

    on_source = f"Trained on {run.titles.get(source) or titles([source])[source]}"
    own = {test: members for test in targets if (members := own_members(test))}
    majority = {test: _majority(run, members[0], test) for test, members in own.items()}
    models = {
        on_source: _best(run, on_source, {test: run.scored_on(test, from_source) for test in targets}),
        _ON_TARGET: _best(run, _ON_TARGET, own),
    }
    found = {
        title: contests.differences(run, {test: (bars[test], majority[test]) for test in bars if test in majority})
        for title, bars in models.items()
    }

    rows = []
    for test in targets:
        rate = run.score(run.scored_on(test), test).mean("majority")
        row = [cells.set_name(test), cells.percent(rate), _majority_cell(run, majority, test)]
        for title, bars in models.items():
            row += cells.compared(bars[test].score if test in bars else None, found[title].get(test))
        rows.append(row)
    header = [Column("Target"), Column("Test set", "Majority"), Column("Training set", "Majority")]
    header += [Column(name, title) for title in models for name in ("Accuracy", "Against majority")]
    notes = [
        "The models are tested against always answering with the commonest class of the target's training set.",
        cells.ACCURACY_NOTE,
        cells.testing_note("the number of targets"),
        *cells.flag_notes(rows),
        *cells.caveats(targets),
    ]
    title = "Hypothesis-only accuracy on each target"
    table = Table("bias-similarity", title, header, rows, notes, printed=True)
    chart = _chart(title, targets, {f"{_MAJORITY} of the target's training set": majority, **models})
    summary = [
        verdicts(f"{title}, against the majority class", {test.label: each for test, each in tested.items()})
        for title, tested in found.items()
        if tested
    ]
    picks = [pick for test in targets for bars in models.values() if test in bars and (pick := bars[test].pick)]
    return Findings("Similarity of biases", summary, [Section("By target", [chart, table, _PUBLISHED_NOTE])], picks)


def _is_trained_for(run: FinishedRun, member: int, test: ScoredSet) -> bool:
    """Whether the sweep gave the member this test set itself, or the set is of its training corpus."""
    corpus = picking.corpus_of(test.name)
    return "data.test" in run.record.sweep[member] or (
        corpus is not None and corpus == picking.corpus_of(run.training_set(member)["name"])
    )


def _best(run: FinishedRun, title: str, candidates: Mapping[ScoredSet, Members]) -> Bars:
    return {
        test: Entrant.of(
            run,
            picking.pick(run, title, grouping.settings(run, members), test, picking.selection_set(run, test, members)),
        )
        for test, members in candidates.items()
        if members
    }


def _majority(run: FinishedRun, member: int, test: ScoredSet) -> Entrant:
    """Always answers with the commonest class of the member's training set. The title is that class."""
    space, counts = run.space(member, test), run.training_set(member)["labels"]
    classes = class_map(counts, space)
    commonest = int(np.bincount(classes, list(counts.values())).argmax())
    return Entrant.from_logits(
        run, space[commonest], np.eye(len(space))[None, [commonest] * test.n], space, test, fixed=True
    )


def _majority_cell(run: FinishedRun, majority: Bars, test: ScoredSet) -> Cell:
    if test not in majority:
        reason = _why_not(run, test)
        return Cell("n/a", asides=[reason], gist=reason, fields={"reason": reason}, tone="muted")
    answer, score = majority[test].title, majority[test].score
    cell = cells.estimate(score.mean(), score.interval)
    return dataclasses.replace(cell, asides=[*cell.asides, answer], fields={**cell.fields, "class": answer})


def _why_not(run: FinishedRun, test: ScoredSet) -> str:
    """Why no member was trained on a target."""
    corpus = picking.corpus_of(test.name)
    awaited = (run.record.provenance(member).sets["data.test"] for member in run.missing)
    if any(each["fingerprint"] == test.fingerprint for sets in awaited for each in sets):
        return "not finished"
    if corpus and run.is_absent(f"{corpus}:train"):
        return "training set absent"
    return "no training set" if corpus and "train" not in splits_of(corpus) else "not in the sweep"


def _chart(title: str, targets: Sequence[ScoredSet], models: Mapping[str, Bars]) -> BarChart:
    def points(bars: Bars) -> list[Point]:
        return [Point(targets.index(test), each.score.mean(), each.score.interval) for test, each in bars.items()]

    series = [Series(label, points(bars)) for label, bars in models.items() if bars]
    label = "accuracy (%) and 95% interval; no bar where n/a"
    return BarChart("bias-similarity-bars", title, [test.label for test in targets], label, series)
