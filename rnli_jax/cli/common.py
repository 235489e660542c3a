"""What the verbs that run a model share."""

import argparse
import json
from typing import Any

from rnli_jax.config import plugins
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.parallel import runtime
from rnli_jax.reporting import terminal
from rnli_jax.runs import checkpoints


def configure_process() -> None:
    """Process-wide choices, which a program may make but a library must leave to its caller."""
    checkpoints.silence_echoes()
    runtime.use_compilation_cache()


def prepare_process(arguments: argparse.Namespace) -> None:
    configure_process()
    for spec in arguments.plugin:
        plugins.load(spec)


def open_run(arguments: argparse.Namespace) -> StoredRun:
    prepare_process(arguments)
    return StoredRun(arguments.workdir, arguments.vectors)


def print_results(results: dict[str, Any], as_json: bool, tables: str | None = None) -> None:
    print(json.dumps(results) if as_json else tables or terminal.results_text(results))
