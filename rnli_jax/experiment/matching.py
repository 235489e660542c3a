"""Which of a folder's members a command names. They are told by what they compute, and never by their place."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rnli_jax.config import components
from rnli_jax.config.keys import FREE, KEYS
from rnli_jax.config.sweeps import parent_of, renumbered
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.record import LOCATION_KEYS
from rnli_jax.util.settings import Settings

EPOCHS = "train.epochs"


def idle_keys(settings: Settings) -> frozenset[str]:
    """The keys that change nothing of what a member computes: the free ones, and those of other components."""
    used = frozenset(key for each in components.used_by(settings) for key in each.keys)
    return _idle(frozenset(settings), used, featurizer_class(settings).source_key)


@functools.cache
def _idle(keys: frozenset[str], used: frozenset[str], source_key: str) -> frozenset[str]:
    owned = {key for key in keys if key not in KEYS or key.startswith("method.")} - {"method.name"}
    sources = {"data.vectors", "model.pretrained"} - {source_key}
    return frozenset({*FREE, "data.skip_absent", *sources, *(owned - used)})


def _signature(settings: Settings) -> frozenset[tuple[str, Any]]:
    """All that decides a member's weights, but for its data, which may move, and its length, which may be raised."""
    ignored = idle_keys(settings).union(LOCATION_KEYS, [EPOCHS])
    return frozenset(item for item in settings.items() if item[0] not in ignored)


def locations(settings: Settings) -> tuple[Any, ...]:
    idle = idle_keys(settings)
    return tuple(settings[key] for key in LOCATION_KEYS if key not in idle)


def match(
    stored: Sequence[Settings], wanted: Sequence[Settings], has_same_data: Callable[[int, Settings], bool]
) -> dict[int, int]:
    """For each wanted member that the folder has, its index there.

    Args:
        has_same_data: Whether settings with other SPECs than a stored member's give the data that it has.
    """
    free: dict[Any, dict[Any, list[int]]] = {}
    for index, settings in enumerate(stored):
        free.setdefault(_signature(settings), {}).setdefault(locations(settings), []).append(index)

    found: dict[int, int] = {}
    for generation in _generations(wanted):
        groups: dict[tuple[Any, Any], list[int]] = {}
        for index in generation:
            if (parent := parent_of(wanted[index])) is None or parent in found:
                settings = renumbered(wanted[index], found.__getitem__)
                groups.setdefault((_signature(settings), locations(settings)), []).append(index)
        # Those whose data is where it was choose first.
        in_place = {key: free.get(key[0], {}).pop(key[1], []) for key in groups}
        for (signature, specs), news in groups.items():
            olds, others = in_place[signature, specs], free.get(signature, {})
            if not olds:
                moved = (key for key, each in others.items() if has_same_data(each[0], wanted[news[0]]))
                olds = others.pop(next(moved, None), [])
            found.update(_pairs({old: stored[old] for old in olds}, {new: wanted[new] for new in news}))
    return found


def _generations(members: Sequence[Settings]) -> Iterable[list[int]]:
    """The members that start from no other, then those that start from these, and so on."""
    depths: list[int] = []
    generations: dict[int, list[int]] = {}
    for index, parent in enumerate(map(parent_of, members)):
        depths.append(0 if parent is None else depths[parent] + 1)
        generations.setdefault(depths[index], []).append(index)
    return generations.values()


def _pairs(olds: dict[int, Settings], news: dict[int, Settings]) -> Iterator[tuple[int, int]]:
    """Of members that differ at most in idle keys and in length.

    Other lengths take the place of the stored ones only if all have changed. Otherwise a sweep over them is growing.
    """
    before, after = (sorted({each[EPOCHS] for each in side.values()}) for side in (olds, news))
    is_changed = len(before) == len(after) and set(before).isdisjoint(after)
    former = dict(zip(after, before if is_changed else after, strict=True))
    for keys in (_all_but_data, lambda settings: [EPOCHS]):  # the closest first
        for new, settings in list(news.items()):
            sought = {**settings, EPOCHS: former[settings[EPOCHS]]}
            alike = (old for old, each in olds.items() if all(each[key] == sought[key] for key in keys(sought)))
            if (old := next(alike, None)) is not None:
                del olds[old], news[new]
                yield new, old


def _all_but_data(settings: Settings) -> list[str]:
    return [key for key in settings if key not in (*LOCATION_KEYS, "train.init_from")]
