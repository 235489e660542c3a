"""Takes one slice from nothing to a finished shard. Each step acts on what the cloud and the workers say now."""

import dataclasses
import enum
import os
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from rnli_jax import storage
from rnli_jax.launch.tpu import calls, guard, workers
from rnli_jax.launch.tpu.bundle import same_sweep
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import Machine, Phase
from rnli_jax.launch.tpu.order import SERIAL_LABEL, Order, Site
from rnli_jax.launch.tpu.workers import Job, Worker
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

OTHER_SWEEP = "is running a sweep with other settings. Give those, or delete it first."
# How many steps in a row gcloud may fail.
PATIENCE = 10
# A host that is being preempted takes the job down before the cloud says so. A failure must outlast that.
_SIGHTINGS_OF_A_FAILURE = 3
_LOOKS_FOR_AN_ENDING = 3  # a note that cannot be read may only be out of reach
_LONGEST_PAUSE = 32
_LINES_OF_LOG = 40


@dataclasses.dataclass(frozen=True)
class Launch:
    """What the slices of a run share. `uploads` holds the bundle, and `notes` what outlives the launcher."""

    gcloud: Gcloud
    site: Site
    order: Order
    stamp: str
    uploads: Path
    notes: Path
    retries: int
    keep: bool
    guard: guard.Guard
    at_once: int


class Outcome(enum.Enum):
    FINISHED = enum.auto()
    FAILED = enum.auto()


class Slice:
    """Once it has an `outcome`, all that is left is to delete its machine. Then it is `closed`."""

    def __init__(self, launch: Launch, number: int) -> None:
        self.launch, self.number = launch, number
        self.name = launch.site.slice_name(number)
        self.outcome: Outcome | None = None
        self.closed = False
        self.has_begun = False
        self._should_exist = False
        self._was_granted = False
        self._serial: str | None = None
        self._knows_keep = False  # whether the workers have been told this launcher's --keep
        self._is_blank = False  # made by this launcher, and given no job yet
        self._is_replaced = False  # counted as a retry, but perhaps not deleted yet
        self._refusal: GcloudError | None = None
        self._retries = self._faults = self._failures = self._pause = self._absences = 0
        self._said = ""

    def say(self, message: str) -> None:
        if message != self._said:
            console.note(f"slice {self.number}: {message}")
        self._said = message

    def wait_for_turn(self) -> None:
        self.say("waiting for another slice's addresses")
        self._was_granted = True  # they may come free late, so a refusal is worth a retry

    def step(self, machine: Machine | None) -> None:
        self.has_begun = True
        if machine and not machine.belongs_to(self.launch.site):
            self._leave(f"{self.name} was not made by this launcher, and is left alone.")
        elif machine is None and self._should_exist:  # a preempted machine stays in the list
            self._explain_absence()
        elif machine is None:
            self._create()
        else:
            self._patiently(self._tend, machine)

    def close(self, machine: Machine | None) -> None:
        is_ours = machine is not None and machine.belongs_to(self.launch.site)
        if machine is None or not is_ours or (self.launch.keep and machine.phase is Phase.READY):
            self.closed = True
        elif machine.is_undeletable:
            self.say(f"{self.name} is {machine.state}, and will be deleted as soon as the cloud allows it")
        elif machine.phase is not Phase.LEAVING:
            self._patiently(self._delete, machine)
            self.closed = self.closed or not self._faults

    def _patiently(self, action: Callable[[Machine], None], machine: Machine) -> None:
        try:
            action(machine)
        except GcloudError as error:
            self._faults += 1
            if self._faults < PATIENCE:
                self.say(f"will try again, since {error}")
            elif machine.in_maintenance and not self.outcome and not self._is_replaced:
                self._faults = 0
                self._patiently(self._replace, dataclasses.replace(machine, state="out of reach in maintenance"))
            elif self._is_blank and not self.outcome:
                self._fail(f"giving up, since {error}")
            else:  # it may well be training
                self._leave(f"giving up, since {error}")
        else:
            self._faults = 0

    def _fail(self, message: str) -> None:
        self.say(message)
        self.outcome, self._faults = Outcome.FAILED, 0

    def _leave(self, message: str) -> None:
        self.say(message)
        self.outcome, self.closed = self.outcome or Outcome.FAILED, True

    def _may_retry(self, cause: str) -> bool:
        if self._retries >= self.launch.retries:
            self._fail(f"{cause}\nGiving up, since --retries is {self.launch.retries}.")
            return False
        self._retries += 1
        self.say(f"retry {self._retries} of {self.launch.retries}, since {cause}")
        return True

    def _ending(self) -> guard.Ending | None:
        """Why the present machine deleted itself, if it did."""
        ending = guard.read_ending(self.launch.gcloud, self.launch.site, self.number)
        return ending if ending and ending.serial == self._serial else None

    def _explain_absence(self) -> None:
        logs = f"Its logs are {self.launch.site.logs}/slice-{self.number}-*.log"
        if not (ending := self._ending()):
            self._absences += 1
            if self._absences >= _LOOKS_FOR_AN_ENDING:
                self._leave(f"{self.name} was deleted by someone else, so it is not made again.")
            return
        self._should_exist, self._was_granted, self._absences = False, True, 0
        if ending.state == "deadline":
            self._fail(f"it reached its --max-hours, and deleted itself. {logs}")
        elif ending.state in workers.CUT_SHORT or not same_sweep(ending.stamp, self.launch.stamp):
            self._may_retry("it was left with nothing to do, and deleted itself.")
        elif ending.state == "0":
            self.say("finished, and deleted itself")
            self.outcome = Outcome.FINISHED
        else:
            self._fail(f"its job ended with status {ending.state}, and it deleted itself. {logs}")

    def _create(self) -> None:
        if self._refusal:  # only now is it sure that the command did not just lose its connection
            refusal, self._refusal = self._refusal, None
            if not self._was_granted:
                advice = "" if self.launch.order.queued else "\nIf the zone has no capacity, --queued waits for some."
                self._fail(f"{refusal}{advice}")
            elif self._may_retry(str(refusal)):
                self._pause = min(2**self._retries, _LONGEST_PAUSE)
        elif self._pause:
            self._pause -= 1
        else:
            self.say(f"creating {self.name}")
            self._is_blank, self._is_replaced = True, False
            self._serial, self._knows_keep = secrets.token_hex(4), not self.launch.keep
            script = self.launch.uploads / f"guard-{self.number}.sh"
            storage.write_bytes(script, os.fsencode(self.launch.guard.script(self.number, self._serial)))
            words = calls.create(self.launch.site, self.launch.order, self.name, self._serial, str(script))
            try:
                self.launch.gcloud(words)
                self._should_exist = True
            except GcloudError as error:
                self._refusal = error

    def _delete(self, machine: Machine) -> None:
        self.say(f"deleting {self.name}")
        self._should_exist = False
        self.launch.gcloud(calls.delete(self.launch.site, self.name, machine.queued))

    def _replace(self, machine: Machine) -> None:
        self._is_replaced = self._is_replaced or self._may_retry(f"it is {machine.state}.")
        if self._is_replaced:
            self._delete(machine)

    def _tend(self, machine: Machine) -> None:
        self._refusal, self._serial = None, machine.labels.get(SERIAL_LABEL)
        self._should_exist |= machine.phase is not Phase.LEAVING
        self._was_granted |= machine.phase in (Phase.READY, Phase.LOST)
        match machine.phase:
            case Phase.READY:
                if not self._knows_keep:
                    self._ssh(workers.keeping(self.launch.keep))
                    self._knows_keep = True
                self._tend_job(machine, workers.ask(self.launch.gcloud, self.launch.site, machine))
            case Phase.REFUSED if not self._was_granted:
                self._fail(f"the request is {machine.state}.")
            case Phase.LOST | Phase.REFUSED:
                self._replace(machine)
            case Phase.HALTED if self._ending():  # its own deletion has come only this far
                self.launch.gcloud(calls.delete(self.launch.site, self.name, machine.queued))
            case Phase.HALTED:
                self._leave(f"someone has made it {machine.state}, so it is left alone. Delete it to go on.")
            case _:
                self.say(machine.state)

    def _tend_job(self, machine: Machine, crew: Sequence[Worker]) -> None:
        job, stamp = workers.job_of(crew), workers.leader(crew).stamp
        self._failures = self._failures + 1 if job is Job.FAILED else 0
        if job is Job.IDLE:
            self._start(machine)
        elif job is Job.INTERRUPTED or (job is Job.FAILED and machine.in_maintenance):
            if self._may_retry("its job was interrupted."):
                self._restart(machine)
        elif not same_sweep(stamp, self.launch.stamp):
            if job is Job.RUNNING:
                self._leave(f"it {OTHER_SWEEP}")
            else:
                self._restart(machine)
        elif job is Job.RUNNING:
            earlier = "" if stamp == self.launch.stamp else "(with the code as it was at its start) "
            self.say(f"{earlier}{workers.leader(crew).last_line or 'running'}")
        elif job is Job.FINISHED:
            self.say("finished")
            self.outcome = Outcome.FINISHED
        elif self._failures >= _SIGHTINGS_OF_A_FAILURE:
            self._show_failure(machine, crew)

    def _ssh(self, command: str) -> None:
        self.launch.gcloud(calls.ssh(self.launch.site, self.name, command))

    def _restart(self, machine: Machine) -> None:
        self._ssh(workers.if_started("stop"))
        self._start(machine)

    def _start(self, machine: Machine) -> None:
        launch, files = self.launch, [workers.SCRIPT, workers.ARCHIVE]
        shard = f"{self.number}/{launch.order.slices}"
        self.say(f"starting shard {shard} on {counted(machine.workers, 'worker')}")
        try:
            launch.gcloud(calls.scp(launch.site, self.name, files), launch.uploads)
        except GcloudError:  # gcloud will not copy to several at once if an ssh agent lacks its key
            for worker in range(machine.workers):
                launch.gcloud(calls.scp(launch.site, self.name, files, worker), launch.uploads)
        self._is_blank, self._failures = False, 0
        self._ssh(workers.command("start", launch.stamp, shard, machine.workers))

    def _show_failure(self, machine: Machine, crew: Sequence[Worker]) -> None:
        """The logs are saved here too, since the fault may be that workers cannot write to the bucket."""
        logs = workers.read_logs(self.launch.gcloud, self.launch.site, machine, crew)
        if self.launch.keep:  # so that the same command starts it again
            self._ssh(workers.if_started("stop"))
        lines = ["its job failed."]
        for worker, log in logs.items():
            path = self.launch.notes / f"slice-{self.number}-{worker.host}.log"
            try:
                storage.write_bytes(path, log.encode())
                whole = f"All of it is in {path}"
            except UserError as error:
                whole = str(error)
            state = f"ended with status {worker.state}" if worker.state.isdecimal() else "was still running"
            lines += [f"--- {worker.host} {state}. Its log ends:", *log.splitlines()[-_LINES_OF_LOG:], f"--- {whole}"]
        self._fail("\n".join(lines))
