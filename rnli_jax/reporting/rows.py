"""The rows of a run's main table, where its study names none."""

from collections.abc import Iterator, Sequence

from rnli_jax.reporting import grouping
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.selection import Selection, select, selection_set, sets_to_test

_MOST_SETTINGS_AS_ROWS = 8


def method_rows(run: FinishedRun) -> list[Selection]:
    """A row for each method, and for each bias model, model or training set that it is swept over.

    A row has one setting on all its sets, so that its gain on one and its cost on another belong to the same weights.
    """
    tuned, found = _tuned_keys(run), list(variants(run, run.members))
    if len(found) == 1 and len(found[0]) <= _MOST_SETTINGS_AS_ROWS:  # the sweep is about these settings
        tuned, found = [], [[setting] for setting in found[0]]
    method_keys = [key for key in grouping.swept_keys(run) if key.startswith("method.")]
    shared = grouping.varying_keys(run, [settings[0][0] for settings in found], [*method_keys, *tuned])
    telling = {
        method: [*grouping.method_keys(run, own), *shared, *grouping.varying_keys(run, own, tuned)]
        for method, own in grouping.by_method(run, run.members).items()
    }
    rows = []
    for settings in found:
        members = [member for setting in settings for member in setting]
        method = grouping.method_of(run, members[0])
        keys = [*telling[method], *grouping.varying_keys(run, members)]
        on = selection_set(run, None, members)
        for test in _sets(run, members):
            if scored := [own for setting in settings if (own := run.scored_on(test, setting))]:
                best = select(run, "", scored, test, on)
                title = grouping.with_values(run, method.title, best.members[0], dict.fromkeys(keys))
                rows.append(Selection(title, best.members, test, best.selection_set, len(scored)))
    return rows


def _tuned_keys(run: FinishedRun) -> list[str]:
    """Strengths and rates are picked on the selection set. Any other key makes a row of its own."""
    keys = (key for key in grouping.swept_keys(run) if not key.startswith("data."))
    return [key for key in keys if any(isinstance(each[key], float) for each in run.record.members)]


def variants(run: FinishedRun, members: Members) -> Iterator[Sequence[Members]]:
    """For each row, the settings to pick among."""
    for own in grouping.by_method(run, members).values():
        yield from map(run.record.by_setting, run.record.by_setting(own, _tuned_keys(run)))


def _sets(run: FinishedRun, members: Members) -> list[ScoredSet]:
    return sets_to_test(run, members) or list(run.rows(members[0]))
