"""A block: members that differ only in traced settings, with the data and programs that they share."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.batching import Batch, Batcher, suits_length_batches
from rnli_jax.data.encoding import Encoded, WordTable
from rnli_jax.data.labels import to_classes
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.scoring import scorer_for
from rnli_jax.methods.base import Strength
from rnli_jax.parallel import precision
from rnli_jax.parallel.mesh import Layout, put
from rnli_jax.training.program import Program, build_learner, program_for
from rnli_jax.training.progress import MemberProgress, Progress
from rnli_jax.training.schedule import planned_steps
from rnli_jax.training.step import Hyperparams, Learner, TrainState
from rnli_jax.util.settings import AUTO, Settings


@dataclasses.dataclass(frozen=True, eq=False)
class Block:
    """Members with the same untraced settings, and their training set.

    Attributes:
        devices: By default, all that JAX sees. On those of a described machine, the block can only be compiled.
        in_turn: Whether a device's members step one after another, rather than batched. See `memory.arrange`.
    """

    members: Sequence[Settings]
    classes: Sequence[str]
    train: Encoded
    devices: Sequence[Any] | None = None
    in_turn: bool = True

    @property
    def settings(self) -> Settings:
        """Good for every key but the traced ones."""
        return self.members[0]

    @property
    def precision(self) -> str:
        return precision.resolved(self.settings, self.layout.devices[0])

    @functools.cached_property
    def learner(self) -> Learner:
        settings = {**self.settings, "model.precision": self.precision}
        return build_learner(settings, len(self.classes), self.train.trained_words, self.train.architecture)

    @functools.cached_property
    def layout(self) -> Layout:
        return self.layout_for(len(self.members))

    def layout_for(self, members: int) -> Layout:
        return Layout.choose(members, self.settings["mesh.grid"], self.settings["mesh.data"], self.devices)

    def part(self, places: Sequence[int]) -> "Block":
        """A block of some of the members."""
        if len(places) == len(self.members):
            return self
        return dataclasses.replace(self, members=[self.members[place] for place in places])

    def unpadded(self) -> "Block":
        """A like block whose batches have no rows added to divide among devices."""
        if self.layout.data == 1:
            return self
        return dataclasses.replace(self, members=[{**self.settings, "mesh.grid": 1, "mesh.data": 1}])

    @property
    def program(self) -> Program:
        in_turn = self.in_turn or self.layout.members_on_each(len(self.members)) == 1  # for one, both are the same
        return program_for(self.learner, self.layout, in_turn, self._structure_to_lay_out)

    @functools.cached_property
    def _structure_to_lay_out(self) -> Any:
        """Only a TPU needs telling how to store trained word vectors."""
        if self.layout.platform != "tpu" or not self.learner.method.model.words:
            return None
        return jax.tree.structure(self.member_state)

    @functools.cached_property
    def by_length(self) -> bool:
        if self.settings["data.batching"] == AUTO:
            return suits_length_batches(self.train.premises, self.train.hypotheses, self.train.labels)
        return self.settings["data.batching"] == "length"

    @functools.cached_property
    def batcher(self) -> Batcher:
        return Batcher(
            self.train.premises,
            self.train.hypotheses,
            to_classes(self.train, self.classes),
            batch_size=self.settings["train.batch_size"],
            seed=self.settings["data.seed"],
            by_length=self.by_length,
            random_premises=self.learner.method.needs_random_premises,
            row_multiple=self.layout.data,
            static=self.layout.is_accelerated,
        )

    @functools.cached_property
    def table(self) -> WordTable:
        return put(self.train.table, self.layout.along())

    @functools.cached_property
    def first_batch(self) -> Batch:
        return self.program.feed(next(self.batcher.batches()))

    @property
    def batch_size(self) -> int:
        return min(self.settings["train.batch_size"], len(self.train))

    @property
    def planned_steps(self) -> int:
        return planned_steps(self.settings, self.batcher.steps_per_epoch)

    def first_progress(self) -> Progress:
        members = [MemberProgress(each["train.learning_rate"], each["train.keep"] == "best") for each in self.members]
        return Progress(0, members)

    def hparams(self, progress: Progress) -> Hyperparams:
        return self.layout.put_members(self._host_hparams(progress))

    def _host_hparams(self, progress: Progress) -> Hyperparams:
        def column(values: Sequence[Any], dtype: type) -> Any:
            return np.array(values, dtype)

        def setting(key: str, dtype: type) -> Any:
            return column([settings[key] for settings in self.members], dtype)

        decay = 1 / self.planned_steps if self.settings["train.schedule"] == "linear" else 0
        return Hyperparams(
            seed=setting("seed", np.uint32),
            strength=Strength(*(setting(f"method.{name}", np.float32) for name in Strength._fields)),
            learning_rate=column([member.learning_rate for member in progress.members], np.float32),
            decay_per_step=column([decay] * len(self.members), np.float32),
            warmup_steps=column([self.settings["train.warmup"] * self.planned_steps] * len(self.members), np.int32),
            active=column([member.stopped is None for member in progress.members], bool),
        )

    @functools.cached_property
    def member_hparams(self) -> Hyperparams:
        """The shapes of one member's hparams."""
        columns = self._host_hparams(self.first_progress())
        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((), leaf.dtype), columns)

    @functools.cached_property
    def member_state(self) -> TrainState:
        """The shapes of one member's state."""
        arguments = self.member_hparams, next(self.batcher.batches()), self.train.table
        return jax.eval_shape(self.learner.initial_state, *arguments)

    def abstract_arguments(self, batch: Batch) -> tuple[Any, ...]:
        """What `Program.step` takes, as shapes and shardings with no arrays behind the state."""

        def stacked(leaf: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((len(self.members), *leaf.shape), leaf.dtype)

        state, hparams = self.layout.describe_members(jax.tree.map(stacked, (self.member_state, self.member_hparams)))
        return state, self.program.sums_of(hparams.learning_rate), hparams, batch, self.train.table

    def abstract_state(self) -> Any:
        return self.abstract_arguments(next(self.batcher.batches()))[0]

    def logits(self, params: Any, data: Encoded, wanted: Sequence[bool] | None = None) -> NDArray[np.float32]:
        return scorer_for(self.learner.method, self.layout).logits(params, data, wanted or [True] * len(self.members))

    def accuracies(self, params: Any, data: Encoded, wanted: Sequence[bool] | None = None) -> list[float]:
        return metrics.accuracies(self.logits(params, data, wanted), self.classes, data)
