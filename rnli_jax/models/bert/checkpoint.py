"""A pretrained encoder in the layout of `transformers`, read without PyTorch."""

import contextlib
import dataclasses
import functools
import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from safetensors import SafetensorError, safe_open

from rnli_jax import storage
from rnli_jax.models.bert import files
from rnli_jax.models.bert.architecture import BertConfig, read_architecture
from rnli_jax.models.bert.head import read_classes, split_labels
from rnli_jax.models.bert.layers import Weights
from rnli_jax.models.bert.tensors import Tensor, Values, encoder_tensors, output_tensors, to_weights
from rnli_jax.models.bert.tokenizer import Subwords
from rnli_jax.models.bert.tokenizer_files import read_checkpoint_tokenizer
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError

_FLOATS = ("F64", "F32", "F16", "BF16")
_BERT_BASE = ("google-bert/bert-base-uncased", "bert-base-uncased")
_BERT_MINIATURE = re.compile(r"google/bert_uncased_L-([1-9][0-9]?)_H-([1-9][0-9]{2})_A-([1-9][0-9]?)")


def fetch_config(spec: str) -> dict[str, Any]:
    """Alone, so that a checkpoint can be refused before its weights are fetched."""
    folder = files.find_folder(split_labels(spec)[0], [files.CONFIG])
    if (folder / "run.json").exists() and not (folder / files.CONFIG).exists():
        raise UserError("This is a run folder. Give it as --workdir, or export it with --format transformers.")
    return files.read_object(folder / files.CONFIG)


def known_architecture(spec: str) -> BertConfig:
    """For `rnli plan`, which is offline: from the model's name if that gives it, or else from its `config.json`."""
    place = split_labels(spec)[0]
    if place in _BERT_BASE and not files.is_local(place):
        return BertConfig()
    if (named := _BERT_MINIATURE.fullmatch(place)) and not files.is_local(place):
        layers, hidden, heads = map(int, named.groups())
        sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
        return read_architecture({**sizes, "intermediate_size": 4 * hidden})
    try:
        return read_architecture(fetch_config(place))
    except AbsentData as error:
        raise AbsentData(
            f"A plan downloads nothing, and does not know the sizes of model.pretrained={spec}. Fetch them with "
            f"`hf download {place} {files.CONFIG}`, or name a folder with that file."
        ) from error
    except UserError as error:
        raise UserError(f"model.pretrained={spec}: {error}") from error


def may_classify(config: Mapping[str, Any]) -> bool:
    """Not if its config says that its head is for something else, such as tagging or filling in words."""
    kinds = config.get("architectures")
    return not (kinds and isinstance(kinds, list)) or any("ForSequenceClassification" in str(kind) for kind in kinds)


class _Stored(NamedTuple):
    """A tensor in a safetensors file, not yet read."""

    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: str


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as tensors:
            yield tensors
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged: {error}.") from error


def _is_tensor(part: Any) -> bool:
    return isinstance(part, Tensor)


@dataclasses.dataclass(frozen=True)
class _Tensors:
    """A checkpoint's tensors, whether or not they have the family's prefix, or TensorFlow's `gamma` and `beta`."""

    prefix: str
    found: Mapping[str, _Stored]

    @classmethod
    def of(cls, paths: Sequence[Path], prefix: str) -> Self:
        found = {}
        for path in paths:
            with _opened(path) as tensors:
                for key in tensors.keys():  # noqa: SIM118 (it is no mapping)
                    name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", key.removeprefix(prefix)))
                    header = tensors.get_slice(key)
                    found[name] = _Stored(path, key, tuple(header.get_shape()), header.get_dtype())
        return cls(prefix, found)

    def get(self, name: str) -> _Stored | None:
        return self.found.get(name.removeprefix(self.prefix))

    def check(self, wanted: Any) -> None:
        """Refuses the checkpoint unless it has each `Tensor` of a tree."""
        for name, shape in sorted(jax.tree.leaves(wanted, _is_tensor), key=lambda each: -len(each.shape)):
            name = name.removeprefix(self.prefix)
            if (stored := self.get(name)) is None:
                raise UserError(f"Its weights have no {name}.")
            if stored.shape != shape:
                raise UserError(f"Its {name} has the shape {stored.shape}, but its config.json implies {shape}.")
            if stored.dtype not in _FLOATS:
                raise UserError(f"Its {name} is quantized to {stored.dtype}. Only floating point can be read.")

    def read(self, tensor: Tensor) -> Values:
        stored = self.found[tensor.name.removeprefix(self.prefix)]
        with _opened(stored.path) as tensors:
            return tensors.get_tensor(stored.key).astype(np.float32, copy=False)


def _checksum(paths: Sequence[Path], labels: str) -> str:
    digest = hashlib.sha256(labels.encode(errors="surrogateescape"))
    for path in paths:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


@dataclasses.dataclass(frozen=True, eq=False)
class PretrainedEncoder:
    """A checkpoint whose config, tokenizer and tensor shapes have been checked. Its weights are read on demand.

    Attributes:
        name: With its `:labels=`, if it was given one. The checksum covers that too.
        longest: The most tokens of a pair that its tokenizer and its positions allow.
        outputs: The rows of its head for classifying sequences, or zero if it has none.
        classes: What those rows stand for, if that is known.
    """

    name: str
    checksum: str
    architecture: BertConfig
    pieces: Subwords
    longest: int
    outputs: int
    classes: tuple[str, ...]
    _tensors: _Tensors

    @classmethod
    def open(cls, spec: str) -> Self:
        (place, labels), config = split_labels(spec), fetch_config(spec)
        sizes, described_by = read_architecture(config), (files.CONFIG, *files.TOKENIZER_FILES)
        folder = files.find_folder(place, [*described_by, *files.WEIGHT_PATTERNS])
        weight_files, (pieces, template) = files.weight_files(folder), read_checkpoint_tokenizer(folder, sizes, config)
        if pieces.count > sizes.vocab_size:
            raise UserError(f"Its tokenizer has {pieces.count:,} tokens, but its vocab_size is {sizes.vocab_size:,}.")
        marks_segments = template.marks_segments and sizes.type_vocab_size > 1
        sizes = dataclasses.replace(sizes, separators=template.separators, marks_segments=marks_segments)

        tensors = _Tensors.of(weight_files, sizes.family.prefix)
        tensors.check(_wanted(tensors, sizes))
        if any(name.startswith(f"encoder.layer.{sizes.num_hidden_layers}.") for name in tensors.found):
            console.warn(
                f"The checkpoint has more layers than the {sizes.num_hidden_layers} that its config.json uses."
            )
        outputs = _head_rows(tensors, sizes) if may_classify(config) else 0
        if labels and not outputs:
            raise UserError(f"It has no classification head, so {labels} has nothing to name.")
        classes = read_classes(config, labels, outputs) if outputs else ()

        present = [folder / name for name in described_by if (folder / name).exists()]
        name = (str(storage.locate(place)) if files.is_local(place) else place) + labels
        longest = min(sizes.longest_sequence, template.longest or sizes.longest_sequence)
        return cls(
            name, _checksum([*present, *weight_files], labels), sizes, pieces, longest, outputs, classes, tensors
        )

    @property
    def size(self) -> int:
        """The number of weights in its encoder."""
        tensors = jax.tree.leaves(_wanted(self._tensors, self.architecture), _is_tensor)
        return sum(math.prod(each.shape) for each in tensors)

    def read_weights(self) -> Weights:
        """The whole encoder in float32, with its pooler if it has one."""
        return to_weights(_wanted(self._tensors, self.architecture), self._tensors.read)

    def read_head(self) -> Weights:
        """The layer that gives the logits, with a row for each class, as `Classifier` holds it."""
        return {
            name: self._tensors.read(each) for name, each in output_tensors(self.architecture, self.outputs).items()
        }

    @functools.cached_property
    def frozen_weights(self) -> Weights:
        """On the device, once for all the members and sets that read them."""
        return jax.device_put({name: part for name, part in self.read_weights().items() if name != "pooler"})


def _wanted(tensors: _Tensors, sizes: BertConfig) -> dict[str, Any]:
    """Only the pooler may be missing."""
    has_pooler = tensors.get(f"{sizes.family.pooler}.weight")
    return {name: part for name, part in encoder_tensors(sizes).items() if has_pooler or name != "pooler"}


def _head_rows(tensors: _Tensors, sizes: BertConfig) -> int:
    pooler, output = (tensors.get(f"{name}.weight") for name in (sizes.family.pooler, sizes.family.output))
    if not (pooler and output and output.shape[1:] == (sizes.hidden_size,)):
        return 0
    tensors.check(output_tensors(sizes, output.shape[0]))
    return output.shape[0]
