"""Finds the row of a system's outputs that answers each pair of a data set."""

import collections
import dataclasses
import functools
import re
import reprlib
from collections.abc import Callable, Container, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.options import typed
from rnli_jax.data.output_columns import NO_ID
from rnli_jax.data.outputs import Outputs
from rnli_jax.data.own_splits import own_part
from rnli_jax.data.pairs import NO_LABEL, Pairs
from rnli_jax.data.records import RawPair
from rnli_jax.data.sources import load_dataset
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.formulas import unguarded
from rnli_jax.util.wording import counted

# Gives the data as its source lists it, with the rows that are not scored. There may be several such listings.
Listings = Callable[[], Sequence[Pairs]]

_BY_ORDER = f"To join by order, add :id={NO_ID} after the file's name."


def listings_of(spec: str, role: str) -> Listings:
    """The file's own split for the role, if it has one, and then the whole file. They are read only if needed."""

    @functools.cache
    def listings() -> list[Pairs]:
        with console.muted():
            whole = load_dataset(spec, for_prediction=True)
            return [own_part(whole, role).pairs, whole.pairs]

    return listings


def join(outputs: Outputs, pairs: Pairs, listings: Listings) -> NDArray[np.intp]:
    """For each pair, the index of its row: by id where both have ids, and else by order."""
    outputs = _unguarded(outputs, listings)
    given = _sentences(outputs)
    if joins_on_id(outputs, pairs):
        rows = _by_id(outputs, given, pairs, listings)
    else:
        if not given:  # the sentences show the order better than any id
            _check_ids_are_in_order(outputs, pairs)
        rows = _by_order(outputs, pairs, listings)
        _check_guessed_ids(outputs, pairs, rows)
    if given:
        _check_sentences(outputs, given, pairs, rows)
    return rows


def joins_on_id(outputs: Outputs, pairs: Pairs) -> bool:
    has_ids = outputs.guessed_id is None and any(row.id for row in outputs.rows)
    return has_ids and pairs.ids is not None and all(pairs.ids)


def _unguarded(outputs: Outputs, listings: Listings) -> Outputs:
    """Without the apostrophes that keep a spreadsheet from running a cell, unless the data has them too."""
    marked = {text for row in outputs.rows for text in (row.id, row.premise, row.hypothesis) if unguarded(text) != text}
    if not marked:
        return outputs
    whole = listings()[-1]
    marked = marked.difference(whole.ids or (), whole.premises, whole.hypotheses)

    def restored(row: RawPair) -> RawPair:
        own_id, premise, hypothesis = (unguarded(text) if text in marked else text for text in (row.id, *row[1:3]))
        return row._replace(id=own_id, premise=premise, hypothesis=hypothesis)

    return dataclasses.replace(outputs, rows=list(map(restored, outputs.rows)))


def _check_guessed_ids(outputs: Outputs, pairs: Pairs, rows: NDArray[np.intp]) -> None:
    """Refuses to join by order where some column has the data's own ids in another order."""
    ids = [outputs.rows[row].id for row in rows]
    known = outputs.guessed_id is not None and pairs.ids and {row.id for row in outputs.rows} >= set(pairs.ids)
    if known and ids != list(pairs.ids or ()):
        raise UserError(f"{outputs.file} has the ids of {pairs.name} in another order. {_id_advice(outputs)}")


def _id_advice(outputs: Outputs) -> str:
    on_it = f"To join on {outputs.guessed_id!r}, add :id={typed(outputs.guessed_id)}. " if outputs.guessed_id else ""
    return on_it + _BY_ORDER


def _sentences(outputs: Outputs) -> Pairs | None:
    if not any(row.hypothesis for row in outputs.rows):
        return None
    premises, hypotheses = [row.premise for row in outputs.rows], [row.hypothesis for row in outputs.rows]
    return Pairs(str(outputs.file), premises, hypotheses, np.full(len(premises), NO_LABEL, np.int8))


def _by_order(outputs: Outputs, pairs: Pairs, listings: Listings) -> NDArray[np.intp]:
    count = len(outputs.rows)
    if count == len(pairs):
        return np.arange(count)
    for whole in listings():
        if len(whole) == count and (rows := _positions(pairs, whole)).min() >= 0:
            return rows
    longer = "".join(
        f", or {size:,} with the rows that are not scored" for size in {*map(len, listings())} - {len(pairs)}
    )
    sizes = f"{counted(count, 'row')}, but {pairs.name} has {counted(len(pairs), 'labelled pair')}{longer}"
    fault = (
        f"Rows from {count + 1:,} on are missing"
        if count < len(pairs)
        else f"Rows from {len(pairs) + 1:,} on are extra"
    )
    raise UserError(f"{outputs.file} has {sizes}. {fault}, if the others are in order. Ids in both would show which.")


def _positions(part: Pairs, whole: Pairs) -> NDArray[np.intp]:
    """Where each pair is in a listing that has them in the same order, among others, or else -1."""

    def keys(pairs: Pairs) -> list[tuple[str, str, str]]:
        return list(zip(pairs.premises, pairs.hypotheses, pairs.ids or [""] * len(pairs), strict=True))

    remaining = enumerate(keys(whole))
    return np.array([next((index for index, other in remaining if other == key), -1) for key in keys(part)], np.intp)


def _by_id(outputs: Outputs, given: Pairs | None, pairs: Pairs, listings: Listings) -> NDArray[np.intp]:
    ids = [row.id for row in outputs.rows]
    if ids == pairs.ids and not given:
        return np.arange(len(pairs))
    whole = listings()[-1]
    scored, own_ids = _positions(pairs, whole).tolist(), whole.ids or ()
    # Some data repeats an id. Only their sentences can tell those pairs apart.
    repeated = {name for name, count in collections.Counter(own_ids).items() if count > 1}
    wanted, found = _grouped(own_ids, whole if given else None, repeated), _grouped(ids, given, repeated)
    for key, rows in found.items():
        if len(rows) > (room := len(wanted.get(key, ()))):
            raise outputs.file.error(outputs.rows[rows[room]].place, _surplus(key[0], room, pairs))

    row_at: dict[int, int] = {}
    is_scored, missing, unsure = set(scored), [], []
    for key, places in wanted.items():
        rows, needed = found.get(key, []), [place for place in places if place in is_scored]
        if needed and len(rows) not in (len(needed), len(places)):
            missing.append(key[0])
        if needed and len(rows) > 1 and not given:
            unsure.append(key[0])
        row_at.update(zip(places if len(rows) == len(places) else needed, rows, strict=False))
    if missing:
        others = f", and for {counted(len(missing) - 1, 'other id')}" * (len(missing) > 1)
        raise UserError(f"{outputs.file} is missing a row for the id {missing[0]!r} of {pairs.name}{others}.")
    joined = np.array([row_at[place] for place in scored], np.intp)
    if unsure and (np.diff(joined) < 0).any():
        console.warn(
            f"{pairs.name} gives {counted(len(unsure), 'id')} to several pairs each, such as {unsure[0]!r}. Rows of "
            f"{outputs.file} that share an id are matched in order, which may be wrong. Keep the data's order, or add "
            "the premise and hypothesis to each row."
        )
    return joined


def _grouped(ids: Sequence[str], pairs: Pairs | None, repeated: Container[str]) -> dict[tuple[str, int], list[int]]:
    """The rows that have each id. Those of a repeated id are split by their sentences, if there are any."""
    groups = collections.defaultdict(list)
    for index, name in enumerate(ids):
        groups[name, int(pairs.hashes[index]) if pairs and name in repeated else 0].append(index)
    return dict(groups)


def _surplus(name: str, room: int, pairs: Pairs) -> str:
    if not name:
        return f"this row has no id. {_BY_ORDER}"
    if room:
        return f"the id {name!r} is repeated."
    return f"{pairs.name} has no pair with the id {name!r}. Its ids are like {(pairs.ids or ())[0]!r}. {_BY_ORDER}"


def _check_ids_are_in_order(outputs: Outputs, pairs: Pairs) -> None:
    """Ids such as `ex0`, `ex1`, ... show that rows were shuffled or repeated, even if the data has none."""
    matches = [re.fullmatch(r"\D*(\d{1,9})", row.id) for row in outputs.rows]
    numbers = np.array([int(match[1]) for match in matches if match])
    if len(numbers) == len(matches) and np.ptp(numbers) < 2 * len(numbers) and (np.diff(numbers) < 1).any():
        row = outputs.rows[int(np.argmax(np.diff(numbers) < 1)) + 1]
        without = "" if pairs.ids and all(pairs.ids) else f", and {pairs.name} has no id for each pair to join on"
        advice = _BY_ORDER if without else _id_advice(outputs)
        raise outputs.file.error(row.place, f"the id {row.id!r} is out of order{without}. Sort the rows. {advice}")


def _check_sentences(outputs: Outputs, given: Pairs, pairs: Pairs, rows: NDArray[np.intp]) -> None:
    """A few may have been cut short or respelt, but none may be another pair of the data."""
    hashes = given.hashes[rows]
    differs = hashes != pairs.hashes
    wrong = np.flatnonzero(differs if differs.mean() > 0.5 else differs & np.isin(hashes, pairs.hashes))
    if wrong.size:
        row, expected = outputs.rows[rows[wrong[0]]], pairs.take(wrong[:1], pairs.name)
        shown = reprlib.Repr()
        shown.maxstring = 60
        raise outputs.file.error(
            row.place,
            f"this row is for {shown.repr(row.premise)} -> {shown.repr(row.hypothesis)}, but is joined to "
            f"{shown.repr(expected.premises[0])} -> {shown.repr(expected.hypotheses[0])} of {pairs.name}. "
            "Put the rows in the data's order, or give both an id.",
        )
