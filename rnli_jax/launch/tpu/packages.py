"""What a worker must install: the project's requirements, at the versions that are installed here."""

import contextlib
import importlib.metadata
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rnli_jax.util.errors import UserError

PROJECT = "rnli-jax"
# The project does not name these, but they compute its numbers and write its checkpoints.
_ALSO_PINNED = ("jaxlib", "ml-dtypes", "tensorstore")
_EXTRA_MARKER = re.compile(r"""(?:;|\band)\s*extra\s*==\s*['"]([\w-]+)['"]\s*$""")

# The requirements of each extra. The project's own are under "".
Declared = Mapping[str, Sequence[str]]


def declared(package: Path) -> tuple[str, Declared]:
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
