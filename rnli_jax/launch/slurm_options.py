"""What each Slurm job asks for: the launcher's flags, and the options of `sbatch` that they become."""

import argparse
import dataclasses
import math
import re
from collections.abc import Callable, Sequence

from rnli_jax.util import cli
from rnli_jax.util.errors import UserError

_WARNING_SECONDS = 300
_SHORTEST_MINUTES = 3  # Slurm may warn a minute early
_REPORT_MINUTES = 30

_OWN_FLAGS = ("nodes", "gpus-per-node", "ntasks-per-node", "cpus-per-task", "mem", "time", "partition", "account")
_ONE_TASK_A_GPU = "Use --gpus-per-node: each task must see all its node's GPUs, and then takes one."
# The options of sbatch that would undo the launcher's own, and why.
_RESERVED = {
    **{name: f"Use the launcher's own --{name}." for name in _OWN_FLAGS},
    **dict.fromkeys(("gpus", "gpus-per-task", "gpus-per-socket", "ntasks-per-gpu", "gpu-bind"), _ONE_TASK_A_GPU),
    **dict.fromkeys(("output", "error", "open-mode"), "The logs go in the run folder's slurm/."),
    **dict.fromkeys(("signal", "no-requeue"), "A job requeues itself when it is warned of its time limit."),
    **dict.fromkeys(("wrap", "wait", "test-only", "quiet"), "The launcher submits its own scripts; see --dry-run."),
    "chdir": "Jobs run in the folder that they were submitted from.",
    "array": "Use --shards and --max-running.",
    "ntasks": "Use --nodes, with --gpus-per-node or --ntasks-per-node.",
}
# Accounting and notification options, which the report's job inherits.
_ALSO_FOR_THE_REPORT = ("qos", "reservation", "clusters", "wckey", "comment", "export", "mail-type", "mail-user")


def _matching(pattern: str, wanted: str, convert: Callable[[str], object] = str) -> Callable[[str], object]:
    """An argparse type, which refuses any text but that of the pattern."""

    def parse(text: str) -> object:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise argparse.ArgumentTypeError(f"it must be {wanted}, not {text!r}")
        return convert(text)

    return parse


_count = _matching("[1-9][0-9]{0,8}", "a whole number from 1 up", int)
_gpus = _matching(r"([\w.-]+:)?[1-9][0-9]{0,3}", "a count or TYPE:COUNT, such as 4 or a100:4")
_memory = _matching("(?i)[0-9]+([KMGT]B?)?", "a size such as 64G")
_long_option = _matching(
    "(--)?[a-z][a-z-]+(=.*)?", "one long option of sbatch, such as qos=high", lambda text: f"--{text.lstrip('-')}"
)


def _minutes(text: str) -> int:
    """Reads a time limit as Slurm does.

    Example:
        >>> [_minutes(text) for text in ("90", "90:01", "4:00:00", "1-12", "1-0:30", "1-0:0:30")]
        [90, 91, 240, 2160, 1470, 1441]
    """
    if not (found := re.fullmatch("(?:([0-9]{1,4})-)?([0-9]{1,6}(?::[0-9]{1,2}){0,2})", text)):
        raise argparse.ArgumentTypeError(f"it must be MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS, not {text!r}")
    days, fields = found[1], list(map(int, found[2].split(":")))
    units = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    seconds = int(days or 0) * 86400 + sum(field * unit for field, unit in zip(fields, units, strict=False))
    if (minutes := math.ceil(seconds / 60)) < _SHORTEST_MINUTES:
        raise argparse.ArgumentTypeError(f"a job needs at least {_SHORTEST_MINUTES} minutes to start and to save")
    return minutes


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--shards", type=_count, default=1, metavar="N", help="how many jobs share the sweep (default: 1)")
    add("--max-running", type=_count, metavar="N", help="how many of them may run at once")
    add("--nodes", type=_count, default=1, metavar="N", help="nodes for each job (default: 1)")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--gpus-per-node", type=_gpus, metavar="[TYPE:]N", help="each GPU gets a process of its own")
    either("--ntasks-per-node", type=_count, metavar="N", help="processes on each node, with no GPU (default: 1)")
    add("--cpus-per-task", type=_count, metavar="N", help="cores for each process")
    add("--mem", type=_memory, metavar="SIZE", help="memory on each node, such as 64G")
    add("--time", type=_minutes, metavar="LIMIT", help="such as 4:00:00; a job saves and requeues itself before it")
    add("--partition", metavar="NAME")
    add("--account", metavar="NAME")
    for flag, purpose in (
        ("--sbatch", "any other option of sbatch, such as qos=high or exclusive; repeatable"),
        ("--report-sbatch", "an option for the report's job alone, such as partition=cpu; repeatable"),
    ):
        add(flag, type=_long_option, action="append", default=[], metavar="OPTION[=VALUE]", help=purpose)


def _name(option: str) -> str:
    return option.removeprefix("--").partition("=")[0]


def _refuse_reserved(flag: str, options: Sequence[str], reserved: dict[str, str]) -> None:
    for option in options:
        # sbatch takes any prefix of a name for the name.
        for name in sorted(reserved, key=len):
            if name.startswith(_name(option)):
                raise UserError(f"{flag} cannot set {name}. {reserved[name]}")


def _given(values: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


@dataclasses.dataclass(frozen=True)
class Resources:
    """The flags of `add_flags`. `time` is in minutes, and None leaves a choice to the cluster."""

    shards: int
    max_running: int | None
    nodes: int
    gpus_per_node: str | None
    ntasks_per_node: int | None
    cpus_per_task: int | None
    mem: str | None
    time: int | None
    partition: str | None
    account: str | None
    sbatch: Sequence[str]
    report_sbatch: Sequence[str]

    @classmethod
    def checked(cls, arguments: argparse.Namespace) -> "Resources":
        cli.refuse_repeats("--sbatch", arguments.sbatch)
        cli.refuse_repeats("--report-sbatch", arguments.report_sbatch)
        _refuse_reserved("--sbatch", arguments.sbatch, _RESERVED)
        if any(_name(option) == "gres" and re.search(r"[=,/:]gpu\b", option) for option in arguments.sbatch):
            raise UserError(f"--sbatch cannot ask for GPUs. {_ONE_TASK_A_GPU}")
        fixed = {name: why for name, why in _RESERVED.items() if name not in _OWN_FLAGS and why != _ONE_TASK_A_GPU}
        _refuse_reserved("--report-sbatch", arguments.report_sbatch, fixed | {"dependency": "It follows the shards."})
        return cls(**{field.name: getattr(arguments, field.name) for field in dataclasses.fields(cls)})

    @property
    def _tasks_per_node(self) -> int:
        return int(self.gpus_per_node.rpartition(":")[2]) if self.gpus_per_node else self.ntasks_per_node or 1

    @property
    def tasks(self) -> int:
        """How many processes each job has."""
        return self.nodes * self._tasks_per_node

    @property
    def warning_seconds(self) -> int:
        """How long before its time limit a job is told to save."""
        return min(_WARNING_SECONDS, self.time * 60 // 3) if self.time else _WARNING_SECONDS

    @property
    def follows_another_job(self) -> bool:
        return "dependency" in map(_name, self.sbatch)

    def array_options(self) -> list[str]:
        """Under Slurm, JAX gives a process only the GPU of its own number on the node, so each GPU needs a task."""
        own = {
            "array": f"0-{self.shards - 1}{f'%{self.max_running}' if self.max_running else ''}",
            "nodes": self.nodes,
            "ntasks-per-node": self._tasks_per_node,
            "gpus-per-node": self.gpus_per_node,
            "cpus-per-task": self.cpus_per_task,
            "time": self.time,
            "signal": f"B:USR1@{self.warning_seconds}",
        }
        return [*_given(own), "--requeue", *self._shared_options(), *self.sbatch]

    def srun_options(self) -> list[str]:
        """Some versions of srun do not inherit the job's --cpus-per-task."""
        return _given({"ntasks": self.tasks, "cpus-per-task": self.cpus_per_task})

    def report_options(self) -> list[str]:
        own = _given({"ntasks": 1, "time": min(self.time or _REPORT_MINUTES, _REPORT_MINUTES)})
        inherited = [option for option in self.sbatch if _name(option) in _ALSO_FOR_THE_REPORT]
        return [*own, *self._shared_options(), *inherited, *self.report_sbatch]

    def _shared_options(self) -> list[str]:
        return _given({"mem": self.mem, "partition": self.partition, "account": self.account})
