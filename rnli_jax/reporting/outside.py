"""Checkpoints and files of predictions, as a scoreboard and as JSON."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rnli_jax.evaluation.systems import Answers, System
from rnli_jax.reporting import columns
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.systems import Result
from rnli_jax.reporting.titles import titles
from rnli_jax.runs import results


def system_titles(answers: Sequence[Answers]) -> dict[System, str]:
    """Without the user's folders, and distinct."""
    systems = list(dict.fromkeys(each.system for each in answers))
    stems = titles(each.name for each in systems if each.is_path)
    wanted = {each: stems[each.name] if each.is_path else each.name for each in systems}
    counts = collections.Counter(wanted.values())
    return {
        each: title if counts[title] == 1 else f"{title} ({each.checksum[-6:] or 'file' * each.is_path or 'named'})"
        for each, title in wanted.items()
    }


def scoreboard(answers: Sequence[Answers]) -> Scoreboard:
    """It has no pairings until it is `joined`."""
    names = system_titles(answers)
    sets = columns.labelled_sets([(each.test.name, each.test.fingerprint, len(each.test.pairs)) for each in answers])
    pairs = zip(answers, sets, strict=True)
    return Scoreboard([Result.from_answers(names[each.system], test, each) for each, test in pairs])


def as_results(answers: Sequence[Answers]) -> dict[str, Any]:
    """In the shape of a run's `results.json`. Each seed of each system is a member."""
    names = system_titles(answers)
    content = results.as_results(list(_rows(answers, names)))
    if len(names) == 1:
        return content
    comparisons = [
        {
            "system": ours.title,
            "baseline": baseline.title,
            "data": ours.test.name,
            "points": found.points,
            "interval": list(found.interval) if found.testable else None,
            "p": found.corrected_p,
            "uncorrected_p": found.p,
            "testable": found.testable,
            "significant": found.significant,
        }
        for (ours, baseline), found in columns.joined([scoreboard(answers)]).differences.items()
    ]
    return {**content, "comparisons": comparisons}


def _rows(answers: Sequence[Answers], names: Mapping[System, str]) -> Iterator[results.Row]:
    indices: dict[tuple[System, int], int] = collections.defaultdict(lambda: len(indices))
    for system in names:
        for each in (each for each in answers if each.system == system):
            for seed, summary in enumerate(each.summaries):
                yield {
                    "member": {"system": names[system], "seed": seed},
                    "index": indices[system, seed],
                    "data": each.test.name,
                    "fingerprint": each.test.fingerprint,
                    "roles": ["test"],
                    "n": len(each.test.pairs),
                    **summary,
                    "cut": each.cut,
                    **dict.fromkeys(("coverage", "cut_in_training")),
                    **dict.fromkeys(("seen", "seen_share", "left_out"), 0),
                    "seen_unknown": True,
                    "diverged": False,
                }
