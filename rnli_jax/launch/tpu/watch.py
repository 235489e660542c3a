"""Watches all the slices of a run until each has finished or failed, and is deleted."""

import concurrent.futures
import json
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rnli_jax import storage
from rnli_jax.launch.tpu import calls, guard, machines, workers
from rnli_jax.launch.tpu.bundle import same_sweep
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import Machine, Phase
from rnli_jax.launch.tpu.order import Site
from rnli_jax.launch.tpu.slices import PATIENCE, Launch, Outcome, Slice
from rnli_jax.util import console

POLL_SECONDS = 30.0
_MOST_AT_ONCE = 16


def _mark(notes: Path, stamp: str, name: str) -> Path:
    return notes / f"{name}-{stamp.partition('.')[0]}.finished"


def finished_before(launch: Launch, existing: Sequence[Machine]) -> list[str]:
    """The slices that finished and are gone, whether an earlier launcher deleted them or they did so themselves.

    Notes count only while their run goes on. After that, its results may have been removed.
    """

    def has_finished(number: int, name: str) -> bool:
        if _mark(launch.notes, launch.stamp, name).exists():
            return True
        note = guard.read_ending(launch.gcloud, launch.site, number)
        return bool(note and (note.state, note.slices) == ("0", len(names)) and same_sweep(note.stamp, launch.stamp))

    names = [launch.site.slice_name(number) for number in range(launch.order.slices)]
    present = {machine.name for machine in existing if machine.phase is not Phase.LEAVING}
    return [name for number, name in enumerate(names) if present and name not in present and has_finished(number, name)]


def _look(gcloud: Gcloud, site: Site, queued: bool) -> dict[str, Machine]:
    for _ in range(PATIENCE - 1):
        try:
            return machines.survey(gcloud, site, queued)
        except GcloudError as error:
            console.warn(f"will try again, since {error}")
            time.sleep(POLL_SECONDS)
    return machines.survey(gcloud, site, queued)


def delete(gcloud: Gcloud, site: Site, doomed: Sequence[Machine]) -> list[str]:
    """Waits for as long as the cloud refuses because of a request's state. Returns any other faults."""
    faults, said = [], set()

    def say(message: str) -> None:
        if message not in said:
            console.note(message)
            said.add(message)

    while doomed:
        refused = []
        for machine in doomed:
            say(f"deleting {machine.name}")
            try:
                gcloud(calls.delete(site, machine.name, machine.queued))
            except GcloudError as error:
                refused.append((machine, error))
        found, doomed = _look(gcloud, site, True) if refused else {}, []
        for machine, refusal in refused:
            if not (latest := found.get(machine.name)) or latest.phase is Phase.LEAVING:  # it has deleted itself
                continue
            if machine.is_undeletable or latest.is_undeletable:
                say(f"{latest.name} is {latest.state}, and will be deleted as soon as the cloud allows it")
                doomed.append(latest)
            else:
                faults.append(f"{machine.name} was not deleted. {refusal}")
        if doomed:
            time.sleep(POLL_SECONDS)
    return faults


def _report(launch: Launch, last: Slice | None) -> bool:
    """On a worker, which is known to have the libraries and the permissions. With none left, the shards' own stands."""
    site = launch.site
    try:
        if last:
            print(launch.gcloud(calls.ssh(site, last.name, workers.command("report"), worker=0)), end="")
        elif missing := json.loads(launch.gcloud(calls.read(f"{site.workdir}/results.json")))["missing"]:
            raise GcloudError(f"{len(missing):,} have no results.")
        else:
            console.note(f"For the report's tables, run: rnli report --workdir {shlex.quote(site.workdir)}")
    except (GcloudError, ValueError) as error:
        console.warn(f"Every slice's job has ended, but the final report failed or lacks members. {error}")
        return False
    return True


def _in_turn(launch: Launch, slices: Sequence[Slice], found: Mapping[str, Machine]) -> list[Slice]:
    """Those that have work left, and room for their addresses."""
    placed = [each for each in slices if not each.closed and (each.has_begun or each.name in found)]
    for each in slices:
        if not each.outcome and each not in placed:
            if len(placed) < launch.at_once:
                placed.append(each)
            else:
                each.wait_for_turn()
    return [each for each in placed if not each.outcome]


def _together(
    launch: Launch,
    action: Callable[[Slice, Machine | None], None],
    slices: Sequence[Slice],
    found: Mapping[str, Machine],
) -> None:
    """Creating or deleting a slice takes minutes."""
    with concurrent.futures.ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        try:
            list(pool.map(lambda each: action(each, found.get(each.name)), slices))
        except BaseException:
            launch.gcloud.cancel()
            raise


def watch(launch: Launch, finished: Sequence[str]) -> bool:
    """Whether the whole sweep and its report were finished."""
    slices = [Slice(launch, number) for number in range(launch.order.slices)]
    for each in slices:
        if each.name in finished:
            each.say("finished earlier")
            each.outcome = Outcome.FINISHED
        else:
            _mark(launch.notes, launch.stamp, each.name).unlink(missing_ok=True)

    def close_ended(found: Mapping[str, Machine]) -> None:
        _together(launch, Slice.close, [each for each in slices if each.outcome and not each.closed], found)

    reported = False
    while True:
        found = _look(launch.gcloud, launch.site, launch.order.queued)
        working = _in_turn(launch, slices, found)
        _together(launch, Slice.step, working, found)
        just_finished = [each for each in working if each.outcome is Outcome.FINISHED]
        try:
            for each in just_finished:
                storage.write_bytes(_mark(launch.notes, launch.stamp, each.name), b"")
            if just_finished and all(each.outcome is Outcome.FINISHED for each in slices):
                reported = _report(launch, next((each for each in just_finished if each.name in found), None))
        except Exception:  # such as a full disk or a closed pipe here, which must not keep an idle slice on the bill
            close_ended(found)
            raise
        close_ended(found)
        if all(each.closed for each in slices):
            return reported
        time.sleep(POLL_SECONDS)
