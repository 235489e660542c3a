"""What a checkpoint's `config.json` says of its encoder, and the details in which the families differ."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from rnli_jax.models.bert.activations import ACTIVATIONS
from rnli_jax.util.errors import UserError, suggest
from rnli_jax.util.wording import listed


class Family(NamedTuple):
    """The names that `transformers` gives to a family's classes and tensors.

    Attributes:
        stem: Of its classes, as in `BertTokenizer`.
        prefix: Of the encoder's tensors, in a checkpoint that also has a head.
        pooler: The dense layer over the first token. `output` is the one after it, which gives the logits.
        projections: To queries, keys and values.
        defaults: Where its config's differ from BERT's.
        own_keys: The fields of `BertConfig` that only its config has.
    """

    title: str
    stem: str
    prefix: str
    pooler: str
    output: str
    projections: tuple[str, ...] = ("query", "key", "value")
    defaults: Mapping[str, Any] = {}
    own_keys: tuple[str, ...] = ()


_ROBERTA = Family(
    "RoBERTa",
    "Roberta",
    "roberta.",
    "classifier.dense",
    "classifier.out_proj",
    defaults={"vocab_size": 50265, "pad_token_id": 1, "separators": 2, "marks_segments": False},
)
_DEBERTA = Family(
    "DeBERTa-v2/v3",
    "DebertaV2",
    "deberta.",
    "pooler.dense",
    "classifier",
    projections=("query_proj", "key_proj", "value_proj"),
    defaults={
        "vocab_size": 128100,
        "hidden_size": 1536,
        "num_hidden_layers": 24,
        "num_attention_heads": 24,
        "intermediate_size": 6144,
        "type_vocab_size": 0,
        "layer_norm_eps": 1e-7,
        "pooler_hidden_act": "gelu",
    },
    own_keys=(
        *("pooler_hidden_act", "position_biased_input", "relative_attention", "pos_att_type", "share_att_key"),
        *("position_buckets", "max_relative_positions", "norm_rel_ebd", "conv_kernel_size", "conv_act"),
    ),
)
# By `model_type`.
FAMILIES = {
    "bert": Family("BERT", "Bert", "bert.", "bert.pooler.dense", "classifier"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA._replace(title="XLM-RoBERTa", stem="XLMRoberta"),
    "deberta-v2": _DEBERTA,
}
_OTHER_TITLES = {"bart": "BART", "deberta": "DeBERTa-v1", "distilbert": "DistilBERT", "modernbert": "ModernBERT"}
_USE_PREDICTIONS = "To score it, run it in its own framework and give its outputs to `rnli evaluate --predictions`."
# The only supported values of these keys, which are also their defaults.
_PLAIN = {"position_embedding_type": "absolute", "is_decoder": False, "conv_groups": 1}
_LEAST = {"type_vocab_size": 0, "pad_token_id": 0, "conv_kernel_size": 0}
_LEAST |= {"position_buckets": -1, "max_relative_positions": -1}


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """An encoder's hyperparameters, by their names in `config.json`. The defaults are BERT-base's.

    Attributes:
        separators: How many closing tokens stand between the two sentences. The tokenizer decides it.
        marks_segments: Whether the tokenizer gives the hypothesis a segment id of its own.
    """

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    model_type: str = "bert"
    pad_token_id: int = 0
    separators: int = 1
    marks_segments: bool = True

    pooler_hidden_act: str = "tanh"
    position_biased_input: bool = True
    relative_attention: bool = False
    pos_att_type: str = ""  # `c2p`, `p2c` or `c2p|p2c`
    share_att_key: bool = False
    position_buckets: int = -1
    max_relative_positions: int = -1
    norm_rel_ebd: str = "none"
    conv_kernel_size: int = 0
    conv_act: str = "tanh"

    @property
    def family(self) -> Family:
        return FAMILIES[self.model_type]

    @property
    def first_position(self) -> int:
        """RoBERTa counts positions on from its padding token's id."""
        return self.pad_token_id + 1 if self.family.prefix == _ROBERTA.prefix else 0

    @property
    def longest_sequence(self) -> int:
        return self.max_position_embeddings - self.first_position

    @property
    def relative_terms(self) -> tuple[str, ...]:
        """Which of content-to-position and position-to-content are added to the attention scores."""
        return tuple(term for term in ("c2p", "p2c") if self.relative_attention and term in self.pos_att_type)

    @property
    def farthest(self) -> int:
        """The distance from which on all relative positions are alike."""
        return self.max_relative_positions if self.max_relative_positions > 0 else self.max_position_embeddings

    @property
    def relative_span(self) -> int:
        """The rows for each direction in the table of relative positions."""
        return self.position_buckets if self.position_buckets > 0 else self.farthest

    @property
    def input_parts(self) -> list[str]:
        """Which weights it has besides those of its layers and its pooler."""
        is_there = {
            "words": True,
            "positions": self.position_biased_input,
            "segments": self.type_vocab_size,
            "embedding_norm": True,
            "distances": self.relative_attention,
            "distance_norm": "layer_norm" in self.norm_rel_ebd,
            "conv": self.conv_kernel_size,
            "conv_norm": self.conv_kernel_size,
        }
        return [name for name in is_there if is_there[name]]

    def config_json(self) -> dict[str, Any]:
        """The fields that `transformers` reads for this family."""
        return {key: getattr(self, key) for key in _config_keys(self.family)}


_TEMPLATE_KEYS = ("separators", "marks_segments")


def _config_keys(family: Family) -> list[str]:
    others = {*_TEMPLATE_KEYS, *_DEBERTA.own_keys} - {*family.own_keys}
    return [field.name for field in dataclasses.fields(BertConfig) if field.name not in others]


def read_architecture(config: Mapping[str, Any]) -> BertConfig:
    """From a `config.json`, or from a stored `BertConfig`."""
    if (kind := str(config.get("model_type", "bert"))) not in FAMILIES:
        raise UserError(
            f"Its family is {_OTHER_TITLES.get(kind, kind)} (model_type {kind!r}), and only "
            f"{listed(each.title for each in FAMILIES.values())} can be loaded. {_USE_PREDICTIONS}"
        )
    for key, plain in _PLAIN.items():
        if config.get(key, plain) != plain:
            raise UserError(f"Its {key} is {config[key]!r}, and only {plain!r} can be loaded. {_USE_PREDICTIONS}")
    family = FAMILIES[kind]
    given = {key: config[key] for key in (*_config_keys(family), *_TEMPLATE_KEYS) if config.get(key) is not None}
    if isinstance(terms := given.get("pos_att_type"), list):
        given["pos_att_type"] = "|".join(map(str, terms))
    for key, value in given.items():
        wanted = type(getattr(BertConfig, key))
        is_low = type(value) in (int, float) and (value < _LEAST[key] if key in _LEAST else value <= 0)
        if type(value) is not wanted or is_low:
            raise UserError(f"Its {key} cannot be {value!r}.")
    sizes = BertConfig(**{**family.defaults, **given})
    for key in ("hidden_act", "pooler_hidden_act", "conv_act"):
        if (name := getattr(sizes, key)) not in ACTIVATIONS:
            raise UserError(f"Its {key}, {name}, is unknown. {suggest(name, ACTIVATIONS)}")
    if sizes.hidden_size % sizes.num_attention_heads:
        raise UserError(f"Its {sizes.num_attention_heads} heads do not divide its hidden_size, {sizes.hidden_size}.")
    return sizes
