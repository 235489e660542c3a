"""Flax Linen models. A new one is a `PairModel` in its own file, and a line in `MODELS`."""

from rnli_jax.models.bag import Bag
from rnli_jax.models.base import PairModel
from rnli_jax.models.bert.model import Bert
from rnli_jax.models.bilstm_max import BiLSTMMax
from rnli_jax.models.elmo.model import ESIMElmo
from rnli_jax.models.esim import ESIM
from rnli_jax.models.hbmp import HBMP
from rnli_jax.models.infersent import InferSent
from rnli_jax.models.kim.model import KIM

MODELS: dict[str, type[PairModel]] = {
    "bag": Bag,
    "infersent": InferSent,
    "bilstm_max": BiLSTMMax,
    "hbmp": HBMP,
    "esim": ESIM,
    "kim": KIM,
    "esim_elmo": ESIMElmo,
    "bert": Bert,
}
