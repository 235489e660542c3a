"""Lays the command line's settings and sweeps over those of a config file, keeping what the file means."""

import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from rnli_jax.config import sweeps
from rnli_jax.config.keys import PRESETS, has_meaning
from rnli_jax.config.presets import as_settings, defaults
from rnli_jax.config.recipes import recipe
from rnli_jax.config.strengths import idle_keys, strengths
from rnli_jax.config.targets import STUDIES_WITH_TARGETS
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import AUTO, Settings

Sweep = list[dict[str, Any]]

_EVALUATION_SETS = {"data.dev": AUTO, "data.select": (), "data.test": (AUTO,)}
_STRENGTHS = ("method.alpha", "method.beta")
_SUIT_ONLY_THE_DEMO = (*_STRENGTHS, "train.keep")


def combine(
    settings: Settings,
    sweep: Sweep,
    fixed: Settings,
    axes: Mapping[str, Sequence[Any]],
    small: Callable[[], tuple[Settings, Sweep] | None],
) -> tuple[dict[str, Any], Sweep]:
    """The config's settings and sweep, given the keys that are `fixed` or swept along `axes`.

    Args:
        small: Gives the settings and sweep of the file's `small` preset, if it has one.
    """
    if both := sorted(fixed.keys() & axes.keys()):
        raise UserError(f"{both[0]} is both set and swept. Leave out one of the two.")
    given, swept_by_file = {*fixed, *axes}, set(itertools.chain(*sweep))
    if "data.folds" in fixed and "data.fold" in swept_by_file - given:
        axes = {**axes, "data.fold": range(max(fixed["data.folds"], 1))}
    implied, unswept, leaves_demo = {}, {*fixed, *axes}, False

    if "data.train" in given:
        specs = axes.get("data.train") or [fixed["data.train"]]
        leaves_demo = settings["preset"] == "demo" and not any(spec.startswith("demo:") for spec in specs)
        real, real_sweep = (small() if leaves_demo else None) or (None, sweep)
        implied = _for_other_data(settings, real)
        implied = {key: value for key, value in implied.items() if key not in swept_by_file or key in _EVALUATION_SETS}
        _announce_other_data(implied, given)
        if _cells(real_sweep, given) != _cells(sweep, given):
            console.note("The strengths that this config sweeps suit only the demo's cue, so it sweeps as small does.")
            sweep, swept_by_file = real_sweep, set(itertools.chain(*real_sweep))
        if "data.train" in fixed and len({"data.train" in overrides for overrides in sweep}) == 2:
            console.note("data.train replaces the config's own training set. Members that name another keep theirs.")
            unswept -= {"data.train"}
        else:
            unswept |= _EVALUATION_SETS.keys()

    if "model.name" in given:
        sweep = [_without_recipe(overrides, settings["preset"]) for overrides in sweep]
    crossed = dict(axes)
    if "method.name" in given & swept_by_file:
        names = crossed.pop("method.name") if "method.name" in axes else [fixed["method.name"]]
        sweep, unswept = _with_methods(settings, sweep, names), unswept - {"method.name"}
    sweep = sweeps.grid(crossed, over=sweeps.without_keys(sweep, unswept))
    for_method = functools.partial(_for_method, leaves_demo=leaves_demo)
    for name, suited in (("model.name", _for_model), ("method.name", for_method)):
        if name in fixed:
            implied |= suited(fixed[name], settings)
        elif name in axes:
            changes = {choice: suited(choice, settings) for choice in axes[name]}
            for overrides in sweep:
                kept = {*fixed, *overrides}
                overrides |= {key: value for key, value in changes[overrides[name]].items() if key not in kept}

    settings = {**settings, **implied, **fixed}
    if "method.name" in swept_by_file - given:
        sweep = _possible(settings, sweep)
    if "method.name" in swept_by_file and any(key.startswith("method.") for key in axes):
        sweep = _without_idle_keys(settings, sweep, axes.keys())
    if "model.pretrained" in given and {"bert", "esim_elmo"} <= {each.get("model.name") for each in sweep}:
        raise UserError("One model.pretrained cannot serve both bert and esim_elmo. Pick with --sweep model.name=...")
    return settings, sweep


def _cells(sweep: Sweep, given: Collection[str]) -> set[tuple[Any, ...]]:
    """The strengths that are swept, of those that the user has not chosen."""
    return {tuple(overrides.get(key) for key in _STRENGTHS if key not in given) for overrides in sweep}


def _for_other_data(settings: Settings, real: Settings | None) -> dict[str, Any]:
    """The file's evaluation sets went with its training set, and some of the demo's values suit only its cue."""
    changes = {key: real[key] for key in _SUIT_ONLY_THE_DEMO if real[key] != settings[key]} if real else {}
    if settings["report.study"] in STUDIES_WITH_TARGETS:  # which stay, after the new data's own test set
        tests = tuple(dict.fromkeys([AUTO, *settings["data.test"]]))
        changes |= {"data.select": settings["data.select"], "data.test": tests}
    return {**_EVALUATION_SETS, **changes}


def _announce_other_data(implied: Settings, given: Collection[str]) -> None:
    if changes := {key: implied[key] for key in _SUIT_ONLY_THE_DEMO if key in implied and key not in given}:
        console.note(f"The data is not the demo's, so these are as in the small preset: {sweeps.describe(changes)}")


def _without_recipe(overrides: Settings, preset: str) -> dict[str, Any]:
    own = recipe(overrides["model.name"], preset) if "model.name" in overrides else {}
    return dict(item for item in overrides.items() if item not in own.items())


def _for_model(model: str, settings: Settings) -> dict[str, Any]:
    """Another model's sizes and schedule, wherever the file has left those of its own model as they were."""
    if settings["preset"] not in PRESETS:
        return {}
    old, new = (as_settings(defaults(settings["preset"], name)) for name in (settings["model.name"], model))
    return {key: new[key] for key in new if new[key] != old[key] == settings[key]}


def _for_method(method: str, settings: Settings, leaves_demo: bool) -> dict[str, Any]:
    """Another method's strengths, wherever the file has left those of its own method as they were."""
    if settings["preset"] not in PRESETS or method == settings["method.name"]:
        return {}
    old = strengths(settings["method.name"], settings["preset"])
    new = strengths(method, "small" if leaves_demo else settings["preset"])
    return {key: value for key, value in new.items() if settings[key] == old[key]}


def _with_methods(settings: Settings, sweep: Sweep, names: Sequence[str]) -> Sweep:
    """Each method's own members of the file's sweep, since strengths do not carry over. One that has none gets all."""
    own = [overrides.get("method.name", settings["method.name"]) for overrides in sweep]
    wanted = [method == name or name not in own for method in own for name in names]
    return sweeps.only(sweeps.grid({"method.name": names}, over=sweep), wanted)


def _possible(settings: Settings, sweep: Sweep) -> Sweep:
    """Where the file chose the methods, Method 2 for BERT is left out and not refused."""
    members = ({**settings, **overrides} for overrides in sweep)
    possible = sweeps.only(sweep, [has_meaning(member) for member in members])
    if len(possible) < len(sweep):
        console.warn(f"method2 has no meaning for bert, so {len(sweep) - len(possible):,} members are left out.")
    return possible


def _without_idle_keys(settings: Settings, sweep: Sweep, swept: Collection[str]) -> Sweep:
    """No method is trained again for each value of a key that it does not read."""

    def trimmed(overrides: Settings) -> dict[str, Any]:
        idle = idle_keys(overrides.get("method.name", settings["method.name"])).intersection(swept)
        return {key: value for key, value in overrides.items() if key not in idle}

    return sweeps.without_keys(list(map(trimmed, sweep)), ())
