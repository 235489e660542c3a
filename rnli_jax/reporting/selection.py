"""Model selection for a test set. It uses that set's name and fingerprint, and never its scores."""

import dataclasses
from collections.abc import Sequence

from rnli_jax.data import sources
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.relatives import SAMPLE
from rnli_jax.data.spec import GENERATED
from rnli_jax.evaluation.picking import merit, selection_names
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.runs.results import ADDED


@dataclasses.dataclass(frozen=True)
class Selection:
    """The members that were selected to represent a model on one test set.

    Attributes:
        title: What the study calls the model, such as `Method 1`.
        selection_set: The set on which they were the best of `candidates`, or None if there was no choice to make.
    """

    title: str
    members: Members
    test: ScoredSet
    selection_set: ScoredSet | None = None
    candidates: int = 1


def corpus_of(name: str) -> str | None:
    """The corpus of a `NAME:SPLIT` or of a part held out of it, or None for a file or a join."""
    corpus, colon, split = name.partition(":")
    return corpus if colon and "+" not in split and corpus in (*CORPORA, *GENERATED) else None


def sets_to_test(run: FinishedRun, members: Members | None = None) -> list[ScoredSet]:
    """The configured test sets, and those added later, except any that was added only as another's selection set."""
    configured, added = run.sets_as("test", members), run.sets_as(ADDED, members)
    # Results list a set that is also a selection set first, so the config's order has to be restored.
    names = dict.fromkeys(each["name"] for inputs in run.record.provenances for each in inputs.sets["data.test"])
    places = {name: place for place, name in enumerate(names)}
    configured.sort(key=lambda each: places.get(each.name, len(places)))
    selection_splits = {sources.selection_split(each.untitled) for each in (*configured, *added)}
    # MultiNLI's two dev sets are each other's selection set, and each is a test set too.
    tested = [each for each in added if each.untitled not in selection_splits or sources.selection_split(each.untitled)]
    return list(dict.fromkeys([*configured, *tested]))


def selection_set(run: FinishedRun, test: ScoredSet | None, members: Members) -> ScoredSet | None:
    """The first of `selection_names` that all these members were scored on, and that is not the test set itself."""
    scored = {each.name: each for each in run.rows(members[0])}
    for name in selection_names(run.record, members[0], run.rows(members[0]).values(), test.name if test else ""):
        if (candidate := scored.get(name)) is None or (test and candidate.fingerprint == test.fingerprint):
            continue
        if len(run.scored_on(candidate, members)) == len(members):
            return candidate
    return None


def select(
    run: FinishedRun, title: str, candidates: Sequence[Members], test: ScoredSet, on: ScoredSet | None
) -> Selection:
    """The candidate setting that scores best on the selection set `on`, or the first if there is no such set."""
    if on is None or len(candidates) == 1:
        return Selection(title, candidates[0], test)
    best = max(candidates, key=lambda members: merit(run.score(members, on).rows, run.select_by))
    return Selection(title, best, test, on, len(candidates))


def select_among(run: FinishedRun, title: str, members: Members, test: ScoredSet) -> Selection:
    """The best setting of these members, on the test set's selection set."""
    return select(run, title, run.record.by_setting(members), test, selection_set(run, test, members))


def on_every_set(run: FinishedRun, selection: Selection) -> list[Selection]:
    """The same members on each test set that they were scored on: a row of the main table."""
    scored = ((test, run.scored_on(test, selection.members)) for test in sets_to_test(run, selection.members))
    return [dataclasses.replace(selection, members=members, test=test) for test, members in scored]


def in_domain_set(run: FinishedRun, members: Members) -> ScoredSet | None:
    """The first test set from the training set's own corpus, or held out of its file. For a join, its first part's."""
    if not members:
        return None
    source = run.training_set(members[0])["name"].removesuffix("#train")
    corpus = corpus_of(source.partition("+")[0])
    tests = sets_to_test(run, members)
    return next(
        (
            each
            for each in tests
            if each.name.removesuffix(SAMPLE) == f"{source}#test" or (corpus and corpus_of(each.name) == corpus)
        ),
        None,
    )
