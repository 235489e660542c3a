"""Users' own Python files: running them, telling whether they have changed, and finding the line of a fault."""

import ast
import atexit
import contextlib
import dataclasses
import functools
import hashlib
import importlib
import importlib.metadata
import inspect
import linecache
import os
import runpy
import shutil
import site
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from rnli_jax.storage import absolute_path
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

ENTRY_POINTS = "rnli_jax.plugins"
_LIBRARIES: tuple[str | Path, ...] = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    Path(__file__).parents[1],
)


@dataclasses.dataclass(frozen=True)
class Plugin:
    """Where a user's component was declared.

    Attributes:
        module: Its importable name, or None for a file that was run by its path.
        files: Its own file, then those of the user's other modules that it uses.
    """

    module: str | None
    files: tuple[str, ...]
    line: int
    checksum: str

    @classmethod
    def of(cls, file: str, line: int, names: Mapping[str, Any]) -> "Plugin":
        """`names` are the globals of the file, as far as it has run."""
        module = names["__spec__"].name if names.get("__spec__") and names["__name__"] != "__main__" else None
        files = (file, *sorted(_own_imports(names, (module or "").partition(".")[0], {file}) - {file}))
        digest = hashlib.sha256("\0".join(sorted(map(_declarations, files))).encode(errors="surrogatepass"))
        return cls(module, files, line, digest.hexdigest())

    @property
    def is_file(self) -> bool:
        """A notebook's cell is not."""
        return os.path.isfile(self.files[0])  # noqa: PTH113 (unlike Path.is_file, it does not raise on odd names)

    @property
    def name(self) -> str:
        return self.module or Path(self.files[0]).name

    def sources(self) -> dict[str, bytes] | None:
        """Its files by their paths from its own folder. None for a part of a package, which needs the rest."""
        main, *_ = paths = list(map(Path, self.files))
        if "." in (self.module or "") or main.stem == "__init__":
            return None
        return {
            str(each.relative_to(main.parent)): each.read_bytes() for each in paths if each.is_relative_to(main.parent)
        }


def _own_imports(names: Mapping[str, Any], package: str, found: set[str]) -> set[str]:
    """Adds the files of the modules that these names come from, if they are in the package or are not installed."""
    for module in filter(None, map(inspect.getmodule, list(names.values()))):
        file = getattr(module, "__file__", None) or ""
        own = module.__name__.partition(".")[0] == package or not any(map(Path(file).is_relative_to, _LIBRARIES))
        if own and file.endswith(".py") and file not in found and module.__name__ != "__main__":
            found.add(file)
            _own_imports(vars(module), package, found)
    return found


def _declarations(file: str) -> str:
    """Its text without blank lines, and without the config's functions, whose results are compared instead."""
    linecache.checkcache(file)
    lines = list(linecache.getlines(file))  # which also has a notebook's cells
    with contextlib.suppress(SyntaxError):  # a cell may hold IPython's magics
        for node in reversed(ast.parse("".join(lines)).body):
            if isinstance(node, ast.FunctionDef) and node.name in ("get_config", "get_sweep"):
                del lines[node.lineno - 1 : node.end_lineno]
    return "\n".join(filter(None, map(str.rstrip, lines)))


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
