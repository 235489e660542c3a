"""Watches all the slices of a run until each has finished or failed, and is deleted."""

import concurrent.futures
import json
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rnli_jax import storage
from rnli_jax.launch.tpu import calls, machines, watchdog, workers
from rnli_jax.launch.tpu.bundle import same_sweep
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import Phase, TpuMachine
from rnli_jax.launch.tpu.slices import MAX_GCLOUD_FAILURES, Launch, Slice, SliceOutcome
from rnli_jax.launch.tpu.specs import Location
from rnli_jax.util import console

POLL_SECONDS = 30.0
_MAX_THREADS = 16


def _finished_marker(state_dir: Path, stamp: str, name: str) -> Path:
    return state_dir / f"{name}-{stamp.partition('.')[0]}.finished"


def finished_before(launch: Launch, existing: Sequence[TpuMachine]) -> list[str]:
    """The slices that finished and are gone, whether an earlier launcher deleted them or they did so themselves.

    Markers and deletion records count only while the run has machines. After that, its results may have been removed.
    """
    total = launch.spec.slices

    def has_finished(number: int, name: str) -> bool:
        if _finished_marker(launch.state_dir, launch.stamp, name).exists():
            return True
        record = watchdog.read_deletion_record(launch.gcloud, launch.location, number)
        return bool(record and (record.state, record.slices) == ("0", total) and same_sweep(record.stamp, launch.stamp))

    names = [launch.location.slice_name(number) for number in range(total)]
    present = {machine.name for machine in existing if machine.phase is not Phase.DELETING}
    return [name for number, name in enumerate(names) if present and name not in present and has_finished(number, name)]


def _poll(gcloud: Gcloud, location: Location, queued: bool) -> dict[str, TpuMachine]:
    for _ in range(MAX_GCLOUD_FAILURES - 1):
        try:
            return machines.list_all(gcloud, location, queued)
        except GcloudError as error:
            console.warn(f"will try again, since {error}")
            time.sleep(POLL_SECONDS)
    return machines.list_all(gcloud, location, queued)


def delete(gcloud: Gcloud, location: Location, pending: Sequence[TpuMachine]) -> list[str]:
    """Deletes machines, and waits for queued resources that cannot be deleted yet. Returns the errors."""
    faults, logged = [], set()

    def log(message: str) -> None:
        if message not in logged:
            console.note(message)
            logged.add(message)

    while pending:
        refused = []
        for machine in pending:
            log(f"deleting {machine.name}")
            try:
                gcloud(calls.delete(location, machine.name, machine.queued))
            except GcloudError as error:
                refused.append((machine, error))
        found, pending = _poll(gcloud, location, True) if refused else {}, []
        for machine, refusal in refused:
            if not (latest := found.get(machine.name)) or latest.phase is Phase.DELETING:  # it has deleted itself
                continue
            if machine.is_undeletable or latest.is_undeletable:
                log(f"{latest.name} is {latest.state}, and will be deleted as soon as the cloud allows it")
                pending.append(latest)
            else:
                faults.append(f"{machine.name} was not deleted. {refusal}")
        if pending:
            time.sleep(POLL_SECONDS)
    return faults


def _report(launch: Launch, last: Slice | None) -> bool:
    """Writes the report on a worker, which has the libraries and permissions. With none left, checks results.json."""
    location = launch.location
    try:
        if last:
            print(launch.gcloud(calls.ssh(location, last.name, workers.command("report"), worker=0)), end="")
        elif missing := json.loads(launch.gcloud(calls.read(f"{location.workdir}/results.json")))["missing"]:
            raise GcloudError(f"{len(missing):,} have no results.")
        else:
            console.note(f"For the report's tables, run: rnli report --workdir {shlex.quote(location.workdir)}")
    except (GcloudError, ValueError) as error:
        console.warn(f"Every slice's job has ended, but the final report failed or lacks members. {error}")
        return False
    return True


def _active(launch: Launch, slices: Sequence[Slice], found: Mapping[str, TpuMachine]) -> list[Slice]:
    """The slices that have work left and fit within the quota of external addresses."""
    placed = [each for each in slices if not each.closed and (each.has_begun or each.name in found)]
    for each in slices:
        if not each.outcome and each not in placed:
            if len(placed) < launch.max_parallel:
                placed.append(each)
            else:
                each.wait_for_turn()
    return [each for each in placed if not each.outcome]


def _in_parallel(
    launch: Launch,
    action: Callable[[Slice, TpuMachine | None], None],
    slices: Sequence[Slice],
    found: Mapping[str, TpuMachine],
) -> None:
    """Calls `action` for each slice in a thread, since creating or deleting one takes minutes."""
    with concurrent.futures.ThreadPoolExecutor(_MAX_THREADS) as pool:
        try:
            list(pool.map(lambda each: action(each, found.get(each.name)), slices))
        except BaseException:
            launch.gcloud.cancel()
            raise


def watch(launch: Launch, finished: Sequence[str]) -> bool:
    """Polls until every slice is closed. Returns whether the whole sweep and its report were finished."""
    slices = [Slice(launch, number) for number in range(launch.spec.slices)]
    for each in slices:
        if each.name in finished:
            each.log("finished earlier")
            each.outcome = SliceOutcome.FINISHED
        else:
            _finished_marker(launch.state_dir, launch.stamp, each.name).unlink(missing_ok=True)

    def close_ended(found: Mapping[str, TpuMachine]) -> None:
        _in_parallel(launch, Slice.close, [each for each in slices if each.outcome and not each.closed], found)

    reported = False
    while True:
        found = _poll(launch.gcloud, launch.location, launch.spec.queued)
        working = _active(launch, slices, found)
        _in_parallel(launch, Slice.step, working, found)
        just_finished = [each for each in working if each.outcome is SliceOutcome.FINISHED]
        try:
            for each in just_finished:
                storage.write_bytes(_finished_marker(launch.state_dir, launch.stamp, each.name), b"")
            if just_finished and all(each.outcome is SliceOutcome.FINISHED for each in slices):
                reported = _report(launch, next((each for each in just_finished if each.name in found), None))
        except Exception:  # such as a full disk or a closed pipe here, which must not leave an idle slice running
            close_ended(found)
            raise
        close_ended(found)
        if all(each.closed for each in slices):
            return reported
        time.sleep(POLL_SECONDS)
