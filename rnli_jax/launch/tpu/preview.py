"""What the user is shown before anything is paid for: a summary, or with `--dry-run` every command."""

import os
import shlex
from collections.abc import Iterator, Sequence

from rnli_jax.launch.tpu import calls, workers
from rnli_jax.launch.tpu.bundle import Bundle
from rnli_jax.launch.tpu.guard import Guard
from rnli_jax.launch.tpu.order import Order, Site
from rnli_jax.util.wording import counted


def line(words: Sequence[str]) -> str:
    return shlex.join(["gcloud", *words])


def listings(site: Site) -> list[str]:
    return [line(calls.listing(site, queued)) for queued in (False, True)]


def _commented(text: str) -> list[str]:
    return [f"#   {each}" for each in text.splitlines()]


def data_notes(bundle: Bundle) -> Iterator[str]:
    if files := bundle.luggage.files:
        megabytes = sum(source.stat().st_size for source in files.values()) / 1e6
        yield f"Each worker is sent {counted(len(files), 'local file')}, of {megabytes:,.1f} MB in all."
    if downloads := bundle.luggage.downloads:
        staged = bundle.luggage.environment.get("RNLI_DATA_DIR")
        yield (
            f"Each worker downloads {', '.join(sorted(downloads))}{f', unless found in {staged}' if staged else ''}. "
            "A copy on this machine is sent only if the config names it by its path."
        )


def run_lines(site: Site, order: Order, bundle: Bundle, keep: bool) -> Iterator[str]:
    """The commands of a run that starts from nothing, and is not interrupted."""
    names = [site.slice_name(number) for number in range(order.slices)]
    yield "# Find the machines of this run. The list is read again at every look."
    yield from listings(site)
    yield "# Check the roles and the addresses that the run needs."
    project = site.project or "PROJECT"
    network = [calls.components(), calls.routers(site)] if order.internal else [calls.region(site)]
    yield from map(line, [calls.project(site), calls.policy(project), *network])
    for number, name in enumerate(names):
        yield f"# Slice {number}. WORKERS is the number that the list gives it. Its status is asked at every look."
        yield line(calls.create(site, order, name, "SERIAL", "GUARD"))
        if keep:
            yield line(calls.ssh(site, name, workers.keeping(keep)))
        yield line(calls.ssh(site, name, workers.STATUS))
        yield line(calls.scp(site, name, [workers.SCRIPT, workers.ARCHIVE]))
        yield line(calls.ssh(site, name, workers.command("start", bundle.stamp, f"{number}/{order.slices}", "WORKERS")))
    yield "# The report, on whichever slice finishes last."
    yield line(calls.ssh(site, names[-1], workers.command("report"), worker=0))
    if not keep:
        yield "# Each slice is deleted when its job ends."
        yield from (line(calls.delete(site, name, order.queued)) for name in names)
    yield "# SERIAL is random. GUARD is a file, which for slice 0 holds this:"
    yield from _commented(Guard(site, order, project, bundle.size).script(0, "SERIAL"))
    yield f"# {workers.SCRIPT} is rnli_jax/launch/tpu/worker.sh. Beside the package, {workers.ARCHIVE} holds these."
    for name in ("job.sh", "config.py", "requirements.txt", "pins.txt"):
        yield f"# {name}:"
        yield from _commented(os.fsdecode(bundle.contents[name]))
    for place in bundle.luggage.files:
        yield f"# {f'files/{place}'!r}"
