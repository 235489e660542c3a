"""What each action of the launcher does."""

import argparse
import contextlib
import dataclasses
import functools
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType

import filelock

from rnli_jax import storage
from rnli_jax.data.cache import cache_dir
from rnli_jax.launch.request import SweepRequest
from rnli_jax.launch.tpu import calls, machines, preview, project, watch, watchdog, workers
from rnli_jax.launch.tpu.bundle import Bundle, same_sweep
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import Phase, TpuMachine
from rnli_jax.launch.tpu.slices import OTHER_SWEEP, Launch
from rnli_jax.launch.tpu.specs import SHAPE_LABEL, SliceSpec, TpuLocation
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


def _exit_on_signal(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def _warn_of_cost(location: TpuLocation) -> None:
    console.warn(
        "TPUs of this run may still exist. They cost money until they delete themselves. To delete them now:\n"
        f"    {location.command_line('delete')}"
    )


@contextlib.contextmanager
def _cost_warning_on_error(location: TpuLocation, needed: bool = True) -> Iterator[None]:
    """If the block ends early, by an error or a signal, prints the command that deletes the TPUs."""
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # under nohup, SIGHUP must stay ignored
                stack.callback(signal.signal, number, signal.signal(number, _exit_on_signal))
        try:
            yield
        except BaseException:
            if needed:
                _warn_of_cost(location)
            raise


@contextlib.contextmanager
def _watcher_lock(location: TpuLocation) -> Iterator[Path]:
    """Locks and yields this run's local state folder. A second launcher would misread the first one's deletions."""
    state_dir = cache_dir() / "tpu" / location.name
    with storage.reporting_write_faults(state_dir):
        state_dir.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(state_dir / "lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"Another launcher on this machine is already watching {location.workdir}.") from None
    with held:
        yield state_dir


def _check_existing(location: TpuLocation, spec: SliceSpec, found: Mapping[str, TpuMachine]) -> None:
    for name in map(location.slice_name, range(spec.slices)):
        if name in found and not found[name].belongs_to(location):
            raise UserError(f"{name} exists, but this launcher did not make it. Choose another --workdir.")
    for machine in machines.of_run(location, found):
        if (shape := machine.labels.get(SHAPE_LABEL)) != spec.shape:
            raise UserError(f"This run has machines as {shape}, not {spec.shape}. Ask for those, or delete them first.")


def _check_same_sweep(gcloud: Gcloud, location: TpuLocation, existing: Sequence[TpuMachine], stamp: str) -> None:
    """Refuses to add slices to a run that is training another sweep. Unreachable slices are checked later."""
    for machine in existing:
        with contextlib.suppress(GcloudError):
            statuses = workers.query(gcloud, location, machine) if machine.phase is Phase.READY else []
            if any(worker.state == "running" and not same_sweep(worker.stamp, stamp) for worker in statuses):
                raise UserError(f"{machine.name} {OTHER_SWEEP}")


def _question(spec: SliceSpec, zone: str) -> str:
    hours = f"{spec.max_hours:g} hours"
    ending = f"keep each for {hours}" if spec.keep else f"delete each when its job ends, or after {hours}"
    return (
        f"Pay for {counted(spec.slices, 'spot ' * spec.spot + spec.accelerator + ' slice')} in {zone}, "
        f"replace each up to {spec.retries} times if it is preempted, and {ending}?"
    )


def run(location: TpuLocation, arguments: argparse.Namespace) -> int:
    spec = SliceSpec.checked(arguments)
    location = dataclasses.replace(location, tunnel=spec.internal)
    request = SweepRequest.checked(arguments, spec.slices)
    bundle = Bundle.of(request.record, location.workdir)
    console.note(f"{request.name} has {counted(len(request.record.members), 'member')}, to train in {location.workdir}")
    for note in preview.data_notes(bundle):
        console.note(note)
    if arguments.dry_run:
        print(*preview.run_lines(location, spec, bundle), sep="\n")
        return 0

    gcloud = Gcloud()
    with _watcher_lock(location) as state_dir, tempfile.TemporaryDirectory() as uploads:
        found = machines.list_all(gcloud, location)
        existing = machines.of_run(location, found)
        with _cost_warning_on_error(location, needed=bool(existing)):
            _check_existing(location, spec, found)
            _check_same_sweep(gcloud, location, existing, bundle.stamp)
            project_id = project.check(gcloud, location, spec)
            max_parallel = project.max_parallel_slices(gcloud, location, spec, existing)
            if existing:
                console.note(f"Attaching to {', '.join(each.name for each in existing)}, whose deadlines do not change")
            _confirm(_question(spec, location.zone), arguments.yes)
            bundle.write(Path(uploads))
        startup_script = functools.partial(watchdog.script, location, spec, project_id, bundle.size)
        launch = Launch(gcloud, location, spec, bundle.stamp, Path(uploads), state_dir, startup_script, max_parallel)
        console.note(
            "If this launcher stops, slices go on training and then delete themselves, but no new ones are made. "
            "The same command attaches again."
        )
        with _cost_warning_on_error(location):
            succeeded = watch.watch(launch, existing)
            left = machines.of_run(location, machines.list_all(gcloud, location, spec.queued))
    if succeeded:
        console.note(f"The run is in {location.workdir}, with a page of its results in report.html")
    else:
        console.note(f"The run is not complete. The same command resumes it from what is saved in {location.workdir}")
    if left:
        _warn_of_cost(location)
    else:
        console.note("No TPU of this run is left.")
    return 0 if succeeded and (spec.keep or not left) else 1


def _find(location: TpuLocation) -> tuple[Gcloud, list[TpuMachine]]:
    gcloud = Gcloud()
    if not (found := machines.of_run(location, machines.list_all(gcloud, location))):
        console.note(
            f"There is no TPU for {location.workdir} in {location.zone}. Past jobs leave their logs in {location.logs}"
        )
    return gcloud, found


def _print_dry_run(location: TpuLocation, *for_each: list[str]) -> int:
    print(*preview.listings(location), sep="\n")
    print("# For each NAME that has this run's label:", *map(preview.line, for_each), sep="\n")
    return 0


def _job_text(gcloud: Gcloud, location: TpuLocation, machine: TpuMachine) -> str:
    statuses = workers.query(gcloud, location, machine)
    relevant = workers.first_to_fail(statuses) or workers.leader(statuses)
    return f"{workers.job_state(statuses).value} on {counted(machine.workers, 'worker')}  {relevant.last_line}".rstrip()


def status(location: TpuLocation, arguments: argparse.Namespace) -> int:
    if arguments.dry_run:
        return _print_dry_run(location, calls.ssh(location, "NAME", workers.STATUS))
    gcloud, found = _find(location)
    faults = 0
    for machine in found:
        try:
            job = _job_text(gcloud, location, machine) if machine.phase is Phase.READY else ""
        except GcloudError as error:
            console.warn(f"{machine.name}: {error}")
            job, faults = "unreachable", faults + 1
        print(f"{machine.name}  {machine.state}  {job}".rstrip())
    if found:
        console.note(f"To stop paying: {location.command_line('delete')}")
    return 1 if faults else 0


def logs(location: TpuLocation, arguments: argparse.Namespace) -> int:
    if arguments.dry_run:
        commands = (workers.STATUS, workers.if_started("log", "HOST"))
        return _print_dry_run(location, *(calls.ssh(location, "NAME", each) for each in commands))
    gcloud, found = _find(location)
    faults = 0
    for machine in found:
        if machine.phase is not Phase.READY:
            console.note(f"{machine.name} is {machine.state}, so it has no log to read.")
            continue
        try:
            statuses = workers.query(gcloud, location, machine)
            for worker, log in workers.read_logs(gcloud, location, machine, statuses).items():
                print(f"==> {machine.name}, {worker.host} <==\n{log.rstrip()}")
        except GcloudError as error:
            console.warn(f"{machine.name}: {error}")
            faults += 1
    return 1 if faults else 0


def delete(location: TpuLocation, arguments: argparse.Namespace) -> int:
    if arguments.dry_run:
        return _print_dry_run(location, *(calls.delete(location, "NAME", queued) for queued in (False, True)))
    gcloud, found = _find(location)
    with _cost_warning_on_error(location, needed=bool(found)):
        if found:
            _confirm(f"Delete {', '.join(machine.name for machine in found)}, and end any job there?", arguments.yes)
        if faults := watch.delete(gcloud, location, found):
            raise UserError("\n".join(faults))
    return 0
