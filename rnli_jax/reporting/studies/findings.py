"""How a study is registered, what it returns, and helpers that several studies share."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rnli_jax.config import components
from rnli_jax.evaluation.statistics import Difference
from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.document import Finding, Section
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.selection import Selection
from rnli_jax.util.wording import listed

_MOST_NAMED = 12


class StudyError(Exception):
    """The finished members lack what a study needs, as they may after an override or in one shard."""


@dataclasses.dataclass(frozen=True)
class Findings:
    """A study's own part of the report.

    Attributes:
        title: The study's name. The report adds the names of the data.
        summary: Verdicts, which follow the main table.
        selections: The members that the sections after the study's own describe.
        opening: The report's first sentences. By default they are drawn from the main table.
        rows: The cells of the main table: those with one title make a row, and the baseline's come first. By default
            there is a row for each method.
    """

    title: str
    summary: Sequence[Finding] = ()
    sections: Sequence[Section] = ()
    selections: Sequence[Selection] = ()
    opening: Sequence[str] = ()
    rows: Sequence[Selection] = ()


StudyFunction = Callable[[FinishedRun], Findings]


class Study(NamedTuple):
    """What `report.study` names.

    Attributes:
        keeps_targets: Whether its config's scored sets stay when a flag gives it other training data.
        shares_strengths: Whether a method that a flag adds is swept over the strengths of those in its config.
        keeps_tasks: Whether a flag that names some of its config's training sets keeps just their members.
        printed: Whether its own tables go to the terminal, in place of the table of every member.
    """

    findings: StudyFunction
    keeps_targets: bool = False
    shares_strengths: bool = True
    keeps_tasks: bool = False
    printed: bool = True


def register(name: str, **options: bool) -> Callable[[StudyFunction], StudyFunction]:
    """Makes a function the study of this name. The options are those of `Study`."""

    def decorate(findings: StudyFunction) -> StudyFunction:
        components.add(components.Component("study", name, Study(findings, **options)))
        return findings

    return decorate


def require_one_baseline(run: FinishedRun) -> None:
    """Checks that the sweep's baselines, finished or not, differ only in their seed."""
    baselines, _ = grouping.split_baselines(run, range(len(run.record.sweep)))
    if keys := grouping.varying_keys(run, baselines, grouping.non_baseline_keys(run)):
        raise StudyError(f"its baselines differ in {listed(keys)}, and it needs one baseline for all methods")


def verdicts(subject: str, differences: Mapping[Any, Difference], *afterwards: str) -> list[Finding]:
    """Lists the differences by verdict, each under the text of its key. Empty if there are none."""
    clauses = []
    for verdict in (cells.GAIN, cells.LOSS, cells.NO_DIFFERENCE, cells.UNTESTED):
        names = [f"{key} ({each.points:+.2f})" for key, each in differences.items() if cells.verdict(each) == verdict]
        if names:
            where = listed(names) if len(names) <= _MOST_NAMED else f"{len(names):,} of {len(differences):,}"
            clauses.append(f"{verdict.capitalize()}: {where}.")
        elif verdict == cells.GAIN and any(each.testable for each in differences.values()):
            clauses.append("No significant gain.")
    return [Finding(subject, [*clauses, *afterwards])] if differences else []
