"""The checks that every model, method and bias model must pass, for ours and for a user's own."""

import dataclasses
import functools
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rnli_jax.config import components, defaults
from rnli_jax.config.components import Component
from rnli_jax.config.experiment import conflict
from rnli_jax.data.batching import Batch, Tokens
from rnli_jax.data.inputs import load_labelled
from rnli_jax.evaluation.dry_run import trace_block
from rnli_jax.evaluation.predictor import load
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.experiment.run import train
from rnli_jax.runs import predictions
from rnli_jax.training import arguments
from rnli_jax.training.block import Block
from rnli_jax.training.hyperparams import Hyperparams
from rnli_jax.training.progress import Progress
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings

_WORDS = "the a dog cat animal puppy man woman hot cold big large runs sleeps eats quickly".split()  # noqa: SIM905
_LABELS, _PAIRS, _REAL_ROWS = ("entailment", "neutral", "contradiction"), 16, 12
_SETTINGS = {
    "data.vectors": "random:8",
    "data.test": (),
    "model.hidden": 8,
    "model.classifier": (16,),
    "model.dropout": 0.0,
    "train.batch_size": _PAIRS,
    "train.learning_rate": 0.01,
    "train.epochs": 200,
    "train.dev_epochs": 200,
    "train.checkpoint_steps": 0,
    "train.log_steps": 20,
    "mesh.grid": 1,
    "mesh.data": 1,
}


class Trial:
    """A tiny run of one component on a few random pairs, trained in `folder`."""

    def __init__(self, component: Component, folder: Path, overrides: Settings) -> None:
        rng, self.component, self.workdir = np.random.default_rng(0), component, folder / "run"
        sentences = [" ".join(rng.choice(_WORDS, rng.integers(2, 7))) for _ in range(4 * _PAIRS)]
        self.pairs = [(sentences.pop(), sentences.pop(), _LABELS[row % 3]) for row in range(2 * _PAIRS)]
        files = {"data.train": folder / "train.csv", "data.dev": folder / "dev.csv"}
        for path, pairs in zip(files.values(), (self.pairs[:_PAIRS], self.pairs[_PAIRS:]), strict=True):
            path.write_text("\n".join(map(",".join, [("premise", "hypothesis", "label"), *pairs])))
        config = defaults("demo", method="poe" if component.kind == "bias model" else None)
        named = {components.NAMING_KEYS[component.kind]: component.name}
        config.update_from_flattened_dict({key: str(path) for key, path in files.items()})
        train(config, self.workdir, sweep=[{**_SETTINGS, **named, **overrides}])
        self.run, self.dataset = StoredRun(self.workdir), load_labelled(str(files["data.train"]))
        block = Block(self.run.record.members, _LABELS, self.run.encode(self.dataset, 0))
        # Any will do for a teacher or a fixed bias model, but uniform ones would hide what a method does with them.
        fixed = {role: rng.random((_PAIRS, len(_LABELS)), np.float32) for role in block.learner.method.fixed_logits}
        self.block = dataclasses.replace(block, fixed=fixed)
        self.batch = self.block.batcher.batch(np.arange(_PAIRS), 0)._replace(mask=np.arange(_PAIRS) < _REAL_ROWS)

    def probabilities(self, pairs: Sequence[Sequence[str]]) -> np.ndarray:
        premises, hypotheses, *_ = zip(*pairs, strict=True)
        return np.array(
            [[*each["probabilities"].values()] for each in load(self.workdir).predict(premises, hypotheses)]
        )

    @functools.cached_property
    def _step(self) -> Callable[..., Any]:
        """From weights with some noise, since a layer that starts at zero hides the gradients behind it."""
        rng, state = np.random.default_rng(0), jax.tree.map(lambda leaf: leaf[0], arguments.initial_state(self.block))
        params = jax.tree.map(lambda leaf: leaf + rng.normal(0, 0.05, leaf.shape).astype(leaf.dtype), state.params)
        return functools.partial(jax.jit(self.block.learner.gradients), state._replace(params=params))

    def loss_and_gradients(self, batch: Batch, changes: Settings | None = None) -> tuple[Any, Any]:
        members = [{**self.block.settings, **(changes or {})}]
        hparams = jax.tree.map(lambda leaf: leaf[0], Hyperparams.of(members, Progress.at_start(members), 1))
        return self._step(hparams, batch, self.block.table)[::2]


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _close(ours: Any, theirs: Any, tolerance: float) -> bool:
    return jax.tree.all(jax.tree.map(lambda a, b: np.allclose(a, b, rtol=tolerance, atol=tolerance), ours, theirs))


def it_learns(trial: Trial) -> None:
    rows = map(json.loads, trial.run.folder.metrics.read_bytes().splitlines())
    first, *_, last = (row["loss"] for row in rows if row["split"] == "train")
    _require(last < first, f"Its loss went from {first:.3g} to {last:.3g} on {_PAIRS} pairs.")
    if trial.component.kind == "model":
        right = np.count_nonzero(trial.probabilities(trial.pairs[:_PAIRS]).argmax(axis=1) == trial.dataset.labels)
        _require(right == _PAIRS, f"It fits only {right} of {_PAIRS} pairs. Try another train.learning_rate.")


def it_predicts_the_same_after_a_reload(trial: Trial) -> None:
    (dev,) = trial.run.record.provenance(0).sets["data.dev"]
    stored = jax.nn.softmax(predictions.load_logits(trial.run.block_of(0), dev["fingerprint"])[0])
    _require(_close(trial.probabilities(trial.pairs[_PAIRS:]), stored, 1e-5), "It predicts otherwise after a reload.")


def other_pairs_change_no_prediction(trial: Trial) -> None:
    """Sentences of 8 words fill a batch of their own, and are padded only beside longer ones."""
    pairs = [("a dog", "the animal sleeps"), (" ".join(_WORDS[:8]), " ".join(_WORDS[8:]))]
    others = [("the hot zebra " * 3, "a woman runs " * 5), ("", "a cat"), ("a cat", "")]
    alone = np.log([trial.probabilities([pair])[0] for pair in pairs])
    together = np.log(trial.probabilities([*others, *pairs]))
    fault = "A prediction depends on the other pairs of its batch, or on its width."
    _require(_close(together[len(others) :], alone, 1e-4), fault)


def padding_changes_no_gradient(trial: Trial) -> None:
    batch, rng = trial.batch, np.random.default_rng(0)

    def with_junk(tokens: Tokens, kept: Any) -> Tokens:
        junk = rng.integers(tokens.word_count, size=tokens.positions.shape, dtype=np.int32)
        return tokens._replace(positions=np.where(kept(tokens), tokens.positions, junk))

    def changes_nothing(kept: Any, labels: Any) -> bool:
        junk = batch._replace(premise=with_junk(batch.premise, kept), hypothesis=with_junk(batch.hypothesis, kept))
        return _close(trial.loss_and_gradients(junk._replace(labels=labels)), trial.loss_and_gradients(batch), 1e-6)

    _require(
        changes_nothing(lambda tokens: tokens.mask, batch.labels), "It reads past a sentence's end. Use tokens.mask."
    )
    other_labels = np.where(batch.mask, batch.labels, (batch.labels + 1) % len(_LABELS))
    _require(changes_nothing(lambda _: batch.mask[:, None], other_labels), "It counts rows of padding. Use batch_mean.")


def gradients_reach_every_weight(trial: Trial) -> None:
    for path, gradient in jax.tree.leaves_with_path(trial.loss_and_gradients(trial.batch)[1]):
        _require(np.isfinite(gradient).all(), f"The gradient of {jax.tree_util.keystr(path)} is not finite.")
        _require(gradient.any(), f"No gradient reaches {jax.tree_util.keystr(path)}.")


def every_traced_key_has_an_effect(trial: Trial) -> None:
    for name, key in trial.component.keys.items():
        if key.traced:
            value = trial.block.settings[name]
            others = [not value] if key.type is bool else [key.type(each) for each in (0, value / 2, value + 1)]
            found = [trial.loss_and_gradients(trial.batch, {name: each}) for each in (value, *others)]
            _require(not all(_close(each, found[0], 0) for each in found), f"{name} changes no loss or gradient.")


def it_traces_for_an_accelerator_with_every_method(trial: Trial) -> None:
    methods = [each.name for each in components.registered("method") if not each.plugin]
    for name in methods if trial.component.kind == "model" else [trial.block.settings["method.name"]]:
        settings = {**trial.block.settings, "method.name": name, "model.precision": "bfloat16"}
        if not conflict(settings):
            block = Block([settings], _LABELS, trial.block.train)
            trace_block(block, next(block.batcher.batches()).static())


CHECKS = (
    it_learns,
    it_predicts_the_same_after_a_reload,
    other_pairs_change_no_prediction,
    padding_changes_no_gradient,
    gradients_reach_every_weight,
    every_traced_key_has_an_effect,
    it_traces_for_an_accelerator_with_every_method,
)


def check_component(component: type, overrides: Settings | None = None) -> None:
    """Trains a registered model, method or bias model on a few random pairs, and checks it as the shipped ones are.

    Args:
        overrides: Config values for the trial, such as `{"train.learning_rate": 0.003}`.

    Raises:
        AssertionError: Which says what the first check to fail has found.
    """
    if not (found := [each for each in components.registered() if each.value is component]):
        raise UserError(f"check_component takes a class that has been given to @register, not {component!r}.")
    with tempfile.TemporaryDirectory(prefix="rnli-") as folder, console.muted():
        trial = Trial(found[0], Path(folder), overrides or {})
        for check in CHECKS:
            check(trial)
