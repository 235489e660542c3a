"""A block's compiled programs: one member's step, mapped over the member axis and laid out on a mesh."""

import functools
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from rnli_jax.data.batching import Batch, Tokens
from rnli_jax.data.encoding import WordTable
from rnli_jax.data.shapes import Shape
from rnli_jax.methods.losses import Metrics
from rnli_jax.parallel.members import update_members
from rnli_jax.parallel.mesh import Layout, put
from rnli_jax.training.hyperparams import Hyperparams
from rnli_jax.training.step import Learner, TrainState, is_running
from rnli_jax.training.word_rows import on_used_rows, with_whole_rows

# For a program that runs once. It is the option behind JAX's own `jax_disable_most_optimizations`.
_COMPILE_QUICKLY = {"xla_backend_optimization_level": 0}

Shapes = tuple[Shape, Shape]


class Window(NamedTuple):
    """Several steps' batches, stacked and padded to one size."""

    branches: Any  # for each, which of the shapes it has; their count where there is no batch
    batches: Batch


_Fed = TypeVar("_Fed", Batch, Window)


class Program:
    """Every array that these functions take or give leads with the member axis, but the batch and table.

    Attributes:
        initial_state: `(hparams, batch, table) -> state`
        step: `(state, sums, hparams, batch, table) -> (state, sums)`. It donates the state, and adds
            the step's metrics to the sums, so that the host need not fetch anything at each step.
        steps: `(state, sums, hparams, window, table, shapes) -> (state, sums)`, a `step` for each batch.
        keep_where: `(chosen, new, old) -> weights`, member by member. It donates `old`.
    """

    def __init__(self, learner: Learner, layout: Layout, in_turn: bool, structure: Any = None) -> None:
        """Given the state's tree `structure`, it lays out the word tables of its results. It takes any layout."""
        self._learner, self._layout, self._in_turn = learner, layout, in_turn
        self._batch_shardings = layout.of_batch(learner.method.needs_random_premises)
        self._window_shardings = Window(layout.along(), layout.of_batch(learner.method.needs_random_premises, None))
        members = layout.along("grid")
        self.state_formats = members if structure is None else with_whole_rows(structure, members)
        self.initial_state = jax.jit(
            jax.vmap(learner.initial_state, (0, None, None)),
            out_shardings=self.state_formats,
            compiler_options=None if layout.is_accelerated else _COMPILE_QUICKLY,
        )
        self.step = jax.jit(
            self._block_step,
            in_shardings=(members, members, members, self._batch_shardings, layout.along()),
            out_shardings=(self.state_formats, members),
            donate_argnums=0,
        )
        self.steps = jax.jit(
            self._block_steps,
            in_shardings=(members, members, members, self._window_shardings, layout.along()),
            out_shardings=(self.state_formats, members),
            static_argnums=5,
            donate_argnums=0,
        )
        self.keep_where = jax.jit(jax.vmap(_keep_where), out_shardings=members, donate_argnums=2)

    def _block_step(
        self, state: TrainState, sums: Metrics, hparams: Hyperparams, batch: Batch, table: WordTable
    ) -> tuple[TrainState, Metrics]:
        def gradients(carry: Any, hparams: Hyperparams, shared: Any) -> Any:
            return self._learner.gradients(carry[0], hparams, *shared)

        def update(carry: Any, hparams: Hyperparams, shared: Any, found: Any) -> tuple[TrainState, Metrics]:
            state, metrics = self._learner.update(carry[0], hparams, shared[0], *found)
            return state, jax.tree.map(jnp.add, carry[1], metrics)

        def step(state: TrainState, table: WordTable) -> tuple[TrainState, Metrics]:
            needed = is_running(state, hparams)
            return update_members(
                gradients,
                (state, sums),
                hparams,
                (batch, table),
                layout=self._layout,
                in_turn=self._in_turn,
                needed=needed,
                finish=update,
            )

        return on_used_rows(step, state, batch, table, self._learner.method.model.words)

    def _block_steps(
        self,
        state: TrainState,
        sums: Metrics,
        hparams: Hyperparams,
        window: Window,
        table: WordTable,
        shapes: tuple[Shapes, ...],
    ) -> tuple[TrainState, Metrics]:
        def step(own: Shapes, carry: tuple[TrainState, Metrics], batch: Batch) -> tuple[TrainState, Metrics]:
            return self._block_step(*carry, hparams, _cut(batch, *own), table)

        branches: list[Any] = [*(functools.partial(step, each) for each in shapes), lambda carry, _: carry]
        return jax.lax.scan(
            lambda carry, each: (jax.lax.switch(each.branches, branches, carry, each.batches), None),
            (state, sums),
            window,
        )[0]

    def feed(self, given: _Fed) -> _Fed:
        # Within one process, `jit` moves NumPy arrays itself, and sooner than `device_put` does.
        if jax.process_count() == 1:
            return given
        return put(given, self._window_shardings if isinstance(given, Window) else self._batch_shardings)


def _cut(batch: Batch, premise: Shape, hypothesis: Shape) -> Batch:
    def cut(tokens: Tokens, shape: Shape) -> Tokens:
        return tokens._replace(words=tokens.words[: shape.capacity], positions=tokens.positions[:, : shape.width])

    return batch._replace(
        premise=cut(batch.premise, premise),
        hypothesis=cut(batch.hypothesis, hypothesis),
        random_premise=batch.random_premise and cut(batch.random_premise, premise),
    )


def _keep_where(chosen: jax.Array, new: Any, old: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, chosen), new, old)


@functools.lru_cache(maxsize=8)
def program_for(learner: Learner, layout: Layout, in_turn: bool, structure: Any = None) -> Program:
    """Blocks that differ only in their data or schedule share one program, and so its compilations."""
    return Program(learner, layout, in_turn, structure)
