"""A pretrained BERT in the layout of `transformers`, read without PyTorch."""

import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from rnli_jax import storage
from rnli_jax.models.bert import files
from rnli_jax.models.bert.layers import ACTIVATIONS, BertConfig, Weights
from rnli_jax.models.bert.model import stack_layers
from rnli_jax.models.bert.tokenizer import WordPieces
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError, suggest

# The only supported values of these keys, which are also their defaults.
_PLAIN_BERT = {"model_type": "bert", "position_embedding_type": "absolute", "is_decoder": False}
_FLOATS = ("F64", "F32", "F16", "BF16")
_POOLER = "pooler.dense"
_BERT_BASE = ("google-bert/bert-base-uncased", "bert-base-uncased")
_BERT_MINIATURE = re.compile(r"google/bert_uncased_L-([1-9][0-9]?)_H-([1-9][0-9]{2})_A-([1-9][0-9]?)")


def read_architecture(config: Mapping[str, Any]) -> BertConfig:
    for key, plain in _PLAIN_BERT.items():
        if config.get(key, plain) != plain:
            raise UserError(f"Its {key} is {config[key]!r}. Only BERT's own encoder ({plain!r}) can be loaded.")
    values = {key: config.get(key, default) for key, default in dataclasses.asdict(BertConfig()).items()}
    for key, value in values.items():
        kind = type(getattr(BertConfig, key))
        if type(value) is not kind or (kind is not str and value <= 0):
            raise UserError(f"Its {key} cannot be {value!r}.")
    sizes = BertConfig(**values)
    if sizes.hidden_act not in ACTIVATIONS:
        raise UserError(f"Its hidden_act, {sizes.hidden_act}, is unknown. {suggest(sizes.hidden_act, ACTIVATIONS)}")
    if sizes.hidden_size % sizes.num_attention_heads:
        raise UserError(f"Its {sizes.num_attention_heads} heads do not divide its hidden_size, {sizes.hidden_size}.")
    if sizes.type_vocab_size < 2:
        raise UserError("Its type_vocab_size is 1, so it cannot tell a premise from a hypothesis.")
    return sizes


def _fetch_architecture(spec: str) -> BertConfig:
    return read_architecture(files.read_object(files.find_folder(spec, [files.CONFIG]) / files.CONFIG))


def known_architecture(spec: str) -> BertConfig:
    """For `rnli plan`, which is offline: from the model's name if that gives it, or else from its `config.json`."""
    if spec in _BERT_BASE and not files.is_local(spec):
        return BertConfig()
    if (named := _BERT_MINIATURE.fullmatch(spec)) and not files.is_local(spec):
        layers, hidden, heads = map(int, named.groups())
        sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
        return read_architecture({**sizes, "intermediate_size": 4 * hidden})
    try:
        return _fetch_architecture(spec)
    except AbsentData as error:
        raise AbsentData(
            f"A plan downloads nothing, and does not know the sizes of model.pretrained={spec}. Fetch them with "
            f"`hf download {spec} {files.CONFIG}`, or name a folder with that file."
        ) from error


class _Tensor(NamedTuple):
    """A tensor in a safetensors file, not yet read."""

    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: str

    def read(self) -> NDArray[np.float32]:
        with _opened(self.path) as tensors:
            return tensors.get_tensor(self.key).astype(np.float32, copy=False)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as tensors:
            yield tensors
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged: {error}.") from error


def _list_tensors(paths: Sequence[Path]) -> dict[str, _Tensor]:
    """The tensors by their names in `BertModel`: with no `bert.` prefix, nor TensorFlow's `gamma` and `beta`."""
    found = {}
    for path in paths:
        with _opened(path) as tensors:
            for key in tensors.keys():  # noqa: SIM118 (it is no mapping)
                name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", key.removeprefix("bert.")))
                header = tensors.get_slice(key)
                found[name] = _Tensor(path, key, tuple(header.get_shape()), header.get_dtype())
    return found


def _choose_tensors(stored: Mapping[str, _Tensor], sizes: BertConfig) -> dict[str, Any]:
    """The encoder's tensors as a tree, each checked against the config. Task heads are left out."""
    hidden, inner = sizes.hidden_size, sizes.intermediate_size

    def tensor(name: str, *shape: int) -> _Tensor:
        if name not in stored:
            raise UserError(f"Its weights have no {name}.")
        if stored[name].shape != shape:
            raise UserError(f"Its {name} has the shape {stored[name].shape}, but its config.json implies {shape}.")
        if stored[name].dtype not in _FLOATS:
            raise UserError(f"Its {name} is quantized to {stored[name].dtype}. Only floating point can be trained.")
        return stored[name]

    def dense(name: str, inputs: int, outputs: int) -> dict[str, _Tensor]:
        return {"kernel": tensor(f"{name}.weight", outputs, inputs), "bias": tensor(f"{name}.bias", outputs)}

    def norm(name: str) -> dict[str, _Tensor]:
        return {"scale": tensor(f"{name}.LayerNorm.weight", hidden), "bias": tensor(f"{name}.LayerNorm.bias", hidden)}

    def layer(name: str) -> dict[str, Any]:
        parts = ("query", "key", "value")
        return {
            "query_key_value": [dense(f"{name}.attention.self.{part}", hidden, hidden) for part in parts],
            "attention_output": dense(f"{name}.attention.output.dense", hidden, hidden),
            "attention_norm": norm(f"{name}.attention.output"),
            "intermediate": dense(f"{name}.intermediate.dense", hidden, inner),
            "output": dense(f"{name}.output.dense", inner, hidden),
            "output_norm": norm(f"{name}.output"),
        }

    if any(name.startswith(f"encoder.layer.{sizes.num_hidden_layers}.") for name in stored):
        console.warn(f"The checkpoint has more layers than the {sizes.num_hidden_layers} that its config.json uses.")
    return {
        "words": tensor("embeddings.word_embeddings.weight", sizes.vocab_size, hidden),
        "positions": tensor("embeddings.position_embeddings.weight", sizes.max_position_embeddings, hidden),
        "segments": tensor("embeddings.token_type_embeddings.weight", sizes.type_vocab_size, hidden),
        "embedding_norm": norm("embeddings"),
        "layers": [layer(f"encoder.layer.{depth}") for depth in range(sizes.num_hidden_layers)],
        **({"pooler": dense(_POOLER, hidden, hidden)} if f"{_POOLER}.weight" in stored else {}),
    }


def _read(part: Any, name: str = "") -> Any:
    """Reads a subtree of `_choose_tensors`. Kernels become `(in, out)`, and a list of layers is concatenated."""
    if isinstance(part, _Tensor):
        return part.read().T if name == "kernel" else part.read()
    if isinstance(part, list):
        return {name: np.concatenate([_read(each[name], name) for each in part], axis=-1) for name in part[0]}
    return {name: _read(each, name) for name, each in part.items()}


def _checksum(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


@dataclasses.dataclass(frozen=True, eq=False)
class PretrainedEncoder:
    """A checkpoint whose config, tokenizer and tensor shapes have been checked. Its weights are read on demand."""

    name: str
    checksum: str
    architecture: BertConfig
    pieces: WordPieces
    _tensors: Mapping[str, Any]

    @classmethod
    def open(cls, spec: str) -> Self:
        # The config comes alone first, so that another kind of model is refused before its weights are fetched.
        sizes = _fetch_architecture(spec)
        described_by = (files.CONFIG, *files.TOKENIZER_FILES)
        folder = files.find_folder(spec, [*described_by, *files.WEIGHT_PATTERNS])
        weight_files, pieces = files.weight_files(folder), WordPieces.of_checkpoint(folder)
        if pieces.count > sizes.vocab_size:
            raise UserError(f"Its tokenizer has {pieces.count:,} tokens, but its vocab_size is {sizes.vocab_size:,}.")
        tensors = _choose_tensors(_list_tensors(weight_files), sizes)
        checksum = _checksum([*(folder / name for name in described_by if (folder / name).exists()), *weight_files])
        return cls(str(storage.locate(spec)) if files.is_local(spec) else spec, checksum, sizes, pieces, tensors)

    def read_weights(self) -> Weights:
        """The parameters of `model.Encoder`, in float32."""
        if "pooler" not in self._tensors:
            console.warn(f"{self.name} has no pooler, so that layer starts from random weights.")
        *earlier, last = map(_read, self._tensors["layers"])
        others = _read({name: part for name, part in self._tensors.items() if name != "layers"})
        return {**others, "last_layer": last, **({"layers": stack_layers(earlier)} if earlier else {})}
