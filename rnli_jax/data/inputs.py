"""The data sets that a config asks for."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data import splits
from rnli_jax.data.corpora import SELECTION_SPLITS
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.labels import check_labels, label_space, model_classes, unlearned, with_two_way_neutral
from rnli_jax.data.own_splits import own_part, own_parts
from rnli_jax.data.pairs import NO_LABEL, Pairs, label_counts
from rnli_jax.data.relatives import are_related, rewritten_by, rewritten_split
from rnli_jax.data.sources import challenged_shortcut, load_dataset, selection_split, sibling_split
from rnli_jax.data.spec import NamedPart, Part, options_of, parse_spec, training_spec
from rnli_jax.data.splits import HELD_OUT_SHARE, NOTHING, Overlap, Seen
from rnli_jax.data.tokenizer import VERSION
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import AUTO, Settings
from rnli_jax.util.wording import counted, listed

# The keys on which `load_inputs` depends.
INPUT_KEYS = tuple(
    f"data.{key}"
    for key in ("train", "dev", "select", "test", "seed", "max_train", "share", "held_out", "folds", "fold")
)

_NOTABLE_SHARE = 0.01  # real corpora repeat a few pairs across their splits
# A sweep cuts the same sets for each fold or share.
_own_part, _own_parts = functools.lru_cache(16)(own_part), functools.lru_cache(1)(own_parts)


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    """A member's data sets. No pair of `dev`, `select` or `test` is in `train` or in `earlier`.

    Attributes:
        earlier: The pairs that the initial weights (`train.init_from`) were trained on.
        left_out: By a scored set's name, how many training pairs were left out for being in it.
        seen: By a scored set's name, how many of its pairs were left out for being in `earlier`.
    """

    train: Dataset
    dev: Dataset
    select: Sequence[Dataset]
    test: Sequence[Dataset]
    earlier: Seen = NOTHING
    left_out: Mapping[str, int] = dataclasses.field(default_factory=dict)
    seen: Mapping[str, Overlap] = dataclasses.field(default_factory=dict)

    @property
    def classes(self) -> tuple[str, ...]:
        return model_classes(self.train)

    @functools.cached_property
    def trained(self) -> Seen:
        return NOTHING if splits.is_synthetic(self.train.name) else Seen.of(self.train.pairs.hashes)

    def by_key(self) -> dict[str, Sequence[Dataset]]:
        return {"data.train": [self.train], "data.dev": [self.dev], "data.select": self.select, "data.test": self.test}

    def scored(self) -> Iterator[tuple[Dataset, list[str]]]:
        """Each set that gets a row in the results, once, with the roles in which it serves."""
        roles: dict[str, tuple[Dataset, list[str]]] = {}
        for role, datasets in (("dev", [self.dev]), ("select", self.select), ("test", self.test)):
            for dataset in datasets:
                roles.setdefault(dataset.name, (dataset, []))[1].append(role)
        return iter(roles.values())


def data_parts(members: Sequence[Settings]) -> list[tuple[str, Part]]:
    """Each part of each SPEC in the members' settings, with its key. Checks the syntax, and reads no data."""
    specs = [("data.train", training_spec(spec)) for spec in dict.fromkeys(each["data.train"] for each in members)]
    specs += [("data.dev", each["data.dev"]) for each in members]
    specs += [(key, spec) for each in members for key in ("data.select", "data.test") for spec in each[key]]
    parts = [(key, part) for key, spec in dict.fromkeys(specs) if spec != AUTO for part in parse_spec(spec)]
    for _, part in parts:
        options_of(part)
    return parts


def report_dropped(dataset: Dataset) -> None:
    for reason, count in dataset.pairs.dropped.items():
        console.note(f"{dataset.name}: left out {counted(count, 'row')} ({reason})")


def load_labelled(spec: str, tokenizer: int = VERSION) -> Dataset:
    """The pairs of a SPEC that have a label, with a note of every row left out."""
    dataset = with_two_way_neutral(load_dataset(spec, tokenizer=tokenizer), "not_entailment")
    report_dropped(dataset)
    if label_space(dataset) != model_classes(dataset):
        console.note(f"{dataset.name} has both two-way and three-way labels, so any score on it is two-way.")
    labelled = np.flatnonzero(dataset.labels != NO_LABEL)
    if not labelled.size:
        raise UserError(f"{dataset.name} has no labels, so it can only be given to `rnli predict`.")
    if labelled.size == len(dataset):
        return dataset
    console.warn(f"{dataset.name}: left out {len(dataset) - labelled.size:,} pairs that have no label.")
    return dataset.take(labelled)


def _own_specs(train: str, split: str) -> list[str]:
    own = sibling_split(train, split)
    unbiased = sibling_split(train, "unbiased") if split == "test" else None
    return [spec for spec in (own, unbiased) if spec]


@functools.lru_cache(maxsize=16)
def _note_once(train: Dataset, message: str) -> None:
    """Prints a note once a training set, and not for each fold or share of a sweep."""
    console.note(message)


def held_out_shares(settings: Settings, pairs: int, marked: Collection[str] = ()) -> dict[str, float]:
    """The share of the training pairs to hold out for `dev` and for `test`, where either is held out.

    Args:
        marked: The roles for which the training file has rows of its own.
    """
    spec, tested, shares = settings["data.train"], settings["data.test"], {}
    if settings["data.dev"] == AUTO:
        own = _own_specs(spec, "dev")
        if settings["data.held_out"]:
            shares["dev"] = settings["data.held_out"] / pairs
        # A set that is tested on must not steer the training.
        elif "dev" not in marked and (not own or _is_tested(own[0], tested)):
            shares["dev"] = HELD_OUT_SHARE
    if AUTO in tested and not settings["data.folds"] and "test" not in marked and not _own_specs(spec, "test"):
        shares["test"] = HELD_OUT_SHARE
    if sum(shares.values()) >= 1:
        raise UserError(f"data.held_out={settings['data.held_out']} leaves none of {spec}'s {pairs:,} pairs.")
    return shares


def _is_tested(spec: str, tested: Sequence[str]) -> bool:
    """Whether a part of `spec` is among the test sets, or one of them was cut from it."""
    named = (part for each in tested if each != AUTO for part in parse_spec(each) if isinstance(part, NamedPart))
    return not set(spec.split("+")).isdisjoint(tested) or any(are_related(spec, part.name) for part in named)


def cut_sets(
    settings: Settings,
    load: Callable[[str], Dataset],
    hold_out: Callable[[Dataset, Mapping[str, float]], Mapping[str, Dataset]],
    fold_numbers: Callable[[Dataset, int], NDArray[np.intp]],
    *,
    obey_splits: bool = True,
) -> tuple[Dataset, Dataset, list[Dataset], list[Dataset]]:
    """The training, dev, selection and test sets, with a note of what each `auto` resolves to."""
    spec, seed = settings["data.train"], settings["data.seed"]
    train = load(spec)
    marked = _own_parts(train) if obey_splits else {"train": train}
    train = marked["train"]
    wanted = {"dev": [settings["data.dev"]], "test": settings["data.test"]}
    folds, automatic, held_out = settings["data.folds"], {}, held_out_shares(settings, len(train), marked)
    for role in wanted:
        if AUTO in wanted[role] and role not in held_out and not (folds and role == "test"):
            automatic[role] = [marked[role]] if role in marked else list(map(load, _own_specs(spec, role)))
            _note_once(train, f"data.{role} is the corpus's own: {', '.join(each.name for each in automatic[role])}")

    if held_out:
        parts = hold_out(train, held_out)
        for role in held_out:
            automatic[role] = [parts[role]]
            size = len(parts[role])
            _note_once(train, f"data.{role} is {size:,} pairs held out of {spec}, by premise, with data.seed={seed}")
        train = parts["train"]
    if settings["data.max_train"]:
        train = splits.sample(train, settings["data.max_train"], seed)
    if folds:
        train, fold = _hold_out_fold(train, folds, settings["data.fold"], fold_numbers)
        automatic["test"], wanted["test"] = [fold], list(dict.fromkeys([AUTO, *wanted["test"]]))
    train = splits.sample(train, math.ceil(round(settings["data.share"] * len(train), 6)), seed)

    def named(item: str, role: str) -> Dataset:
        return _own_part(load(item), role) if obey_splits else load(item)

    def resolve(role: str) -> list[Dataset]:
        return [each for item in wanted[role] for each in (automatic[role] if item == AUTO else [named(item, role)])]

    return train, resolve("dev")[0], [named(item, "dev") for item in settings["data.select"]], resolve("test")


def _hold_out_fold(
    dataset: Dataset, folds: int, fold: int, fold_numbers: Callable[[Dataset, int], NDArray[np.intp]]
) -> tuple[Dataset, Dataset]:
    if folds > len(dataset) or len(np.unique(numbers := fold_numbers(dataset, folds))) < folds:
        raise UserError(f"data.folds={folds} leaves a fold empty: {dataset.name} has too few distinct premises.")
    held = numbers == fold
    return dataset.take(np.flatnonzero(~held)), dataset.take(np.flatnonzero(held), f"{dataset.name}#fold{fold}")


def load_inputs(settings: Settings, load: Callable[[str], Dataset] = load_labelled, earlier: Seen = NOTHING) -> Inputs:
    """Every configured set, with no pair both trained on and scored."""
    settings, seed = {**settings, "data.train": training_spec(settings["data.train"])}, settings["data.seed"]

    def hold_out(dataset: Dataset, shares: Mapping[str, float]) -> dict[str, Dataset]:
        try:
            parts = splits.hold_out(dataset, shares, seed, earlier)
        except UserError as error:
            raise UserError(f"{error} Name other sets in data.dev and data.test.") from error
        if "dev" in parts:  # pairs that are tested on must not steer the training
            rest = splits.without_pairs_of(parts["dev"], [load(spec) for spec in settings["data.test"] if spec != AUTO])
            parts["dev"] = rest if len(rest) else parts["dev"]
        return parts

    train, dev, select, test = cut_sets(settings, load, hold_out, functools.partial(splits.fold_numbers, seed=seed))
    for role, datasets in {"dev": [dev], "select": select, "test": test}.items():
        for dataset in datasets:
            unset = "" if role == "select" else AUTO
            check_labels(model_classes(train), dataset, f"Replace it, as with --config.data.{role}={unset}")
    if splits.is_synthetic(train.name):
        return Inputs(train, dev, select, test)
    scored = {dataset.name: dataset for dataset in (dev, *select, *test)}
    kept, left_out = splits.without_leaks(train, list(scored.values()), seed)
    for name, count in left_out.items():
        shared = f"whose premise or hypothesis {name} has too" if rewritten_split(name) else f"that {name} has too"
        _note_once(train, f"left out {counted(count, 'training pair')} {shared}")
    _warn_of_unfair_sets(train, [dev, *select], test)
    if len(labels := list(label_counts(kept.labels, kept.label_names))) < 2:
        raise UserError(f"Every training pair of {train.name} is {labels[0]}. A model needs two labels or more.")
    _warn_of_shared_dev_pairs(dev, test)

    seen = {}
    for name, dataset in scored.items():
        if lacking := unlearned(labels, dataset):
            _note_once(train, f"warning: {name} has {listed(lacking)}, which no training pair has.")
        scored[name], seen[name] = splits.unseen_part(dataset, earlier)
        if (count := seen[name].count) == len(dataset):
            raise UserError(f"train.init_from was trained on every pair of {name}. Score on other pairs.")
        if count:
            _note_once(dataset, f"{name}: left out {counted(count, 'pair')} that train.init_from was trained on")
    select, test = ([scored[each.name] for each in sets] for sets in (select, test))
    return Inputs(kept, scored[dev.name], select, test, earlier, left_out, seen)


def training_part(
    whole: Dataset, settings: Settings, cut: Callable[[Settings, Callable[[str], Dataset]], Inputs] = load_inputs
) -> Inputs:
    """Splits `whole` as the settings would, without reading any other set: a dummy pair stands in for each."""
    other = Dataset.from_pairs(Pairs("another set", [""], [""], np.zeros(1, np.int8), label_names=whole.label_names))
    answers = itertools.chain([whole], itertools.repeat(other))  # the training set is asked for first
    with console.muted():
        return cut(settings, lambda _: next(answers))


def _warn_of_unfair_sets(train: Dataset, picking: Sequence[Dataset], tests: Sequence[Dataset]) -> None:
    """Warns of named sets that the user chose, and that would spoil a score on a challenge set."""
    for corpus in rewritten_by(source := train.name.removesuffix("#train")):
        if not any(rewritten_split(test.name) for test in tests):
            _note_once(train, f"warning: {corpus} is built from {source}, so never score this model on it.")
    reserved = {selection_split(test.name) for test in tests}  # each of these picks only for its own test set
    for name in (dataset.name for dataset in picking if dataset.name not in reserved and "#" not in dataset.name):
        if challenged_shortcut(name) and name not in SELECTION_SPLITS.values():
            _note_once(train, f"warning: {name} is a challenge set, so models should not be picked on it.")
        elif related := [each.name for each in tests if are_related(name, each.name)]:
            _note_once(train, f"warning: {name} overlaps {listed(related)}, so models should not be picked on it.")


def _warn_of_shared_dev_pairs(dev: Dataset, tests: Sequence[Dataset]) -> None:
    """Warns if a test set overlaps the dev set. A dev set that the user names is never trimmed."""
    steering = Seen.of(dev.pairs.hashes)
    for test in tests:
        if (count := steering.covers(test).sum()) >= _NOTABLE_SHARE * len(test):
            console.warn(f"{count:,} of {test.name}'s {len(test):,} pairs are also in data.dev, which picks the epoch.")
