"""What a study makes of a run."""

import dataclasses
from collections.abc import Mapping, Sequence

from rnli_jax.evaluation.statistics import Difference
from rnli_jax.reporting import cells
from rnli_jax.reporting.document import Finding, Section
from rnli_jax.reporting.picking import Pick
from rnli_jax.util.wording import listed

_MOST_NAMED = 12


class UnfitError(Exception):
    """The finished members lack what a study needs, as they may after an override or in one shard."""


@dataclasses.dataclass(frozen=True)
class Findings:
    """A study's own part of the report.

    Attributes:
        picks: The members that the general sections describe.
    """

    title: str
    summary: Sequence[Finding] = ()
    sections: Sequence[Section] = ()
    picks: Sequence[Pick] = ()


def verdicts(subject: str, differences: Mapping[str, Difference], *afterwards: str) -> Finding:
    """Says plainly where a difference is significant and where it is not. The keys name the places."""
    clauses = []
    for verdict in (cells.GAIN, cells.LOSS, cells.NO_DIFFERENCE, cells.UNTESTED):
        places = [
            f"{place} ({each.points:+.2f})" for place, each in differences.items() if cells.verdict(each) == verdict
        ]
        if places:
            where = listed(places) if len(places) <= _MOST_NAMED else f"{len(places):,} of {len(differences):,}"
            clauses.append(f"{verdict.capitalize()}: {where}.")
        elif verdict == cells.GAIN and any(each.testable for each in differences.values()):
            clauses.append("No significant gain.")
    return Finding(subject, [*clauses, *afterwards])
