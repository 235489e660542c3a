"""An audit as a document, for the terminal and the page."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

from rnli_jax.audit.analysis import Audit
from rnli_jax.audit.artifacts import NEGATIONS, Cue, Effect
from rnli_jax.audit.findings import CLASSIFIERS, LONGEST_WORD, cut, findings
from rnli_jax.audit.remedies import CHECKPOINT
from rnli_jax.audit.sets import class_counts
from rnli_jax.audit.shortcuts import SHORTCUTS
from rnli_jax.audit.verdict import Measure, Scores
from rnli_jax.reporting import cells, terminal
from rnli_jax.reporting.document import Cell, Code, Column, Element, Report, Section, Table
from rnli_jax.util.wording import counted, listed, printable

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
_LONGEST_SENTENCE = 600
_STARTS = {
    "scratch": "in a new model",
    "checkpoint": f"in a checkpoint of yours, with its Hub name or folder as {CHECKPOINT}",
}


def audit_text(audit: Audit) -> str:
    """For a terminal: the findings, then the tables, then the commands, each on one line so that it can be pasted."""
    tables = terminal.report_text(_report(audit, [_top_cue_table(audit)], []))
    commands = [f"{aim}\n  {printable(command)}" for aim, command in _commands(audit, str)]
    return "\n\n".join(filter(None, [terminal.findings_text(findings(audit)), tables, "\n".join(commands)]))


def audit_page(audit: Audit, subset_notes: Sequence[str]) -> Report:
    """`subset_notes` describe the hard subsets' files."""
    commands = list(_commands(audit, audit.sets.short))
    cure: list[Element] = [element for aim, command in commands for element in (aim, Code(command))]
    if commands != list(_commands(audit, str)):
        cure.append("This page leaves out the folders of files. audit.json has the commands in full.")
    first = [Section("Training it away", cure)] if cure else []
    overall, *others = findings(audit)
    report = _report(audit, list(_cue_blocks(audit)), subset_notes)
    opening = [overall.text, *overall.details]
    return dataclasses.replace(report, opening=opening, summary=others, sections=[*first, *report.sections])


def _report(audit: Audit, cues: Sequence[Element], notes: Sequence[str]) -> Report:
    sets = audit.sets
    origin = (
        "The classifiers are logistic regressions on one sentence's words and bigrams, or on four measures of overlap "
        f"and length, fitted on {sets.description('train')} and scored on {sets.description('test')}."
    )
    sections = [
        Section("One sentence, or overlap alone", [_accuracy_table(audit)]),
        Section("Words", cues),
        Section("Length, negation and overlap", [_effect_table(audit)]),
        Section("Duplicates and leaks", list(_repeat_tables(audit))),
        Section("Sets and hard subsets", [_set_table(audit), *notes]),
    ]
    return Report(f"Audit of {sets.label}", origin, audit.notices, [], sections)


def _commands(audit: Audit, named: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    for name, remedy in audit.remedies.items():
        for start, command in remedy.commands(named).items():
            yield f"To train the {SHORTCUTS[name].adjective} shortcut away {_STARTS[start]}:", command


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
        rows.append(row(CLASSIFIERS[name], judgement.all))
        if judgement.unseen and judgement.unseen.n < overall.n:
            rows.append(row(f"{CLASSIFIERS[name]}, unseen pairs", judgement.unseen))
        if judgement.unseen and judgement.unseen_sentences and judgement.unseen_sentences.n < judgement.unseen.n:
            rows.append(row(f"{CLASSIFIERS[name]}, unseen sentences", judgement.unseen_sentences))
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
        words = [(cut(cue.word, LONGEST_WORD), f"{cue.share:.0f}% of {cue.pairs:,}") for cue in passing]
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
            cut(cue.word, _LONGEST_SENTENCE),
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
        for pair in each.examples:
            sentences = (cut(text, _LONGEST_SENTENCE) for text in (pair.premise, pair.hypothesis))
            examples.append([place, *sentences, listed(pair.labels)])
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
            *(cells.count(int(hard[role].sum())) if role in hard else "" for hard in audit.hard.values()),
        ]
        for role, each in counts.items()
    ]
    hard_columns = [Column(CLASSIFIERS[name], "Hard pairs") for name in audit.hard]
    header: list[Column | str] = ["Set", "Description", "SPEC", *labels, *hard_columns]
    notes = ["Hard pairs are those that the classifier gets wrong. It was fitted on neither set."]
    return Table("sets", "Pairs by label", header, rows, notes)
