"""All that a worker is sent: this code, the resolved config, local data, and the script that installs and trains."""

import contextlib
import dataclasses
import importlib.metadata
import io
import os
import re
import shlex
import sys
import tarfile
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rnli_jax import storage
from rnli_jax.config import components
from rnli_jax.launch.request import config_text, plugins_of
from rnli_jax.launch.tpu import watchdog, workers
from rnli_jax.launch.tpu.specs import digest
from rnli_jax.launch.tpu.staging import StagedFiles
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.record import Record
from rnli_jax.util.errors import UserError

PACKAGE = Path(__file__).parents[2]

# The images' Python is too old, so uv fetches one. The join waits long, as some workers install slower than others.
_JOB = """\
set -euo pipefail
bundle=~/rnli/bundle uv=~/rnli/tools/bin/uv venv=~/rnli/venv watchdog={watchdog}/watchdog.sh
retry() {{ "$@" || {{ sleep 20; "$@"; }} || {{ sleep 60; "$@"; }}; }}
module() {{
  cd "$bundle/files"
  exec env PYTHONPATH="$bundle/code" PYTHONUNBUFFERED=1 {environment}"$venv/bin/python" -P -m "$@"
}}
report() {{ module rnli_jax.launch.job_commands report {workdir}; }}
save() {{ bash "$watchdog" save; }}
train() {{
  retry test -e "$watchdog" || {{ echo "error: the startup script that deletes this slice has not run."; exit 1; }}
  bash "$watchdog" check
  echo "installing, at $(date -u)"
  [[ -x $uv ]] || retry python3 -m pip install --quiet --target ~/rnli/tools 'uv<1'
  rm -rf "$venv"
  retry "$uv" venv --quiet --python {python} "$venv"
  retry "$uv" pip install --quiet --python "$venv/bin/python" -r "$bundle/requirements.txt" -c "$bundle/pins.txt"
{system}\
  export JAX_PLATFORMS=${{JAX_PLATFORMS:-tpu,cpu}} RNLI_PROCESSES=$2 RNLI_WAIT_SECONDS=1800
  module rnli_jax.main train --config="$bundle/config.py" --workdir={workdir} --shard="$1" --distributed
}}
"$@"
"""
_APT = """\
  retry sudo apt-get update -qq
  retry sudo DEBIAN_FRONTEND=noninteractive apt-get install -qq -o DPkg::Lock::Timeout=600 {}
"""
PROJECT = "rnli-jax"
# The project does not name these, but they compute its numbers and write its checkpoints.
_ALSO_PINNED = ("jaxlib", "ml-dtypes", "tensorstore")
_EXTRA_MARKER = re.compile(r"""(?:;|\band)\s*extra\s*==\s*['"]([\w-]+)['"]\s*$""")

# The requirements of each extra. The project's own are under "".
Declared = Mapping[str, Sequence[str]]


def job_script(workdir: str, environment: Mapping[str, str], apt_packages: Sequence[str] = ()) -> str:
    """Takes `train SHARD WORKERS`, `save` or `report`."""
    return _JOB.format(
        workdir=shlex.quote(workdir),
        watchdog=shlex.quote(watchdog.FOLDER),
        environment="".join(f"{shlex.quote(f'{name}={value}')} " for name, value in environment.items()),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        system=_APT.format(shlex.join(apt_packages)) if apt_packages else "",
    )


def _code() -> dict[str, bytes]:
    """The package as it lies on disk, whether in a working tree or installed."""
    files = (path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*")) if path.is_file())
    return {
        f"code/rnli_jax/{path.as_posix()}": (PACKAGE / path).read_bytes()
        for path in files
        if not any(part.startswith(".") or part == "__pycache__" for part in path.parts)
    }


@dataclasses.dataclass(frozen=True)
class Bundle:
    """The files to upload. `contents` are read once, so that later edits do not affect a run."""

    contents: Mapping[str, bytes]
    staged: StagedFiles

    @classmethod
    def of(cls, record: Record, workdir: str) -> "Bundle":
        for plugin in plugins_of(record):
            if not plugin.sources():
                raise UserError(f"A TPU worker cannot import the package of {plugin.name}. Give the plug-in as a file.")
        staged = StagedFiles()
        settings, sweep = dict(record.config), [dict(overrides) for overrides in record.sweep]
        for member, overrides in zip(record.members, sweep, strict=True):
            for key, value in staged.add_member(member).items():
                (overrides if key in overrides else settings)[key] = value

        featurizers, from_apt = {featurizer_class(member) for member in record.members}, []
        for variable, declined, package in sorted({each.system_data for each in featurizers if each.system_data}):
            if named := os.environ.get(variable):
                staged.environment[variable] = named if named == declined else staged.add_path(named, variable)
            else:
                from_apt.append(package)

        version, groups = declared_requirements(PACKAGE)
        extras = {components.find("model", member["model.name"]).value.extra for member in record.members}
        required = requirements(groups, ["tpu", *sorted(filter(None, extras))])
        texts = {
            "job.sh": job_script(workdir, staged.environment, from_apt),
            "config.py": config_text(record, settings, sweep),
            "requirements.txt": "".join(f"{line}\n" for line in required),
            "pins.txt": "".join(f"{line}\n" for line in pins(required)),
            # So that run.json has the project's version.
            f"code/rnli_jax-{version}.dist-info/METADATA": f"Name: {PROJECT}\nVersion: {version}\n",
        }
        return cls({name: os.fsencode(text) for name, text in texts.items()} | _code(), staged)

    @property
    def stamp(self) -> str:
        """`SWEEP.CODE`: a hash of the config file, and a hash of the whole bundle."""
        return f"{digest(self.contents['config.py'].decode())}.{digest(repr(sorted(self.contents.items())))}"

    @property
    def size(self) -> int:
        """In bytes, before it is compressed."""
        return sum(map(len, self.contents.values())) + sum(each.stat().st_size for each in self.staged.files.values())

    def write(self, folder: Path) -> None:
        """Writes the two files to upload."""
        with storage.reporting_write_faults(folder):
            (folder / workers.SCRIPT).write_bytes(self.contents["code/rnli_jax/launch/tpu/worker.sh"])
            with tarfile.open(folder / workers.ARCHIVE, "w:gz", compresslevel=1, dereference=True) as archive:
                for name, content in {**self.contents, "files/.keep": b""}.items():
                    entry = tarfile.TarInfo(name)
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
                for place, source in self.staged.files.items():
                    try:
                        archive.add(source, f"files/{place.as_posix()}")
                    except (PermissionError, FileNotFoundError) as error:
                        raise UserError(f"Cannot read {source}: {error.strerror}.") from error


def same_sweep(stamp: str, other: str) -> bool:
    return stamp.partition(".")[0] == other.partition(".")[0]


def declared_requirements(package: Path) -> tuple[str, Declared]:
    """The version and the requirements, from the checkout that holds the package, or else as installed."""
    if (file := package.parent / "pyproject.toml").is_file():
        project = tomllib.loads(file.read_text(encoding="utf-8")).get("project", {})
        if project.get("name") == PROJECT:
            return project["version"], {"": project["dependencies"], **project["optional-dependencies"]}
    try:
        distribution = importlib.metadata.distribution(PROJECT)
    except importlib.metadata.PackageNotFoundError:
        raise UserError(f"{package} is neither in a checkout nor installed, so its needs are unknown.") from None
    groups: dict[str, list[str]] = {}
    for line in distribution.requires or ():
        marker = _EXTRA_MARKER.search(line)
        groups.setdefault(marker[1] if marker else "", []).append(_EXTRA_MARKER.sub("", line).strip())
    return distribution.version, groups


def requirements(groups: Declared, extras: Iterable[str]) -> list[str]:
    """An extra that names others of the project is spelled out, since no index has the project."""

    def of(extra: str) -> Iterable[str]:
        for line in groups[extra]:
            if others := re.match(rf"{PROJECT}\[(.*?)\]", line):
                yield from (each for other in others[1].split(",") for each in of(other.strip()))
            else:
                yield line

    return list(dict.fromkeys(line for extra in ("", *extras) for line in of(extra)))


def pins(required: Iterable[str]) -> list[str]:
    """`NAME==VERSION` for those that are installed here. No index has a local build, such as `+cpu`."""
    found = []
    for name in sorted({*(re.split(r"[^\w.-]", line)[0] for line in required), *_ALSO_PINNED}):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found.append(f"{name}=={importlib.metadata.version(name).partition('+')[0]}")
    return found
