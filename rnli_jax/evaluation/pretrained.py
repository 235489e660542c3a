"""Scores pairs with a checkpoint that someone else has fine-tuned."""

import dataclasses
import functools
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from rnli_jax.config.keys import DEFAULTS
from rnli_jax.data.dataset import Dataset
from rnli_jax.evaluation.scoring import member_variables, scorer_for
from rnli_jax.methods.building import build_method
from rnli_jax.parallel import runtime
from rnli_jax.parallel.mesh import Layout
from rnli_jax.util.errors import UserError, missing_extra

if TYPE_CHECKING:
    from rnli_jax.models.bert.checkpoint import PretrainedEncoder


def _classifiers() -> ModuleType:
    try:
        from rnli_jax.models.bert import classifier
    except ModuleNotFoundError as error:
        raise missing_extra(f"A checkpoint needs {error.name}", "bert") from error
    return classifier


@dataclasses.dataclass(frozen=True, eq=False)
class PretrainedClassifier:
    """A checkpoint that has been checked. Its weights are read for the first set, and kept for the next."""

    _source: "PretrainedEncoder"
    precision: str = "float32"

    @classmethod
    def open(cls, spec: str, precision: str = "float32") -> Self:
        """From a name on the Hugging Face Hub or a folder, which `:labels=FIRST/SECOND/...` may follow."""
        classifiers = _classifiers()
        try:
            return cls(classifiers.open_classifier(spec), precision)
        except UserError as error:
            raise type(error)(f"{spec}: {error}") from error

    @property
    def name(self) -> str:
        """What opens it again: its name or absolute path, with any `:labels=`."""
        return self._source.name

    @property
    def classes(self) -> tuple[str, ...]:
        """In the order of its logits. NLI's are spelt as in `NLI_LABELS`."""
        return self._source.classes

    @property
    def checksum(self) -> str:
        """Of its files, and of any `:labels=`."""
        return self._source.checksum

    @property
    def description(self) -> str:
        return _classifiers().describe(self._source)

    def logits(self, dataset: Dataset) -> NDArray[np.float32]:
        """`(pairs, classes)`. It warns of any sentences that it had to cut."""
        return self.logits_and_cut(dataset)[0]

    def logits_and_cut(self, dataset: Dataset) -> tuple[NDArray[np.float32], int]:
        """The logits, and how many sentences lost tokens to the checkpoint's limit on a pair."""
        data = _classifiers().encode(self._source, dataset)
        with runtime.tuned_for([self._settings]):
            method = build_method(self._settings, len(self.classes), data.trained_words, data.architecture)
            return scorer_for(method, self._layout).logits(self._variables, data)[0], data.cut

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        return {**DEFAULTS, **_classifiers().settings_of(self._source), "model.precision": self.precision}

    @functools.cached_property
    def _layout(self) -> Layout:
        return Layout.choose(1, data=1)

    @functools.cached_property
    def _variables(self) -> Any:
        weights = jax.tree.map(lambda leaf: leaf[None], {"model": _classifiers().weights_of(self._source)})
        return member_variables(self._layout.put_members(weights), [self._settings], self._layout)
