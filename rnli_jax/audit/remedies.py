"""The commands that train away the shortcuts which an audit found."""

import dataclasses
import math
import re
import shlex
from collections.abc import Callable, Mapping, Sequence

from rnli_jax.audit.sets import SEED, AuditSets
from rnli_jax.config.key import split_list
from rnli_jax.config.keys import DEFAULTS
from rnli_jax.data import splits
from rnli_jax.data.inputs import held_out_shares
from rnli_jax.data.own_splits import own_parts
from rnli_jax.data.table_specs import find_table
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import AUTO

CHECKPOINT = "CHECKPOINT"
# By what the user starts from: the config, and the flags that only it takes.
_STARTS = {"scratch": ("poe", []), "checkpoint": ("repair", [f"--config.model.pretrained={CHECKPOINT}"])}


@dataclasses.dataclass(frozen=True)
class Remedy:
    """Training against one bias model. `data` has the value of each `data.` key, and `stem` names the run folders."""

    bias: str
    data: Mapping[str, str]
    stem: str

    def commands(self, named: Callable[[str], str] = str) -> dict[str, str]:
        """The command for a model from `scratch`, and for a `checkpoint`. `named` formats a SPEC."""
        flags = [f"--config.data.{key}={named(value)}" for key, value in self.data.items()]

        def command(config: str, own: Sequence[str]) -> str:
            start = ["rnli", "--config", f"{config}:small", *own, f"--config.method.bias={self.bias}"]
            return shlex.join([*start, *flags, "--workdir", f"runs/{self.stem}-{config}-{self.bias}"])

        return {start: command(*each) for start, each in _STARTS.items()}


def obstacle(sets: AuditSets) -> str | None:
    """Why a training command would be refused on these sets, if it would."""
    if any(map(find_table, (sets.spec, *sets.specs.values()))):
        return "A command cannot read a table in memory. Give the audit a workdir, where it keeps the tables."
    if "dev" not in sets.by_role:
        return "Training needs a dev set."
    if len(split_list(sets.specs.get("test", ""))) > 1:
        return f"data.test would split the SPEC of {sets.title('test')} at its comma."
    train, *scored = sets.by_role.values()
    try:
        if not splits.is_synthetic(train.name):
            splits.without_leaks(train, scored, SEED)
    except UserError:
        return "Training refuses a dev or test set that shares so many pairs with the training set."
    return None


def remedy(sets: AuditSets, bias: str) -> Remedy:
    """A run on the audit's own sets, which also selects and tests on their hard subsets.

    Training holds out the same pairs as the audit, so a set that was held out is left at its default.
    """
    data = {"train": sets.spec, **{role: sets.specs[role] for role in ("dev", "test") if role in sets.specs}}
    if sets.origins["dev"] == "held_out":
        # The audit passes over a corpus's own dev set whose pairs are tested on. Training can tell that only by name.
        settings = {**DEFAULTS, "data.train": sets.spec, "data.test": [data.get("test", AUTO)]}
        marked = own_parts(sets.whole)
        if "dev" not in held_out_shares(settings, len(marked["train"]), marked):
            data["held_out"] = str(math.ceil(splits.HELD_OUT_SHARE * len(marked["train"])))
    stem = re.sub(r"\W+", "-", sets.label).strip("-")[:40] or "data"
    return Remedy(bias, {**data, "hard": bias}, stem)
