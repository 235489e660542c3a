"""Lays the command line's settings and sweeps over those of a config file, keeping what the file means."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from rnli_jax.config import components, sweeps
from rnli_jax.config.experiment import Experiment, conflict, resolved
from rnli_jax.config.keys import DEFAULTS
from rnli_jax.config.presets import layered, preset_defaults
from rnli_jax.config.sweeps import Sweep
from rnli_jax.data.spec import training_spec
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import AUTO, Settings

Axes = Mapping[str, Sequence[Any]]
# What a config file has chosen at some preset, and its sweep.
Choices = tuple[Settings, Sweep]

_SCORED_SETS = {"data.dev": AUTO, "data.select": (), "data.test": (AUTO,)}


def combine(file: Choices, fixed: Settings, axes: Axes, at_small: Callable[[], Choices]) -> Experiment:
    """The file's experiment, with the keys that flags have `fixed` or swept along `axes`.

    Args:
        at_small: Reads the file at its `small` preset, for a demo that is given real data.
    """
    if both := sorted(fixed.keys() & axes.keys()):
        raise UserError(f"{both[0]} is both set and swept. Leave out one of the two.")
    (chosen, sweep), given, small = file, {*fixed, *axes}, None
    if "data.folds" in fixed and "data.fold" in sweeps.swept_keys(sweep) - given:
        axes = {**axes, "data.fold": range(max(fixed["data.folds"], 1))}
    replaced = {*fixed, *axes}

    specs = axes.get("data.train") or ([fixed["data.train"]] if "data.train" in fixed else [])
    tasks = {training_spec(spec) for spec in specs if _study(chosen).keeps_tasks}
    if tasks and tasks <= {each.get("data.train") for each in sweep}:
        sweep = sweeps.only(sweep, [each.get("data.train") in tasks for each in sweep])
        axes, replaced = {key: axes[key] for key in axes if key != "data.train"}, replaced - {"data.train"}
    elif specs:
        if chosen["preset"] == "demo" and not any(spec.startswith("demo:") for spec in specs):
            small, small_sweep = at_small()
            sweep = _sweep_for_real_data(sweep, small_sweep, given)
        chosen = {**chosen, **_scored_sets(chosen)}
        if "data.train" in fixed and len({"data.train" in overrides for overrides in sweep}) == 2:
            console.note("data.train replaces the config's own training set. Members that name another keep theirs.")
            replaced -= {"data.train"}
        else:
            replaced |= {*_SCORED_SETS, "data.hard"}

    sweep, chosen = _crossed(chosen, sweep, fixed, axes, replaced), {**chosen, **fixed}
    if "model.pretrained" in given:
        _check_one_pretrained_model(chosen, sweep)
    found = resolved(chosen, sweep) if small is None else _for_real_data(chosen, sweep, {**small, **fixed})
    return _without_repeats(found) if "method.name" in given & sweeps.swept_keys(file[1]) else found


def _study(chosen: Settings) -> Any:
    return components.find("study", chosen.get("report.study", DEFAULTS["report.study"])).value


def _scored_sets(chosen: Settings) -> dict[str, Any]:
    """The file's went with its training set. A study's targets stay, after the new data's own test set."""
    settings = {**preset_defaults(chosen["preset"]), **chosen}
    if not _study(chosen).keeps_targets:
        return dict(_SCORED_SETS)
    tests = tuple(dict.fromkeys([AUTO, *settings["data.test"]]))
    return {**_SCORED_SETS, "data.select": settings["data.select"], "data.test": tests}


def _strength_keys() -> list[str]:
    return [name for name, key in components.all_keys().items() if key.traced and name.startswith("method.")]


def _sweep_for_real_data(demo: Sweep, small: Sweep, given: Collection[str]) -> Sweep:
    keys = [key for key in _strength_keys() if key not in given]
    if len({frozenset(tuple(map(each.get, keys)) for each in sweep) for sweep in (demo, small)}) == 1:
        return demo
    console.note("The strengths that this config sweeps suit only the demo's cue, so it sweeps as small does.")
    return small


def _for_real_data(chosen: Settings, sweep: Sweep, small: Settings) -> Experiment:
    """The demo's strengths, and its keeping the last weights, suit only its planted cue."""
    keys, base = [*_strength_keys(), "train.keep"], preset_defaults(small["preset"])

    def as_in_small(overrides: Settings) -> dict[str, Any]:
        settings = layered({**small, **overrides}, base)
        return {key: settings[key] for key in keys}

    demo, swept = layered(chosen, preset_defaults("demo")), sweeps.swept_keys(sweep)
    if changes := {key: value for key, value in as_in_small({}).items() if value != demo[key] and key not in swept}:
        console.note(f"The data is not the demo's, so these are as in the small preset: {sweeps.describe(changes)}")
    return resolved(chosen, sweep, as_in_small)


def _crossed(chosen: Settings, sweep: Sweep, fixed: Settings, axes: Axes, replaced: Collection[str]) -> Sweep:
    """The file's sweep without the `replaced` keys, at each point of the axes."""
    if "method.name" not in sweeps.swept_keys(sweep):
        return sweeps.grid(axes, over=sweeps.without_keys(sweep, replaced))

    names = axes.get("method.name") or ([fixed["method.name"]] if "method.name" in fixed else [])
    if names:
        sweep = _with_methods(chosen, sweep, names)
    axes = {key: values for key, values in axes.items() if key != "method.name"}
    sweep = sweeps.grid(axes, over=sweeps.without_keys(sweep, set(replaced) - {"method.name"}))
    settings = layered({**chosen, **fixed}, preset_defaults(chosen["preset"]))
    return _without_unread_keys(settings, sweep if names else _possible(settings, sweep), axes)


def _with_methods(chosen: Settings, sweep: Sweep, names: Sequence[str]) -> Sweep:
    """Each method's own members of the file's sweep. One that has none takes over all, with the keys that it reads."""
    own = [overrides.get("method.name", chosen["method.name"]) for overrides in sweep]
    wanted = [method == name or name not in own for method in own for name in names]
    shares_strengths = _study(chosen).shares_strengths

    def taken_over(overrides: Settings) -> dict[str, Any]:
        keys = [key for key in overrides if key.startswith("method.") and key != "method.name"]
        dropped = components.unread_method_keys({**chosen, **overrides}, keys) if shares_strengths else keys
        return {key: value for key, value in overrides.items() if key not in dropped}

    members = sweeps.only(sweeps.grid({"method.name": names}, over=sweep), wanted)
    return [each if each["method.name"] in own else taken_over(each) for each in members]


def _without_repeats(experiment: Experiment) -> Experiment:
    """A method that takes over other members brings values to them, which may make two of them the same."""
    firsts: dict[tuple[Any, ...], int] = {}
    members = (tuple({**experiment.config, **overrides}.values()) for overrides in experiment.sweep)
    is_first = [firsts.setdefault(values, index) == index for index, values in enumerate(members)]
    return dataclasses.replace(experiment, sweep=sweeps.only(experiment.sweep, is_first))


def _possible(settings: Settings, sweep: Sweep) -> Sweep:
    """Where the file chose the methods, one that cannot work with the model is left out and not refused."""
    conflicts = [conflict({**settings, **overrides}) for overrides in sweep]
    possible = sweeps.only(sweep, [not reason for reason in conflicts])
    if not possible:
        return sweep
    if reason := next(filter(None, conflicts), None):
        console.warn(f"{len(sweep) - len(possible):,} members are left out: {reason}")
    return possible


def _without_unread_keys(settings: Settings, sweep: Sweep, axes: Axes) -> Sweep:
    """No method is trained again for each value of a key that it does not read."""

    def trimmed(overrides: Settings) -> dict[str, Any]:
        unread = components.unread_method_keys({**settings, **overrides}, axes)
        return {key: value for key, value in overrides.items() if key not in unread}

    return sweeps.without_keys(list(map(trimmed, sweep)), ())


def _check_one_pretrained_model(chosen: Settings, sweep: Sweep) -> None:
    names = dict.fromkeys({**chosen, **overrides}["model.name"] for overrides in sweep)
    pretrained = sorted(name for name in names if "model.pretrained" in components.find("model", name).keys)
    if len(pretrained) > 1:
        raise UserError(
            f"One model.pretrained cannot serve both {pretrained[0]} and {pretrained[1]}. "
            "Pick with --sweep model.name=..."
        )
