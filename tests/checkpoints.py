"""Tiny random checkpoints of each family, written by `transformers`, and what it makes of them."""

import json
import string

import numpy as np
import torch
import transformers
from tokenizers import pre_tokenizers

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.pairs import Pairs

CLASSES = ("contradiction", "entailment", "neutral")
PAIRS = [
    ("The dog isn't running.", "the café, the CAFE\u0301"),
    ("犬が走る \U0001f600 İstanbul", "  tab\tnew\nline\u00a0zero\u200bwidth \ufb01 "),
    ("the dog and the other dog", "a dog"),
    ("dog", " "),
    (" ", "dog"),
]
_LETTERS = [*string.ascii_letters, *string.punctuation, "é"]
_SIZES = {"hidden_size": 12, "num_attention_heads": 3, "intermediate_size": 20, "num_hidden_layers": 3}
_RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
_V3 = {"position_biased_input": False, "position_buckets": 8, "share_att_key": True, "norm_rel_ebd": "layer_norm"}


def _unigram(*special):
    return [(token, 0.0) for token in special] + [(token, -3.0) for token in ("▁", "▁the", "▁dog", *_LETTERS)]


def _bert_tokenizer():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "dog", *_LETTERS, *(f"##{x}" for x in _LETTERS)]
    return transformers.BertTokenizer({token: row for row, token in enumerate(tokens)}, do_lower_case=False)


def _roberta_tokenizer():
    merges = [("d", "o"), ("do", "g"), ("Ġ", "dog"), ("t", "h"), ("th", "e")]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    return transformers.RobertaTokenizer({token: row for row, token in enumerate([*tokens, "<mask>"])}, merges)


def _xlm_roberta_tokenizer():
    return transformers.XLMRobertaTokenizer(_unigram("<s>", "<pad>", "</s>", "<unk>", "<mask>"))


def _deberta_tokenizer():
    return transformers.DebertaV2Tokenizer(_unigram("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"))


# The model type, the tokenizer and the config's own values.
KINDS = {
    "bert": ("bert", _bert_tokenizer, {}),
    "roberta": ("roberta", _roberta_tokenizer, {"type_vocab_size": 1}),
    "xlm-roberta": ("xlm-roberta", _xlm_roberta_tokenizer, {"layer_norm_eps": 1e-5}),
    "deberta-v3": ("deberta-v2", _deberta_tokenizer, _RELATIVE | _V3),
    # With the convolution, and with all that the published ones leave off.
    "deberta-v2": (
        "deberta-v2",
        _deberta_tokenizer,
        _RELATIVE | {"conv_kernel_size": 3, "conv_act": "gelu", "type_vocab_size": 2, "max_relative_positions": 6},
    ),
    # As in multilingual MiniLM.
    "bert with another tokenizer": ("bert", _xlm_roberta_tokenizer, {}),
}


def write_checkpoint(folder, kind, head=transformers.AutoModelForSequenceClassification):
    """No weight is left at a zero or a one that could hide a mistake."""
    model_type, new_tokenizer, own = KINDS[kind]
    tokenizer, sizes = new_tokenizer(), {**_SIZES, "max_position_embeddings": 66, "id2label": dict(enumerate(CLASSES))}
    torch.manual_seed(0)
    model = head.from_config(transformers.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **sizes, **own))
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=float("LayerNorm.weight" in name), std=0.4)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def dataset_of(pairs):
    return Dataset.from_pairs(Pairs("pairs", *zip(*pairs, strict=True), np.zeros(len(pairs), np.int8)))


def their_inputs(spec, pairs, **options):
    return transformers.AutoTokenizer.from_pretrained(spec)(*map(list, zip(*pairs, strict=True)), **options)


def their_logits(spec, pairs, **options):
    model, found = transformers.AutoModelForSequenceClassification.from_pretrained(spec, output_loading_info=True)
    assert not any(found.values())
    with torch.no_grad():
        return model(**their_inputs(spec, pairs, padding=True, return_tensors="pt", **options)).logits.numpy()
