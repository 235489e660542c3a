"""An audit's findings, in sentences."""

from collections.abc import Iterator

from rnli_jax.audit.analysis import Audit
from rnli_jax.audit.shortcuts import SHORTCUTS
from rnli_jax.audit.verdict import FOUND
from rnli_jax.reporting import cells
from rnli_jax.reporting.document import Finding

CLASSIFIERS = {"hypothesis_only": "Hypothesis only", "premise_only": "Premise only", "overlap": "Word overlap"}
LONGEST_WORD = 24
_VERDICTS = {
    "biased": "biased",
    "reversed": "biased in reverse",
    "not_found": "nothing found",
    "inconclusive": "inconclusive",
}


def findings(audit: Audit) -> list[Finding]:
    """The overall finding, then each classifier's, with the shortcuts that were found first."""
    names = dict.fromkeys([*audit.overall.shortcuts, *SHORTCUTS, *audit.classifiers])
    return [Finding(_headline(audit), list(_comparison(audit))), *(_finding(audit, name) for name in names)]


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}..."


def _headline(audit: Audit) -> str:
    label, overall = audit.sets.label, audit.overall
    match [SHORTCUTS[name].adjective for name in overall.shortcuts]:
        case [only]:
            return f"{label} has a {only} shortcut."
        case [first, second]:
            stronger = f"The {first} one is the stronger." if overall.stronger else "Neither is shown to be stronger."
            return f"{label} has a {first} shortcut and a {second} shortcut. {stronger}"
    either = " or ".join(each.adjective for each in SHORTCUTS.values())
    if overall.verdict == "not_found":
        return f"No {either} shortcut of {label} was found to work on {audit.sets.title('test')}."
    return f"The audit cannot tell whether {label} has a {either} shortcut."


def _comparison(audit: Audit) -> Iterator[str]:
    overall = audit.overall
    if not overall.shortcuts:
        return
    if (difference := overall.difference) is None:
        backwards = (SHORTCUTS[name].adjective for name in SHORTCUTS if audit.classifiers[name].verdict == "reversed")
        yield f"On {audit.sets.title('test')}, {' and '.join(backwards)} cues mislead, so the two are not compared."
        return
    sign, (behind, ahead) = 1, (each.adjective for each in SHORTCUTS.values())
    if difference.points < 0:
        sign, behind, ahead = -1, ahead, behind
    low, high = sorted(sign * end for end in difference.interval)
    yield (
        f"In balanced accuracy, the {ahead} classifier leads the {behind} one by {abs(difference.points):.1f} points "
        f"(95% interval {low:.1f} to {high:.1f}, {cells.p_text(difference.p)})."
        + " These test pairs cannot tell the two apart."
        * (not difference.significant)
    )


def _finding(audit: Audit, name: str) -> Finding:
    judgement = audit.classifiers[name]
    remarks = {"hypothesis_only": _on_words, "overlap": _on_overlap}
    more = remarks[name](audit, found=judgement.verdict in FOUND) if name in remarks else ()
    return Finding(f"{CLASSIFIERS[name]}: {_VERDICTS[judgement.verdict]}.", [*judgement.reasons, *more])


def _on_words(audit: Audit, *, found: bool) -> Iterator[str]:
    if not found and (passing := [cue for cue in audit.cues if cue.significant]):
        word = cut(min(passing, key=lambda cue: cue.p).word, LONGEST_WORD)
        yield f'Still, some words of {audit.sets.label} do go with a label, such as "{word}".'


def _on_overlap(audit: Audit, *, found: bool) -> Iterator[str]:
    differs = any(each.significant for each in audit.effects if each.measure in ("overlap", "full_overlap"))
    if differs and not found:
        yield f"Still, overlap does differ by label in {audit.sets.label}."
    if found and not differs:
        yield "The share of shared words does not clearly differ by label, so this may rest on length or word order."
    if found:
        yield (
            "Shared words are partly real evidence, so this need not be a fault of the data. But a model that relies "
            "on them fails where they mislead, as in HANS and PAWS."
        )
