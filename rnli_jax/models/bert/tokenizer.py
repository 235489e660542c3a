"""BERT's WordPiece tokenizer: a checkpoint's own, or one built from the training text."""

import collections
import dataclasses
import itertools
import re
import string
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import BertWordPieceTokenizer, Tokenizer, models, normalizers, pre_tokenizers

from rnli_jax.data.ragged import Ragged
from rnli_jax.models.bert.files import read_object
from rnli_jax.storage import Location
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

# Keys of `tokenizer_config.json`, and the attributes of `BertNormalizer` that they set.
_NORMALIZING = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_MOST_LEARNED_WORDS = 8000
_SENTENCES_AT_ONCE = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclasses.dataclass(frozen=True, eq=False)
class WordPieces:
    """A WordPiece tokenizer, and the special tokens that open and close a sentence."""

    tokenizer: Tokenizer
    opening: str = "[CLS]"
    closing: str = "[SEP]"

    def __post_init__(self) -> None:
        if not isinstance(self.tokenizer.model, models.WordPiece):
            raise UserError(f"Its tokenizer is {type(self.tokenizer.model).__name__}, not BERT's WordPiece.")
        for token in (self.opening, self.closing, self.unknown):
            self.id_of(token)  # refuses a missing one
        # So that a literal "[SEP]" in a sentence is split like any other text.
        self.tokenizer.encode_special_tokens = True
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    @classmethod
    def of_checkpoint(cls, folder: Path) -> Self:
        whole, config = folder / "tokenizer.json", folder / "tokenizer_config.json"
        settings = read_object(config) if config.exists() else {}
        tokenizer = read_tokenizer(whole) if whole.exists() else _from_vocabulary_file(folder, settings)
        if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
            # Where the two files differ, `transformers` follows the config too.
            for key in _NORMALIZING.keys() & settings.keys():
                try:
                    setattr(tokenizer.normalizer, _NORMALIZING[key], settings[key])
                except TypeError as error:
                    raise UserError(f"In {config}, {key} cannot be {settings[key]!r}.") from error
        return cls(tokenizer, _special(settings, "cls"), _special(settings, "sep"))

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
    def unknown(self) -> str:
        return self.tokenizer.model.unk_token

    @property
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


def _from_vocabulary_file(folder: Path, settings: Mapping[str, Any]) -> Tokenizer:
    path, added = folder / "vocab.txt", folder / "added_tokens.json"
    if not path.exists():
        raise UserError("It has neither tokenizer.json nor vocab.txt.")
    if (kind := settings.get("tokenizer_class")) not in (None, "BertTokenizer", "BertTokenizerFast"):
        raise UserError(
            f"Its tokenizer is a {kind}, which cannot be rebuilt from vocab.txt. It needs a tokenizer.json."
        )
    if "do_lower_case" not in settings:
        console.note("the checkpoint does not set do_lower_case, so text is put in lower case, as is BERT's default")
    special = {f"{role}_token": _special(settings, role) for role in ("unk", "cls", "sep")}
    try:
        tokenizer = Tokenizer.from_str(BertWordPieceTokenizer.from_file(str(path), **special).to_str())
    except Exception as error:  # the library raises nothing narrower
        raise UserError(f"{path} is damaged: {error}.") from error
    if added.exists():
        ids, known = read_object(added), tokenizer.get_vocab()
        tokenizer.add_tokens([token for token in sorted(ids, key=ids.__getitem__) if token not in known])
        if any(tokenizer.token_to_id(token) != index for token, index in ids.items()):
            raise UserError(f"The ids in {added} do not follow on from those of vocab.txt.")
    return tokenizer


def _special(settings: Mapping[str, Any], role: str) -> str:
    token = settings.get(f"{role}_token") or f"[{role.upper()}]"
    return str(token.get("content") if isinstance(token, dict) else token)


def _valid_unicode(sentence: str) -> str:
    """Replaces lone surrogates, which JSON allows and `tokenizers` refuses, with a character that BERT skips."""
    return _SURROGATE.sub("\ufffd", sentence)
