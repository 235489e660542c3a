"""`rnli export`."""

import argparse

from rnli_jax.cli.common import open_run
from rnli_jax.evaluation import export as exporting
from rnli_jax.evaluation.selection import choose_member
from rnli_jax.util import console


def run(arguments: argparse.Namespace) -> None:
    stored = open_run(arguments)
    member = choose_member(stored, arguments.member, arguments.select_on, arguments.select_by)
    export = exporting.export_checkpoint if arguments.format == "transformers" else exporting.export
    export(stored, member, arguments.to)
    console.note(f"exported {stored.record.label(member)} to {arguments.to}")
