"""What each debiased model gains on a challenge set and loses in domain, against the plain loss."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from rnli_jax.data.relatives import HARD, are_related
from rnli_jax.data.sources import challenged_shortcut, selection_split
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.offsets import matching_offsets
from rnli_jax.evaluation.statistics import Difference
from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.document import Cell, Column, Table
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.rows import variants
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.sections import opening
from rnli_jax.reporting.selection import Selection, corpus_of, in_domain_set, select, selection_set, sets_to_test
from rnli_jax.reporting.systems import Result
from rnli_jax.reporting.titles import whole
from rnli_jax.util.wording import counted

_SHIFT_NOTE = (
    "Label shift is a control: the baseline's gain if its logits are only shifted, so that on the dev set it "
    "predicts each label as often as the method does. That part of a gain needs no debiasing."
)

# The published accuracy of a setting on a set, if there is one.
Published = Callable[[Members, ScoredSet], float | None]


def shortcut_of(scored: ScoredSet) -> str | None:
    """The shortcut that fails on a challenge set, or on a hard subset of `data.hard`."""
    hard = re.search(rf"{HARD}(\w+)\Z", scored.name)
    return hard[1] if hard else challenged_shortcut(whole(scored.untitled))


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """The members that share a training set.

    Attributes:
        home: The in-domain test set. The first of `challenges` is the one that the report leads with.
        rows: By title, with the baseline first: the selected setting, which is the same on every set.
    """

    run: FinishedRun
    home: ScoredSet
    challenges: Sequence[ScoredSet]
    rows: Mapping[str, Selection]

    @classmethod
    def of(cls, run: FinishedRun, members: Members, title: Callable[[Members, ScoredSet], str]) -> "Task | None":
        """None unless there is a baseline, another method, and both kinds of test set."""
        tests = [each for each in sets_to_test(run, members) if len(run.scored_on(each, members)) == len(members)]
        challenges = [each for each in tests if shortcut_of(each)]
        others = [each for each in tests if each not in challenges]
        baselines, debiased = grouping.split_baselines(run, members)
        if not (challenges and others and baselines and debiased):
            return None
        lead, home = challenges[0], in_domain_set(run, members)
        on = _selection_set(run, lead, members)
        picks = (
            dataclasses.replace(select(run, "", settings, lead, on), candidates=len(settings))
            for settings in variants(run, members)
        )
        rows = {title(each.members, lead): each for each in picks}
        return cls(run, home if home in others else others[0], challenges, rows)

    @property
    def selections(self) -> list[Selection]:
        tests = [each for each in sets_to_test(self.run, next(iter(self.rows.values())).members) if each != self.home]
        return [
            dataclasses.replace(each, title=title, test=test)
            for test in (self.home, *tests)
            for title, each in self.rows.items()
            if self.run.scored_on(test, each.members)
        ]

    @property
    def debiased(self) -> list[str]:
        return [
            title for title, each in self.rows.items() if not grouping.method_of(self.run, each.members[0]).is_baseline
        ]

    def baseline_of(self, title: str) -> Members:
        """The one that the main table compares a row with."""
        baselines = [each.members for other, each in self.rows.items() if other not in self.debiased]
        return grouping.most_similar(self.run, self.rows[title].members, baselines)

    def label_shift(self, title: str, test: ScoredSet) -> float | None:
        """The points that its baseline gains from giving the labels the shares that a row gives them on dev."""
        run, baseline = self.run, self.baseline_of(title)
        if title not in self.debiased or not run.has_predictions(test):
            return None
        dev = run.sets_as("dev", baseline)[0]
        wanted = np.concatenate([run.logits(member, dev) for member in self.rows[title].members])
        shifted = [run.logits(each, test) + matching_offsets(run.logits(each, dev), wanted) for each in baseline]
        correct = metrics.correct(np.stack(shifted), run.classes(baseline[0]), run.pairs(test))
        return 100 * float(correct.mean()) - run.score(baseline, test).mean()


def _selection_set(run: FinishedRun, challenge: ScoredSet, members: Members) -> ScoredSet | None:
    """A challenge set's own dev set, or else the in-domain dev pairs on which its shortcut fails."""
    sets = [each for each in run.sets_as("select", members) if not are_related(each.name, challenge.name)]
    wanted = selection_split(challenge.untitled)
    own = [each for each in sets if each.untitled == wanted and corpus_of(each.name) == corpus_of(challenge.name)]
    hard = [each for each in sets if each.name.endswith(f"{HARD}{shortcut_of(challenge)}")]
    return next(iter([*own, *hard]), None) or selection_set(run, challenge, members)


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """The tasks' tables and sentences. Their tests are corrected together, as the main table's are."""

    run: FinishedRun
    tasks: Sequence[Task]

    @property
    def rows(self) -> list[Selection]:
        return [each for task in self.tasks for each in task.selections]

    @functools.cached_property
    def _board(self) -> Scoreboard:
        return Scoreboard.of(self.run, self.rows)

    def _result(self, title: str, test: ScoredSet) -> Result:
        return self._board.rows[title][test]

    def _difference(self, title: str, test: ScoredSet) -> Difference | None:
        ours = self._result(title, test)
        return next((found for pair, found in self._board.differences.items() if pair[0] is ours), None)

    def sentences(self) -> list[str]:
        return [each for task in self.tasks for each in self._sentences(task)]

    def _merit(self, task: Task, title: str) -> tuple[bool, bool, float]:
        """A model that has collapsed to one answer may top a skewed challenge set, but must not lead the report."""
        home, lead = (self._result(title, test).score for test in (task.home, task.challenges[0]))
        gain = self._difference(title, task.challenges[0])
        is_sound = not (home.one_class or lead.one_class or lead.diverged)
        return is_sound, gain is not None and cells.verdict(gain) == cells.GAIN, lead.mean()

    def _sentences(self, task: Task) -> Iterator[str]:
        lead, others = task.challenges[0], task.debiased
        best = max(others, key=lambda title: self._merit(task, title))
        before, after = (
            self.run.score(each, lead).mean() for each in (task.baseline_of(best), task.rows[best].members)
        )
        change = f"{'gains' if after >= before else 'loses'} {abs(after - before):.2f} points"
        if f"{before:.2f}" == f"{after:.2f}":
            yield f"On {lead}, {best} ties with the plain loss, at {after:.2f}."
        else:
            yield f"On {lead}, {best} {change} against the plain loss: from {before:.2f} to {after:.2f}."
        if len(others) > 1:
            yield f"It was singled out from {len(others)} rows by their test scores, which flatters it."
        if (gain := self._difference(best, lead)) and (cost := self._difference(best, task.home)):
            yield from opening.noise({lead.label: gain})
            yield opening.cost(task.home.label, cost, best)
            yield f"Shifting the baseline's labels as far would give {task.label_shift(best, lead):+.2f} on {lead}."
        yield from opening.cautions({test: self._result(best, test) for test in (task.home, lead)})

    def tables(self, published: Published | None = None, notes: Sequence[str] = ()) -> list[Table]:
        return [self._table(task, test, published, notes) for task in self.tasks for test in task.challenges]

    def _table(self, task: Task, challenge: ScoredSet, published: Published | None, notes: Sequence[str]) -> Table:
        sets, rows = (task.home, challenge), []
        if published and all(published(each.members, test) is None for each in task.rows.values() for test in sets):
            published, notes = None, ()
        for title, picked in task.rows.items():
            row = [Cell(title)]
            for test in sets:
                found = self._difference(title, test)
                row += [cells.accuracy(self._result(title, test).score), cells.difference(found)]
                if published:
                    figure = published(picked.members, test)
                    row += [cells.blank() if figure is None else Cell(f"{figure:.1f}", figure, tone="muted")]
            rows.append([*row, cells.points(task.label_shift(title, challenge))])
        titles = ["Ours", "vs. baseline", "Published"] if published else ["Accuracy", "vs. baseline"]
        header = [Column("Method"), *(Column(title, test.label) for test in sets for title in titles)]
        header.append(Column("Label shift", challenge.label))
        notes = [_selection_note(task), _SHIFT_NOTE, cells.testing_note("all rows and sets"), *notes]
        title = f"The gain on {challenge}, and the cost on {task.home}"
        return Table(f"challenge-{challenge.slug}", title, header, rows, notes, printed=True)


def _selection_note(task: Task) -> str:
    if not (on := next((each.selection_set for each in task.rows.values() if each.selection_set), None)):
        several = any(each.candidates > 1 for each in task.rows.values())
        return (
            "With no set to select on, each method's first setting is shown." if several else "No strength was tuned."
        )
    why = " No challenge set was used: these are the in-domain dev pairs on which the shortcut fails."
    return f"Strengths were selected on {on} ({counted(on.n, 'pair')})." + why * (HARD in on.name)


def find_tasks(run: FinishedRun, title: Callable[[Members, ScoredSet], str]) -> list[Task]:
    """`title` names a setting's row, given the task's first challenge set."""
    groups = grouping.group_by(run.members, lambda member: run.training_set(member)["fingerprint"])
    return list(filter(None, (Task.of(run, members, title) for members in groups.values())))
