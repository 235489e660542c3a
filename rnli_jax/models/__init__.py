"""Flax Linen models. Importing a module registers its model."""

from rnli_jax.models import bag, bilstm_max, esim, hbmp, infersent  # noqa: F401
from rnli_jax.models.bert import model as _bert  # noqa: F401
from rnli_jax.models.elmo import model as _elmo  # noqa: F401
from rnli_jax.models.kim import model as _kim  # noqa: F401
