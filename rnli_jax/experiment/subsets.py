"""Parts of the scored sets that a run scores instead or as well: samples, and the pairs where a shortcut fails."""

import dataclasses

from rnli_jax.data import splits
from rnli_jax.data.inputs import Inputs
from rnli_jax.util.settings import Settings

SUBSET_KEYS = ("data.max_test", "data.hard")


def with_subsets(inputs: Inputs, settings: Settings) -> Inputs:
    return with_samples(inputs, settings)


def with_samples(inputs: Inputs, settings: Settings) -> Inputs:
    """The whole sets have been kept out of training. The sample is the same whatever the seeds."""
    size = settings["data.max_test"]
    samples = {
        each.name: each.take(splits.sample_rows(len(each), size, 0), f"{each.name}#sample")
        for each, _ in inputs.scored()
        if 0 < size < len(each)
    }
    if not samples:
        return inputs
    dev, select, test = (
        [samples.get(each.name, each) for each in sets] for sets in ([inputs.dev], inputs.select, inputs.test)
    )
    names = {name: each.name for name, each in samples.items()}
    left_out = {names.get(name, name): count for name, count in inputs.left_out.items()}
    seen = {names.get(name, name): overlap for name, overlap in inputs.seen.items()}
    return dataclasses.replace(inputs, dev=dev[0], select=select, test=test, left_out=left_out, seen=seen)
