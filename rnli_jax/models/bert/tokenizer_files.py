"""A checkpoint's tokenizer, put together as `transformers` does it.

For the classes that it knows, `transformers` takes only the vocabulary from `tokenizer.json`. How text is normalized,
split and paired follows from the class and from `tokenizer_config.json`.
"""

import base64
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from tokenizers.implementations import BertWordPieceTokenizer, ByteLevelBPETokenizer

from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.files import read_object
from rnli_jax.models.bert.tokenizer import Subwords, read_tokenizer
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

Options = Mapping[str, Any]

# These take `tokenizer.json` as it stands.
GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")


class Template(NamedTuple):
    """How a tokenizer joins a pair. See `BertConfig`."""

    separators: int
    marks_segments: bool
    longest: int | None


def _as_bert(tokenizer: Tokenizer, options: Options) -> None:
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        strip_accents=options.get("strip_accents"),
        lowercase=options.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()


def _as_roberta(tokenizer: Tokenizer, options: Options) -> None:
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=options.get("add_prefix_space", False))


def _character_maps(tokenizer: Tokenizer) -> list[Any]:
    """SentencePiece's own normalization, if the file has it."""
    stored = json.loads(tokenizer.to_str())["normalizer"] or {}
    maps = (step.get("precompiled_charsmap") for step in stored.get("normalizers", [stored]))
    return [normalizers.Precompiled(base64.b64decode(each)) for each in maps if each][:1]


def _as_xlm_roberta(tokenizer: Tokenizer, options: Options) -> None:
    tokenizer.normalizer = next(iter(_character_maps(tokenizer)), None)
    marking = pre_tokenizers.Metaspace(prepend_scheme="always" if options.get("add_prefix_space", True) else "never")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), marking])


def _as_deberta(tokenizer: Tokenizer, options: Options) -> None:
    stripping = normalizers.Strip(left=False, right=True)
    if steps := _character_maps(tokenizer):
        steps += [stripping, normalizers.Replace(Regex(" {2,}"), " ")]
    else:
        steps = [normalizers.Replace(Regex(r"\s{2,}|[\n\r\t]"), " "), normalizers.NFC(), stripping]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase()] * bool(options.get("do_lower_case")) + steps)
    marking = pre_tokenizers.Metaspace(prepend_scheme="always" if options.get("add_prefix_space", True) else "first")
    punctuation = [pre_tokenizers.Punctuation()] * bool(options.get("split_by_punct"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*punctuation, marking])


class _Kind(NamedTuple):
    model: type
    configure: Callable[[Tokenizer, Options], None]
    opening: str
    closing: str
    separators: int
    marks_segments: bool


_KINDS = {
    "BertTokenizer": _Kind(models.WordPiece, _as_bert, "[CLS]", "[SEP]", 1, True),
    "RobertaTokenizer": _Kind(models.BPE, _as_roberta, "<s>", "</s>", 2, False),
    "XLMRobertaTokenizer": _Kind(models.Unigram, _as_xlm_roberta, "<s>", "</s>", 2, False),
    "DebertaV2Tokenizer": _Kind(models.Unigram, _as_deberta, "[CLS]", "[SEP]", 1, True),
}


def read_checkpoint_tokenizer(folder: Path, sizes: BertConfig, config: Options) -> tuple[Subwords, Template]:
    whole, settings = folder / "tokenizer.json", folder / "tokenizer_config.json"
    options = read_object(settings) if settings.exists() else {}
    name = str(options.get("tokenizer_class") or config.get("tokenizer_class") or f"{sizes.family.stem}Tokenizer")
    kind = _KINDS.get(name.removesuffix("Fast"))
    tokenizer = read_tokenizer(whole) if whole.exists() else _from_vocabulary_files(folder, name, options)
    if kind and isinstance(tokenizer.model, kind.model):
        try:
            kind.configure(tokenizer, options)
        except TypeError as error:
            raise UserError(f"{settings} is damaged: {error}.") from error
        pieces = Subwords(tokenizer, _special(options, "cls", kind.opening), _special(options, "sep", kind.closing))
        separators, marks_segments = kind.separators, kind.marks_segments
    else:
        pieces, separators, has_segments = _as_it_stands(tokenizer)
        marks_segments = has_segments and (name not in GENERIC_CLASSES or "model_input_names" in options)
    if isinstance(inputs := options.get("model_input_names"), list):
        marks_segments &= "token_type_ids" in inputs
    longest = options.get("model_max_length")
    return pieces, Template(separators, marks_segments, longest if isinstance(longest, int) else None)


def _as_it_stands(tokenizer: Tokenizer) -> tuple[Subwords, int, bool]:
    """With the special tokens, the separators and the segments that it gives to a pair."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    pair = tokenizer.encode("", "")
    if len(pair.ids) not in (3, 4) or len(set(pair.ids[1:])) > 1:
        raise UserError(
            f"Its tokenizer joins a pair with {' '.join(pair.tokens) or 'nothing'}, unlike BERT or RoBERTa."
        )
    return Subwords(tokenizer, pair.tokens[0], pair.tokens[-1]), len(pair.ids) - 2, bool(pair.type_ids[-1])


def _from_vocabulary_files(folder: Path, name: str, options: Options) -> Tokenizer:
    words, merges, added = folder / "vocab.txt", folder / "merges.txt", folder / "added_tokens.json"
    kind = name.removesuffix("Fast")
    if kind == "RobertaTokenizer":
        words = folder / "vocab.json"
    elif kind != "BertTokenizer":
        raise UserError(
            f"It has no tokenizer.json, which a {name} needs. To write one, load the checkpoint with "
            "`transformers.AutoTokenizer` and call `save_pretrained`."
        )
    if not words.exists():
        raise UserError(f"It has neither tokenizer.json nor {words.name}.")
    if kind == "BertTokenizer" and "do_lower_case" not in options:
        console.note("the checkpoint does not set do_lower_case, so text is put in lower case, as is BERT's default")
    special = {f"{role}_token": _special(options, role, f"[{role.upper()}]") for role in ("unk", "cls", "sep")}
    try:
        if kind == "RobertaTokenizer":
            tokenizer = Tokenizer.from_str(ByteLevelBPETokenizer.from_file(str(words), str(merges)).to_str())
        else:
            tokenizer = Tokenizer.from_str(BertWordPieceTokenizer.from_file(str(words), **special).to_str())
    except Exception as error:  # the library raises nothing narrower
        raise UserError(f"{words} is damaged: {error}.") from error
    if added.exists():
        ids, known = read_object(added), tokenizer.get_vocab()
        tokenizer.add_tokens([token for token in sorted(ids, key=ids.__getitem__) if token not in known])
        if any(tokenizer.token_to_id(token) != index for token, index in ids.items()):
            raise UserError(f"The ids in {added} do not follow on from those of {words.name}.")
    return tokenizer


def _special(options: Options, role: str, default: str) -> str:
    token = options.get(f"{role}_token") or default
    return str(token.get("content") if isinstance(token, dict) else token)
