"""Config files, and the text of the command line's overrides and sweeps."""

import dataclasses
import os
import runpy
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from rnli_jax.config import sweeps
from rnli_jax.config.keys import parsed, split_list
from rnli_jax.config.overrides import combine
from rnli_jax.config.presets import as_config, as_settings
from rnli_jax.util import console
from rnli_jax.util.errors import UserError, suggest
from rnli_jax.util.settings import Settings


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A config with its sweep.

    Attributes:
        name: `CONFIG-PRESET`.
        pinned: As in a `Record`.
    """

    name: str
    config: ConfigDict
    sweep: list[dict[str, Any]]
    pinned: frozenset[str]


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel carries the folder inside the package; a checkout has it alongside.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def _locate(spec: str) -> tuple[Path, str | None]:
    file, colon, preset = spec.rpartition(":")
    # Unlike Path.is_file, os.path.isfile does not raise on odd names.
    if not colon or os.path.isfile(spec):  # noqa: PTH113
        file, preset = spec, ""
    path, shipped = Path(os.path.expanduser(file)), shipped_configs()  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113
        if path.stem in shipped and file == f"configs/{path.stem}.py":  # as a clone would spell it
            console.note(f"There is no {file} in this folder, so the shipped {path.stem} is used.")
        elif file not in shipped:
            raise UserError(f"{file} is neither a file nor a shipped config. {suggest(path.stem, shipped)}")
        path = shipped[path.stem]
    return path, preset or None


def _fault_in(path: Path, error: Exception) -> UserError:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    line = error.lineno if isinstance(error, SyntaxError) else frames[-1].lineno if frames else None
    cause = error if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return UserError(f"{path}{f', line {line}' if line else ''}: {cause}")


def _run_file(path: Path, preset: str) -> tuple[dict[str, Any], list[dict[str, Any]], set[str]]:
    """Its settings, its sweep, and the keys that it pins. A launcher's file lists those of the command it was given."""
    try:
        names = runpy.run_path(str(path))
        if "get_config" not in names:
            raise UserError("A config file must define get_config(preset).")
        settings = as_settings(names["get_config"](preset))
        sweep = sweeps.checked_sweep(names["get_sweep"](preset) if "get_sweep" in names else [{}])
        shipped = path.resolve() in map(Path.resolve, shipped_configs().values())
        return settings, sweep, set(names.get("PINNED", () if shipped else ["report.study"]))
    except Exception as error:  # the file is the user's code, and may raise anything
        raise _fault_in(path, error) from error


def _parse_axes(sweep_flags: Sequence[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for flag in sweep_flags:
        key, _, values = flag.removeprefix("config.").partition("=")
        if not values:
            raise UserError(f"--sweep takes KEY=V1,V2 but got {flag!r}.")
        if key in axes:
            raise UserError(f"{key} is swept twice. List all its values in one --sweep.")
        axes[key] = [parsed(key, value) for value in split_list(values)]
    return axes


def load_experiment(spec: str, overrides: Mapping[str, str], sweep_flags: Sequence[str] = ()) -> Experiment:
    """Reads `FILE[:PRESET]`, where `FILE` is a path or the name of a shipped config.

    Args:
        overrides: The text of each `--config.KEY=VALUE`.
        sweep_flags: The text of each `--sweep KEY=V1,V2`.
    """
    path, preset = _locate(spec)
    fixed = {key: parsed(key, text) for key, text in overrides.items()}
    axes = _parse_axes(sweep_flags)
    preset = preset or "demo"

    def small() -> tuple[Settings, list[dict[str, Any]]] | None:
        try:
            return _run_file(path, "small")[:2]
        except UserError:  # the file has no such preset
            return None

    settings, sweep, pinned = _run_file(path, preset)
    settings, sweep = combine(settings, sweep, fixed, axes, small)
    return Experiment(f"{path.stem}-{preset}", as_config(settings), sweep, frozenset({*pinned, *fixed, *axes}))
