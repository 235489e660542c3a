"""Writes a report into a folder: `report.html`, and its tables and figures as files in `report/`."""

from collections.abc import Mapping

from rnli_jax import storage
from rnli_jax.reporting.document import Report
from rnli_jax.reporting.formats import latex, markdown, page, spreadsheet
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util.errors import UserError

PAGE, FILES = "report.html", "report"
# Lists the files that we wrote, so that stale ones can go while the user's own stay.
_LISTING = "files.json"


def check_destination(folder: RunFolder) -> None:
    """Refuses a folder in which a report would replace anything but an earlier report of its own."""
    if storage.lexists(folder.path / "run.json") or storage.lexists(folder.path / "systems.json"):
        raise UserError(f"{folder} holds results and their own report, which is left as it is. Choose another --to.")
    found = [name for name in (PAGE, FILES) if storage.lexists(folder.path / name)]
    if found and not storage.lexists(folder.path / FILES / _LISTING):
        raise UserError(f"{folder} has a {found[0]} that `rnli report` did not write. Choose another --to.")


def write_files(folder: RunFolder, report: Report) -> None:
    """A file is replaced whole, and only if it changes."""
    files = _files(report)
    _replace_files(folder, files)
    storage.write_bytes(folder.path / PAGE, page.page_text(report, files, FILES).encode())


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
