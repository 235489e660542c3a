"""A report's first sentences: what won, by how much, at what cost, and whether it is more than seed noise."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from rnli_jax.evaluation.statistics import Difference, corrected
from rnli_jax.reporting import cells
from rnli_jax.reporting.finished import ScoredSet
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.systems import Result, difference
from rnli_jax.util.wording import listed, named

_MOST_NAMED = 4
_ONE_SEED = "Without two seeds on each side, that cannot be told from seed noise."

# One system's result on each set.
Row = Mapping[ScoredSet, Result]


def sentences(board: Scoreboard) -> list[str]:
    if not board.results:
        return []
    sets = _deciding_sets(board)
    titles = [each.title for each in board.rivals(sets[0])]
    ranked = sorted(titles, key=lambda title: -round(_mean(board.rows[title], sets), 9))
    if len(ranked) == 1:
        return [each for title in list(board.rows)[:_MOST_NAMED] for each in _alone(title, board.rows[title])]
    best = board.rows[ranked[0]]
    baselines = [theirs.title for ours, theirs in board.pairings if ours is best[sets[0]] and theirs.title in ranked]
    other = board.rows[baselines[0] if baselines else ranked[1]]
    found = _differences(board, best, other)
    return [
        _lead(best, other, sets, is_next=not baselines),
        *noise({test.label: found[test] for test in sets if test in found}),
        *(cost(test.label, found[test], ranked[0]) for test in found if test in board.in_domain and test not in sets),
        *best_of(len(ranked) - board.has_baseline),
        *_runner_up(board, ranked, sets, other),
        *_left_out(board, ranked),
        *cautions(best),
        *(_flags(other) if baselines else ()),
    ]


def _deciding_sets(board: Scoreboard) -> list[ScoredSet]:
    """The sets that the most systems share. Those outside the training domain decide, if there are any."""
    entrants = {test: [each.title for each in board.rivals(test)] for test in board.columns}
    first = max(entrants, key=lambda test: (len(entrants[test]), test not in board.in_domain))
    shared = [test for test in entrants if entrants[test] == entrants[first]]
    return [test for test in shared if test not in board.in_domain] or shared


def _mean(row: Row, sets: Sequence[ScoredSet]) -> float:
    return statistics.fmean(row[test].score.mean() for test in sets)


def _differences(board: Scoreboard, ours: Row, theirs: Row) -> dict[ScoredSet, Difference]:
    """On each set that both have, corrected together with the board's own comparisons."""
    pairs = {test: (ours[test], theirs[test]) for test in ours if test in theirs}
    found = {pair: difference(*pair) for pair in pairs.values() if all(each.stored for each in pair)}
    others = {pair: each for pair, each in board.differences.items() if pair[::-1] not in found}
    family = corrected(others | found)
    return {test: family[pair] for test, pair in pairs.items() if pair in family}


def _lead(best: Row, other: Row, sets: Sequence[ScoredSet], *, is_next: bool) -> str:
    ours, theirs, title, rival = _mean(best, sets), _mean(other, sets), best[sets[0]].title, other[sets[0]].title
    where = f"on {sets[0].label}" if len(sets) == 1 else f"on average over {named(sets, 'set')}"
    if round(ours - theirs, 2) == 0:
        return f"{title} and {rival} tie {where}, at {ours:.2f}."
    margin = f"{ours - theirs:.2f} points above {'the next best, ' * is_next}{rival}"
    return f"{title} scores highest {where}: {ours:.2f}, which is {margin}."


def noise(found: Mapping[str, Difference], noun: str = "set") -> Iterator[str]:
    """Whether the difference that was just stated is more than noise, from its test on each named set."""
    if not any(each.testable for each in found.values()):
        yield _ONE_SEED if found else "An export has no predictions, so that cannot be tested."
    elif len(found) == 1:
        (only,) = found.values()
        yield f"That is {_verdict(only)} (corrected {cells.p_text(only.corrected_p)}, over seeds and test pairs)."
    else:
        wordings = {
            cells.GAIN: "ahead by more than seed noise",
            cells.LOSS: "behind by more than seed noise",
            cells.NO_DIFFERENCE: "not clearly different",
            cells.UNTESTED: "untested, for lack of seeds,",
        }
        names = {
            wording: [f"{name} ({each.points:+.2f})" for name, each in found.items() if cells.verdict(each) == verdict]
            for verdict, wording in wordings.items()
        }
        yield f"It is {'; '.join(f'{wording} on {named(own, noun)}' for wording, own in names.items() if own)}."


def _verdict(found: Difference) -> str:
    """With few seeds or pairs even a large difference is not significant, so it must not be called noise."""
    return "more than seed noise" if found.significant else "not clearly more than noise"


def cost(label: str, found: Difference, title: str) -> str:
    """What a system loses on an in-domain set."""
    verdict = f", which is {_verdict(found)}" * found.testable
    if found.points < 0:
        return f"In domain, {title} costs {-found.points:.2f} points on {label}{verdict}."
    gain = f": it gains {found.points:.2f} points{verdict}" * (found.points > 0)
    return f"In domain, {title} costs nothing on {label}{gain}."


def best_of(count: int) -> Iterator[str]:
    """The best of several on a test set was in effect picked on it. `count` leaves out the baseline."""
    if count > 1:
        yield f"It is the best of {count} by their test scores, which flatters its lead."


def _runner_up(board: Scoreboard, ranked: Sequence[str], sets: Sequence[ScoredSet], other: Row) -> Iterator[str]:
    best, second = (board.rows[title] for title in ranked[:2])
    if second is not other:
        found = _differences(board, best, second)
        tested = [found[test] for test in sets if test in found and found[test].testable]
        verdict = ", which is not clearly more than noise" * (
            bool(tested) and not any(each.significant for each in tested)
        )
        yield f"The next best is {ranked[1]}, {_mean(best, sets) - _mean(second, sets):.2f} points behind{verdict}."


def _left_out(board: Scoreboard, ranked: Sequence[str]) -> Iterator[str]:
    if titles := [title for title in board.rows if title not in ranked]:
        yield f"Not ranked, for lack of a comparable score on the same pairs: {named(titles, 'row')}."


def _alone(title: str, row: Row) -> Iterator[str]:
    scores = {test: each.score for test, each in row.items()}
    if len(row) <= _MOST_NAMED:
        yield f"{title} scores {listed(f'{score.mean():.2f} on {test}' for test, score in scores.items())}."
    else:
        low, *_, high = sorted(scores, key=lambda test: scores[test].mean())
        yield f"{title} scores from {scores[low].mean():.2f} on {low} to {scores[high].mean():.2f} on {high}."
    yield from cautions(row)
    if spreads := [score.spread for score in scores.values() if score.spread is not None]:
        yield f"Its standard deviation over seeds is at most {max(spreads):.2f} points."
    else:
        yield "With one seed, its seed noise is unknown."


def cautions(row: Row) -> Iterator[str]:
    title = next(iter(row.values())).title
    picks = [each.selection for each in row.values() if each.selection and each.selection.candidates > 1]
    if on := list(dict.fromkeys(each.selection_set for each in picks if each.selection_set)):
        most = max(each.candidates for each in picks)
        yield f"{title} was selected among {most} settings on {named(on, 'set')}."
    elif picks:
        yield f"There was no selection set, so {title} is only the first of its settings."
    if weak := [test for test, each in row.items() if each.score.interval[0] <= each.score.mean("majority")]:
        yield f"{title} is not clearly above the majority rate on {named(weak, 'set')}."
    yield from _flags(row)


def _flags(row: Row) -> Iterator[str]:
    meanings = {
        cells.PICKED_HERE: "was picked on {}, so its score there is too high",
        cells.TRAINED_ON: "was trained on {}, so its score there is not held out",
        cells.ONE_CLASS: "predicts nearly one class on {}",
        cells.DIVERGED: "diverged in training",
    }
    for flag, meaning in meanings.items():
        if sets := [test for test, each in row.items() if flag in cells.result_flags(each)]:
            yield f"{row[sets[0]].title} {meaning.format(named(sets, 'set'))}."
