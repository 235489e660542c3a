"""One report on systems from several places: runs, checkpoints and files of predictions."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from rnli_jax import storage
from rnli_jax.config.keys import FREE
from rnli_jax.evaluation.systems import Answers
from rnli_jax.evaluation.systems_folder import SystemsFolder
from rnli_jax.reporting import columns, outside
from rnli_jax.reporting.document import Report, Section, Table
from rnli_jax.reporting.files import write_files
from rnli_jax.reporting.finished import FinishedRun, ScoredSet
from rnli_jax.reporting.report import explaining_damage, study_findings
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.sections import about, breakdown, main_table, opening
from rnli_jax.reporting.selection import Selection
from rnli_jax.reporting.titles import shortener
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted, listed, named, span

_SEEN = (
    "What a system was trained on cannot be known from here. It may have been trained on any of these sets, or on "
    "their corpora, so check its model card before reading a score as held out or as transfer."
)
_MOST_KEYS = 8
# These do not change what a setting scores.
_NOT_COMPARED = ("seed", "data.test", "data.skip_absent", *FREE)


@dataclasses.dataclass(frozen=True)
class _Part:
    """What one folder adds to the report."""

    board: Scoreboard
    origin: str
    notices: Sequence[str]


def write_systems_report(folder: SystemsFolder) -> Report:
    """Writes `results.json` and the report, of everything that the folder holds."""
    with folder.files.shared_files("report"):
        answers = folder.load()
        storage.write_json(folder.files.results, outside.as_results(answers))
        write_files(folder.files, report := systems_report(answers))
    return report


def systems_report(answers: Sequence[Answers]) -> Report:
    part = _outside_part(answers)
    board = columns.joined([part.board])
    title = f"Evaluation of {named(board.rows, 'system')} on {named(board.columns, 'set')}"
    notices = [*part.notices, *columns.notices([part.board], board)]
    return _report(title, part.origin, notices, board, breakdown.sections(board, brief=False))


def joint_report(folders: Sequence[RunFolder], select_by: str | None = None) -> Report:
    """The first folder's first row is the baseline. The folders are only read."""
    names = _folder_names(folders)
    with explaining_damage():
        sources = {name: _read(folder, select_by) for name, folder in names.items()}
        runs = {name: source for name, source in sources.items() if isinstance(source, FinishedRun)}
        parts = {name: _outside_part(each) for name, each in sources.items() if not isinstance(each, FinishedRun)}
        rows = {name: study_findings(run)[0].rows for name, run in runs.items()}
        tested = [*(each.test for own in rows.values() for each in own)]
        tested += [test for part in parts.values() for test in part.board.columns]
        parts |= {name: _run_part(run, rows[name], tested) for name, run in runs.items()}
    parts = {name: parts[name] for name in names}
    boards = _with_distinct_titles({name: part.board for name, part in parts.items()})
    board = columns.joined(list(boards.values()))
    differing = _differing_settings(runs)
    notices = [*columns.notices(list(boards.values()), board), *_confounds(differing)]
    notices += _by_folder({name: part.notices for name, part in parts.items()})
    title = f"Comparison of {named(names, 'run')} on {named(board.columns, 'set')}"
    origin = " ".join(_by_folder({name: [part.origin] for name, part in parts.items()}))
    sections = [*breakdown.sections(board, brief=True), _about(boards, list(runs), differing)]
    return _report(title, origin, notices, board, sections)


def _report(title: str, origin: str, notices: Sequence[str], board: Scoreboard, sections: Sequence[Section]) -> Report:
    folded = [dataclasses.replace(each, folded=True) for each in sections if each.elements]
    return Report(title, origin, notices, [], folded, opening.sentences(board), main_table.tables(board))


def _folder_names(folders: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """Only as much of each path as tells it from the others."""
    paths: dict[str, RunFolder] = {}
    for folder in folders:
        if (earlier := paths.setdefault(str(folder.path).rstrip("/"), folder)) is not folder:
            raise UserError(f"--workdir {folder} is the same folder as --workdir {earlier}. Give it once.")
    short = shortener(paths)
    return {short(path): folder for path, folder in paths.items()}


def _read(folder: RunFolder, select_by: str | None) -> FinishedRun | list[Answers]:
    if (systems := SystemsFolder(str(folder))).exists():
        systems.check_usable()
        return systems.load()
    if not (run := FinishedRun(folder, select_by)).members:
        raise UserError(f"No member of {folder} has finished, so it has nothing to compare.")
    return run


def _outside_part(answers: Sequence[Answers]) -> _Part:
    board, seeds = outside.scoreboard(answers), span([len(each.logits) for each in answers], "seed")
    origin = f"{counted(len(board.rows), 'system')} with {seeds}, on {counted(len(board.columns), 'set')}."
    return _Part(board, origin, [_SEEN])


def _run_part(run: FinishedRun, rows: Sequence[Selection], tested: Sequence[ScoredSet]) -> _Part:
    """A row also gets the sets that another folder tests on, if this run scored them only to pick on."""
    wanted, extended = {each.fingerprint for each in tested}, list(rows)
    for title in dict.fromkeys(each.title for each in rows):
        first, *rest = own = [each for each in rows if each.title == title]
        if all(each.members == first.members for each in rest):
            lacking = wanted - {each.test.fingerprint for each in own}
            sets = [each for each in run.sets if each.fingerprint in lacking]
            scored = (each for each in sets if run.scored_on(each, first.members) == list(first.members))
            extended += [dataclasses.replace(first, test=each) for each in scored]
    return _Part(Scoreboard.of(run, extended), about.origin(run), list(about.notices(run)))


def _with_distinct_titles(boards: Mapping[str, Scoreboard]) -> Mapping[str, Scoreboard]:
    """If two folders have a row of one title, every row names its folder."""
    titles = [title for board in boards.values() for title in board.rows]
    if len(set(titles)) == len(titles):
        return boards

    def renamed(name: str, board: Scoreboard) -> Scoreboard:
        new = {each: dataclasses.replace(each, title=f"{each.title} [{name}]") for each in board.results}
        pairings = [(new[ours], new[theirs]) for ours, theirs in board.pairings]
        return Scoreboard(list(new.values()), pairings, board.in_domain)

    return {name: renamed(name, board) for name, board in boards.items()}


def _by_folder(sentences: Mapping[str, Sequence[str]]) -> list[str]:
    """Each sentence once, after the folders that it is about."""
    names = collections.defaultdict(list)
    for name, own in sentences.items():
        for sentence in own:
            names[sentence].append(name)
    return [f"{listed(own)}: {sentence}" for sentence, own in names.items()]


def _differing_settings(runs: Mapping[str, FinishedRun]) -> dict[str, list[str]]:
    """For each key that is not the same in all the runs, its values in each."""

    def values(run: FinishedRun, key: str) -> str:
        return "; ".join(dict.fromkeys(run.typed(member, key) for member in run.members))

    keys = dict.fromkeys(key for run in runs.values() for key in run.record.config if key not in _NOT_COMPARED)
    shared = (key for key in keys if all(key in run.record.config for run in runs.values()))
    found = {key: [values(run, key) for run in runs.values()] for key in shared}
    return {key: own for key, own in found.items() if len(set(own)) > 1}


def _confounds(differing: Mapping[str, Sequence[str]]) -> Iterator[str]:
    if keys := [key for key in differing if not key.startswith("method.")]:
        shown = listed([*keys[:_MOST_KEYS], *[f"{len(keys) - _MOST_KEYS} more"] * (len(keys) > _MOST_KEYS)])
        yield f"The runs differ in {shown}, so a difference between their rows is not the method's alone."


def _about(boards: Mapping[str, Scoreboard], runs: Sequence[str], differing: Mapping[str, Sequence[str]]) -> Section:
    rows = [[name, title] for name, board in boards.items() for title in board.rows]
    tables = [Table("folders", "Where each row comes from", ["Folder", "Row"], rows)]
    if rows := [[key, *values] for key, values in differing.items()]:
        tables.append(Table("config", "Settings in which the runs differ", ["Key", *runs], rows))
    return Section("About these runs", tables)
