"""The report of one run: its study's findings and main table, and the sections that every run has."""

import contextlib
import dataclasses
from collections.abc import Iterator

from rnli_jax import storage
from rnli_jax.config import components
from rnli_jax.reporting import terminal
from rnli_jax.reporting.document import Report
from rnli_jax.reporting.files import write_files
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.rows import method_rows
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.sections import about, details, main_table, opening
from rnli_jax.reporting.studies import plain
from rnli_jax.reporting.studies.findings import Findings, Study, StudyError
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util.errors import UserError


def write_report(folder: RunFolder, select_by: str | None = None, to: RunFolder | None = None) -> str:
    """Writes the report from stored results alone, and returns its main tables and findings as text for a terminal.

    Args:
        select_by: The metric on which to select members. The default is the run's `report.select_by`.
        to: Where to write it, if not in the run's own folder.
    """
    # A bucket has no lock, so this may overwrite the report of a job with newer results. If so, write it again.
    return storage.until_stable(folder.results, lambda: _write(folder, select_by, to or folder))


def _write(folder: RunFolder, select_by: str | None, to: RunFolder) -> str:
    with explaining_damage():
        run = FinishedRun(folder, select_by)
        report = build_report(run)
    write_files(to, report)
    if _study(run).printed:
        return terminal.report_text(report)
    members = terminal.results_text(storage.read_json(folder.results, "rows", "missing"))
    return "\n\n".join(filter(None, [members, terminal.summary_text(report)]))


@contextlib.contextmanager
def explaining_damage() -> Iterator[None]:
    try:
        yield
    except storage.DamagedError as error:
        raise UserError(f"{error} The run's training command rebuilds its scores from the checkpoints.") from error


def _study(run: FinishedRun) -> Study:
    return components.find("study", run.record.config["report.study"]).value


def study_findings(run: FinishedRun) -> tuple[Findings, list[str]]:
    """With their rows. If the finished members are not enough for the run's study: the plain ones, and the reason."""
    try:
        findings, reasons = _study(run).findings(run), []
    except StudyError as reason:
        findings = plain.study(run)
        reasons = [f"The {run.record.config['report.study']} study cannot be reported: {reason}."]
    return dataclasses.replace(findings, rows=findings.rows or method_rows(run)), reasons


def build_report(run: FinishedRun) -> Report:
    findings, reasons = study_findings(run)
    board = Scoreboard.of(run, findings.rows)
    sections = [*findings.sections, *details.sections(run, findings.selections), about.section(run)]
    return Report(
        findings.title + about.data_words(run, list(board.columns)),
        about.origin(run),
        [*reasons, *about.notices(run)],
        findings.summary,
        [dataclasses.replace(each, folded=True) for each in sections if each.elements or each.parts],
        findings.opening or opening.sentences(board),
        main_table.tables(board),
    )
