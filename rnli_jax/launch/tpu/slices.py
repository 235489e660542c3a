"""The state machine of one slice: creates it, starts its shard, replaces it after a preemption, and deletes it."""

import dataclasses
import enum
import os
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from rnli_jax import storage
from rnli_jax.launch.tpu import calls, watchdog, workers
from rnli_jax.launch.tpu.bundle import same_sweep
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import Phase, TpuMachine
from rnli_jax.launch.tpu.specs import SERIAL_LABEL, SliceSpec, TpuLocation
from rnli_jax.launch.tpu.workers import JobState, WorkerStatus
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

OTHER_SWEEP = "is running a sweep with other settings. Give those, or delete it first."
MAX_GCLOUD_FAILURES = 10  # in a row
# A preemption kills the job before the cloud reports it, so a failure counts only after several polls.
_POLLS_TO_CONFIRM_FAILURE = 3
_POLLS_FOR_DELETION_RECORD = 3  # the bucket may be briefly unreachable
_MAX_BACKOFF_POLLS = 32
_LINES_OF_LOG = 40


@dataclasses.dataclass(frozen=True)
class Launch:
    """What the slices of a run share. `uploads` holds the bundle, and `state_dir` markers and logs."""

    gcloud: Gcloud
    location: TpuLocation
    spec: SliceSpec
    stamp: str
    uploads: Path
    state_dir: Path
    startup_script: Callable[[int, str], str]  # from a slice's number and serial
    max_parallel: int


class SliceOutcome(enum.Enum):
    FINISHED = enum.auto()
    FAILED = enum.auto()


class Slice:
    """Call `step` at each poll until there is an `outcome`, and then `close` until the slice is `closed`."""

    def __init__(self, launch: Launch, number: int) -> None:
        self.launch, self.number = launch, number
        self.name = launch.location.slice_name(number)
        self.finished_marker = launch.state_dir / f"{self.name}-{launch.stamp.partition('.')[0]}.finished"
        self.outcome: SliceOutcome | None = None
        self.closed = False
        self.has_begun = False
        self._should_exist = False
        self._was_granted = False
        self._serial: str | None = None
        self._knows_keep = False  # whether the workers have been told this launcher's --keep
        self._is_unused = False  # made by this launcher, and given no job yet
        self._is_replaced = False  # counted as a retry, but perhaps not deleted yet
        self._create_error: GcloudError | None = None
        self._retries = self._gcloud_failures = self._failed_polls = self._backoff_polls = self._polls_missing = 0
        self._last_message = ""

    def log(self, message: str) -> None:
        if message != self._last_message:
            console.note(f"slice {self.number}: {message}")
        self._last_message = message

    def finished_earlier(self) -> bool:
        """Whether a slice that is gone had finished, and was deleted by an earlier launcher or by itself."""
        if self.finished_marker.exists():
            return True
        record = watchdog.read_deletion_record(self.launch.gcloud, self.launch.location, self.number)
        if not record or not same_sweep(record.stamp, self.launch.stamp):
            return False
        return record.state == "0" and record.slices == self.launch.spec.slices

    def wait_for_turn(self) -> None:
        self.log("waiting for another slice's addresses")
        self._was_granted = True  # they may come free late, so a refusal is worth a retry

    def step(self, machine: TpuMachine | None) -> None:
        self.has_begun = True
        if machine and not machine.belongs_to(self.launch.location):
            self._abandon(f"{self.name} was not made by this launcher, and is left alone.")
        elif machine is None and self._should_exist:  # a preempted machine stays in the list
            self._handle_missing()
        elif machine is None:
            self._create()
        else:
            self._with_retries(self._reconcile, machine)

    def close(self, machine: TpuMachine | None) -> None:
        launch = self.launch
        if not (machine and machine.belongs_to(launch.location)) or (launch.spec.keep and machine.phase is Phase.READY):
            self.closed = True
        elif machine.is_undeletable:
            self.log(f"{self.name} is {machine.state}, and will be deleted as soon as the cloud allows it")
        elif machine.phase is not Phase.DELETING:
            self._with_retries(self._delete, machine)
            self.closed = self.closed or not self._gcloud_failures

    def _with_retries(self, action: Callable[[TpuMachine], None], machine: TpuMachine) -> None:
        try:
            action(machine)
        except GcloudError as error:
            self._gcloud_failures += 1
            if self._gcloud_failures < MAX_GCLOUD_FAILURES:
                self.log(f"will try again, since {error}")
            elif machine.in_maintenance and not self.outcome and not self._is_replaced:
                self._gcloud_failures = 0
                self._with_retries(self._replace, dataclasses.replace(machine, state="unreachable in maintenance"))
            elif self._is_unused and not self.outcome:
                self._fail(f"giving up, since {error}")
            else:  # it may well be training
                self._abandon(f"giving up, since {error}")
        else:
            self._gcloud_failures = 0

    def _fail(self, message: str) -> None:
        self.log(message)
        self.outcome, self._gcloud_failures = SliceOutcome.FAILED, 0

    def _abandon(self, message: str) -> None:
        self.log(message)
        self.outcome, self.closed = self.outcome or SliceOutcome.FAILED, True

    def _may_retry(self, cause: str) -> bool:
        if self._retries >= self.launch.spec.retries:
            self._fail(f"{cause}\nGiving up, since --retries is {self.launch.spec.retries}.")
            return False
        self._retries += 1
        self.log(f"retry {self._retries} of {self.launch.spec.retries}, since {cause}")
        return True

    def _deletion_record(self) -> watchdog.DeletionRecord | None:
        """Why the present machine deleted itself, if it did."""
        deletion = watchdog.read_deletion_record(self.launch.gcloud, self.launch.location, self.number)
        return deletion if deletion and deletion.serial == self._serial else None

    def _handle_missing(self) -> None:
        logs = f"Its logs are {self.launch.location.logs}/slice-{self.number}-*.log"
        if not (deletion := self._deletion_record()):
            self._polls_missing += 1
            if self._polls_missing >= _POLLS_FOR_DELETION_RECORD:
                self._abandon(f"{self.name} was deleted by someone else, so it is not made again.")
            return
        self._should_exist, self._was_granted, self._polls_missing = False, True, 0
        if deletion.state == "deadline":
            self._fail(f"it reached its --max-hours, and deleted itself. {logs}")
        elif deletion.state in workers.INTERRUPTED_STATES or not same_sweep(deletion.stamp, self.launch.stamp):
            self._may_retry("it was left with nothing to do, and deleted itself.")
        elif deletion.state == "0":
            self.log("finished, and deleted itself")
            self.outcome = SliceOutcome.FINISHED
        else:
            self._fail(f"its job ended with status {deletion.state}, and it deleted itself. {logs}")

    def _create(self) -> None:
        if self._create_error:  # only now is it sure that the command did not just lose its connection
            refusal, self._create_error = self._create_error, None
            if not self._was_granted:
                advice = "" if self.launch.spec.queued else "\nIf the zone has no capacity, --queued waits for some."
                self._fail(f"{refusal}{advice}")
            elif self._may_retry(str(refusal)):
                self._backoff_polls = min(2**self._retries, _MAX_BACKOFF_POLLS)
        elif self._backoff_polls:
            self._backoff_polls -= 1
        else:
            self.log(f"creating {self.name}")
            self._is_unused, self._is_replaced = True, False
            self._serial, self._knows_keep = secrets.token_hex(4), not self.launch.spec.keep
            script = self.launch.uploads / f"watchdog-{self.number}.sh"
            storage.write_bytes(script, os.fsencode(self.launch.startup_script(self.number, self._serial)))
            words = calls.create(self.launch.location, self.launch.spec, self.name, self._serial, str(script))
            try:
                self.launch.gcloud(words)
                self._should_exist = True
            except GcloudError as error:
                self._create_error = error

    def _delete(self, machine: TpuMachine) -> None:
        self.log(f"deleting {self.name}")
        self._should_exist = False
        self.launch.gcloud(calls.delete(self.launch.location, self.name, machine.queued))

    def _replace(self, machine: TpuMachine) -> None:
        self._is_replaced = self._is_replaced or self._may_retry(f"it is {machine.state}.")
        if self._is_replaced:
            self._delete(machine)

    def _reconcile(self, machine: TpuMachine) -> None:
        self._create_error, self._serial = None, machine.labels.get(SERIAL_LABEL)
        self._should_exist |= machine.phase is not Phase.DELETING
        self._was_granted |= machine.phase in (Phase.READY, Phase.LOST)
        match machine.phase:
            case Phase.READY:
                if not self._knows_keep:
                    self._ssh(workers.set_keep(self.launch.spec.keep))
                    self._knows_keep = True
                self._reconcile_job(machine, workers.query(self.launch.gcloud, self.launch.location, machine))
            case Phase.REFUSED if not self._was_granted:
                self._fail(f"the request is {machine.state}.")
            case Phase.LOST | Phase.REFUSED:
                self._replace(machine)
            case Phase.STOPPED if self._deletion_record():  # its own deletion has come only this far
                self.launch.gcloud(calls.delete(self.launch.location, self.name, machine.queued))
            case Phase.STOPPED:
                self._abandon(f"someone has made it {machine.state}, so it is left alone. Delete it to go on.")
            case _:
                self.log(machine.state)

    def _reconcile_job(self, machine: TpuMachine, statuses: Sequence[WorkerStatus]) -> None:
        job, stamp = workers.job_state(statuses), workers.leader(statuses).stamp
        self._failed_polls = self._failed_polls + 1 if job is JobState.FAILED else 0
        if job is JobState.IDLE:
            self._start(machine)
        elif job is JobState.INTERRUPTED or (job is JobState.FAILED and machine.in_maintenance):
            if self._may_retry("its job was interrupted."):
                self._restart(machine)
        elif not same_sweep(stamp, self.launch.stamp):
            if job is JobState.RUNNING:
                self._abandon(f"it {OTHER_SWEEP}")
            else:
                self._restart(machine)
        elif job is JobState.RUNNING:
            earlier = "" if stamp == self.launch.stamp else "(with the code as it was at its start) "
            self.log(f"{earlier}{workers.leader(statuses).last_line or 'running'}")
        elif job is JobState.FINISHED:
            self.log("finished")
            self.outcome = SliceOutcome.FINISHED
        elif self._failed_polls >= _POLLS_TO_CONFIRM_FAILURE:
            self._show_failure(machine, statuses)

    def _ssh(self, command: str) -> None:
        self.launch.gcloud(calls.ssh(self.launch.location, self.name, command))

    def _restart(self, machine: TpuMachine) -> None:
        self._ssh(workers.if_started("stop"))
        self._start(machine)

    def _start(self, machine: TpuMachine) -> None:
        launch, files = self.launch, [workers.SCRIPT, workers.ARCHIVE]
        shard = f"{self.number}/{launch.spec.slices}"
        self.log(f"starting shard {shard} on {counted(machine.workers, 'worker')}")
        try:
            launch.gcloud(calls.scp(launch.location, self.name, files), launch.uploads)
        except GcloudError:  # gcloud will not copy to several at once if an ssh agent lacks its key
            for worker in range(machine.workers):
                launch.gcloud(calls.scp(launch.location, self.name, files, worker), launch.uploads)
        self._is_unused, self._failed_polls = False, 0
        self._ssh(workers.command("start", launch.stamp, shard, machine.workers))

    def _show_failure(self, machine: TpuMachine, statuses: Sequence[WorkerStatus]) -> None:
        """The logs are saved here too, since the fault may be that workers cannot write to the bucket."""
        logs = workers.read_logs(self.launch.gcloud, self.launch.location, machine, statuses)
        if self.launch.spec.keep:  # so that the same command starts it again
            self._ssh(workers.if_started("stop"))
        lines = ["its job failed."]
        for worker, log in logs.items():
            path = self.launch.state_dir / f"slice-{self.number}-{worker.host}.log"
            try:
                storage.write_bytes(path, log.encode())
                whole = f"All of it is in {path}"
            except UserError as error:
                whole = str(error)
            state = f"ended with status {worker.state}" if worker.state.isdecimal() else "was still running"
            lines += [f"--- {worker.host} {state}. Its log ends:", *log.splitlines()[-_LINES_OF_LOG:], f"--- {whole}"]
        self._fail("\n".join(lines))
