"""`rnli evaluate`."""

import argparse

from rnli_jax.cli.common import open_run, print_results
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.own_splits import own_part
from rnli_jax.evaluation.additions import evaluate_and_add
from rnli_jax.evaluation.selection import find_member
from rnli_jax.experiment import run as experiment_run
from rnli_jax.runs.results import as_results
from rnli_jax.util import console


def run(arguments: argparse.Namespace) -> None:
    stored = open_run(arguments)
    only = None if arguments.member is None else find_member(stored, arguments.member)
    datasets = [own_part(load_labelled(spec), "test") for spec in dict.fromkeys(arguments.data)]
    adds = only is None and stored.finished
    rows, changed = evaluate_and_add(stored, datasets) if adds else (stored.evaluate(datasets, only), False)
    print_results(as_results(rows, stored.missing if only is None else ()), arguments.json)
    if changed:
        experiment_run.report(stored.folder)
        console.note(f"added to the results and the report in {stored.folder}")
