"""The logits that a fixed bias model or a teacher gives the training pairs. Each is fitted once, and stored."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from rnli_jax import storage
from rnli_jax.config import components, plugins
from rnli_jax.config.keys import FREE, KEYS
from rnli_jax.config.presets import layered, preset_defaults
from rnli_jax.config.shards import Shard
from rnli_jax.data.inputs import INPUT_KEYS
from rnli_jax.data.spec import names_a_file, training_spec
from rnli_jax.evaluation.scoring import block_logits
from rnli_jax.experiment.loop import train_block
from rnli_jax.experiment.prepared_data import PreparedData
from rnli_jax.experiment.starting import starting_weights
from rnli_jax.methods.bias import FixedBiasModel, Logits, TrainingSet
from rnli_jax.methods.building import build_fixed_bias
from rnli_jax.models.configured import own_values
from rnli_jax.models.featurizers import featurizer_class, open_source
from rnli_jax.parallel import processes
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import LOCATION_KEYS
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


@dataclasses.dataclass(frozen=True, eq=False)
class FixedLogits:
    """Of one member, and so of all those that can share its block."""

    settings: Settings
    prepared: PreparedData
    folder: RunFolder
    shard: Shard

    def check(self) -> None:
        """Refuses, before any training, a file of scores that cannot be joined, or that has changed since."""
        if not components.reads_bias_file(self.settings):
            return
        name, path = self.settings["method.bias"], self.folder.fixed_logits(self._bias_digest)
        if path.exists() and not names_a_file(name):  # the run has its own copy
            return
        with console.muted():
            logits = self._fit_bias()
        if path.exists() and not np.allclose(logits, predictions.read_logits(path), atol=1e-5):
            raise UserError(
                f"{self.folder} holds another run: the scores in {name} have changed since. "
                "Undo the change, give the file another name, or choose another --workdir."
            )

    def get(self, role: str) -> Logits:
        """`role` is one of a method's `fixed_logits`. Every process must call it."""
        if role == "bias":
            return self._stored(self._bias_digest, self._fit_bias)
        settings = self._plain(self.settings)
        fitted_by = {key: value for key, value in settings.items() if _decides_a_teacher(key, settings)}
        digest = self._digest(fitted_by, self.prepared.source_checksum)
        return self._stored(digest, lambda: self._learn("teacher", digest, settings, self.prepared))

    def _digest(self, *facts: Any) -> str:
        inputs = self.prepared.inputs
        data = inputs.train.fingerprint, inputs.dev.fingerprint, inputs.classes, self.settings["data.seed"]
        return hashlib.sha256(json.dumps([data, facts], sort_keys=True).encode()).hexdigest()

    @functools.cached_property
    def _bias_digest(self) -> str:
        bias = components.used_by(self.settings)[-1]
        return self._digest(bias.name, own_values(bias, self.settings, traced=None))

    def _stored(self, digest: str, fit: Callable[[], Logits]) -> Logits:
        """Shards may fit at the same time. All then use what the first has stored."""
        path = self.folder.fixed_logits(digest)

        def keep(logits: Logits) -> None:
            with self.folder.shared_files():
                if not path.exists():
                    predictions.write_logits(path, logits)
                if (scratch := self._scratch(digest)).metrics.exists():
                    storage.remove_folder(scratch.path, lambda: True)

        if not processes.on_leader(path.exists):
            processes.on_leader(functools.partial(keep, fit()))
        return processes.together(lambda: predictions.read_logits(path))

    def _scratch(self, digest: str) -> RunFolder:
        """For the checkpoints of a model that is trained first, so that it can be interrupted too."""
        path = self.folder.fixed_logits(digest)
        return RunFolder(path.with_name(path.name.replace(".npz", f"-{self.shard.number}-of-{self.shard.total}")))

    def _fit_bias(self) -> Logits:
        bias, inputs = components.used_by(self.settings)[-1], self.prepared.inputs
        model: FixedBiasModel = build_fixed_bias(self.settings)
        spec, learn = training_spec(self.settings["data.train"]), functools.partial(self._learn_other, bias.title)
        train = TrainingSet(inputs.train, inputs.classes, spec, learn)
        try:
            logits = np.asarray(model.fit(train), np.float32)
        except Exception as error:  # a plug-in may raise anything
            if bias.plugin is None:
                raise
            raise plugins.located(error, components.plugin_files(), bias.plugin.files[0]) or error from error
        if logits.shape != (shape := (len(inputs.train), len(inputs.classes))) or not np.isfinite(logits).all():
            raise UserError(f"The bias model {bias.name} must give finite logits of shape (pairs, classes), {shape}.")
        return logits

    def _plain(self, settings: Settings) -> dict[str, Any]:
        """With the plain loss, and a seed that no member has to itself."""
        return {**settings, "method.name": "baseline", "seed": self.settings["data.seed"]}

    def _learn_other(self, title: str, chosen: Settings) -> Logits:
        kept = {key: self.settings[key] for key in ("preset", "data.seed", *FREE)}
        chosen = self._plain({**kept, **chosen})
        settings, inputs = layered(chosen, preset_defaults(chosen["preset"])), self.prepared.inputs
        kind = featurizer_class(settings)
        source = open_source(kind, settings[kind.source_key])
        prepared = PreparedData(inputs, kind.build(inputs, source), lambda _: source, source.checksum)
        return self._learn(title.lower(), self._bias_digest, settings, prepared)

    def _learn(self, title: str, digest: str, settings: Settings, prepared: PreparedData) -> Logits:
        block, scratch = prepared.block([settings]), self._scratch(digest)
        console.note(f"training the {title} first: {settings['model.name']}, {block.planned_steps:,} steps")
        dev, start = prepared.encoded(prepared.inputs.dev, settings), starting_weights(block, prepared, self.folder)
        progress, weights, _ = train_block(block, dev, scratch, scratch.block([0]), [f"the {title}"], start)
        if progress.members[0].diverged_at is not None:
            raise UserError(f"The {title} diverged, so no member can learn from it.")
        return block_logits(block, weights, block.train)[0]


def _decides_a_teacher(key: str, settings: Settings) -> bool:
    is_read = key in KEYS or key in components.find("model", settings["model.name"]).keys
    return is_read and key not in (*FREE, *LOCATION_KEYS, *INPUT_KEYS) and not key.startswith("method.")
