"""A report's first sentences: what won, by how much, at what cost, and whether it is more than seed noise."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from rnli_jax.evaluation.statistics import Difference, corrected
from rnli_jax.reporting import cells
from rnli_jax.reporting.finished import ScoredSet
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.systems import Result, difference
from rnli_jax.util.wording import counted, listed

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
        *(cost(test.label, found[test]) for test in found if test in board.in_domain and test not in sets),
        *_ranking(board, ranked, sets, other),
        *_cautions(best),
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


def _named(names: Sequence[object]) -> str:
    return listed(names) if len(names) <= _MOST_NAMED else counted(len(names), "set")


def _lead(best: Row, other: Row, sets: Sequence[ScoredSet], *, is_next: bool) -> str:
    ours, theirs, title, rival = _mean(best, sets), _mean(other, sets), best[sets[0]].title, other[sets[0]].title
    where = f"on {sets[0].label}" if len(sets) == 1 else f"on average over {_named(sets)}"
    if round(ours - theirs, 2) == 0:
        return f"{title} and {rival} tie {where}, at {ours:.2f}."
    margin = f"{ours - theirs:.2f} points above {'the next best, ' * is_next}{rival}"
    return f"{title} scores highest {where}: {ours:.2f}, which is {margin}."


def noise(found: Mapping[str, Difference]) -> Iterator[str]:
    """Whether the difference that was just stated is more than noise, from its test on each named set."""
    if not any(each.testable for each in found.values()):
        yield _ONE_SEED if found else "An export has no predictions, so that cannot be tested."
    elif len(found) == 1:
        (only,) = found.values()
        verdict = "more than" if only.significant else "within"
        yield f"That is {verdict} the noise of seeds and test pairs (corrected {cells.p_text(only.corrected_p)})."
    else:
        wordings = {
            cells.GAIN: "ahead by more than seed noise",
            cells.LOSS: "behind by more than seed noise",
            cells.NO_DIFFERENCE: "within seed noise",
            cells.UNTESTED: "untested, for lack of seeds,",
        }
        names = {
            wording: [f"{name} ({each.points:+.2f})" for name, each in found.items() if cells.verdict(each) == verdict]
            for verdict, wording in wordings.items()
        }
        yield f"It is {'; '.join(f'{wording} on {_named(own)}' for wording, own in names.items() if own)}."


def cost(label: str, found: Difference) -> str:
    """What the system that was just named loses on an in-domain set."""
    verdict = "" if not found.testable else f", {'more than' if found.significant else 'within'} seed noise"
    if found.points < 0:
        return f"In domain, it costs {-found.points:.2f} points on {label}{verdict}."
    return f"In domain, it costs nothing: {found.points:+.2f} points on {label}{verdict}."


def _ranking(board: Scoreboard, ranked: Sequence[str], sets: Sequence[ScoredSet], other: Row) -> Iterator[str]:
    """The best of several on a test set was in effect picked on it."""
    if len(ranked) > 2:
        best, second = (board.rows[title] for title in ranked[:2])
        close = f" {ranked[1]} is {_mean(best, sets) - _mean(second, sets):.2f} behind it." * (second is not other)
        yield f"It is the best of {len(ranked)} rows by their test scores, which flatters its lead.{close}"


def _alone(title: str, row: Row) -> Iterator[str]:
    scores = {test: each.score for test, each in row.items()}
    if len(row) <= _MOST_NAMED:
        yield f"{title} scores {listed(f'{score.mean():.2f} on {test}' for test, score in scores.items())}."
    else:
        low, *_, high = sorted(scores, key=lambda test: scores[test].mean())
        yield f"{title} scores from {scores[low].mean():.2f} on {low} to {scores[high].mean():.2f} on {high}."
    yield from _cautions(row)
    if spreads := [score.spread for score in scores.values() if score.spread is not None]:
        yield f"Its standard deviation over seeds is at most {max(spreads):.2f} points."
    else:
        yield "With one seed, its seed noise is unknown."


def _cautions(row: Row) -> Iterator[str]:
    picks = [each.selection for each in row.values() if each.selection and each.selection.candidates > 1]
    if on := list(dict.fromkeys(each.selection_set for each in picks if each.selection_set)):
        yield f"Its setting was selected among {max(each.candidates for each in picks)} on {_named(on)}."
    elif picks:
        yield "There was no selection set, so its first setting is shown."
    if weak := [test for test, each in row.items() if each.score.interval[0] <= each.score.mean("majority")]:
        yield f"It is not clearly above the majority rate on {_named(weak)}."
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
            yield f"{row[sets[0]].title} {meaning.format(_named(sets))}."
