"""`rnli train`."""

import argparse
import contextlib
import shlex
from pathlib import Path

from rnli_jax.cli.common import configure_process, print_results
from rnli_jax.config.files import from_flags, shipped_configs
from rnli_jax.config.shards import Shard
from rnli_jax.experiment import run as experiment_run
from rnli_jax.parallel import cluster, processes, runtime
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.util import console
from rnli_jax.util.wording import listed


def _note_what_is_not_real(spec: str, wanted: Record) -> None:
    data, file = wanted.members[0]["data.train"], spec.removesuffix(":demo")
    reads_vectors = any("model.pretrained" not in each.keys for each in wanted.components["model"].values())
    if data.startswith("demo:train"):
        advice = f" For real data, run: rnli --config {shlex.quote(f'{file}:small')}"
        console.note(f"This is a demo on a generated corpus.{advice * (Path(file).stem in shipped_configs())}")
        names = [name for name, each in wanted.components["method"].items() if "method.bias" in each.keys]
        if names and data == "demo:train":
            console.note(f"Expect no gain from {listed(names)} on it: a bias model needs pairs where the cue is wrong.")
    elif wanted.config["data.vectors"].startswith("random:") and not data.startswith("xor:") and reads_vectors:
        console.note("The word vectors are random. Pretrained ones, set by --config.data.vectors, do better.")


def run(arguments: argparse.Namespace) -> None:
    configure_process()
    shard = Shard.parse(arguments.shard)
    experiment = from_flags(arguments)
    wanted = Record.of(experiment)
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
