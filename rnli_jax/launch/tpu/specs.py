"""Where a run's slices are, and what kind to create. Their names are derived from the run folder alone."""

import argparse
import dataclasses
import hashlib
import re
import shlex

from rnli_jax import storage
from rnli_jax.runs.folder import check_bucket_name
from rnli_jax.util import cli
from rnli_jax.util.errors import UserError

PROGRAM = "python -m rnli_jax.launch.tpu"
RUN_LABEL, SHAPE_LABEL, SERIAL_LABEL = "rnli-run", "rnli-shape", "rnli-serial"
FROM_FILE = "--metadata-from-file"
INTERNAL = "-internal"  # ends the shape of slices that have no external addresses
MAX_HOURS = 24.0

_RUNTIMES = {
    "v2": "tpu-ubuntu2204-base",
    "v3": "tpu-ubuntu2204-base",
    "v4": "tpu-ubuntu2204-base",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}
# With any of these, the launcher could not find its machines again, reach them, or tell what they are.
_OWN_CREATE_FLAGS = {
    *("--zone", "--project", "--labels", "--async", "--node-id", "--node-count", "--node-prefix"),
    *("--accelerator-type", "--type", "--topology", "--version", "--runtime-version", "--spot"),
}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


@dataclasses.dataclass(frozen=True)
class TpuLocation:
    """A run folder, and where its machines are. With `tunnel`, ssh reaches them through IAP."""

    workdir: str
    zone: str
    project: str | None = None
    tunnel: bool = False

    @classmethod
    def checked(cls, arguments: argparse.Namespace) -> "TpuLocation":
        workdir = arguments.workdir.rstrip("/")
        if not re.fullmatch(r"gs://[a-z0-9][a-z0-9._-]*(/[^/\r\n\0]+)+", workdir):
            raise UserError(
                f"--workdir must be a folder in a bucket, as in gs://BUCKET/DIR, not {arguments.workdir!r}. "
                "The workers share no disk, and lose their own when they are preempted."
            )
        # The workers would refuse these, but only once they were paid for.
        storage.check_url(workdir)
        check_bucket_name(workdir)
        if not re.fullmatch(r"[a-z]+(-[a-z0-9]+){2,}", arguments.zone):
            raise UserError(f"--zone must be a zone such as us-west4-a, not {arguments.zone!r}.")
        return cls(workdir, arguments.zone, arguments.project)

    @property
    def label(self) -> str:
        return digest(self.workdir)

    @property
    def name(self) -> str:
        words = re.findall("[a-z0-9]+", self.workdir.rpartition("/")[2].lower()[:20])
        return "-".join(["rnli", *words, self.label])

    def slice_name(self, number: int) -> str:
        return f"{self.name}-{number}"

    @property
    def logs(self) -> str:
        """Where workers leave their logs."""
        return f"{self.workdir}/tpu"

    @property
    def region(self) -> str:
        return "-".join(self.zone.split("-")[:2])

    @property
    def project_flags(self) -> list[str]:
        return [f"--project={self.project}"] if self.project else []

    @property
    def flags(self) -> list[str]:
        """The launcher and gcloud spell these alike."""
        return [f"--zone={self.zone}", *self.project_flags]

    def command_line(self, action: str) -> str:
        return f"{PROGRAM} {shlex.join([action, f'--workdir={self.workdir}', *self.flags])}"


@dataclasses.dataclass(frozen=True)
class SliceSpec:
    """The slices to create, and when to replace and delete them."""

    accelerator: str
    runtime: str
    slices: int = 1
    spot: bool = False
    queued: bool = False
    create_flags: tuple[str, ...] = ()
    max_hours: float = MAX_HOURS
    retries: int = 0
    keep: bool = False

    @classmethod
    def checked(cls, arguments: argparse.Namespace) -> "SliceSpec":
        accelerator = arguments.accelerator_type
        if not (found := re.fullmatch("([a-z][a-z0-9]{1,15})-[1-9][0-9]{0,5}", accelerator)):
            raise UserError(f"--accelerator-type takes gcloud's name, such as v5litepod-16, not {accelerator!r}.")
        if found[1] == "v5e":
            raise UserError(f"gcloud calls {accelerator} {accelerator.replace('v5e', 'v5litepod')}.")
        if re.match(r"(tpu|v)([7-9]|[1-9][0-9])", accelerator):
            raise UserError(
                f"This launcher uses the Cloud TPU API, which does not serve TPU7x or later. Make {accelerator} with "
                "Compute Engine or GKE, and run `rnli train --distributed` on every host."
            )
        if not (runtime := arguments.runtime_version or _RUNTIMES.get(found[1])):
            raise UserError(f"Give --runtime-version for {accelerator}. It is known only for {', '.join(_RUNTIMES)}.")
        if not 0 < arguments.max_hours <= 24 * 365:
            raise UserError(f"--max-hours must be above 0 and at most a year, not {arguments.max_hours:g}.")
        if arguments.slices < 1:
            raise UserError(f"--slices must be at least 1, not {arguments.slices}.")
        if arguments.retries < 0:
            raise UserError(f"--retries must be at least 0, not {arguments.retries}.")
        for flag in arguments.create_flag:
            if not flag.startswith("--"):
                raise UserError(f"--create-flag takes a whole flag, as in --create-flag=--network=NAME, not {flag!r}.")
            if (name := flag.partition("=")[0]) in _OWN_CREATE_FLAGS:
                raise UserError(f"--create-flag cannot be {name}, which the launcher must decide itself.")
            if name in ("--metadata", FROM_FILE) and re.search(r"[^\w-]startup-script(-url)?=", flag):
                raise UserError("--create-flag cannot set a startup-script. The launcher's own deletes the slice.")
        cli.refuse_repeats("--create-flag", flags := tuple(arguments.create_flag))
        unchanged = ("slices", "spot", "queued", "max_hours", "retries", "keep")
        return cls(accelerator, runtime, create_flags=flags, **{name: getattr(arguments, name) for name in unchanged})

    def create_flag(self, name: str) -> str | None:
        """The value that the user gave one of gcloud's flags."""
        return dict(flag.partition("=")[::2] for flag in self.create_flags).get(name)

    @property
    def internal(self) -> bool:
        return "--internal-ips" in self.create_flags

    @property
    def workers(self) -> int:
        """Of each slice. A host has eight cores, or four in a v5e or v6e slice of more than eight."""
        generation, _, count = self.accelerator.partition("-")
        return max(1, int(count) // (4 if generation in ("v5litepod", "v6e") and int(count) > 8 else 8))

    @property
    def shape(self) -> str:
        """As a label's value, such as `2-x-v5litepod-16-spot`."""
        kind = "-spot" * self.spot + "-queued" * self.queued + INTERNAL * self.internal
        return f"{self.slices}-x-{self.accelerator}{kind}"
