"""The `plan` verb. It sets the environment first, and only then imports anything that imports JAX."""

import argparse
import contextlib
import json
import os

from rnli_jax.parallel import runtime
from rnli_jax.plan import compilers
from rnli_jax.plan.chips import GpuTopology, Topology
from rnli_jax.util.errors import UserError


def run(arguments: argparse.Namespace) -> None:
    if arguments.shards < 1:
        raise UserError(f"--shards must be at least 1, not {arguments.shards}.")
    text = arguments.topology
    topology = None if text is None else GpuTopology.parse(text) or Topology.parse(text)
    os.environ["RNLI_OFFLINE"] = "1"  # a plan reads what is at hand, and downloads nothing
    compiler = compilers.for_gpus if isinstance(topology, GpuTopology) else compilers.for_tpus
    with compiler() if topology else contextlib.nullcontext():
        print(_planned(arguments, topology))


def _planned(arguments: argparse.Namespace, topology: Topology | GpuTopology | None) -> str:
    from rnli_jax.config.files import from_flags
    from rnli_jax.plan import machine, summary, text
    from rnli_jax.plan.sweep_plan import plan_sweep

    experiment = from_flags(arguments)
    planned = plan_sweep(experiment.config, experiment.sweep)
    if not topology:
        runtime.prepare_devices(planned.members)  # as for training
    target = machine.described(topology) if topology else machine.local()
    facts = summary.summarize(planned, target, arguments.shards)
    return json.dumps(facts) if arguments.json else text.as_text(facts)
