"""`rnli report`. It needs only stored results, so it starts without JAX."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rnli_jax.evaluation.systems_folder import SystemsFolder
from rnli_jax.reporting import terminal
from rnli_jax.reporting.files import FILES, PAGE, check_destination, write_files
from rnli_jax.reporting.joint import joint_report, systems_report, write_systems_report
from rnli_jax.reporting.report import write_report
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util import console


def run(arguments: argparse.Namespace) -> None:
    first, *others = folders = [RunFolder(each) for each in arguments.workdir]
    to = None if arguments.to is None else RunFolder(arguments.to)
    if not others and (to is None or to.path == first.path):
        print(_rewrite(first, arguments.select_by))
        note_where(str(first))
    elif to is None:
        print(terminal.report_text(joint_report(folders, arguments.select_by)))
        console.note("Add --to DIR for this report as a page, with its tables as CSV, Markdown and LaTeX.")
    else:
        check_destination(to)
        print(_write_to(to, folders, arguments.select_by))
        note_where(str(to))


def _rewrite(folder: RunFolder, select_by: str | None) -> str:
    if (systems := SystemsFolder(str(folder))).exists():
        systems.check_usable()
        return terminal.report_text(write_systems_report(systems))
    folder.read_record()  # taking the lock would leave a file in a folder that is not a run
    with folder.shared_files("report"):
        return write_report(folder, select_by)


def _write_to(to: RunFolder, folders: Sequence[RunFolder], select_by: str | None) -> str:
    if len(folders) > 1:
        report = joint_report(folders, select_by)
    elif (systems := SystemsFolder(str(folders[0]))).exists():
        report = systems_report(systems.load())
    else:
        folders[0].read_record()
        return write_report(folders[0], select_by, to)
    write_files(to, report)
    return terminal.report_text(report)


def note_where(workdir: str) -> None:
    folder = RunFolder(workdir)
    page, files = ((folder.path if folder.in_bucket else Path(workdir)) / name for name in (PAGE, FILES))
    console.note(f"The report is {page}, and its tables and figures are in {files}")
