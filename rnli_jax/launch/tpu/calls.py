"""The arguments of every `gcloud` command that the launcher gives. Only a tunnel needs the alpha track."""

from collections.abc import Sequence

from rnli_jax.launch.tpu.specs import FROM_FILE, RUN_LABEL, SERIAL_LABEL, SHAPE_LABEL, SliceSpec, TpuLocation

# gcloud would take the local user's name, and so find another home folder, with no job, from another computer.
_USER = "rnli"
# gcloud tries a preempted worker ten times, and the other slices wait meanwhile.
_SSH_FLAGS = ("--ssh-flag=-oConnectTimeout=20", "--ssh-flag=-oServerAliveInterval=30")
_AS_JSON = ("--format=json", "--quiet")


def _call(location: TpuLocation, verb: str, *words: str, queued: bool = False) -> list[str]:
    return ["compute", "tpus", "queued-resources" if queued else "tpu-vm", verb, *words, *location.flags, "--quiet"]


def listing(location: TpuLocation, queued: bool) -> list[str]:
    return _call(location, "list", "--format=json", queued=queued)


def create(location: TpuLocation, spec: SliceSpec, name: str, serial: str, startup_script: str) -> list[str]:
    """One request for each slice. Those of one `--node-count` request would join into a single JAX job."""
    image = [f"--node-id={name}", f"--runtime-version={spec.runtime}"] if spec.queued else [f"--version={spec.runtime}"]
    files = filter(None, [spec.create_flag(FROM_FILE), f"startup-script={startup_script}"])
    return _call(
        location,
        "create",
        name,
        f"--accelerator-type={spec.accelerator}",
        *image,
        f"--labels={RUN_LABEL}={location.label},{SHAPE_LABEL}={spec.shape},{SERIAL_LABEL}={serial}",
        f"{FROM_FILE}={','.join(files)}",
        *["--spot"] * spec.spot,
        *(flag for flag in spec.create_flags if flag.partition("=")[0] != FROM_FILE),
        queued=spec.queued,
    )


def delete(location: TpuLocation, name: str, queued: bool) -> list[str]:
    """`--force` deletes a request's machine with it."""
    return _call(location, "delete", name, *["--force"] * queued, queued=queued)


def _to_workers(location: TpuLocation, verb: str, *words: str) -> list[str]:
    if location.tunnel:
        return ["alpha", *_call(location, verb, *words, "--tunnel-through-iap")]
    return _call(location, verb, *words)


def ssh(location: TpuLocation, name: str, command: str, worker: int | str = "all") -> list[str]:
    return _to_workers(location, "ssh", f"{_USER}@{name}", f"--worker={worker}", f"--command={command}", *_SSH_FLAGS)


def scp(location: TpuLocation, name: str, files: Sequence[str], worker: int | str = "all") -> list[str]:
    return _to_workers(location, "scp", *files, f"{_USER}@{name}:", f"--worker={worker}")


def project(location: TpuLocation) -> list[str]:
    return ["compute", "project-info", "describe", *location.project_flags, *_AS_JSON]


def region(location: TpuLocation) -> list[str]:
    return ["compute", "regions", "describe", location.region, *location.project_flags, *_AS_JSON]


def routers(location: TpuLocation) -> list[str]:
    return ["compute", "routers", "list", f"--regions={location.region}", *location.project_flags, *_AS_JSON]


def policy(project: str) -> list[str]:
    return ["projects", "get-iam-policy", project, *_AS_JSON]


def components() -> list[str]:
    return ["version", *_AS_JSON]


def read(url: str) -> list[str]:
    return ["storage", "cat", url, "--quiet"]
