"""Systems by sets: what the main table shows, and what the opening sentences are drawn from."""

import dataclasses
import functools
from collections.abc import Collection, Sequence

from rnli_jax.data.spec import GENERATED
from rnli_jax.evaluation.statistics import Difference
from rnli_jax.reporting import grouping
from rnli_jax.reporting.finished import FinishedRun, ScoredSet
from rnli_jax.reporting.selection import Selection, corpus_of, in_domain_set, sets_to_test
from rnli_jax.reporting.systems import Result, differences

# A result, and the baseline that it is compared with.
Pairing = tuple[Result, Result]


@dataclasses.dataclass(frozen=True, eq=False)
class Scoreboard:
    """Results with one title make a row, and results on one set make a column.

    Attributes:
        in_domain: The sets that come from the corpus that a system was trained on.
        has_baseline: False if its rows are all candidates, as in a sweep of one method's strength.
    """

    results: Sequence[Result]
    pairings: Sequence[Pairing] = ()
    in_domain: Collection[ScoredSet] = ()
    has_baseline: bool = True

    @classmethod
    def of(cls, run: FinishedRun, selections: Sequence[Selection]) -> "Scoreboard":
        """Each row is compared with the baseline that is most like it, or else with the first row."""
        chosen = {(each.title, each.test): each for each in selections}.values()
        members = {Result.of(run, each): each.members for each in chosen}
        pairings: list[Pairing] = []
        for test in dict.fromkeys(each.test for each in members):
            column = [each for each in members if each.test == test]
            plain = [each for each in column if grouping.method_of(run, members[each][0]).is_baseline] or column[:1]
            baselines = {tuple(members[each]): each for each in plain}
            for each in (each for each in column if each is not plain[0]):
                like = (
                    members[plain[0]] if each in plain else grouping.most_similar(run, members[each], list(baselines))
                )
                pairings.append((each, baselines[tuple(like)]))
        fixed = {each.title for each in chosen if grouping.method_of(run, each.members[0]).is_baseline}
        return cls(list(members), pairings, {each.test for each in chosen if _is_in_domain(run, each)}, len(fixed) == 1)

    @functools.cached_property
    def rows(self) -> dict[str, dict[ScoredSet, Result]]:
        rows: dict[str, dict[ScoredSet, Result]] = {}
        for each in self.results:
            rows.setdefault(each.title, {})[each.test] = each
        return rows

    @functools.cached_property
    def columns(self) -> dict[ScoredSet, list[Result]]:
        sets = dict.fromkeys(each.test for each in self.results)
        return {test: [row[test] for row in self.rows.values() if test in row] for test in sets}

    def rivals(self, test: ScoredSet) -> list[Result]:
        """The results on a set that can be ranked together. A two-way score does not compete with three-way ones."""
        return [each for each in self.columns[test] if not each.is_folded] or self.columns[test]

    @functools.cached_property
    def differences(self) -> dict[Pairing, Difference]:
        """Corrected for the number of pairings."""
        return differences({pair: pair for pair in self.pairings if all(each.stored for each in pair)})


def _is_in_domain(run: FinishedRun, selection: Selection) -> bool:
    if (home := in_domain_set(run, selection.members)) is None:
        return not sets_to_test(run, selection.members) and selection.test in run.sets_as("dev", selection.members)
    # MultiNLI has two such sets. A generated corpus's other test sets are made to differ from its training set.
    corpus = corpus_of(home.name)
    return selection.test == home or (corpus not in (None, *GENERATED) and corpus_of(selection.test.name) == corpus)
