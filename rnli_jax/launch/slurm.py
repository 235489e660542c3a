"""Submits a sweep to Slurm, as a job array over its shards and a last job that writes the report."""

import argparse
import dataclasses
import hashlib
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rnli_jax import storage
from rnli_jax.launch import slurm_options, slurm_scripts
from rnli_jax.launch.request import SweepRequest, config_text
from rnli_jax.launch.slurm_options import Resources
from rnli_jax.launch.slurm_scripts import JobEnvironment, command_line, quote
from rnli_jax.runs.folder import RunFolder
from rnli_jax.storage import absolute_path
from rnli_jax.util import cli, console
from rnli_jax.util.errors import UserError

_AFTER = "--dependency=afterany:"  # and so also after a shard that failed


@dataclasses.dataclass(frozen=True)
class Submission:
    """Files to write in `logs`, and sbatch's arguments for the job array and for the report's job that follows it."""

    logs: Path
    files: Mapping[Path, str]
    array: Sequence[str]
    report: Sequence[str]


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = cli.Parser(prog="python -m rnli_jax.launch.slurm", description=__doc__, allow_abbrev=False)
    cli.add_experiment_flags(parser)
    add = parser.add_argument
    add("--workdir", metavar="DIR", help="the run folder, which every node must reach (default: runs/CONFIG-PRESET)")
    slurm_options.add_flags(parser)
    add("--setup", action="append", default=[], metavar="LINE", help="shell to run first, such as 'source env.sh'")
    add("--dry-run", action="store_true", help="print what would be written and run, and do neither")
    overrides, rest = cli.split_overrides(words)
    return parser.parse_args(rest, argparse.Namespace(overrides=overrides))


def _as_pattern(folder: Path) -> str:
    """The folder in one of Slurm's file-name patterns, where a backslash would stop every shard's number showing."""
    if "\\" in str(folder):
        raise UserError(f"Slurm cannot name logs in {folder}, whose path has a backslash. Choose another --workdir.")
    return str(folder).replace("%", "%%")


def prepare(request: SweepRequest, resources: Resources, environment: JobEnvironment) -> Submission:
    logs, files = Path(environment.workdir, "slurm"), {}

    def add_file(stem: str, suffix: str, text: str) -> str:
        """Names the file by a hash of its text, so that a second submission overwrites no queued job's file."""
        path = logs / f"{stem}-{hashlib.sha256(text.encode()).hexdigest()[:10]}{suffix}"
        files[path] = text
        return str(path)

    def job(name: str, log: str) -> list[str]:
        return ["--parsable", f"--job-name={name}", f"--output={_as_pattern(logs)}/{log}", "--open-mode=append"]

    config = add_file("config", ".py", config_text(request.record, request.record.config, request.record.sweep))
    shard = add_file("shard", ".sh", slurm_scripts.shard_script(environment, resources, config))
    report = add_file("report", ".sh", slurm_scripts.report_script(environment))
    name = f"rnli-{request.name}"
    return Submission(
        logs,
        files,
        [*job(name, "shard-%a.log"), *resources.array_options(), shard],
        [*job(f"{name}-report", "report.log"), *resources.report_options(), report],
    )


def as_shell(submission: Submission) -> str:
    """A bash script that does what `submit` does. No line of a file can be END, since values are quoted on one line."""
    return "\n".join(
        [
            "set -e",
            f"mkdir -p {quote(str(submission.logs))}\n",
            *(f"cat > {quote(str(path))} <<'END'\n{text}END\n" for path, text in submission.files.items()),
            f"array=$(sbatch {command_line(submission.array)})",
            f'sbatch {_AFTER}"${{array%%;*}}" {command_line(submission.report)}',
        ]
    )


def _sbatch(words: Sequence[str]) -> str:
    """Runs sbatch, and returns the ID of the new job."""
    try:
        done = subprocess.run(
            ["sbatch", *words], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise UserError(
            f"Cannot run sbatch: {error.strerror}. Submit from a cluster's login node, or try --dry-run."
        ) from error
    stderr = done.stderr.strip()
    if done.returncode:
        raise UserError(f"sbatch refused the job, with status {done.returncode}:\n{stderr or done.stdout.strip()}")
    if stderr:
        console.note(stderr)
    if not (ids := re.findall(r"^([0-9]+)(?:;.*)?$", done.stdout, re.MULTILINE)):  # a site may print a banner too
        raise UserError(f"sbatch printed {done.stdout!r} and no job ID. See in squeue whether the job was submitted.")
    return ids[-1]


def submit(submission: Submission) -> tuple[str, str]:
    """The IDs of the array and of the report's job."""
    for path, text in submission.files.items():
        storage.write_bytes(path, text.encode())
    array = _sbatch(submission.array)
    try:
        return array, _sbatch([f"{_AFTER}{array}", *submission.report])
    except UserError as error:
        raise UserError(
            f"The shards are queued as job {array}, but the report's job is not. {error}\n"
            "The shards will still run, and each writes the report as it ends. To start over, run "
            f"`scancel {array}`, and give the report's job what it needs with --report-sbatch."
        ) from error


def _launch(words: Sequence[str]) -> None:
    arguments = _parse(words)
    from rnli_jax.launch import slurm_checks  # it imports JAX, for which --help should not wait

    resources = Resources.checked(arguments)
    request = SweepRequest.checked(arguments, resources.shards)
    typed = f"runs/{request.name}" if arguments.workdir is None else arguments.workdir
    if not typed or storage.is_url(typed):
        raise UserError(
            f"Slurm writes its logs in --workdir, so it must be a path that the nodes share, not {typed!r}."
        )
    slurm_checks.check(request.record, RunFolder(typed), resources)
    environment = JobEnvironment(sys.executable, str(Path.cwd()), str(absolute_path(typed)), arguments.setup)
    submission = prepare(request, resources, environment)
    if arguments.dry_run:
        print(as_shell(submission))
        return
    array, report = submit(submission)
    print(f"submitted the shards as job {array}, and the report as job {report}")
    console.note(f"The logs will be in {submission.logs}. To stop, run: scancel {array} {report}")


def main(words: Sequence[str] | None = None) -> int:
    """Runs the launcher, and returns its exit status."""
    return cli.exit_status(lambda: _launch(sys.argv[1:] if words is None else words))


if __name__ == "__main__":
    sys.exit(main())
