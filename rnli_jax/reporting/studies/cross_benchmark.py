"""Table 4 of Talman & Chatzikyriakidis 2019: what each model loses when it is tested on another benchmark."""

import dataclasses
import statistics
from collections.abc import Iterator, Mapping, Sequence

from rnli_jax.evaluation.statistics import Difference, change, corrected
from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.document import BarChart, Cell, Element, Finding, Header, Point, Section, Series, Table, grouped
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.sections.details import sample_errors
from rnli_jax.reporting.selection import Selection, corpus_of, in_domain_set, select_among, sets_to_test
from rnli_jax.reporting.studies.findings import Findings, StudyError, register
from rnli_jax.reporting.titles import untitled, whole
from rnli_jax.util.wording import counted

_PUBLISHED_MODELS = ("bilstm_max", "hbmp", "esim", "kim", "esim_elmo", "bert")
# By training set and test set. For each training set, the in-domain row comes first.
_PUBLISHED = {
    "snli:train": {
        "snli:test": (86.1, 86.6, 88.0, 88.6, 88.6, 90.4),
        "mnli:dev_matched": (55.7, 56.3, 59.2, 61.7, 64.2, 75.5),
        "sick:all": (54.5, 53.1, 54.3, 55.8, 56.7, 56.9),
    },
    "mnli:train": {
        "mnli:dev_matched": (73.1, 73.2, 76.8, 77.3, 80.2, 84.0),
        "snli:test": (63.8, 65.3, 66.4, 68.5, 69.1, 80.4),
        "sick:all": (54.1, 54.1, 47.9, 50.9, 51.4, 55.0),
    },
    "snli:train+mnli:train": {
        "snli:test": (86.1, 86.1, 87.5, 86.2, 88.8, 90.6),
        "sick:all": (54.5, 55.0, 54.5, 54.6, 57.1, 59.1),
    },
}
_PUBLISHED_NOTE = (
    "Published: Talman & Chatzikyriakidis 2019, Table 4, from one run each of five codebases, on the whole training "
    "sets, at the sizes of the paper preset and with BERT-base. Figures from less data or smaller models are not "
    "comparable with these, and a weaker model has less to lose."
)
_DROP_NOTE = (
    "A drop is the change from the same model's in-domain accuracy, in points. Its 95% interval covers both test sets "
    "and any seeds. A test set whose corpus is part of the training data counts as in domain."
)


@dataclasses.dataclass(frozen=True)
class _Entry:
    """One model, trained on `source` and tested on `test`. `drop` is None within the training domain."""

    model: str
    source: str
    test: ScoredSet
    members: Members
    drop: Difference | None
    published: tuple[float, float] | None


@register("cross_benchmark", keeps_targets=True)
def study(run: FinishedRun) -> Findings:
    entries = list(_entries(run))
    models = dict.fromkeys(each.model for each in entries if each.drop)
    if not (transfers := {model: [each for each in entries if each.drop and each.model == model] for model in models}):
        raise StudyError("no finished member is tested both in its own domain and outside it")
    means = [f"{model}: {_mean_drop(own):+.2f} points." for model, own in transfers.items()]
    errors = [Section(model, list(_errors(run, number, own))) for number, (model, own) in enumerate(transfers.items())]
    first = entries[0].source
    selections = [Selection(each.model, each.members, each.test) for each in entries if each.source == first]
    sections = [
        Section("Accuracy across benchmarks", [_chart(transfers), _table(run, entries), _means_table(transfers)]),
        Section("Sample errors across benchmarks", [], errors),
    ]
    summary = [Finding("Mean change in accuracy outside the training domain", means)]
    several = len({each.source for each in entries}) > 1
    rows = [Selection(each.model + f" on {each.source}" * several, each.members, each.test) for each in entries]
    return Findings("Cross-benchmark generalization", summary, sections, selections, list(_opening(transfers)), rows)


def _opening(transfers: Mapping[str, Sequence[_Entry]]) -> Iterator[str]:
    best, *others = sorted(transfers, key=lambda model: -_mean_drop(transfers[model]))
    drops = [each.drop for each in transfers[best] if each.drop]
    yield (
        f"{best}{' holds up best, and' * bool(others)} changes by {_mean_drop(transfers[best]):+.2f} points outside "
        f"its training domain, as a mean over {counted(len(drops), 'train-test combination')}."
    )
    if any(each.testable for each in drops):
        clear = sum(each.significant for each in corrected(dict(enumerate(drops))).values())
        yield f"The change is more than seed noise in {clear} of them."
    else:
        yield "With one seed, its seed noise is unknown."
    if others:
        yield f"{others[-1]} holds up worst, at {_mean_drop(transfers[others[-1]]):+.2f}."


def _entries(run: FinishedRun) -> Iterator[_Entry]:
    """Where a model has several settings for one training set, the best on the selection set is used."""

    def title(member: int) -> str:
        model, method = run.value(member, "model.name"), grouping.method_of(run, member)
        return model if method.is_baseline else f"{model}, {method.title}"

    for model, members in grouping.group_by(run.members, title).items():
        for source, own in grouping.group_by(members, lambda member: whole(run.training_set(member)["name"])).items():
            if (home := in_domain_set(run, own)) is None:
                continue
            best = select_among(run, model, own, home).members
            corpora = set(map(corpus_of, source.split("+"))) - {None, "demo"}
            for test in dict.fromkeys([home, *sets_to_test(run, best)]):
                away = test != home and corpus_of(test.name) not in corpora
                drop = change(run.sample(best, test), run.sample(best, home), run.groups(test, home)) if away else None
                published = _published(model, untitled(source), test.untitled)
                yield _Entry(model, run.titles[source], test, best, drop, published)


def _published(model: str, source: str, test: str) -> tuple[float, float] | None:
    """The accuracy, and its change from the in-domain one."""
    rows = _PUBLISHED.get(source, {})
    if model not in _PUBLISHED_MODELS or test not in rows:
        return None
    column = _PUBLISHED_MODELS.index(model)
    return rows[test][column], rows[test][column] - next(iter(rows.values()))[column]


def _mean_drop(entries: Sequence[_Entry]) -> float:
    return statistics.fmean(each.drop.points for each in entries if each.drop)


def _table(run: FinishedRun, entries: Sequence[_Entry]) -> Table:
    order, rows = list(dict.fromkeys((each.source, each.test) for each in entries)), []
    for each in sorted(entries, key=lambda each: order.index((each.source, each.test))):
        score, published = run.score(each.members, each.test), [cells.blank()] * 2
        if each.published:
            accuracy, drop = each.published
            published = [Cell(f"{accuracy:.1f}", accuracy), Cell(f"{drop:+.1f}", drop) if each.drop else cells.blank()]
        ours = [cells.accuracy_and_f1(score), cells.change(each.drop) if each.drop else cells.blank("in domain")]
        rows.append([*map(Cell, (each.source, each.test.label, each.model)), cells.majority(score), *ours, *published])
    columns = grouped(["This run", "Published"], "Accuracy", "Drop")
    header: Header = ["Trained on", "Tested on", "Model", "Majority rate", *columns]
    notes = [_DROP_NOTE, _PUBLISHED_NOTE]
    return Table("cross-benchmark", "Accuracy within and across benchmarks", header, rows, notes, printed=True)


def _means_table(transfers: Mapping[str, Sequence[_Entry]]) -> Table:
    rows = []
    for model, own in transfers.items():
        theirs = [each.published[1] for each in own if each.published]
        means = (_mean_drop(own), statistics.fmean(theirs) if len(theirs) == len(own) else None)
        rows.append([Cell(model), cells.count(len(own)), *map(cells.points, means)])
    header = ["Model", "Train-test combinations", "This run", "Published"]
    notes = ["Both means are over the same combinations of training set and test set.", _PUBLISHED_NOTE]
    return Table("mean-drops", "Mean drop of each model", header, rows, notes, printed=True)


def _chart(transfers: Mapping[str, Sequence[_Entry]]) -> BarChart:
    def name(entry: _Entry) -> str:
        return f"{entry.source.replace(':train', '')} to {entry.test.label}"

    names = list(dict.fromkeys(name(each) for own in transfers.values() for each in own))
    series = [
        Series(
            model, [Point(names.index(name(each)), each.drop.points, each.drop.interval) for each in own if each.drop]
        )
        for model, own in transfers.items()
    ]
    label = "change from in-domain accuracy (points) and 95% interval"
    return BarChart("drops", "Change in accuracy on another benchmark", names, label, series, differences=True)


def _errors(run: FinishedRun, number: int, entries: Sequence[_Entry]) -> Iterator[Element]:
    """Sample errors, as in the paper's Tables 5 and 6."""
    for place, each in enumerate(entries):
        title = f"{each.model} trained on {each.source}: errors on {each.test.label}"
        table = sample_errors(run, each.test, {each.model: each.members})
        yield dataclasses.replace(table, name=f"failures-{number}-{place}", title=title) if table else f"{title}: none."
