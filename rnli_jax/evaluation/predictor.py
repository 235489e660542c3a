"""A trained member or a checkpoint, ready to label new pairs."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rnli_jax.data import table_specs
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import report_dropped
from rnli_jax.data.pairs import NO_LABEL, Pairs
from rnli_jax.data.sources import load_dataset
from rnli_jax.data.table_specs import Data
from rnli_jax.data.tables import as_table
from rnli_jax.evaluation.selection import choose_member
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.util.errors import UserError


class Prediction(TypedDict):
    id: NotRequired[str | int]
    label: str
    probabilities: dict[str, float]


class Labeller:
    """Turns a model's `(pairs, classes)` logits into labels and probabilities.

    Attributes:
        labels: The names of the classes that it tells apart.
    """

    def __init__(self, name: str, labels: Sequence[str], logits: Callable[[Dataset], NDArray[np.floating]]) -> None:
        self._name, self.labels, self._logits = name, tuple(labels), logits

    def predict(self, premises: Iterable[str] | Data, hypotheses: Iterable[str] | None = None) -> list[Prediction]:
        """A label and the probability of each class for each pair, in the order given.

        It takes two lists of sentences, or else what `predict_data` takes.
        """
        if hypotheses is None:
            return self.predict_data(premises)
        premises, hypotheses = _sentences("premises", premises), _sentences("hypotheses", hypotheses)
        if len(premises) != len(hypotheses):
            raise UserError(f"There are {len(premises)} premises but {len(hypotheses)} hypotheses.")
        if not premises:
            return []
        pairs = Pairs("the input", premises, hypotheses, np.full(len(premises), NO_LABEL, np.int8))
        return self._predict(Dataset.from_pairs(pairs))

    def predict_data(self, data: Data | Dataset) -> list[Prediction]:
        """Predicts every row of a SPEC or a table, labelled or not, with the `id` of each that has one.

        An id is text, unless a table has it as an integer.
        """
        if isinstance(data, Dataset):
            return self._with_ids(data)
        if table_specs.is_spec(data):
            return self._with_ids(load_rows(os.fspath(data)))
        if not (table := as_table(data)).rows:
            return []
        with table_specs.in_memory() as spec_of:
            return self._with_ids(load_rows(spec_of(table, "data")), table.own_ids())

    def _with_ids(self, dataset: Dataset, own_ids: Mapping[str, str | int] | None = None) -> list[Prediction]:
        named = zip(dataset.pairs.ids or [""] * len(dataset), self._predict(dataset), strict=True)
        return [{"id": (own_ids or {}).get(name, name), **each} if name else each for name, each in named]

    def _predict(self, dataset: Dataset) -> list[Prediction]:
        logits = self._logits(dataset).astype(np.float64)
        if not np.isfinite(logits).all():
            raise UserError(f"{self._name} has diverged: its outputs are not finite.")
        return [
            {"label": self.labels[row.argmax()], "probabilities": dict(zip(self.labels, row.tolist(), strict=True))}
            for row in special.softmax(logits, axis=1)
        ]


class Predictor(Labeller):
    """Predicts labels with one trained member. `load` returns one.

    Attributes:
        member: The member's method, seed and swept settings, as in `results.json`.
    """

    def __init__(self, run: StoredRun, member: int) -> None:
        loaded = run.load([member])

        def logits(dataset: Dataset) -> NDArray[np.floating]:
            return loaded.scorer.logits(loaded.weights, run.encode(dataset, member))[0]

        super().__init__(run.record.label(member), run.record.provenance(member).classes, logits)
        self.member: dict[str, Any] = run.record.names[member]


def load_rows(spec: str) -> Dataset:
    dataset = load_dataset(spec, for_prediction=True)
    report_dropped(dataset)
    return dataset


def _sentences(what: str, given: Iterable[str]) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise UserError(f"The {what} must be a list of strings. For one pair, write predict([premise], [hypothesis]).")
    sentences = list(given)
    for index, sentence in enumerate(sentences):
        if not isinstance(sentence, str):
            raise UserError(f"The {what} must be strings, but item {index} is {sentence!r}.")
    return sentences


def load(
    workdir: str | os.PathLike[str],
    *,
    member: int | str | None = None,
    select_on: Data = None,
    select_by: str | None = None,
    vectors: str | os.PathLike[str] | None = None,
) -> Predictor:
    """Loads one member of a run folder: by default, the best on its `data.select`, or else on its `data.dev`.

    Args:
        member: Its index in the sweep, or settings that pick it out, such as `"method.alpha=0.4,seed=1"`.
        select_on: A SPEC or a table, to take the member that scores best there.
        select_by: `"accuracy"` or `"macro_f1"`: what "best" means.
        vectors: Where the run's vector file has moved to, or `"none"` to treat new words as unknown.
    """
    run = StoredRun(workdir, vectors)
    with table_specs.in_memory() as spec_of:
        chosen = choose_member(run, member, None if select_on is None else spec_of(select_on, "select_on"), select_by)
    return Predictor(run, chosen)
