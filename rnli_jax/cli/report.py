"""`rnli report`. It needs only stored results, so it starts without JAX."""

import argparse
from pathlib import Path

from rnli_jax import storage
from rnli_jax.evaluation.systems_folder import SystemsFolder
from rnli_jax.reporting import terminal
from rnli_jax.reporting.report import FILES, PAGE, write_report
from rnli_jax.reporting.systems import write_systems_report
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util import console


def run(arguments: argparse.Namespace) -> None:
    if (systems := SystemsFolder(arguments.workdir)).exists():
        systems.check_usable()
        print(terminal.report_text(write_systems_report(systems)))
    else:
        folder = RunFolder(arguments.workdir)
        folder.read_record()  # taking the lock would leave a file in a folder that is not a run
        with folder.shared_files("report"):
            text = write_report(folder, arguments.select_by)
            print(text or terminal.results_text(storage.read_json(folder.results, "rows", "missing")))
    note_where(arguments.workdir)


def note_where(workdir: str) -> None:
    folder = RunFolder(workdir)
    page, files = ((folder.path if folder.in_bucket else Path(workdir)) / name for name in (PAGE, FILES))
    console.note(f"The report is {page}, and its tables and figures are in {files}")
