"""What the user is shown before anything is paid for: a summary, or with `--dry-run` every command."""

import os
import shlex
from collections.abc import Iterator, Sequence

from rnli_jax.launch.tpu import calls, watchdog, workers
from rnli_jax.launch.tpu.bundle import Bundle
from rnli_jax.launch.tpu.specs import SliceSpec, TpuLocation
from rnli_jax.util.wording import counted


def line(words: Sequence[str]) -> str:
    return shlex.join(["gcloud", *words])


def listings(location: TpuLocation) -> list[str]:
    return [line(calls.listing(location, queued)) for queued in (False, True)]


def _commented(text: str) -> list[str]:
    return [f"#   {each}" for each in text.splitlines()]


def data_notes(bundle: Bundle) -> Iterator[str]:
    if files := bundle.staged.files:
        megabytes = sum(source.stat().st_size for source in files.values()) / 1e6
        yield f"Each worker is sent {counted(len(files), 'local file')}, of {megabytes:,.1f} MB in all."
    if downloads := bundle.staged.downloads:
        staged = bundle.staged.environment.get("RNLI_DATA_DIR")
        yield (
            f"Each worker downloads {', '.join(sorted(downloads))}{f', unless found in {staged}' if staged else ''}. "
            "A copy on this machine is sent only if the config names it by its path."
        )


def run_lines(location: TpuLocation, spec: SliceSpec, bundle: Bundle) -> Iterator[str]:
    """The commands of a run that starts from nothing, and is not interrupted."""
    names = [location.slice_name(number) for number in range(spec.slices)]
    yield "# Find the machines of this run. The list is read again at every poll."
    yield from listings(location)
    yield "# Check the roles and the addresses that the run needs."
    project = location.project or "PROJECT"
    network = [calls.components(), calls.routers(location)] if spec.internal else [calls.region(location)]
    yield from map(line, [calls.project(location), calls.policy(project), *network])
    for number, name in enumerate(names):
        yield f"# Slice {number}. WORKERS is the number that the list gives it. Its status is read at every poll."
        yield line(calls.create(location, spec, name, "SERIAL", "WATCHDOG"))
        if spec.keep:
            yield line(calls.ssh(location, name, workers.set_keep(True)))
        yield line(calls.ssh(location, name, workers.STATUS))
        yield line(calls.scp(location, name, [workers.SCRIPT, workers.ARCHIVE]))
        start = workers.command("start", bundle.stamp, f"{number}/{spec.slices}", "WORKERS")
        yield line(calls.ssh(location, name, start))
    yield "# The report, on whichever slice finishes last."
    yield line(calls.ssh(location, names[-1], workers.command("report"), worker=0))
    if not spec.keep:
        yield "# Each slice is deleted when its job ends."
        yield from (line(calls.delete(location, name, spec.queued)) for name in names)
    yield "# SERIAL is random. WATCHDOG is a file, which for slice 0 holds this:"
    yield from _commented(watchdog.script(location, spec, project, bundle.size, 0, "SERIAL"))
    yield f"# {workers.SCRIPT} is rnli_jax/launch/tpu/worker.sh. Beside the package, {workers.ARCHIVE} holds these."
    for name in ("job.sh", "config.py", "requirements.txt", "pins.txt"):
        yield f"# {name}:"
        yield from _commented(os.fsdecode(bundle.contents[name]))
    for place in bundle.staged.files:
        yield f"# {f'files/{place}'!r}"
