"""The text of the files that Slurm jobs run: a shard's script and the report's."""

import dataclasses
import os
import shlex
from collections.abc import Iterable, Sequence

from rnli_jax.launch.slurm_options import Resources

_SECONDS_TO_REQUEUE = 30
# Left in the submitting shell, these would override what JAX learns from Slurm.
_STALE_VARIABLES = "RNLI_COORDINATOR RNLI_PROCESS JAX_COORDINATOR_ADDRESS JAX_COORDINATOR_PORT JAX_LOCAL_DEVICE_IDS"

_SHARD = """\
#!/bin/bash
# Trains one shard. Warned of its time limit by SIGUSR1, or of a preemption, it saves and requeues itself.
rnli_warned= rnli_ended=
trap rnli_warned=1 USR1
trap rnli_ended=1 TERM  # scancel, preemption, or the limit itself
export JAX_PLATFORMS={platforms} RNLI_PROCESSES={tasks}
unset {stale}
{preamble}
# Not SLURM_JOB_ID, which in one task of an array is the ID of all of them.
task=${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID
shard=$SLURM_ARRAY_TASK_ID/{shards}
progress() {{ {progress} "$shard"; }}
running() {{ kill -0 "$step" 2>/dev/null; }}
requeue() {{
  echo "requeueing job $task"
  scontrol requeue "$task" && exit
  echo "error: Slurm would not requeue job $task. Submit the same command again to resume." >&2
  exit 1
}}
# Up to Slurm 23.11, a job that exits during a preemption's GraceTime has failed, and is not requeued.
# One that is cancelled, or that Slurm has already requeued, is no longer RUNNING.
requeue_if_preempted() {{
  local since
  since=$(SLURM_TIME_FORMAT=standard squeue --noheader --jobs="$task" --states=RUNNING --Format=PreemptTime)
  [[ $since == [0-9]* ]] && echo "shard $shard is being preempted" && requeue
}}
too_short() {{
  echo "error: shard $shard saved nothing new before its time limit, so it is not requeued. Raise --time." >&2
  exit 1
}}

echo "job $task starts shard $shard on $SLURM_JOB_NODELIST at $(date), after ${{SLURM_RESTART_COUNT:-0}} requeues"
before=$(progress) || exit
[[ $rnli_ended || $rnli_warned ]] && requeue_if_preempted
[[ $rnli_ended ]] && exit 143
[[ $rnli_warned ]] && too_short

# In the background, since bash runs no trap during a command.
{train} --shard="$shard" &
step=$!
while running && [[ ! $rnli_warned ]]; do wait "$step"; done

if [[ $rnli_warned ]] && running; then
  echo "the time limit is near, so shard $shard is told to save"
  scancel --signal=TERM "$task"  # srun would answer a SIGTERM of its own by killing the tasks
  deadline=$((SECONDS + {patience}))
  while running && ((SECONDS < deadline)); do sleep 0.2; done
  running && echo "it did not stop in time, so its last checkpoint must do" && kill "$step"
fi
while running; do wait "$step"; done
wait "$step"
status=$?
[[ $status == 0 ]] && exit
requeue_if_preempted
[[ ! $rnli_warned || $rnli_ended ]] && exit "$status"

after=$(progress) || exit
[[ $rnli_ended ]] && exit "$status"
[[ $after == "$before" ]] && too_short
requeue
"""

_REPORT = """\
#!/bin/bash
# Writes the results and the report, from whatever the shards have finished.
export JAX_PLATFORMS=cpu
{preamble}
exec {report}
"""


def quote(word: str) -> str:
    r"""Text that bash reads as this word. It is one line, since sbatch looks at a script's lines and line endings.

    Example:
        >>> print(quote("a b"), quote("a\r\n"))
        'a b' $'a\x0d\x0a'
    """
    if word.isprintable():
        return shlex.quote(word)
    plain = set(range(0x20, 0x7F)) - set(b"'\\!")
    return "$'{}'".format("".join(chr(byte) if byte in plain else f"\\x{byte:02x}" for byte in os.fsencode(word)))


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


@dataclasses.dataclass(frozen=True)
class JobEnvironment:
    """Where the jobs run.

    Attributes:
        directory: The working directory, from which relative paths start.
        setup: The `--setup` lines. No other value from the user is run as shell code.
    """

    python: str
    directory: str
    workdir: str
    setup: Sequence[str]

    def preamble(self) -> str:
        enter = f"cd {quote(self.directory)} || exit"
        # Through eval, an unclosed quote in one line cannot swallow the rest of the script.
        setup = [
            f"eval {quote(line)} || {{ echo {quote(f'error: --setup failed: {line}')} >&2; exit 1; }}"
            for line in self.setup
        ]
        return "\n".join([enter, *setup, "set +eu", enter] if setup else [enter])

    def job_command(self, verb: str) -> str:
        return command_line([self.python, "-m", "rnli_jax.launch.job_commands", verb, self.workdir])


def shard_script(environment: JobEnvironment, resources: Resources, config: str) -> str:
    srun = ["srun", *resources.srun_options(), "--export=ALL", "--kill-on-bad-exit=1"]
    train = [environment.python, "-m", "rnli_jax.main", "train", f"--config={config}"]
    train += [f"--workdir={environment.workdir}", *(["--distributed"] if resources.tasks > 1 else [])]
    return _SHARD.format(
        # Named, a platform that will not start is an error, and not a silent fall back to the CPU.
        platforms="cuda,cpu" if resources.gpus_per_node else "cpu",
        tasks=resources.tasks,
        stale=_STALE_VARIABLES,
        preamble=environment.preamble(),
        shards=resources.shards,
        progress=environment.job_command("progress"),
        train=command_line([*srun, *train]),
        patience=resources.warning_seconds - _SECONDS_TO_REQUEUE,
    )


def report_script(environment: JobEnvironment) -> str:
    return _REPORT.format(preamble=environment.preamble(), report=environment.job_command("report"))
