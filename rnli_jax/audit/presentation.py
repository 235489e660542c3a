"""An audit as a document, for the terminal and the page."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from rnli_jax.audit.analysis import Audit
from rnli_jax.audit.artifacts import NEGATIONS, Cue, Effect
from rnli_jax.audit.sets import class_counts
from rnli_jax.audit.verdict import Measure, Scores
from rnli_jax.reporting import cells
from rnli_jax.reporting.document import Cell, Column, Element, Finding, Report, Section, Table
from rnli_jax.util.wording import counted, listed

_CLASSIFIERS = {"hypothesis_only": "Hypothesis only", "premise_only": "Premise only"}
_VERDICTS = {
    "biased": "biased",
    "reversed": "biased in reverse",
    "not_found": "no bias found",
    "inconclusive": "inconclusive",
}
_MEASURES = {
    "hypothesis_length": "Words in the hypothesis",
    "premise_length": "Words in the premise",
    "hypothesis_negation": "Negated hypotheses, %",
    "premise_negation": "Negated premises, %",
    "overlap": "Hypothesis words in the premise, %",
    "full_overlap": "Hypotheses with full overlap, %",
}
_CUE_NOTE = (
    "Beside each word is the label's share of the pairs with that word. These words are significant after Holm's "
    "correction over all words and labels. Strong, frequent cues come first."
)
_TOP_CUES = 8
_LONGEST_WORD, _LONGEST_SENTENCE = 24, 600


def audit_report(audit: Audit, subset_notes: Sequence[str] = (), *, brief: bool = False) -> Report:
    """`brief` puts the top cues in one table, for a terminal. `subset_notes` describe the hard subsets' files."""
    sets = audit.sets
    origin = (
        f"The classifiers are logistic regressions on words and bigrams, fitted on {sets.description('train')} "
        f"and scored on {sets.description('test')}."
    )
    sections = [
        Section("One sentence alone", [_accuracy_table(audit)]),
        Section("Words", [_top_cue_table(audit)] if brief else list(_cue_blocks(audit))),
        Section("Length, negation and overlap", [_effect_table(audit)]),
        Section("Duplicates and leaks", list(_repeat_tables(audit))),
        Section("Sets and hard subsets", [_set_table(audit), *subset_notes]),
    ]
    return Report(f"Audit of {sets.label}", origin, audit.notices, list(_findings(audit)), sections)


def _findings(audit: Audit) -> Iterator[Finding]:
    for name, judgement in audit.classifiers.items():
        details = list(judgement.reasons)
        passing = [cue for cue in audit.cues if cue.significant]
        if name == "hypothesis_only" and judgement.verdict not in ("biased", "reversed") and passing:
            word = _cut(min(passing, key=lambda cue: cue.p).word, _LONGEST_WORD)
            details.append(f'Still, some words of {audit.sets.label} do go with a label, such as "{word}".')
        yield Finding(f"{_CLASSIFIERS[name]}: {_VERDICTS[judgement.verdict]}.", details)


def _cut(text: str, limit: int = _LONGEST_SENTENCE) -> str:
    return text if len(text) <= limit else f"{text[:limit]}..."


def _measure_cells(measure: Measure) -> list[Cell]:
    gain = cells.points(measure.score - measure.constant).annotated(cells.p_text(measure.p), brief=True)
    gain = dataclasses.replace(gain, tone="loss" if measure.beats_constant else "")
    return [cells.estimate(measure.score, measure.interval), gain]


def _accuracy_table(audit: Audit) -> Table:
    def row(title: str, scores: Scores) -> list[Cell | str]:
        return [title, *_measure_cells(scores.accuracy), *_measure_cells(scores.balanced_accuracy)]

    def constant(title: str, accuracy: float) -> list[Cell | str]:
        return [title, cells.percent(accuracy), "", cells.percent(overall.balanced_accuracy.constant), ""]

    overall = audit.classifiers["hypothesis_only"].all
    rows = [constant(f"Majority ({audit.majority_label})", overall.accuracy.constant)]
    if f"{audit.training_majority:.2f}" != f"{overall.accuracy.constant:.2f}":
        rows.append(constant("Training set's majority", audit.training_majority))
    for name, judgement in audit.classifiers.items():
        rows.append(row(_CLASSIFIERS[name], judgement.all))
        if judgement.unseen and judgement.unseen.n < overall.n:
            rows.append(row(f"{_CLASSIFIERS[name]}, unseen pairs", judgement.unseen))
        if judgement.unseen and judgement.unseen_sentences and judgement.unseen_sentences.n < judgement.unseen.n:
            rows.append(row(f"{_CLASSIFIERS[name]}, unseen sentences", judgement.unseen_sentences))
    notes = [
        "Scores are in percent, with 95% intervals. Gains are over the majority class. Balanced accuracy is the "
        "mean recall of the labels. Intervals and p-values allow for shared premises and hypotheses, and p-values "
        "have Holm's correction."
    ]
    header = ["Classifier", "Accuracy", "Gain", "Balanced", "Gain"]
    return Table("accuracy", f"Scores on {audit.sets.title('test')}", header, rows, notes, printed=True)


def _top_cues(audit: Audit) -> Iterator[tuple[str, str, list[tuple[str, str]]]]:
    """Each label, its share of all pairs, and its first words that pass the correction, each with its share there."""
    for label, count in class_counts(audit.sets.whole).items():
        passing = [cue for cue in audit.cues if cue.label == label and cue.significant][:_TOP_CUES]
        words = [(_cut(cue.word, _LONGEST_WORD), f"{cue.share:.0f}% of {cue.pairs:,}") for cue in passing]
        yield label, f"{count / len(audit.sets.whole):.0%} of all", words


def _top_cue_table(audit: Audit) -> Table:
    labels = list(_top_cues(audit))
    ranks = itertools.zip_longest(*(words or [("(none)", "")] for _, _, words in labels), fillvalue=("", ""))
    rows = [list(itertools.chain(*rank)) for rank in ranks]
    header = [title for label, share, _ in labels for title in (label, share)]
    title = f"Hypothesis words that go with a label in {audit.sets.label}"
    return Table("cues", title, header, rows, [_CUE_NOTE], printed=True)


def _cue_blocks(audit: Audit) -> Iterator[Element]:
    """The cues for the page, as a sentence a label, since one table of all labels is too wide for a phone."""
    yield f"These are the hypothesis words that go with a label in {audit.sets.label}. {_CUE_NOTE}"
    for label, share, words in _top_cues(audit):
        named = ", ".join(f'"{word}" ({its_share})' for word, its_share in words) or "no word is significant"
        yield f"For {label} ({share}): {named}."
        if cues := [cue for cue in audit.cues if cue.label == label]:
            yield _cue_table(label, cues)


def _cue_table(label: str, cues: Sequence[Cue]) -> Table:
    rows: list[list[Cell | str]] = [
        [
            _cut(cue.word),
            cells.count(cue.pairs),
            cells.count(cue.count),
            cells.percent(cue.share),
            Cell(cells.p_text(cue.p), cue.p, [] if cue.significant else ["may be chance"]),
        ]
        for cue in cues
    ]
    header = ["Word", "Pairs", "With the label", "Share, %", "Corrected p"]
    notes = [f"Of all pairs, {cues[0].base_rate:.2f}% have this label."]
    return Table(
        f"cues-{label}", f"The top {counted(len(cues), 'word')} for {label}", header, rows, notes, page="folded"
    )


def _effect_table(audit: Audit) -> Table:
    def cell(effect: Effect) -> Cell:
        direction = ("high" if effect.mean > effect.others else "low") if effect.significant else ""
        return Cell(f"{direction} {effect.mean:.1f}".strip(), effect.mean, tone="" if direction else "muted")

    rows: list[list[Cell | str]] = [
        [title, *(cell(effect) for effect in audit.effects if effect.measure == name)]
        for name, title in _MEASURES.items()
    ]
    notes = [
        "High and low mark a mean that differs from the other labels', after Holm's correction. "
        f"The negations are English: {listed(NEGATIONS)}."
    ]
    header = ["Measure", *class_counts(audit.sets.whole)]
    return Table("effects", f"Means by label in {audit.sets.label}", header, rows, notes, printed=True)


def _repeat_tables(audit: Audit) -> Iterator[Element]:
    rows, examples = [], []
    for each in audit.repeats:
        place = f"within {each.set}" if each.set == each.source else f"{each.set} in {each.source}"
        counts = (each.n, each.pairs, each.conflicting, each.premises, each.hypotheses)
        rows.append([Cell(place), *map(cells.count, counts)])
        examples += [[place, _cut(pair.premise), _cut(pair.hypothesis), listed(pair.labels)] for pair in each.examples]
    header = ["Where", "Pairs", "Same pair", "With another label", "Same premise", "Same hypothesis"]
    note = "Repeats ignore letter case, spacing and final punctuation. Within a set, the first of each is not counted."
    yield Table("repeats", "Pairs that repeat an earlier one", header, rows, [note], printed=True)
    if examples:
        header = ["Where", "Premise", "Hypothesis", "Labels"]
        yield Table("repeated", "Some of those pairs", header, examples, page="folded")


def _set_table(audit: Audit) -> Table:
    counts = {role: class_counts(each) for role, each in audit.sets.by_role.items()}
    labels = list(dict.fromkeys(label for each in counts.values() for label in each))
    rows: list[list[Cell | str]] = [
        [
            role,
            audit.sets.description(role),
            audit.sets.short(audit.sets.by_role[role].name),
            *(cells.count(each.get(label, 0)) for label in labels),
            cells.count(int(audit.hard[role].sum())) if role in audit.hard else "",
        ]
        for role, each in counts.items()
    ]
    header: list[Column | str] = ["Set", "Description", "SPEC", *labels, "Hard"]
    notes = ["Hard pairs are those that the hypothesis-only classifier gets wrong. It was fitted on neither set."]
    return Table("sets", "Pairs by label", header, rows, notes)
