"""The sizes of an ELMo's LSTMs, known without its weights, for estimates of time and memory."""

from typing import NamedTuple

from rnli_jax.models.elmo.files import find_files, read_options
from rnli_jax.models.elmo.layers import ElmoArchitecture


class ElmoSizes(NamedTuple):
    architecture: ElmoArchitecture
    layers: int
    cells: int
    width: int

    @property
    def operations_per_token(self) -> int:
        """Each layer of both directions has four gates over its input and its state, and a projection."""
        return 2 * 2 * self.layers * (4 * 2 + 1) * self.cells * self.width


_AS_PUBLISHED = ElmoArchitecture("relu", cell_clip=3, projection_clip=3, skips=True)
# The names of their files give these.
_NAMED = {
    "elmo-original": ElmoSizes(_AS_PUBLISHED, layers=2, cells=4096, width=512),
    "elmo-small": ElmoSizes(_AS_PUBLISHED, layers=2, cells=1024, width=128),
}


def elmo_sizes(spec: str) -> ElmoSizes:
    """Of a published model by its name, or of the one in a folder."""
    if spec in _NAMED:
        return _NAMED[spec]
    options = read_options(find_files(spec).options)
    return ElmoSizes(options.architecture, options.layers, options.cells, options.width)
