"""Refuses to resume a folder with settings, code or data that would compute something else."""

from rnli_jax.config import sweeps
from rnli_jax.config.components import all_keys
from rnli_jax.config.keys import FREE
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.runs.declarations import edited_plugins
from rnli_jax.runs.record import LOCATION_KEYS, Record
from rnli_jax.util.errors import UserError


def _refusal(folder: object, difference: str) -> UserError:
    return UserError(f"{folder} holds another run: {difference}. Undo the change, or choose another --workdir.")


def check_same_settings(stored: Record, wanted: Record, folder: object) -> None:
    if stored.exported:
        raise UserError(f"{folder} holds an exported model, which cannot be resumed. Choose another --workdir.")
    if len(wanted.late) < len(stored.late):
        raise UserError(f"Another job has just added {stored.late[-1]} to {folder}. Run this command again.")
    grows = len(wanted.late) > len(stored.late)
    if len(wanted.members) < len(stored.members) or (len(wanted.members) > len(stored.members) and not grows):
        swept = ", ".join(sorted({key for each in (*stored.sweep, *wanted.sweep) for key in each}))
        sizes = f"{len(stored.members):,} members, not {len(wanted.members):,}"
        raise _refusal(folder, f"its sweep over {swept} had {sizes}")
    defaults = {name: key.default for name, key in all_keys().items()}  # a key may be newer than the run
    parents = set(map(sweeps.parent_of, stored.members))
    for index, (old, new) in enumerate(zip(stored.members, wanted.members, strict=False)):
        old = {**defaults, **old}
        for key in new:
            if old[key] == new[key] or key in FREE or key in LOCATION_KEYS:
                continue
            difference = f"{key} was {old[key]!r} and is now {new[key]!r}"
            if key == "train.epochs" and new[key] > old[key]:
                if old["train.schedule"] == "linear" or old["train.warmup"]:
                    difference += (
                        f", and its {'warm-up' if old['train.warmup'] else 'linear schedule'} depends on its length"
                    )
                elif index in parents:
                    difference += ", and other members start from where it ends"
                else:
                    continue
            raise _refusal(folder, difference + (f" (member {index})" if len(stored.members) > 1 else ""))
    if edited := edited_plugins(stored.components):
        raise _refusal(folder, f"the plug-in {edited[0]} has been edited since")


def check_same_data(stored: Record, wanted: Record, folder: object) -> None:
    pairs = zip(stored.member_provenances, wanted.member_provenances, strict=False)
    for member in {pair: member for member, pair in enumerate(pairs)}.values():
        old, new = stored.provenance(member), wanted.provenance(member)
        for key, content in old.contents.items():
            if content != new.contents[key]:
                named = featurizer_class(stored.members[member]).source_key if key == "data.vectors" else key
                difference = f"{named} was {old.describe(key)} and is now {new.describe(key)}"
                raise _refusal(folder, f"{difference}, with other contents")
