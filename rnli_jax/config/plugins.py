"""Runs users' own Python files and modules, and finds the line of a fault in them."""

import atexit
import contextlib
import functools
import importlib
import importlib.metadata
import importlib.util
import os
import runpy
import shutil
import sys
import tempfile
import traceback
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from rnli_jax.storage import absolute_path
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

ENTRY_POINTS = "rnli_jax.plugins"


def located(error: Exception, files: Collection[str], otherwise: str = "") -> UserError | None:
    """The error as a message that starts with the last line it passed in these files, or else with `otherwise`."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    places += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
    place = next((f"{file}, line {line}" for file, line in reversed(places) if file in files), otherwise)
    cause = error if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return UserError(f"{place}: {cause}") if place else None


@contextlib.contextmanager
def running(path: Path) -> Iterator[dict[str, Any]]:
    """The names that a file defines. It may import the modules beside it, and a fault in it names its line."""
    try:
        with _importing_from(path.absolute().parent):
            yield runpy.run_path(str(path.absolute()))
    except Exception as error:  # the file is the user's code, and may raise anything
        raise located(error, [str(path.absolute())], str(path)) or error from error


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.append(str(folder))  # last, so that a file of the user's hides no library
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def load(spec: str) -> None:
    """Runs `--plugin FILE_OR_MODULE`, so that it registers its components."""
    if os.path.isfile(path := absolute_path(spec)):  # noqa: PTH113 (unlike Path.is_file, it does not raise on odd names)
        with running(path):
            return
    absent = UserError(f"--plugin {spec} is neither a file nor a module that can be imported.")
    if spec.endswith(".py") or not all(map(str.isidentifier, spec.split("."))):
        raise absent
    try:
        with _importing_from(Path.cwd()):
            importlib.import_module(spec)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{spec}.".startswith(f"{error.name}."):
            raise absent from None
        raise _import_fault(spec, error) from error


def load_sources(sources: Mapping[str, bytes]) -> None:
    """Runs what `Plugin.sources` gave."""
    folder = Path(tempfile.mkdtemp(prefix="rnli-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name, content in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    load(str(folder / next(iter(sources))))


def _import_fault(module: str, error: Exception) -> Exception:
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    files += [error.filename or ""] if isinstance(error, SyntaxError) else []
    package = module.partition(".")[0]
    return located(error, [file for file in files if package in Path(file).with_suffix("").parts], module) or error


@functools.cache
def load_installed() -> None:
    """One that is broken must not stop the runs that do not use it."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            console.warn(f"The installed plug-in {entry.name} is left out. {_import_fault(entry.module, error)}")
