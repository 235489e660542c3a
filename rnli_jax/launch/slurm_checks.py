"""Checks a sweep before it is submitted, so that no job fails after a wait in the queue. Nothing is written."""

import os
from pathlib import Path

from rnli_jax.data import named
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.download import data_folders
from rnli_jax.data.inputs import data_parts
from rnli_jax.data.spec import FilePart, NamedPart
from rnli_jax.data.vectors import NAMED_VECTORS
from rnli_jax.experiment import absent, growth
from rnli_jax.experiment.stored_data import UnreadData
from rnli_jax.launch import inputs
from rnli_jax.launch.slurm_options import Resources
from rnli_jax.parallel.mesh import mesh_shape
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.storage import absolute_path
from rnli_jax.util import console
from rnli_jax.util.errors import UserError


def check(record: Record, folder: RunFolder, resources: Resources) -> None:
    if stored := folder.find_record():
        with console.muted():
            growth.grow(stored, absent.without(record, stored.absent), UnreadData(), folder)
    if resources.gpus_per_node:
        for grid, data in {(each["mesh.grid"], each["mesh.data"]) for each in record.members}:
            mesh_shape(resources.tasks, 1, grid, data)

    parts = data_parts(record.members)
    paths = [(key, part.path) for key, part in parts if isinstance(part, FilePart)]
    sources = list(filter(None, map(inputs.source_path, record.members)))
    if not stored:  # a run that has begun may no longer need these
        paths += sources
        paths += [("method.bias", part.path) for part in map(inputs.bias_file, record.members) if part]
        paths += [("train.init_from", run) for run in map(inputs.run_to_start_from, record.members) if run]
    for key, path in dict.fromkeys(paths):
        if not inputs.is_in_bucket(path) and not inputs.exists(path):
            fault = f"{key} names {path}, but there is no {absolute_path(path)}."
            if not resources.follows_another_job:
                raise UserError(fault)
            console.warn(f"{fault} The job that this one waits for must make it.")

    if inputs.is_in_bucket(os.environ.get("RNLI_DATA_DIR", "")):
        return  # to look for a corpus in a bucket is to fetch it
    lacking = [part for _, part in parts if isinstance(part, NamedPart) and _lacks_corpus(part)]
    for part in dict.fromkeys(part for part in lacking if CORPORA[part.corpus].must_be_built):
        console.warn(named.building_advice(part.corpus, part.split))
    downloads = [part.name for part in lacking if not CORPORA[part.corpus].must_be_built]
    if not stored:
        downloads += filter(_lacks_vectors, dict.fromkeys(map(inputs.source, record.members)))
    if downloads:
        console.warn(
            f"This machine does not have {', '.join(dict.fromkeys(downloads))}. One job will download each while the "
            "others wait. If the nodes are offline, fetch them first, as docs/slurm.md describes."
        )


def _lacks_corpus(part: NamedPart) -> bool:
    return part.corpus in CORPORA and named.find_split(part.corpus, part.split) is None


def _lacks_vectors(spec: str) -> bool:
    return spec in NAMED_VECTORS and not any(any(Path(str(each)).glob(f"{spec}.*")) for each in data_folders("vectors"))
