"""Config files, and the text of the command line's overrides and sweeps."""

import argparse
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rnli_jax.config import plugins, sweeps
from rnli_jax.config.components import parsed
from rnli_jax.config.config_dict import as_settings
from rnli_jax.config.experiment import Experiment, chosen_in, warn_of_unread_keys, without_recipes
from rnli_jax.config.key import split_list
from rnli_jax.config.overrides import Choices, combine
from rnli_jax.util import console
from rnli_jax.util.errors import UserError, suggest


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel carries the folder inside the package; a checkout has it alongside.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def _locate(spec: str) -> tuple[Path, str]:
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
    return path, preset or "demo"


def _choices(names: Mapping[str, Any], preset: str) -> Choices:
    """From the names that a config file defines."""
    if "get_config" not in names:
        raise UserError("A config file must define get_config(preset).")
    config = names["get_config"](preset)
    sweep = sweeps.checked_sweep(names["get_sweep"](preset) if "get_sweep" in names else [{}])
    if "CHOSEN" in names:  # a launcher wrote it, with every value final
        return as_settings(config), sweep
    return (chosen := chosen_in(config)), without_recipes(chosen, sweep)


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
    with plugins.running(path) as names:  # first, since it may declare the keys that the flags set
        for plugin in names.get("PLUGINS", ()) if "CHOSEN" in names else ():
            plugins.load(plugin) if isinstance(plugin, str) else plugins.load_sources(plugin)
        file = _choices(names, preset)
    fixed = {key: parsed(key, text) for key, text in overrides.items()}
    axes = _parse_axes(sweep_flags)

    def at_small() -> Choices:
        try:
            return _choices(names, "small")
        except Exception:  # the file has no such preset
            return {**file[0], "preset": "small"}, file[1]

    experiment = combine(file, fixed, axes, at_small)
    warn_of_unread_keys(experiment, [*fixed, *axes])
    shipped = path.resolve() in map(Path.resolve, shipped_configs().values())
    pinned = frozenset({*names.get("PINNED", () if shipped else experiment.pinned), *fixed, *axes})
    chosen = frozenset(names.get("CHOSEN", experiment.chosen))
    return dataclasses.replace(experiment, chosen=chosen, pinned=pinned, name=f"{path.stem}-{preset}")


def from_flags(arguments: argparse.Namespace) -> Experiment:
    """From those of `cli.add_experiment_flags`, and the `overrides` of `cli.split_overrides`."""
    for spec in arguments.plugin:
        plugins.load(spec)
    return load_experiment(arguments.config, arguments.overrides, arguments.sweep)
