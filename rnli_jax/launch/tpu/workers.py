"""Builds the ssh commands that `worker.sh` runs on each worker, and parses their output."""

import dataclasses
import enum
import re
import shlex
import signal
from collections.abc import Sequence

from rnli_jax.launch.tpu import calls
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import TpuMachine
from rnli_jax.launch.tpu.specs import TpuLocation

SCRIPT, ARCHIVE = "rnli-worker.sh", "rnli-bundle.tar.gz"
# Until a job has started, the script may be missing or half copied.
STATUS = f'if [ -e rnli/stamp ]; then bash {SCRIPT} status; else echo "rnli-worker $HOSTNAME idle - 0 0 "; fi'

_ANSWER = re.compile(r"rnli-worker (\S+) (idle|running|lost|\d+) (\S+) (\d+) ([01]) (.*)")
# The job never started on this worker, or the host went down.
INTERRUPTED_STATES = ("idle", "lost", str(128 + signal.SIGTERM))


def command(*words: object) -> str:
    return shlex.join(["bash", SCRIPT, *map(str, words)])


def if_started(*words: object) -> str:
    """A worker that has had no job may lack the script."""
    return f"if [ -e rnli/lock ]; then {command(*words)}; fi"


def set_keep(keep: bool) -> str:
    """Tells `watchdog.sh` whether to keep an idle slice."""
    return "mkdir -p rnli && touch rnli/keep" if keep else "rm -f rnli/keep"


@dataclasses.dataclass(frozen=True)
class WorkerStatus:
    """`state` is idle, running, lost, or the job's exit status. `stamp` names the sweep and the code that it got."""

    host: str
    state: str
    stamp: str = "-"
    ended: int = 0
    is_leader: bool = False
    last_line: str = ""

    @property
    def failed(self) -> bool:
        return self.state not in ("0", "running", *INTERRUPTED_STATES)


class JobState(enum.Enum):
    IDLE = "not started"
    RUNNING = "running"
    FINISHED = "finished"
    INTERRUPTED = "interrupted"
    FAILED = "failed"


def parse(output: str) -> list[WorkerStatus]:
    """A worker that answered twice, because gcloud retried it, counts once."""
    answers = {
        host: WorkerStatus(host, state, stamp, int(ended), is_leader == "1", last)
        for host, state, stamp, ended, is_leader, last in _ANSWER.findall(output)
    }
    return [answers[host] for host in sorted(answers)]


def job_state(workers: Sequence[WorkerStatus]) -> JobState:
    """When one worker goes down the others fail, so that is not counted as a failure."""
    states = {worker.state for worker in workers}
    if states == {"idle"}:
        return JobState.IDLE
    if states.intersection(INTERRUPTED_STATES):
        return JobState.INTERRUPTED
    if any(worker.failed for worker in workers):
        return JobState.FAILED
    return JobState.RUNNING if "running" in states else JobState.FINISHED


def leader(workers: Sequence[WorkerStatus]) -> WorkerStatus:
    """The worker that runs JAX's process 0, which prints the progress. It need not be gcloud's worker 0."""
    return next((worker for worker in workers if worker.is_leader), workers[0])


def first_to_fail(workers: Sequence[WorkerStatus]) -> WorkerStatus | None:
    return min((worker for worker in workers if worker.failed), key=lambda worker: worker.ended, default=None)


def query(gcloud: Gcloud, location: TpuLocation, machine: TpuMachine) -> list[WorkerStatus]:
    """The status of every worker. Raises `GcloudError` unless all answer."""
    workers = parse(gcloud(calls.ssh(machine.reached_from(location), machine.name, STATUS)))
    if len(workers) != machine.workers:
        raise GcloudError(f"{len(workers)} of its {machine.workers} workers answered.")
    return workers


def read_logs(
    gcloud: Gcloud, location: TpuLocation, machine: TpuMachine, workers: Sequence[WorkerStatus]
) -> dict[WorkerStatus, str]:
    """The leader's log, and then that of the first worker to fail."""
    relevant = dict.fromkeys(filter(None, [leader(workers), first_to_fail(workers)]))
    location = machine.reached_from(location)
    return {worker: gcloud(calls.ssh(location, machine.name, if_started("log", worker.host))) for worker in relevant}
