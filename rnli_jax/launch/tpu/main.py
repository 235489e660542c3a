"""The launcher's command line."""

import argparse
import sys
from collections.abc import Sequence

from rnli_jax.launch.tpu import actions
from rnli_jax.launch.tpu.specs import MAX_HOURS, PROGRAM, TpuLocation
from rnli_jax.util import cli

_ACTIONS = {
    "run": "create the slices, train, resume after preemptions, report, and delete them (the default)",
    "status": "show what each slice of a run is doing",
    "logs": "print each slice's log",
    "delete": "delete the slices of a run, but not its folder",
}


def _parser() -> argparse.ArgumentParser:
    parser = cli.Parser(prog=PROGRAM, description="Run a sweep on Cloud TPU slices.")
    choices = parser.add_subparsers(dest="action", required=True)
    parsers = [
        choices.add_parser(name, help=text, description=text, allow_abbrev=False) for name, text in _ACTIONS.items()
    ]
    run, _, _, delete = parsers

    cli.add_experiment_flags(run)
    for each in parsers:
        each.add_argument("--workdir", required=True, metavar="gs://BUCKET/DIR", help="the run folder")
        each.add_argument("--zone", required=True, help="such as us-west4-a")
        each.add_argument("--project", help="default: gcloud's own")
    run.add_argument("--accelerator-type", required=True, metavar="TYPE", help="of each slice, such as v5litepod-16")
    run.add_argument("--slices", type=int, default=1, metavar="N", help="each trains one shard (default: 1)")
    run.add_argument("--spot", action="store_true", help="use capacity that is cheaper, and may be preempted")
    run.add_argument("--queued", action="store_true", help="wait in line for capacity, as a queued resource")
    run.add_argument("--runtime-version", metavar="VERSION", help="the image (default: by the chip's generation)")
    run.add_argument(
        "--create-flag",
        action="append",
        default=[],
        metavar="FLAG",
        help="for gcloud's create, as in --create-flag=--reserved; repeatable",
    )
    run.add_argument("--retries", type=int, default=10, metavar="N", help="times to resume each slice (default: 10)")
    run.add_argument(
        "--max-hours",
        type=float,
        default=MAX_HOURS,
        metavar="H",
        help=f"each slice saves and deletes itself this long after it boots (default: {MAX_HOURS:g})",
    )
    run.add_argument("--keep", action="store_true", help="keep a slice when its job ends, until --max-hours")
    for each in (run, delete):
        each.add_argument("--yes", action="store_true", help="spend money and delete without asking")
    for each in parsers:
        each.add_argument("--dry-run", action="store_true", help="print what would run, and call nothing")
    return parser


def main(words: Sequence[str] | None = None) -> int:
    """Runs one action, and returns its exit status."""

    def act() -> int:
        arguments = cli.parse_with_verbs(_parser(), sys.argv[1:] if words is None else words, _ACTIONS, ("run",))
        return getattr(actions, arguments.action)(TpuLocation.checked(arguments), arguments)

    return cli.exit_status(act)
