"""`rnli evaluate` and `rnli_jax.evaluate`. JAX is imported only if there is a model to run."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rnli_jax.config.keys import KEYS
from rnli_jax.data import table_specs
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.joining import listings_of
from rnli_jax.data.labels import check_labels
from rnli_jax.data.own_splits import own_part
from rnli_jax.data.spec import FilePart
from rnli_jax.data.splits import scored_sample
from rnli_jax.data.table_specs import Data
from rnli_jax.evaluation import benchmarks, systems
from rnli_jax.evaluation.prediction_files import parse_system, read_answers
from rnli_jax.evaluation.systems import Answers, Benchmark, System
from rnli_jax.evaluation.systems_folder import SystemsFolder
from rnli_jax.reporting import outside
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.joint import write_systems_report
from rnli_jax.reporting.selection import sets_to_test
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.results import as_results
from rnli_jax.storage import absolute_path
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

if TYPE_CHECKING:
    from rnli_jax.evaluation.pretrained import PretrainedClassifier

_Text = str | os.PathLike[str]
_Texts = _Text | Iterable[_Text]

# Each system is given as one of these and its text.
MODEL, PREDICTIONS = "model", "predictions"
Given = Sequence[tuple[str, str]]


def evaluate(
    workdir: _Text | None = None,
    *,
    model: _Texts = (),
    predictions: Data = (),
    data: Data = (),
    member: int | str | None = None,
    vectors: _Text | None = None,
    sample: int = 0,
) -> dict[str, Any]:
    """Scores a run, checkpoints or files of predictions, and returns what `rnli evaluate --json` prints.

    Args:
        workdir: A run folder. With `model` or `predictions`, it is instead where scores and the report are kept.
        model: A Hub name or a folder, or several.
        predictions: `FILE`, `NAME=FILE,FILE,...` or a table, or several. The first model, or else the first of
            these, is the baseline.
        data: A SPEC or a table, or several. For models, the default is every test set that is on this machine.
            A run folder stands for its test sets.
        sample: Score only this many pairs of each set.
        member: For a run, the one member to score. `vectors` says where its vector file has moved to.
    """
    with table_specs.in_memory() as spec_of:
        models = dict.fromkeys(map(_model_name, table_specs.one_or_more(model)))
        files = dict.fromkeys(table_specs.numbered_specs(spec_of, predictions, PREDICTIONS))
        specs = list(dict.fromkeys(spec_of(each, None) for each in table_specs.one_or_more(data)))
        given = [*((MODEL, each) for each in models), *((PREDICTIONS, each) for each in files)]
        check_request(workdir, given, specs, member is not None or vectors is not None)
        if workdir is not None and not given:
            return evaluate_run(workdir, specs, member, vectors, sample)
        answers = evaluate_systems(given, specs, workdir, sample)
        return outside.as_results(answers)


def _model_name(model: object) -> str:
    if not isinstance(model, str | os.PathLike):
        raise UserError(f"model takes names or paths, not {model!r}.")
    return os.fspath(model)


def check_request(workdir: _Text | None, given: Given, specs: Sequence[str], picks_from_run: bool) -> None:
    if given:
        if picks_from_run:
            raise UserError("--member and --vectors are for a run folder, not for --model or --predictions.")
        if PREDICTIONS in dict(given) and (len(specs) != 1 or _is_run(specs[0])):
            raise UserError(
                "--predictions needs one --data, the set that was predicted. To add another set to the same report, "
                "run again with the same --workdir and NAME=FILE."
            )
    elif workdir is None:
        raise UserError("evaluate needs a run's --workdir, a --model or --predictions.")
    elif SystemsFolder(workdir).exists():
        raise UserError(f"{workdir} holds scores but no model. To add to it, give --model or --predictions again.")
    elif not specs:
        raise UserError("evaluate needs --data, to score a run on.")


def _is_run(spec: str) -> bool:
    return os.path.isfile(f"{absolute_path(spec)}/run.json")  # noqa: PTH113 (unlike Path.is_file, it does not raise)


def _load(specs: Sequence[str], sample: int) -> list[Dataset]:
    """A run folder stands for its test sets, so that another system can be scored on the very same pairs."""

    def sets(spec: str) -> list[Dataset]:
        if not _is_run(spec):
            return [own_part(load_labelled(spec), "test")]
        run = FinishedRun(RunFolder(spec))
        if not (tests := list(filter(run.has_predictions, sets_to_test(run)))):
            raise UserError(f"{spec} holds the pairs of no test set.")
        return [Dataset.from_pairs(run.pairs(each)) for each in tests]

    size = KEYS["data.max_test"].checked("--sample", sample)
    return [scored_sample(each, size) for spec in specs for each in sets(spec)]


def evaluate_run(
    workdir: _Text, specs: Sequence[str], member: int | str | None, vectors: _Text | None, sample: int
) -> dict[str, Any]:
    """Without `member`, the sets are added to a finished run's results and report."""
    from rnli_jax.evaluation.additions import evaluate_and_add
    from rnli_jax.evaluation.selection import find_member
    from rnli_jax.evaluation.stored import StoredRun
    from rnli_jax.experiment.run import report

    stored = StoredRun(workdir, vectors)
    only = None if member is None else find_member(stored, member)
    datasets = _load(specs, sample)
    adds = only is None and stored.finished
    rows, changed = evaluate_and_add(stored, datasets) if adds else (stored.evaluate(datasets, only), False)
    if changed:
        report(stored.folder)
        console.note(f"added to the results and the report in {stored.folder}")
    return as_results(rows, stored.missing if only is None else ())


def evaluate_systems(given: Given, specs: Sequence[str], workdir: _Text | None, sample: int) -> list[Answers]:
    """Checks every system and set, and only then scores."""
    folder = None if workdir is None else SystemsFolder(workdir)
    if folder:
        folder.check_usable()
    steps = list(_checked(given, specs, sample))
    if folder:
        folder.create()
    answers: list[Answers] = []
    try:
        for step in steps:
            found = step if isinstance(step, Answers) else step(folder)
            if found.is_folded:
                console.warn(f"{found.system.name} has two classes, so its score on {found.test.name} is two-way.")
            if folder:
                folder.add(found)
            answers.append(found)
    finally:  # an interrupted call still reports the sets that it finished
        if folder and answers:
            if len(given) > 1:
                folder.make_baseline(answers[0].system)
            write_systems_report(folder)
    return answers


def _checked(
    given: Given, specs: Sequence[str], sample: int
) -> Iterator[Answers | Callable[[SystemsFolder | None], Answers]]:
    """For each system and set, the answers in its files, or a function that scores its checkpoint."""
    sources: dict[System, PretrainedClassifier | list[FilePart]] = {}
    for kind, text in given:
        system, source = _open_model(text) if kind == MODEL else parse_system(text)
        if system in sources:
            raise UserError(f"Two systems are called {system.name}. Give one system's seeds as NAME=FILE,FILE,...")
        sources[system] = source
    models = (source for source in sources.values() if not isinstance(source, list))
    specs = specs or benchmarks.sets_at_hand(next(models).classes)
    datasets = {dataset.name: dataset for dataset in _load(specs, sample)}.values()
    tests = {Benchmark(benchmarks.with_hard_subset(each.pairs), each.fingerprint): each for each in datasets}
    listings = listings_of(specs[0], "test")
    for (system, source), (test, dataset) in itertools.product(sources.items(), tests.items()):
        if isinstance(source, list):
            yield read_answers(system, source, test, listings)
        else:
            classes = systems.usual_classes(system.name, source.classes)
            check_labels(classes, test.pairs, f"Score {system.name} on another set")
            yield functools.partial(_score, system, source, classes, test, dataset)


def _open_model(spec: str) -> tuple[System, "PretrainedClassifier"]:
    from rnli_jax.evaluation.pretrained import PretrainedClassifier

    model = PretrainedClassifier.open(spec)
    return System(model.name, model.checksum, model.description, model.name.startswith(("/", "gs://"))), model


def _score(
    system: System,
    model: "PretrainedClassifier",
    classes: tuple[str, ...],
    test: Benchmark,
    dataset: Dataset,
    folder: SystemsFolder | None,
) -> Answers:
    if folder and (stored := folder.find(system, test)):
        return stored
    console.note(f"scoring {system.name} on {test.name}, {counted(len(dataset), 'pair')}")
    logits, cut = model.logits_and_cut(dataset)
    return Answers(system, test, systems.in_order(logits, model.classes, classes)[None], classes, cut)
