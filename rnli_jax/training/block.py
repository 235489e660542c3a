"""A block: members that differ only in traced settings, with the data and programs that they share."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.batching import Batcher, suits_length_batches
from rnli_jax.data.encoding import Encoded, WordTable
from rnli_jax.data.featurizer import placeholder
from rnli_jax.data.labels import to_classes
from rnli_jax.methods.building import build_method
from rnli_jax.parallel import precision
from rnli_jax.parallel.mesh import Layout, put
from rnli_jax.training.hyperparams import Hyperparams
from rnli_jax.training.program import Program, program_for
from rnli_jax.training.progress import Progress
from rnli_jax.training.schedule import planned_steps
from rnli_jax.training.step import Learner, TrainState
from rnli_jax.util.settings import AUTO, Settings


class MemberShapes(NamedTuple):
    """Of one member's state and hyperparameters, and the names of what its step logs."""

    state: TrainState
    hparams: Hyperparams
    metrics: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Block:
    """Members with the same untraced settings, and their training set.

    Attributes:
        devices: By default, all that JAX sees. On those of a described machine, the block can only be compiled.
        in_turn: Whether a device's members step one after another, rather than batched. See `memory.arrange`.
        fixed: The method's `fixed_logits` for each training pair. Without them, the block can be sized but not trained.
    """

    members: Sequence[Settings]
    classes: Sequence[str]
    train: Encoded
    devices: Sequence[Any] | None = None
    in_turn: bool = True
    fixed: Mapping[str, NDArray[np.floating]] | None = None

    @property
    def settings(self) -> Settings:
        """The first member's settings. All members agree on every untraced key."""
        return self.members[0]

    @property
    def precision(self) -> str:
        return precision.resolved(self.settings, self.layout.devices[0])

    @functools.cached_property
    def learner(self) -> Learner:
        settings = {**self.settings, "model.precision": self.precision}
        method = build_method(settings, len(self.classes), self.train.trained_words, self.train.architecture)
        return Learner(method, settings["train.optimizer"], settings["train.clip_norm"])

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout.choose(len(self.members), self.settings["mesh.grid"], self.settings["mesh.data"], self.devices)

    @property
    def program(self) -> Program:
        in_turn = self.in_turn or self.layout.members_on_each(len(self.members)) == 1  # for one, both are the same
        # Only a TPU needs telling how to store trained word vectors.
        has_tables = self.layout.platform == "tpu" and self.learner.method.model.words
        structure = jax.tree.structure(self.shapes.state) if has_tables else None
        return program_for(self.learner, self.layout, in_turn, structure)

    @functools.cached_property
    def by_length(self) -> bool:
        if self.settings["data.batching"] == AUTO:
            return suits_length_batches(self.train.premises, self.train.hypotheses, self.train.labels)
        return self.settings["data.batching"] == "length"

    @functools.cached_property
    def batcher(self) -> Batcher:
        unfitted = placeholder(len(self.train), len(self.classes))
        return Batcher(
            self.train.premises,
            self.train.hypotheses,
            to_classes(self.train, self.classes),
            batch_size=self.settings["train.batch_size"],
            seed=self.settings["data.seed"],
            by_length=self.by_length,
            random_premises=self.learner.method.needs_random_premises,
            fixed=self.fixed or dict.fromkeys(self.learner.method.fixed_logits, unfitted),
            row_multiple=self.layout.data,
            static=self.layout.is_accelerated,
        )

    @functools.cached_property
    def table(self) -> WordTable:
        return put(self.train.table, self.layout.along())

    @property
    def batch_size(self) -> int:
        return min(self.settings["train.batch_size"], len(self.train))

    @property
    def planned_steps(self) -> int:
        return planned_steps(self.settings, self.batcher.steps_per_epoch)

    @functools.cached_property
    def shapes(self) -> MemberShapes:
        columns = Hyperparams.of(self.members[:1], Progress.at_start(self.members[:1]), self.planned_steps)
        hparams = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((), leaf.dtype), columns)
        arguments = hparams, next(self.batcher.batches()), self.train.table
        state, metrics = jax.eval_shape(self.learner.state_and_metrics, *arguments)
        return MemberShapes(state, hparams, ("loss", *metrics, "gradient_norm", "learning_rate"))
