"""`rnli train`."""

import argparse
import contextlib
import shlex
from pathlib import Path

from rnli_jax.cli.common import configure_process, print_results
from rnli_jax.config.files import load_experiment, shipped_configs
from rnli_jax.config.presets import as_settings
from rnli_jax.config.shards import Shard
from rnli_jax.experiment import run as experiment_run
from rnli_jax.methods import METHODS
from rnli_jax.methods.biased_expert import WithBiasedExpert
from rnli_jax.parallel import cluster, processes, runtime
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.util import console


def _note_what_is_not_real(spec: str, wanted: Record) -> None:
    data, file = wanted.config["data.train"], spec.removesuffix(":demo")
    if data == "demo:train":
        advice = f" For real data, run: rnli --config {shlex.quote(f'{file}:small')}"
        console.note(f"This is a demo on a generated corpus.{advice * (Path(file).stem in shipped_configs())}")
        if any(issubclass(METHODS[each["method.name"]], WithBiasedExpert) for each in wanted.members):
            console.note("poe, focal and learned_mixin gain nothing on it: they need pairs where its cue is wrong.")
    elif wanted.config["data.vectors"].startswith("random:") and not data.startswith("xor:"):
        console.note("The word vectors are random. Pretrained ones, set by --config.data.vectors, do better.")


def run(arguments: argparse.Namespace) -> None:
    configure_process()
    shard = Shard.parse(arguments.shard)
    experiment = load_experiment(arguments.config, arguments.overrides, arguments.sweep)
    wanted = Record(as_settings(experiment.config), experiment.sweep, pinned=experiment.pinned)
    folder = RunFolder(Path("runs") / experiment.name if arguments.workdir is None else arguments.workdir)
    if arguments.distributed:
        runtime.prepare_devices(())  # joining starts JAX
        cluster.join()
    with runtime.tuned_for(wanted.members), contextlib.nullcontext() if processes.is_leader() else console.muted():
        _note_what_is_not_real(arguments.config, wanted)
        results, tables = experiment_run.run(wanted, folder, shard)
    if processes.is_leader():
        print_results(results, arguments.json, tables)
        console.note(f"The run is in {folder}, with a page of its results in report.html")
