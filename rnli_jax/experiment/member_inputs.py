"""Each member's data sets, given what the weights that it starts from have been trained on."""

import functools
from collections.abc import Callable
from typing import Any

from rnli_jax.config.sweeps import parent_of
from rnli_jax.data import format1
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import INPUT_KEYS, Inputs, load_inputs
from rnli_jax.data.spec import training_spec
from rnli_jax.data.splits import NOTHING, Seen
from rnli_jax.data.tokenizer import VERSION
from rnli_jax.experiment.subsets import SUBSET_KEYS, with_subsets
from rnli_jax.experiment.warm_start import StartingPoint
from rnli_jax.runs import seen, tokens
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Record

_KEYS = (*INPUT_KEYS, *SUBSET_KEYS)


def load_member_inputs(
    record: Record, stored: Record | None, folder: RunFolder, load: Callable[[str], Dataset]
) -> list[Inputs]:
    """Members that ask for the same sets share one object, and so are scored on the same pairs."""
    members, parents = record.members, set(map(parent_of, record.members))
    requests = [tuple(settings[key] for key in _KEYS) for settings in members]
    open_source = functools.cache(StartingPoint.of_another_run)

    @functools.cache
    def find_stored(number: int) -> Seen | None:
        return seen.find(folder, stored.provenances[number], "earlier") if stored else None

    @functools.cache
    def load_with(tokenizer: int, spec: str) -> Dataset:
        dataset = load(spec)  # which says what was left out
        return dataset if dataset.tokenizer == tokenizer else tokens.load_labelled_with(tokenizer, spec)

    @functools.cache
    def load_once(request: tuple[Any, ...], earlier: Seen, tokenizer: int) -> Inputs:
        settings, own = dict(zip(_KEYS, request, strict=True)), functools.partial(load_with, tokenizer)
        whole = load_inputs(settings, own, earlier) if record.revision else format1.load_inputs(settings, own)
        return with_subsets(whole, settings)

    def tokenizer(member: int) -> int:
        if stored and member < len(stored.sweep):
            return tokens.tokenizer_of(stored.provenance(member))
        if (parent := parent_of(members[member])) is not None:
            return tokenizer(parent)
        if text := members[member]["train.init_from"]:
            return tokens.tokenizer_of(open_source(text).run.record.provenance(open_source(text).member))
        return tokenizer(0) if stored else VERSION

    @functools.cache
    def seen_by_source(text: str) -> Seen:
        if (parent := parent_of({"train.init_from": text})) is not None:
            return Seen.union([inputs(parent).trained, inputs(parent).earlier])
        if not text:
            return NOTHING
        source = open_source(text)
        own = {training_spec(each["data.train"]) for each in members if each["train.init_from"] == text}
        return seen.seen_by(source.run.folder, source.run.record, [source.member], list(map(load, sorted(own))))

    @functools.cache
    def seen_by_any_source(request: tuple[Any, ...]) -> Seen:
        alike = (settings for settings, other in zip(members, requests, strict=True) if other == request)
        return Seen.union(seen_by_source(settings["train.init_from"]) for settings in alike)

    def earlier(member: int) -> Seen:
        if not record.revision:
            return NOTHING
        # The run has its own record, so a resume can do without the run that it started from.
        if stored and member < len(stored.sweep) and (found := find_stored(stored.member_provenances[member])):
            return found
        if member in parents:  # its sets cannot depend on what it will itself have seen
            return seen_by_source(members[member]["train.init_from"])
        return seen_by_any_source(requests[member])

    def inputs(member: int) -> Inputs:
        return load_once(requests[member], earlier(member), tokenizer(member))

    return list(map(inputs, range(len(members))))
