"""`rnli evaluate`. With only `--predictions`, it does not import JAX."""

import argparse
import json

from rnli_jax.cli.report import note_where
from rnli_jax.experiment import evaluating
from rnli_jax.reporting import outside, terminal
from rnli_jax.reporting.joint import systems_report


def run(arguments: argparse.Namespace) -> None:
    given, specs = (list(dict.fromkeys(each or ())) for each in (arguments.systems, arguments.data))
    picks_from_run = arguments.member is not None or arguments.vectors is not None
    evaluating.check_request(arguments.workdir, given, specs, picks_from_run)
    if not given or any(flag == evaluating.MODEL for flag, _ in given):
        from rnli_jax.cli.common import prepare_process

        prepare_process(arguments)
    if not given:
        results = evaluating.evaluate_run(
            arguments.workdir, specs, arguments.member, arguments.vectors, arguments.sample
        )
        print(json.dumps(results) if arguments.json else terminal.results_text(results))
        return
    answers = evaluating.evaluate_systems(given, specs, arguments.workdir, arguments.sample)
    if arguments.json:
        print(json.dumps(outside.as_results(answers)))
    else:
        print(terminal.report_text(systems_report(answers)))
    if arguments.workdir:
        note_where(arguments.workdir)
