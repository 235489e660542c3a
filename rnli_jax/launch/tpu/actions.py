"""What each action of the launcher does."""

import argparse
import contextlib
import dataclasses
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType

import filelock

from rnli_jax import storage
from rnli_jax.data.cache import cache_dir
from rnli_jax.launch.request import Request
from rnli_jax.launch.tpu import calls, machines, preview, project, watch, workers
from rnli_jax.launch.tpu.bundle import Bundle, same_sweep
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.guard import Guard
from rnli_jax.launch.tpu.machines import Machine, Phase
from rnli_jax.launch.tpu.order import SHAPE_LABEL, Order, Site
from rnli_jax.launch.tpu.slices import OTHER_SWEEP, Launch
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError(f"There is no terminal on which to ask: {question} Give --yes to agree.")
    console.note(f"{question} [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("The answer was not yes, so nothing was changed.")


def _leave_on_signal(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def _remind(site: Site) -> None:
    console.warn(
        "TPUs of this run may still exist. They cost money until they delete themselves. To delete them now:\n"
        f"    {site.command_line('delete')}"
    )


@contextlib.contextmanager
def _reminding(site: Site, needed: bool = True) -> Iterator[None]:
    """However the launcher ends early, it says how to stop paying."""
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # under nohup, SIGHUP must stay ignored
                stack.callback(signal.signal, number, signal.signal(number, _leave_on_signal))
        try:
            yield
        except BaseException:
            if needed:
                _remind(site)
            raise


@contextlib.contextmanager
def _sole_watcher(site: Site) -> Iterator[Path]:
    """Gives the folder for this run's notes. A second watcher would take the first one's deletions for a stranger's."""
    notes = cache_dir() / "tpu" / site.name
    with storage.reporting_write_faults(notes):
        notes.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(notes / "lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"Another launcher on this machine is already watching {site.workdir}.") from None
    with held:
        yield notes


def _check_existing(site: Site, order: Order, found: Mapping[str, Machine]) -> None:
    for name in map(site.slice_name, range(order.slices)):
        if name in found and not found[name].belongs_to(site):
            raise UserError(f"{name} exists, but this launcher did not make it. Choose another --workdir.")
    for machine in machines.own(site, found):
        if (shape := machine.labels.get(SHAPE_LABEL)) != order.shape:
            raise UserError(
                f"This run has machines as {shape}, not {order.shape}. Ask for those, or delete them first."
            )


def _check_same_sweep(gcloud: Gcloud, site: Site, existing: Sequence[Machine], stamp: str) -> None:
    """Before any missing slice is made for the wrong sweep. One that is out of reach now is checked when it answers."""
    for machine in existing:
        with contextlib.suppress(GcloudError):
            crew = workers.ask(gcloud, site, machine) if machine.phase is Phase.READY else []
            if any(worker.state == "running" and not same_sweep(worker.stamp, stamp) for worker in crew):
                raise UserError(f"{machine.name} {OTHER_SWEEP}")


def _question(order: Order, arguments: argparse.Namespace) -> str:
    hours = f"{order.max_hours:g} hours"
    ending = f"keep each for {hours}" if arguments.keep else f"delete each when its job ends, or after {hours}"
    return (
        f"Pay for {counted(order.slices, 'spot ' * order.spot + order.accelerator + ' slice')} in {arguments.zone}, "
        f"replace each up to {arguments.retries} times if it is preempted, and {ending}?"
    )


def run(arguments: argparse.Namespace) -> int:
    site, order = Site.checked(arguments), Order.checked(arguments)
    site = dataclasses.replace(site, tunnel=order.internal)
    if arguments.retries < 0:
        raise UserError(f"--retries must be at least 0, not {arguments.retries}.")
    request = Request.checked(arguments, order.slices)
    bundle = Bundle.of(request.record, site.workdir)
    console.note(f"{request.name} has {counted(len(request.record.members), 'member')}, to train in {site.workdir}")
    for note in preview.data_notes(bundle):
        console.note(note)
    if arguments.dry_run:
        print(*preview.run_lines(site, order, bundle, arguments.keep), sep="\n")
        return 0

    gcloud = Gcloud()
    with _sole_watcher(site) as notes, tempfile.TemporaryDirectory() as uploads:
        found = machines.survey(gcloud, site)
        existing = machines.own(site, found)
        with _reminding(site, needed=bool(existing)):
            _check_existing(site, order, found)
            _check_same_sweep(gcloud, site, existing, bundle.stamp)
            guard = Guard(site, order, project.check(gcloud, site, order), bundle.size)
            at_once = project.slices_at_once(gcloud, site, order, existing, arguments.keep)
            if existing:
                console.note(f"Attaching to {', '.join(each.name for each in existing)}, whose deadlines do not change")
            _confirm(_question(order, arguments), arguments.yes)
            bundle.write(Path(uploads))
        launch = Launch(
            gcloud, site, order, bundle.stamp, Path(uploads), notes, arguments.retries, arguments.keep, guard, at_once
        )
        console.note(
            "If this launcher stops, slices go on training and then delete themselves, but no new ones are made. "
            "The same command attaches again."
        )
        with _reminding(site):
            succeeded = watch.watch(launch, watch.finished_before(launch, existing))
            left = machines.own(site, machines.survey(gcloud, site, order.queued))
    if succeeded:
        console.note(f"The run is in {site.workdir}, with a page of its results in report.html")
    else:
        console.note(f"The run is not complete. The same command resumes it from what is saved in {site.workdir}")
    if left:
        _remind(site)
    else:
        console.note("No TPU of this run is left.")
    return 0 if succeeded and (arguments.keep or not left) else 1


def _find(site: Site) -> tuple[Gcloud, list[Machine]]:
    gcloud = Gcloud()
    if not (found := machines.own(site, machines.survey(gcloud, site))):
        console.note(f"There is no TPU for {site.workdir} in {site.zone}. Past jobs leave their logs in {site.logs}")
    return gcloud, found


def _print_dry_run(site: Site, *for_each: list[str]) -> int:
    print(*preview.listings(site), "# For each NAME that has this run's label:", *map(preview.line, for_each), sep="\n")
    return 0


def _job_text(gcloud: Gcloud, site: Site, machine: Machine) -> str:
    crew = workers.ask(gcloud, site, machine)
    telling = workers.first_to_fail(crew) or workers.leader(crew)
    return f"{workers.job_of(crew).value} on {counted(machine.workers, 'worker')}  {telling.last_line}".rstrip()


def status(arguments: argparse.Namespace) -> int:
    site = Site.checked(arguments)
    if arguments.dry_run:
        return _print_dry_run(site, calls.ssh(site, "NAME", workers.STATUS))
    gcloud, found = _find(site)
    faults = 0
    for machine in found:
        try:
            job = _job_text(gcloud, site, machine) if machine.phase is Phase.READY else ""
        except GcloudError as error:
            console.warn(f"{machine.name}: {error}")
            job, faults = "out of reach", faults + 1
        print(f"{machine.name}  {machine.state}  {job}".rstrip())
    if found:
        console.note(f"To stop paying: {site.command_line('delete')}")
    return 1 if faults else 0


def logs(arguments: argparse.Namespace) -> int:
    site = Site.checked(arguments)
    if arguments.dry_run:
        return _print_dry_run(
            site, *(calls.ssh(site, "NAME", each) for each in (workers.STATUS, workers.if_started("log", "HOST")))
        )
    gcloud, found = _find(site)
    faults = 0
    for machine in found:
        if machine.phase is not Phase.READY:
            console.note(f"{machine.name} is {machine.state}, so it has no log to read.")
            continue
        try:
            for worker, log in workers.read_logs(gcloud, site, machine, workers.ask(gcloud, site, machine)).items():
                print(f"==> {machine.name}, {worker.host} <==\n{log.rstrip()}")
        except GcloudError as error:
            console.warn(f"{machine.name}: {error}")
            faults += 1
    return 1 if faults else 0


def delete(arguments: argparse.Namespace) -> int:
    site = Site.checked(arguments)
    if arguments.dry_run:
        return _print_dry_run(site, *(calls.delete(site, "NAME", queued) for queued in (False, True)))
    gcloud, found = _find(site)
    with _reminding(site, needed=bool(found)):
        if found:
            _confirm(f"Delete {', '.join(machine.name for machine in found)}, and end any job there?", arguments.yes)
        if faults := watch.delete(gcloud, site, found):
            raise UserError("\n".join(faults))
    return 0
