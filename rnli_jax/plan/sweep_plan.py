"""The members to plan for. What training would refuse is refused here, before anything is compiled."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rnli_jax.config import sweeps
from rnli_jax.data.inputs import data_parts
from rnli_jax.experiment import warm_start
from rnli_jax.plan.stand_ins import stand_in
from rnli_jax.reporting.grouping import group_by
from rnli_jax.util.errors import AbsentData, UserError
from rnli_jax.util.settings import Settings
from rnli_jax.util.wording import counted, listed

_MAY_BE_ABSENT = ("data.train", "model.pretrained")


class SweepPlan(NamedTuple):
    """`inherited` has, for each value of `train.init_from`, how many words have trained vectors there."""

    members: Sequence[Settings]
    swept: Sequence[str]
    inherited: Mapping[str, int]
    assumptions: Sequence[str]


def plan_sweep(config: Settings, sweep: Sequence[Settings]) -> SweepPlan:
    members = sweeps.member_settings(config, sweep)
    data_parts(members)  # for its refusals

    unknown, assumptions = [_unknown_input(each, config) for each in members], []
    if any(unknown):
        names, sweep = listed(filter(None, unknown)), sweeps.only(sweep, [not name for name in unknown])
        if not sweep:
            raise UserError(f"There is nothing to plan without {names}. A plan downloads nothing.")
        assumptions.append(
            f"the sizes of {names} are not known here, so the plan leaves out "
            f"{counted(len(members) - len(sweep), 'member')}, which training would add if it can download them"
        )
        members = sweeps.member_settings(config, sweep)

    inherited: dict[str, int] = {}
    warm = (index for index, each in enumerate(members) if each["train.init_from"])
    for start, indices in group_by(warm, lambda index: members[index]["train.init_from"]).items():  # parents first
        try:
            source, inherited[start] = _source(members[indices[0]], members, inherited)
        except UserError as error:  # it may be in a bucket, or not trained yet
            assumptions.append(f"the run to start from fits and adds no words, since it was not read. {error}")
            continue
        for index in indices:
            warm_start.check_same_shape(members[index], source)
    return SweepPlan(members, list(dict.fromkeys(key for each in sweep for key in each)), inherited, assumptions)


def _unknown_input(settings: Settings, config: Settings) -> str | None:
    """What the member reads that is neither here nor of a known size, if training could skip it."""
    try:
        stand_in(settings)
    except AbsentData:
        added = [settings[key] for key in _MAY_BE_ABSENT if settings[key] != config[key]]
        if settings["data.skip_absent"] and added:
            return " with ".join(added)
        raise
    return None


def _source(settings: Settings, members: Sequence[Settings], inherited: Mapping[str, int]) -> tuple[Settings, int]:
    """The settings of the member that this one starts from, and its number of trained words."""
    if (index := sweeps.parent_of(settings)) is not None:
        parent = members[index]
        return parent, stand_in(parent, inherited.get(parent["train.init_from"], 0)).train.trained_words
    source = warm_start.StartingPoint.of_another_run(settings["train.init_from"])
    return source.run.record.members[source.member], len(source.run.featurizer(source.member).trained_words)
