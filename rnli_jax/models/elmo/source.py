"""A loaded ELMo. It serves as `Vectors` for any word, through its character CNN."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Sequence

import jax
import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.shapes import round_up
from rnli_jax.models.elmo import files
from rnli_jax.models.elmo.files import NAMED_MODELS, RANDOM, Arrays, ElmoOptions
from rnli_jax.models.elmo.layers import CharacterCNN, Highway, Linear, ProjectedLSTM, Stacks, embed_words
from rnli_jax.util import console

# The ids after those of the bytes.
_BEGIN_SENTENCE, _END_SENTENCE, _BEGIN_WORD, _END_WORD, _PADDING = range(256, files.CHARACTERS)
# The CNN always takes this many words, so that it is compiled once and its memory is bounded.
_CHUNK = 128

_embed_words = jax.jit(embed_words, static_argnums=0)


class Elmo:
    """Implements `Vectors`. `stacks` has the frozen weights of the forward and backward LSTMs."""

    def __init__(self, name: str, options: ElmoOptions, arrays: Arrays) -> None:
        self.name, self.dim, self.checksum = name, options.width, _checksum(options, arrays)
        self.architecture = options.architecture
        self._options, self._arrays = options, arrays

    def lookup(self, words: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Each word's context-free vector, which comes from its UTF-8 bytes alone."""
        room = self._options.characters_per_word - 2
        spellings = [word.encode(errors="surrogatepass") for word in words]
        if cut := [word for word, spelling in zip(words, spellings, strict=True) if len(spelling) > room]:
            example = f"{cut[0][:room]!r}..."
            console.warn(f"ELMo reads only the first {room} bytes of a word. That cuts {len(cut):,}, such as {example}")
        return self._embed([spelling[:room] for spelling in spellings]), np.ones(len(words), bool)

    @functools.cached_property
    def stacks(self) -> Stacks:
        def layer(group: str) -> ProjectedLSTM:
            kernel, bias, projection = (self._arrays[f"{group}/{name}"] for name in ("W_0", "B", "W_P_0"))
            return ProjectedLSTM(kernel[: self.dim], kernel[self.dim :], bias, projection)

        forward, backward = (tuple(map(layer, self._options.lstm_groups(direction))) for direction in (0, 1))
        return Stacks(self._embed([[_BEGIN_SENTENCE], [_END_SENTENCE]]), forward, backward)

    @functools.cached_property
    def _cnn(self) -> CharacterCNN:
        def linear(group: str, name: str) -> Linear:
            return Linear(self._arrays[f"{group}/W_{name}"], self._arrays[f"{group}/b_{name}"])

        convolutions = [linear("CNN", f"cnn_{index}") for index in range(len(self._options.filters))]
        groups = [f"CNN_high_{index}" for index in range(self._options.highways)]
        cnn = CharacterCNN(
            self._arrays["char_embed"],
            [Linear(kernel[0], bias) for kernel, bias in convolutions],
            [Highway(linear(group, "carry"), linear(group, "transform")) for group in groups],
            linear("CNN_proj", "proj"),
        )
        return jax.device_put(cnn)

    def _embed(self, spellings: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        count = len(spellings)
        ids = np.full((round_up(count, _CHUNK), self._options.characters_per_word), _PADDING, np.int32)
        for row, spelling in enumerate(spellings):
            ids[row, : len(spelling) + 2] = [_BEGIN_WORD, *spelling, _END_WORD]
        vectors = np.empty((len(ids), self.dim), np.float32)
        # In full precision, since a run's stored vectors must agree with those that another machine gives new words.
        with jax.default_matmul_precision("float32"), console.progress("embedding words", count, "word") as bar:
            for start in range(0, count, _CHUNK):
                chunk = slice(start, start + _CHUNK)
                vectors[chunk] = _embed_words(self.architecture, self._cnn, ids[chunk])
                bar.update(min(_CHUNK, count - start))
        return vectors[:count]


def open_elmo(spec: str) -> Elmo:
    """Opens `random`, a name in `NAMED_MODELS`, or a folder."""
    if spec == RANDOM:
        console.warn(
            f"model.pretrained={RANDOM} is a tiny, untrained ELMo, good only for trying things out. For a real one, "
            f"give {', '.join(NAMED_MODELS)} or a folder."
        )
        return Elmo(spec, files.KNOWN_OPTIONS[RANDOM], _random_weights(files.KNOWN_OPTIONS[RANDOM]))
    options_file, weights_file = files.find_files(spec)
    options = files.read_options(options_file)
    name = spec if spec in NAMED_MODELS else str(storage.locate(spec))
    return Elmo(name, options, files.read_weights(weights_file, options, options_file.name))


def _random_weights(options: ElmoOptions) -> Arrays:
    generator = np.random.RandomState(0)  # unlike Generator, its streams are promised never to change

    def draw(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        inputs = 1 if name == "char_embed" else math.prod(shape[:-1])
        spread = inputs**-0.5 if len(shape) > 1 else 0.1
        return generator.normal(0, spread, shape).astype(np.float32)

    return {name: draw(name, shape) for name, shape in options.shapes().items()}


def _checksum(options: ElmoOptions, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(dataclasses.asdict(options)).encode())
    for name in options.shapes():
        digest.update(arrays[name].data)
    return digest.hexdigest()
