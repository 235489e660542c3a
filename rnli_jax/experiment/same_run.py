"""Refuses a folder whose members the command's settings, code or data would make into something else."""

from collections.abc import Sequence

from rnli_jax.config.components import find
from rnli_jax.config.sweeps import parent_of
from rnli_jax.experiment.matching import EPOCHS
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.declarations import edited_plugins
from rnli_jax.runs.record import SCORED_KEYS, Record
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings


def refusal(folder: object, difference: str, key: str = "") -> UserError:
    """With the `key` that differs, it also says how to have both values."""
    advice = " To add a set, list it after the others." if key in SCORED_KEYS else ""
    advice = advice or " To add members, sweep the old value too." * bool(key)
    return UserError(f"{folder} holds another run: {difference}. Undo the change, or choose another --workdir.{advice}")


def change(key: str, old: object, new: object) -> str:
    return f"{key} was {old!r} and is now {new!r}"


def check_resumable(stored: Record, folder: object) -> None:
    if stored.exported:
        raise UserError(f"{folder} holds an exported model, which cannot be resumed. Choose another --workdir.")
    if edited := edited_plugins(stored.components):
        raise refusal(folder, f"the plug-in {edited[0]} has been edited since")


def check_lengths(stored: Sequence[Settings], wanted: Sequence[Settings], folder: object) -> None:
    """A member may go on for more epochs, if its steps so far would have been the same."""
    parents = set(map(parent_of, stored))
    for index, (old, new) in enumerate(zip(stored, wanted, strict=False)):
        if new[EPOCHS] < old[EPOCHS]:
            reason = ""
        elif new[EPOCHS] == old[EPOCHS]:
            continue
        elif old["train.schedule"] == "linear" or old["train.warmup"]:
            reason = f", and its {'warm-up' if old['train.warmup'] else 'linear schedule'} depends on its length"
        elif find("method", old["method.name"]).value.needs_teacher:
            reason = ", and its teacher has been trained for as long"
        elif index in parents:
            reason = ", and other members start from where it ends"
        else:
            continue
        which = f" (member {index})" * (len(stored) > 1)
        raise refusal(folder, change(EPOCHS, old[EPOCHS], new[EPOCHS]) + reason + which, EPOCHS)


def data_difference(stored: Record, wanted: Record, member: int) -> str | None:
    old, new = stored.provenance(member), wanted.provenance(member)
    for key, content in old.contents.items():
        if content != new.contents[key]:
            named = featurizer_class(stored.members[member]).source_key if key == "data.vectors" else key
            return f"{named} was {old.describe(key)} and is now {new.describe(key)}, with other contents"
    return None


def check_same_data(stored: Record, wanted: Record, folder: object) -> None:
    pairs = zip(stored.member_provenances, wanted.member_provenances, strict=False)
    for member in {pair: member for member, pair in enumerate(pairs)}.values():
        if difference := data_difference(stored, wanted, member):
            raise refusal(folder, difference)
