"""Puts the results of several folders on one scoreboard. Sets share a column if they hold the same pairs."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from rnli_jax.data.pairs import Pairs
from rnli_jax.evaluation.systems import Benchmark
from rnli_jax.reporting.finished import ScoredSet, scored_sets
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.systems import Result, Rows
from rnli_jax.reporting.titles import shortener, titles
from rnli_jax.util.wording import counted, listed


def labelled_sets(sets: Sequence[tuple[str, str, int]]) -> list[ScoredSet]:
    """Gives a distinct label to each SPEC, fingerprint and size."""
    specs = [name for name, _, _ in sets]
    rows = [{"data": name, "fingerprint": fingerprint, "n": size} for name, fingerprint, size in sets]
    found = scored_sets(rows, shortener(specs), titles(specs))
    return [found[name, fingerprint] for name, fingerprint, _ in sets]


def matching_order(wanted: Pairs, given: Pairs) -> Rows | None:
    """The rows of `given` in the order of `wanted`, or None unless both have the same sentences and labels."""
    if len(wanted) != len(given):
        return None
    # A named corpus strips the spaces around its sentences, and a file keeps them.
    ours, theirs = (
        list(zip(map(str.strip, each.premises), map(str.strip, each.hypotheses), each.written_labels, strict=True))
        for each in (wanted, given)
    )
    if collections.Counter(ours) != collections.Counter(theirs):
        return None
    places: dict[object, collections.deque[int]] = collections.defaultdict(collections.deque)
    for row, pair in enumerate(theirs):
        places[pair].append(row)
    return np.array([places[pair].popleft() for pair in ours])


@dataclasses.dataclass(eq=False)
class _Column:
    """`orders` has, for each result, its rows in the order of `pairs`."""

    first: ScoredSet
    pairs: Pairs | None
    orders: dict[Result, Rows]

    def order_of(self, results: Sequence[Result]) -> Rows | None:
        """For results on one set, if they belong here."""
        test, answers = results[0].test, results[0].stored
        if test.fingerprint == self.first.fingerprint:
            return np.arange(test.n)
        if {each.title for each in results} & {each.title for each in self.orders}:  # its own copy is kept apart
            return None
        return matching_order(self.pairs, answers.test.pairs) if self.pairs and answers else None

    def add(self, results: Sequence[Result], order: Rows) -> None:
        """Copies of a set may have different categories, and all are kept."""
        self.orders |= dict.fromkeys(results, order)
        if answers := results[0].stored:
            own = answers.test.pairs.take(order, self.first.name)
            pairs = self.pairs or own
            self.pairs = dataclasses.replace(pairs, categories={**own.categories, **pairs.categories})

    def moved(self, test: ScoredSet) -> dict[Result, Result]:
        shared = Benchmark(self.pairs, test.fingerprint) if self.pairs else None
        moved, by_title = {}, dict[str, Result]()
        for each, order in self.orders.items():
            answers = each.stored
            if answers and shared:
                answers = dataclasses.replace(answers, test=shared, logits=answers.logits[:, order])
            moved[each] = by_title.setdefault(each.title, dataclasses.replace(each, test=test, stored=answers))
        return moved


def joined(boards: Sequence[Scoreboard]) -> Scoreboard:
    """Each result is compared with the first in its column, and with its baseline on its own board."""
    columns: list[_Column] = []
    for results in (results for board in boards for results in board.columns.values()):
        for column in columns:
            if (order := column.order_of(results)) is not None:
                break
        else:
            columns.append(column := _Column(results[0].test, None, {}))
            order = np.arange(column.first.n)
        column.add(results, order)
    sets = labelled_sets([(each.first.name, each.first.fingerprint, each.first.n) for each in columns])
    moved = {old: new for column, test in zip(columns, sets, strict=True) for old, new in column.moved(test).items()}
    board = Scoreboard(list(dict.fromkeys(moved[each] for own in boards for each in own.results)))
    first = {test: column[0] for test, column in board.columns.items()}
    pairings = [(each, first[each.test]) for each in board.results if each is not first[each.test]]
    pairings += [(moved[ours], moved[theirs]) for own in boards for ours, theirs in own.pairings]
    in_domain = {moved[each].test for own in boards for each in own.results if each.test in own.in_domain}
    return Scoreboard(board.results, list(dict.fromkeys(pairings)), in_domain)


def notices(boards: Sequence[Scoreboard], board: Scoreboard) -> Iterator[str]:
    """Says where a name and its pairs do not go together."""
    by_name = collections.defaultdict(list)
    for test in board.columns:
        by_name[titles([test.name])[test.name]].append(test)
    for name, namesakes in by_name.items():
        if len(namesakes) > 1:
            sizes = listed(f"{each.label} has {counted(each.n, 'pair')}" for each in namesakes)
            yield f"Sets called {name} hold different pairs or labels, so they have separate columns: {sizes}."
    names = {test.name for test in board.columns}
    if merged := [test.label for own in boards for test in own.columns if test.name not in names]:
        yield f"Shown under another name, since an earlier set has the same pairs: {listed(merged)}."
