"""`rnli report`. It needs only stored results, so it starts without JAX."""

import argparse
from pathlib import Path

from rnli_jax import storage
from rnli_jax.reporting import terminal
from rnli_jax.reporting.report import FILES, PAGE, write_report
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util import console


def run(arguments: argparse.Namespace) -> None:
    folder = RunFolder(arguments.workdir)
    folder.read_record()  # taking the lock would leave a file in a folder that is not a run
    with folder.shared_files("report"):
        text = write_report(folder, arguments.select_by)
        print(text or terminal.results_text(storage.read_json(folder.results, "rows", "missing")))
    page, files = ((folder.path if folder.in_bucket else Path(arguments.workdir)) / name for name in (PAGE, FILES))
    console.note(f"The report is {page}, and its tables and figures are in {files}")
