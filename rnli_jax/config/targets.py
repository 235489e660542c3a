"""The transfer targets of Belinkov et al. 2019, which several shipped configs share."""

import copy

from ml_collections import ConfigDict

from rnli_jax.data.sources import selection_split

_TARGETS = (
    "scitail:test",
    "add_one_rte:test",
    "joci:test",
    "mpe_single:test",  # the form of MPE that the authors' code reads
    "dpr:test",
    "mnli:dev_matched",
    "fnplus:test",
    "mnli:dev_mismatched",
    "sick:test",
    "glue_diagnostic:test",
    "spr:test",
    "snli_hard:test",
)


def with_targets(config: ConfigDict, *, select: bool = True) -> ConfigDict:
    """A copy of a preset's config that is also scored on the twelve targets, or on the demo's one.

    Args:
        select: Whether to score the targets' dev sets too, so that a member can be picked for each.
    """
    config = copy.deepcopy(config)
    config.data.test = ["demo:test", "demo:unbiased"] if config.preset == "demo" else ["snli:test", *_TARGETS]
    config.data.select = list(dict.fromkeys(filter(None, map(selection_split, config.data.test)))) if select else []
    config.data.skip_absent = True
    return config
