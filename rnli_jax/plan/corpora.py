"""A training set's token ids: the real ones if they are at hand, and otherwise made-up ones of the known sizes."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.inputs import held_out_shares, load_labelled, training_part
from rnli_jax.data.label_names import is_nli
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.spec import NamedPart, parse_spec, training_spec
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError
from rnli_jax.util.settings import Settings
from rnli_jax.util.wording import listed

_QUANTILES = (0, 0.2, 0.5, 0.8, 0.95, 0.99, 0.9999, 1)
# A sample's vocabulary grows about as the square root of its size.
_VOCABULARY_GROWTH = 0.45


class _Known(NamedTuple):
    """A training set's distinct tokens, and the lengths of its sentences at `_QUANTILES`."""

    words: int
    premises: tuple[int, ...]
    hypotheses: tuple[int, ...]


# Measured with our tokenizer. The lengths of SNLI, MultiNLI and QQP are from parts of their training sets, SciTail's
# from its test set, and FEVER's and PAWS's from their dev sets, so those vocabularies are extrapolated. ANLI's row is
# only an estimate, from its published size of about 450 bytes a pair.
_KNOWN = {
    "snli": _Known(42_000, (2, 9, 13, 18, 25, 34, 64, 82), (1, 6, 8, 10, 14, 19, 38, 60)),
    "mnli": _Known(140_000, (1, 10, 19, 32, 48, 72, 200, 401), (1, 8, 11, 14, 19, 26, 55, 67)),
    "sick": _Known(2251, (3, 7, 9, 13, 17, 21, 28, 28), (3, 6, 9, 12, 17, 21, 36, 36)),
    "scitail": _Known(20_000, (2, 12, 17, 26, 36, 45, 53, 53), (5, 9, 13, 18, 25, 28, 31, 31)),
    "mpe": _Known(12_579, (22, 40, 48, 60, 74, 89, 138, 138), (3, 4, 5, 7, 9, 10, 17, 17)),
    "mpe_single": _Known(10_203, (2, 9, 12, 17, 23, 32, 73, 73), (3, 4, 5, 7, 9, 10, 17, 17)),
    "joci": _Known(14_863, (3, 9, 13, 19, 27, 37, 82, 82), (2, 5, 6, 7, 8, 10, 26, 26)),
    "add_one_rte": _Known(8355, (3, 9, 12, 15, 19, 28, 80, 80), (4, 10, 13, 16, 20, 29, 81, 81)),
    "dpr": _Known(2867, (7, 11, 14, 20, 25, 29, 36, 36), (7, 11, 14, 21, 27, 30, 39, 39)),
    "anli": _Known(100_000, (10, 50, 62, 78, 100, 120, 180, 180), (2, 7, 10, 15, 22, 32, 70, 70)),
    "fever": _Known(63_000, (4, 18, 26, 37, 52, 72, 148, 172), (3, 6, 8, 11, 15, 19, 32, 35)),
    "qqp": _Known(87_000, (1, 8, 11, 15, 24, 33, 73, 76), (3, 8, 11, 15, 25, 36, 71, 101)),
    "paws_wiki": _Known(23_000, (5, 16, 21, 27, 30, 32, 37, 37), (5, 16, 21, 27, 30, 32, 36, 37)),
}


@dataclasses.dataclass(frozen=True, eq=False)
class TokenizedCorpus:
    name: str
    premises: Ragged
    hypotheses: Ragged
    words: int
    classes: tuple[str, ...]
    origin: str

    def describe(self) -> str:
        sides = (
            f"{side.lengths.mean():.0f} (at most {side.lengths.max()})" for side in (self.premises, self.hypotheses)
        )
        return (
            f"{self.name} {self.origin}: {len(self.premises):,} pairs, {len(self.classes)} classes, "
            f"about {self.words:,} words, and sentences of {' and '.join(sides)} tokens"
        )


def training_corpus(settings: Settings) -> TokenizedCorpus:
    settings = {**settings, "data.train": training_spec(settings["data.train"])}
    try:
        return _read(settings)
    except AbsentData as error:
        parts = parse_spec(settings["data.train"])
        named = [part for part in parts if isinstance(part, NamedPart) and part.corpus in _KNOWN]
        if len(named) < len(parts):
            raise AbsentData(
                f"A plan downloads nothing, and without the data knows only the sizes of {', '.join(_KNOWN)}. {error}"
            ) from error
        return _made_up(named, settings)


def _read(settings: Settings) -> TokenizedCorpus:
    with console.muted():
        whole = load_labelled(settings["data.train"])
    inputs = training_part(whole, settings)
    train, parts = inputs.train, parse_spec(settings["data.train"])
    sizes = [_size(part.corpus, part.split) if isinstance(part, NamedPart) else 0 for part in parts]
    origin = "was read"
    if all(sizes) and sum(sizes) != len(whole):
        origin += f" from a copy with {len(whole):,} pairs, not the official {sum(sizes):,}"
    return TokenizedCorpus(
        settings["data.train"], train.premises, train.hypotheses, len(train.words), inputs.classes, origin
    )


def _size(corpus: str, split: str) -> int:
    """Zero if it is not known."""
    return (corpus in CORPORA and CORPORA[corpus].splits[split]) or 0


def _pairs_kept(pairs: int, settings: Settings) -> int:
    pairs -= round(pairs * sum(held_out_shares(settings, pairs).values()))
    pairs = min(pairs, settings["data.max_train"] or pairs)
    pairs -= pairs // settings["data.folds"] if settings["data.folds"] else 0
    return max(math.ceil(settings["data.share"] * pairs), 1)


def _made_up(parts: list[NamedPart], settings: Settings) -> TokenizedCorpus:
    sizes = np.array([_size(part.corpus, part.split) for part in parts])
    counts = np.ceil(sizes * _pairs_kept(int(sizes.sum()), settings) / sizes.sum()).astype(int)
    known = [_KNOWN[part.corpus] for part in parts]
    shares = [count / _size(part.corpus, "train") for part, count in zip(parts, counts, strict=True)]
    words = round(sum(each.words * share**_VOCABULARY_GROWTH for each, share in zip(known, shares, strict=True)))
    sentences = functools.partial(_sentences, counts.tolist(), words, np.random.default_rng(0))
    return TokenizedCorpus(
        settings["data.train"],
        sentences([each.premises for each in known]),
        sentences([each.hypotheses for each in known]),
        words,
        _classes(parts),
        "is not here, so its known sizes stand in",
    )


def _classes(parts: list[NamedPart]) -> tuple[str, ...]:
    first, *others = labels = list(dict.fromkeys(CORPORA[part.corpus].labels for part in parts))
    if others and not all(map(is_nli, labels)):
        raise UserError(f"{listed(part.name for part in parts)} have different labels, so they cannot be joined.")
    return THREE_WAY if others else first


def _sentences(counts: list[int], words: int, rng: np.random.Generator, quantiles: list[tuple[int, ...]]) -> Ragged:
    parts = (np.interp(np.linspace(1, 0, n), _QUANTILES, each) for n, each in zip(counts, quantiles, strict=True))
    lengths = rng.permutation(np.concatenate(list(parts)).round().astype(int))
    # As in real text, a few words make up most of it.
    return Ragged.from_lengths((words ** rng.random(lengths.sum(), np.float32) ** 2).astype(np.int32) - 1, lengths)
