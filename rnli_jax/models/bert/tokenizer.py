"""A subword tokenizer: a checkpoint's own, or one built from the training text."""

import collections
import dataclasses
import functools
import itertools
import re
import string
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from tokenizers import BertWordPieceTokenizer, Tokenizer, normalizers, pre_tokenizers

from rnli_jax.data.ragged import Ragged
from rnli_jax.storage import Location
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_MOST_LEARNED_WORDS = 8000
_SENTENCES_AT_ONCE = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclasses.dataclass(frozen=True, eq=False)
class Subwords:
    """A tokenizer, and the special tokens that open and close a sentence."""

    tokenizer: Tokenizer
    opening: str = "[CLS]"
    closing: str = "[SEP]"

    def __post_init__(self) -> None:
        for token in filter(None, (self.opening, self.closing, self.unknown)):
            self.id_of(token)  # refuses a missing one
        # So that a literal "[SEP]" in a sentence is split like any other text.
        self.tokenizer.encode_special_tokens = True
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    @classmethod
    def of_text(cls, sentences: Iterable[str]) -> Self:
        """A vocabulary of the commonest words and all characters. The library's trainer is not deterministic."""
        normalizer, splitter = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        counts = collections.Counter(
            word
            for sentence in set(sentences)
            for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(_valid_unicode(sentence)))
        )
        common = sorted(counts, key=lambda word: (-counts[word], word))[:_MOST_LEARNED_WORDS]
        characters = sorted({*"".join(counts), *string.ascii_lowercase, *string.digits, *string.punctuation})
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *characters, *(f"##{each}" for each in characters), *common]
        ids = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
        return cls(Tokenizer.from_str(BertWordPieceTokenizer(ids).to_str()))

    @property
    def unknown(self) -> str | None:
        return getattr(self.tokenizer.model, "unk_token", None) or self.special("unk")

    def special(self, role: str) -> str | None:
        """The token for a role such as `pad`, in either of the usual spellings, if it has one."""
        spellings = (f"[{role.upper()}]", f"<{role}>")
        return next((token for token in spellings if self.tokenizer.token_to_id(token) is not None), None)

    @functools.cached_property
    def count(self) -> int:
        """One more than the highest id. A vocabulary that lists a token twice leaves a gap."""
        return max(self.tokenizer.get_vocab().values()) + 1

    def id_of(self, token: str) -> int:
        if (index := self.tokenizer.token_to_id(token)) is None:
            raise UserError(f"Its vocabulary has no {token}.")
        return index

    def split(self, sentences: Sequence[str], description: str) -> Ragged:
        """Each sentence's ids, with no special tokens. A repeated sentence is tokenized once."""
        places: dict[str, int] = {}
        rows = np.array([places.setdefault(sentence, len(places)) for sentence in sentences], np.intp)
        distinct, ids = list(map(_valid_unicode, places)), list[list[int]]()
        with console.progress(description, len(distinct), "sentence") as bar:
            for start in range(0, len(distinct), _SENTENCES_AT_ONCE):
                part = distinct[start : start + _SENTENCES_AT_ONCE]
                ids += (each.ids for each in self.tokenizer.encode_batch_fast(part, add_special_tokens=False))
                bar.update(len(part))
        values = np.fromiter(itertools.chain.from_iterable(ids), np.int32)
        return Ragged.from_lengths(values, np.fromiter(map(len, ids), np.int32)).take(rows)


def read_tokenizer(path: Location) -> Tokenizer:
    try:
        return Tokenizer.from_buffer(path.read_bytes())
    except UserError:  # the bucket could not be reached
        raise
    except Exception as error:  # the library raises nothing narrower
        raise UserError(f"{path} is missing or damaged: {error}.") from error


def _valid_unicode(sentence: str) -> str:
    """Replaces lone surrogates, which JSON allows and `tokenizers` refuses."""
    return _SURROGATE.sub("\ufffd", sentence)
