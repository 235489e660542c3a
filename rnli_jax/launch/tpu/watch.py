"""Watches all the slices of a run until each has finished or failed, and is deleted."""

import concurrent.futures
import shlex
import time
from collections.abc import Callable, Mapping, Sequence

from rnli_jax import storage
from rnli_jax.launch.tpu import calls, machines, workers
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import Phase, TpuMachine
from rnli_jax.launch.tpu.slices import MAX_GCLOUD_FAILURES, Launch, Slice, SliceOutcome
from rnli_jax.launch.tpu.specs import TpuLocation
from rnli_jax.util import console

POLL_SECONDS = 30.0
_MAX_THREADS = 16


def _poll(gcloud: Gcloud, location: TpuLocation, queued: bool) -> dict[str, TpuMachine]:
    for _ in range(MAX_GCLOUD_FAILURES - 1):
        try:
            return machines.list_all(gcloud, location, queued)
        except GcloudError as error:
            console.warn(f"will try again, since {error}")
            time.sleep(POLL_SECONDS)
    return machines.list_all(gcloud, location, queued)


def delete(gcloud: Gcloud, location: TpuLocation, pending: Sequence[TpuMachine]) -> list[str]:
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
        elif missing := launch.gcloud.json(calls.read(f"{location.workdir}/results.json"))["missing"]:
            raise GcloudError(f"{len(missing):,} have no results.")
        else:
            console.note(f"For the report's tables, run: rnli report --workdir {shlex.quote(location.workdir)}")
    except GcloudError as error:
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


def watch(launch: Launch, existing: Sequence[TpuMachine]) -> bool:
    """Polls until every slice is closed. Returns whether the whole sweep and its report were finished."""
    slices = [Slice(launch, number) for number in range(launch.spec.slices)]
    present = {machine.name for machine in existing if machine.phase is not Phase.DELETING}
    for each in slices:
        # Markers and deletion records count only while the run has machines. Later, its results may have been removed.
        if present and each.name not in present and each.finished_earlier():
            each.log("finished earlier")
            each.outcome = SliceOutcome.FINISHED
        else:
            each.finished_marker.unlink(missing_ok=True)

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
                storage.write_bytes(each.finished_marker, b"")
            if just_finished and all(each.outcome is SliceOutcome.FINISHED for each in slices):
                reported = _report(launch, next((each for each in just_finished if each.name in found), None))
        except Exception:  # such as a full disk or a closed pipe here, which must not leave an idle slice running
            close_ended(found)
            raise
        close_ended(found)
        if all(each.closed for each in slices):
            return reported
        time.sleep(POLL_SECONDS)
