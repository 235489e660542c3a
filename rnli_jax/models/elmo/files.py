"""ELMo's two published files, `options.json` and the HDF5 weights, and how to find them."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.download import Remote
from rnli_jax.data.files import reporting_faults
from rnli_jax.data.mirror import local_file
from rnli_jax.data.vectors import find_published
from rnli_jax.models.elmo.layers import ElmoArchitecture
from rnli_jax.util.errors import UserError, missing_extra

# The value of `model.pretrained` for a tiny untrained model, which has no files.
RANDOM = "random"
# The weights have a vector for each byte, and for five boundary and padding symbols.
CHARACTERS = 261

_ADDRESS = "https://allennlp.s3.amazonaws.com/models/elmo"

Arrays = Mapping[str, NDArray[np.float32]]


def _published(name: str) -> tuple[Remote, ...]:
    filenames = (f"elmo_{name}_options.json", f"elmo_{name}_weights.hdf5")
    return tuple(Remote(filename, f"{_ADDRESS}/{name}/{filename}") for filename in filenames)


NAMED_MODELS = {
    "elmo-original": _published("2x4096_512_2048cnn_2xhighway"),
    "elmo-small": _published("2x1024_128_2048cnn_1xhighway"),
}


@dataclasses.dataclass(frozen=True)
class ElmoOptions:
    architecture: ElmoArchitecture
    characters_per_word: int
    character_width: int
    filters: Sequence[Sequence[int]]  # the width and the count of each size
    highways: int
    layers: int
    cells: int
    width: int

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array in the weights file, by its HDF5 path."""
        features = sum(count for _, count in self.filters)
        shapes: dict[str, tuple[int, ...]] = {"char_embed": (CHARACTERS, self.character_width)}
        for index, (width, count) in enumerate(self.filters):
            shapes[f"CNN/W_cnn_{index}"] = (1, width, self.character_width, count)
            shapes[f"CNN/b_cnn_{index}"] = (count,)
        for index in range(self.highways):
            for part in ("carry", "transform"):
                shapes[f"CNN_high_{index}/W_{part}"] = (features, features)
                shapes[f"CNN_high_{index}/b_{part}"] = (features,)
        shapes |= {"CNN_proj/W_proj": (features, self.width), "CNN_proj/b_proj": (self.width,)}
        for group in (*self.lstm_groups(0), *self.lstm_groups(1)):
            shapes[f"{group}/W_0"] = (2 * self.width, 4 * self.cells)
            shapes[f"{group}/B"] = (4 * self.cells,)
            shapes[f"{group}/W_P_0"] = (self.cells, self.width)
        return shapes

    def lstm_groups(self, direction: int) -> list[str]:
        """The HDF5 group of each LSTM layer. Direction 0 is forward."""
        return [f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell" for layer in range(self.layers)]


_ORIGINAL = ElmoOptions(
    ElmoArchitecture("relu", cell_clip=3, projection_clip=3, skips=True),
    characters_per_word=50,
    character_width=16,
    filters=((1, 32), (2, 32), (3, 64), (4, 128), (5, 256), (6, 512), (7, 1024)),
    highways=2,
    layers=2,
    cells=4096,
    width=512,
)
# Estimates of time and memory use these, so that they need no download.
KNOWN_OPTIONS = {
    "elmo-original": _ORIGINAL,
    "elmo-small": dataclasses.replace(_ORIGINAL, highways=1, cells=1024, width=128),
    RANDOM: dataclasses.replace(
        _ORIGINAL, character_width=8, filters=((1, 16), (2, 16), (3, 32)), highways=1, cells=32, width=16
    ),
}


@functools.cache
def find_options(spec: str) -> ElmoOptions:
    return KNOWN_OPTIONS.get(spec) or read_options(find_files(spec)[0])


def find_files(spec: str) -> list[Path]:
    """The options file and the weights file, of a name in `NAMED_MODELS` or of a folder."""
    if spec in NAMED_MODELS:
        return [find_published(remote, "elmo") for remote in NAMED_MODELS[spec]]
    folder = storage.locate(spec)
    with reporting_faults(folder):
        if not folder.is_dir():
            raise UserError(
                f"There is no ELMo at {spec!r}. Give the folder of its options.json and its weights, or one of "
                f"{', '.join(NAMED_MODELS)} and {RANDOM}."
            )
        names = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    options, hdf5 = ([name for name in names if name.endswith(ending)] for ending in ("options.json", ".hdf5"))
    weights = [name for name in hdf5 if "weights" in name] or hdf5
    for found, pattern in ((options, "*options.json"), (weights, "*weights*.hdf5")):
        if len(found) != 1:
            raise UserError(f"{folder} must hold one {pattern} for ELMo, but it has {', '.join(found) or 'none'}.")
    return [local_file(folder / options[0]), local_file(folder / weights[0])]


def _is_whole(value: Any, least: int = 1) -> bool:
    return type(value) is int and value >= least


def _is_clip(value: Any) -> bool:
    return value is None or (type(value) in (int, float) and 0 < value < np.inf)


def read_options(path: Path) -> ElmoOptions:
    with reporting_faults(path):
        content = path.read_bytes()
    try:
        tree = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}.") from error

    def option(key: str, is_good: Callable[[Any], bool] = _is_whole, wanted: str = "a whole number above 0") -> Any:
        value = tree
        for part in key.split("."):
            if not isinstance(value, dict) or part not in value:
                raise UserError(f"{path} is not the options of an ELMo: it has no {key}.")
            value = value[part]
        if not is_good(value):
            raise UserError(f"{path}: {key} must be {wanted}, not {value!r}.")
        return value

    characters = option("char_cnn.max_characters_per_token", lambda value: _is_whole(value, 3), "at least 3")

    def is_filter(pair: Any) -> bool:
        return isinstance(pair, list) and len(pair) == 2 and all(map(_is_whole, pair)) and pair[0] <= characters

    def are_filters(value: Any) -> bool:
        return isinstance(value, list) and bool(value) and all(map(is_filter, value))

    return ElmoOptions(
        ElmoArchitecture(
            activation=option("char_cnn.activation", lambda value: value in ("relu", "tanh"), "relu or tanh"),
            cell_clip=option("lstm.cell_clip", _is_clip, "a number above 0, or null"),
            projection_clip=option("lstm.proj_clip", _is_clip, "a number above 0, or null"),
            skips=option("lstm.use_skip_connections", lambda value: isinstance(value, bool), "true or false"),
        ),
        characters_per_word=characters,
        character_width=option("char_cnn.embedding.dim"),
        filters=option("char_cnn.filters", are_filters, f"a list of [width, count], with widths up to {characters}"),
        highways=option("char_cnn.n_highway", lambda value: _is_whole(value, 0), "a whole number"),
        layers=option("lstm.n_layers"),
        cells=option("lstm.dim"),
        width=option("lstm.projection_dim"),
    )


def read_weights(path: Path, options: ElmoOptions, options_name: str) -> Arrays:
    """Reads the arrays that the options imply, and refuses a file with more layers than those."""
    try:
        import h5py  # no other model needs it
    except ImportError as error:
        raise missing_extra(f"Reading {path} needs h5py", "elmo") from error

    shapes, arrays = options.shapes(), {}
    misfit = f"{path} does not fit {options_name}"
    with reporting_faults(path), h5py.File(path, "r", locking=False) as stored:
        for name, shape in shapes.items():
            dataset = stored.get(name)
            if not isinstance(dataset, h5py.Dataset):
                raise UserError(f"{misfit}: it has no {name}.")
            if dataset.shape != shape:
                raise UserError(f"{misfit}: {name} has the shape {dataset.shape}, not {shape}.")
            if dataset.dtype.kind != "f" or not np.isfinite(array := np.asarray(dataset, np.float32)).all():
                raise UserError(f"{path} is damaged: {name} holds something other than finite numbers.")
            arrays[name] = array
        deeper = dataclasses.replace(
            options, filters=[*options.filters, (1, 1)], highways=options.highways + 1, layers=options.layers + 1
        )
        if unused := [name for name in deeper.shapes() if name not in shapes and name in stored]:
            raise UserError(f"{misfit}, which has no use for its {unused[0]}.")
    return arrays
