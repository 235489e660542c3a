"""Writes a run's report: `report.html`, and its tables and figures as files in `report/`."""

import dataclasses
from collections.abc import Mapping

from rnli_jax import storage
from rnli_jax.config import components
from rnli_jax.reporting import terminal
from rnli_jax.reporting.document import Finding, Report
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.formats import latex, markdown, page, spreadsheet
from rnli_jax.reporting.sections import about, details
from rnli_jax.reporting.studies import plain
from rnli_jax.reporting.studies.findings import Study, StudyError
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util.errors import UserError

PAGE, FILES = "report.html", "report"
# Lists the files that we wrote, so that stale ones can go while the user's own stay.
_LISTING = "files.json"


def write_report(folder: RunFolder, select_by: str | None = None) -> str | None:
    """Writes the report from stored results alone. A file is replaced whole, and only if it changes.

    Args:
        select_by: The metric on which to select members. The default is the run's `report.select_by`.

    Returns:
        The study's findings and main tables as text for a terminal, or None if the run is not a study.
    """
    # A bucket has no lock, so this may overwrite the report of a job with newer results. If so, write it again.
    return storage.until_stable(folder.results, lambda: _write(folder, select_by))


def _write(folder: RunFolder, select_by: str | None) -> str | None:
    try:
        run = FinishedRun(folder, select_by)
        report = build_report(run)
    except storage.DamagedError as error:
        raise UserError(f"{error} The run's training command rebuilds its scores from the checkpoints.") from error
    write_files(folder, report)
    return terminal.report_text(report) if _study(run).printed else None


def write_files(folder: RunFolder, report: Report) -> None:
    files = _files(report)
    _replace_files(folder, files)
    storage.write_bytes(folder.path / PAGE, page.page_text(report, files, FILES).encode())


def _study(run: FinishedRun) -> Study:
    return components.find("study", run.record.config["report.study"]).value


def build_report(run: FinishedRun) -> Report:
    """If the finished members are not enough for the run's study, gives the plain report and the reason."""
    try:
        findings = _study(run).findings(run)
    except StudyError as reason:
        finding = Finding(f"The {run.record.config['report.study']} study cannot be reported: {reason}.")
        findings = dataclasses.replace(plain.study(run), summary=[finding])
    general = [*details.sections(run, findings.selections), about.section(run)]
    sections = [section for section in (*findings.sections, *general) if section.elements or section.parts]
    return Report(findings.title, about.origin(run), list(about.notices(run)), findings.summary, sections)


def _files(report: Report) -> dict[str, bytes]:
    files = {}
    for table in report.tables:
        files[f"{table.name}.csv"] = spreadsheet.csv_text(table).encode()
        files[f"{table.name}.md"] = markdown.markdown_text(table, report.origin).encode()
        files[f"{table.name}.tex"] = latex.latex_text(table, report.origin).encode()
    for figure in report.figures:
        from rnli_jax.reporting.formats.figures import figure_files  # matplotlib is slow to import

        files |= {f"{figure.name}.{suffix}": content for suffix, content in figure_files(figure, report.origin).items()}
    return files


def _replace_files(folder: RunFolder, files: Mapping[str, bytes]) -> None:
    directory = folder.path / FILES
    listing = directory / _LISTING
    stale = _listed(listing) - files.keys()
    # Listed before they are written, so that a killed job leaves no file that the next report cannot clean up.
    storage.write_json(listing, {"files": sorted({*stale, *files})})
    folder.map(lambda name: storage.write_bytes(directory / name, files[name]), list(files))
    with storage.reporting_write_faults(directory):
        for name in stale.intersection(path.name for path in directory.iterdir()):
            (directory / name).unlink()
    storage.write_json(listing, {"files": sorted(files)})


def _listed(listing: storage.Location) -> set[str]:
    try:
        return set(map(str, content["files"])) if (content := storage.find_json(listing, "files")) else set()
    except (UserError, TypeError) as error:
        raise UserError(f"{listing} is damaged. Remove {listing.parent} to have it written afresh.") from error
