"""Where a user's component was declared: its files, and a checksum that tells whether they have changed."""

import ast
import contextlib
import dataclasses
import hashlib
import importlib
import importlib.metadata
import importlib.util
import linecache
import os
import re
import site
import sysconfig
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FrameType

_LIBRARIES: tuple[str | Path, ...] = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    Path(__file__).parents[1],
)

# What these give is compared by value, so that editing them is changing the config and not the plug-in.
_CONFIGURES = re.compile(r"def get_(config|sweep)\(|if __name__ ==")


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
    def of(cls, caller: FrameType) -> "Plugin":
        """From the frame that is calling `register`."""
        names, file = caller.f_globals, caller.f_code.co_filename
        module = names["__spec__"].name if names.get("__spec__") and names["__name__"] != "__main__" else None
        files = (file, *sorted(_own_imports(file, (module or "").partition(".")[0], {file}) - {file}))
        # `python -c` keeps no source.
        own = _declarations(file, caller.f_lineno) or _listing(caller.f_code)
        digest = hashlib.sha256("\0".join([own, *sorted(map(_declarations, files[1:]))]).encode(errors="surrogatepass"))
        return cls(module, files, caller.f_lineno, digest.hexdigest())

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
        if "." in (self.module or "") or main.stem == "__init__" or not self.is_file:
            return None
        return {
            str(each.relative_to(main.parent)): each.read_bytes() for each in paths if each.is_relative_to(main.parent)
        }


def _source(file: str) -> tuple[list[str], ast.Module]:
    linecache.checkcache(file)
    lines = list(linecache.getlines(file))  # which also has a notebook's cells
    try:
        return lines, ast.parse("".join(lines))
    except SyntaxError:  # a cell may hold IPython's magics
        return lines, ast.parse("")


def _find_spec(name: str) -> ModuleSpec | None:
    with contextlib.suppress(ValueError):  # a module that was made at run time, such as __main__
        return importlib.util.find_spec(name)
    return None


def _imported_paths(file: str, package: str) -> Iterator[tuple[Path, list[str]]]:
    """For each import of the user's own code, the folder that it starts from and the parts of its name."""
    for node in ast.walk(_source(file)[1]):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            parts = list(filter(None, f"{getattr(node, 'module', None) or ''}.{alias.name}".split(".")))
            if level := getattr(node, "level", 0):
                yield Path(file).parents[level - 1], parts
            elif spec := _find_spec(parts[0]):
                place = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
                if place.is_absolute() and (parts[0] == package or not any(map(place.is_relative_to, _LIBRARIES))):
                    yield place.parent, parts


def _own_imports(file: str, package: str, found: set[str]) -> set[str]:
    """Adds the files that it imports, and that those do, if they are in its package or are not installed."""
    for folder, parts in _imported_paths(file, package):
        for stem in (folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts))):
            for path in {f"{stem}.py", str(stem / "__init__.py")} - found:
                if Path(path).is_file():
                    found.add(path)
                    _own_imports(path, package, found)
    return found


def _declarations(file: str, line: int = 0) -> str:
    """Its text, without blank lines and without the parts that only configure a run, unless `line` is in one."""
    lines, tree = _source(file)
    for node in reversed(tree.body):
        span = range(node.lineno, (node.end_lineno or 0) + 1)
        if _CONFIGURES.match(lines[node.lineno - 1]) and line not in span:
            del lines[span.start - 1 : span.stop - 1]
    return "\n".join(filter(None, map(str.rstrip, lines)))


def _listing(code: CodeType) -> str:
    constants = [_listing(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return repr((code.co_code, code.co_names, constants))
