"""How the figures were made, and what is missing from them."""

from collections.abc import Iterator, Sequence
from typing import Any

from rnli_jax.data import sources
from rnli_jax.data.labels import unlearned
from rnli_jax.reporting import cells, grouping, terminal
from rnli_jax.reporting.document import Cell, Element, Section, Table
from rnli_jax.reporting.finished import FinishedRun, ScoredSet
from rnli_jax.reporting.selection import corpus_of
from rnli_jax.reporting.titles import whole
from rnli_jax.util.wording import counted, listed, named, ranges, span

_TRAINING_KEYS = ("train.optimizer", "train.learning_rate", "train.batch_size", "train.epochs", "train.max_steps")
_MOST_NAMED_SETS = 3
_COUNTS = {"cut": "Sentences truncated", "left_out": "Removed from training", "seen": "Pairs trained on"}


def _is_demo(run: FinishedRun) -> bool:
    return any(corpus_of(run.training_set(member)["name"]) == "demo" for member in run.members)


def _model(run: FinishedRun, member: int) -> str:
    name = run.value(member, "model.name")
    model = run.record.component("model", name)
    return f"{model.title} ({model.size_key} {run.shown(member, model.size_key)})"


def data_words(run: FinishedRun, tests: Sequence[ScoredSet]) -> str:
    """The end of the report's title."""
    trained = named((run.titles[whole(each.sets["data.train"][0]["name"])] for each in run.record.provenances), "set")
    return f": trained on {trained}" + (f", tested on {named(tests, 'set')}" if tests else "")


def origin(run: FinishedRun) -> str:
    if not run.members:
        return "No member has finished."
    models = listed(_model(run, member) for member in run.members)
    trained_on = [run.training_set(member) for member in run.members]
    names = dict.fromkeys(run.titles[whole(each["name"])] for each in trained_on)
    data = listed(names) if len(names) <= _MOST_NAMED_SETS else f"one of {len(names)} sets"
    sizes = span([each["n"] for each in trained_on], "pair")
    seeds = [len({run.value(member, "seed") for member in setting}) for setting in run.record.by_setting(run.members)]
    unfinished = f" Only {len(run.members):,} of {len(run.record.sweep):,} members had finished." * bool(run.missing)
    return (
        f"This {'demo' if _is_demo(run) else 'run'} used {models}, trained on {sizes} of {data}; "
        f"{span(seeds, 'seed')} per setting; {run.record.machine or 'hardware not recorded'}.{unfinished}"
    )


def notices(run: FinishedRun) -> Iterator[str]:
    if _is_demo(run):
        yield "This is a demo on a generated corpus. Its figures say nothing about real data."
    if run.record.exported:
        yield "This is one member that was exported from a run. That run's other members are not included."
    if run.missing:
        yield f"The run is unfinished, so selections and tests may change. {terminal.missing_text(run.missing)}"
    if run.absent:
        yield f"Not available on the machine, so skipped and not scored: {listed(run.absent)}."
    if diverged := [member for member in run.members if any(row["diverged"] for row in run.rows(member).values())]:
        yield (
            f"{counted(len(diverged), 'member')} diverged: {', '.join(ranges(diverged))}. A diverged member stops "
            "early, and is selected only if all the candidates diverged."
        )
    yield from _notices_of_sets(run)


def _most(run: FinishedRun, scored: ScoredSet, field: str) -> Any:
    """The largest value of a field over the members, or None if the run did not record it."""
    values = (row.get(field) for row in run.score(run.scored_on(scored), scored).rows)
    return max((value for value in values if value is not None), default=None)


def _notices_of_sets(run: FinishedRun) -> Iterator[str]:
    for scored in run.sets:
        if count := _most(run, scored, "left_out"):
            yield f"Removed from the training set: {counted(count, 'pair')} that also occur in {scored.label}."
        if share := _most(run, scored, "seen_share"):
            rest = "so this is not a held-out score" if share == 100 else f"so its scores are on the other {scored.n:,}"
            yield f"Trained on: {counted(_most(run, scored, 'seen'), 'pair')} of {scored.label} ({share:.3g}%), {rest}."
        if lacking := _unlearned(run, scored):
            yield f"{scored.label} has {listed(lacking)}, which no training pair has."
    in_training = max((_most(run, scored, "cut_in_training") or 0 for scored in run.sets), default=0)
    cut = [*((scored.label, _most(run, scored, "cut")) for scored in run.sets), ("the training set", in_training)]
    if places := [f"{count:,} of {label}" for label, count in cut if count]:
        yield f"Sentences truncated at the length limit: {listed(places)}."


def _unlearned(run: FinishedRun, scored: ScoredSet) -> list[str]:
    trained = {tuple(run.training_set(member)["labels"]) for member in run.scored_on(scored)}
    if not run.has_predictions(scored):
        return []
    return [name for own in sorted(trained) for name in unlearned(own, run.pairs(scored))]


def section(run: FinishedRun) -> Section:
    elements: list[Element] = [_training(run), _sets(run)] if run.members else []
    if run.missing:
        titles = grouping.setting_titles(run)
        rows = [[cells.count(each), Cell(titles[each]), cells.count(run.value(each, "seed"))] for each in run.missing]
        elements.append(
            Table("missing", "Members with no results yet", ["Member", "Model", "Seed"], rows, page="folded")
        )
    return Section("About this run", [*elements, _config(run)])


def _training(run: FinishedRun) -> Table:
    def recipe(member: int) -> tuple[str, ...]:
        data = run.training_set(member)
        values = (run.shown(member, key) for key in _TRAINING_KEYS)
        method = grouping.method_of(run, member).title
        return method, _model(run, member), run.titles[data["name"]], run.short(data["name"]), f"{data['n']:,}", *values

    recipes = grouping.group_by(run.members, recipe)
    rows = [[*map(Cell, values), cells.count(len(members))] for values, members in recipes.items()]
    keys = (key.partition(".")[2] for key in _TRAINING_KEYS)
    header = ["Method", "Model", "Trained on", "SPEC", "Pairs", *keys, "Members"]
    return Table("training", "Training settings", header, rows, page="folded")


def _sets(run: FinishedRun) -> Table:
    rows: list[list[Cell | str]] = []
    for scored in run.sets:
        score = run.score(run.scored_on(scored), scored)
        roles = ", ".join(dict.fromkeys(role for row in score.rows for role in row["roles"]))
        coverage = cells.percent(min(row["coverage"] for row in score.rows))
        counts = [cells.count(_most(run, scored, field)) for field in _COUNTS]
        caveat = sources.caveat(scored.untitled) or ""
        rows.append([scored.label, run.short(scored.name), roles, cells.count(scored.n), coverage, *counts, caveat])
    header = ["Set", "SPEC", "Roles", "Pairs", "Tokens with a vector (%)", *_COUNTS.values(), "Caveat"]
    return Table("sets", "Scored sets", header, rows, page="folded")


def _config(run: FinishedRun) -> Table:
    rows = [
        [key, "; ".join(dict.fromkeys(run.typed(member, key) for member in range(len(run.record.sweep))))]
        for key in run.record.config
    ]
    rows += [[f"version of {library}", version] for library, version in run.record.versions.items()]
    return Table("config", "Config and versions", ["Key", "Values"], rows, page="folded")
