"""A whole run: checks it, starts or reopens its folder, has a job train what is left, and gathers the results."""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
from ml_collections import ConfigDict

from rnli_jax.config import components
from rnli_jax.config.experiment import chosen_in, resolved, without_recipes
from rnli_jax.config.shards import Shard
from rnli_jax.config.sweeps import checked_sweep
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.featurizer import OpenSource
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.table_specs import Data
from rnli_jax.evaluation.dry_run import check_plugins_trace
from rnli_jax.experiment import absent, fine_tuning, planning, registration, warm_start
from rnli_jax.experiment.estimate import warn_if_long_on_cpu
from rnli_jax.experiment.fixed_logits import FixedLogits
from rnli_jax.experiment.given_data import data_settings
from rnli_jax.experiment.growth import Growth, grow
from rnli_jax.experiment.job import Job
from rnli_jax.experiment.late_scores import score_late_sets
from rnli_jax.experiment.member_inputs import load_member_inputs
from rnli_jax.experiment.prepared_data import PreparedData, prepare_data, with_provenances
from rnli_jax.experiment.same_run import check_same_data
from rnli_jax.experiment.scored_sets import ScoredSets
from rnli_jax.experiment.stored_data import StoredData
from rnli_jax.models.featurizers import open_source
from rnli_jax.parallel import precision, processes, runtime
from rnli_jax.parallel.mesh import describe_machine, mesh_shape
from rnli_jax.reporting.report import write_report
from rnli_jax.runs import checkpoints, results
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.heartbeat import Heartbeat
from rnli_jax.runs.record import Record, library_versions
from rnli_jax.util import console
from rnli_jax.util.settings import AUTO


def train(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    *,
    train: Data = None,
    dev: Data = None,
    select: Data = None,
    test: Data = None,
    sweep: Iterable[Mapping[str, Any]] = ({},),
    shard: str | None = None,
) -> dict[str, Any]:
    """Trains and scores a config in a run folder, or resumes and grows the run that is there, and writes its report.

    SIGTERM or Ctrl-C saves a checkpoint, then raises `SystemExit` or `KeyboardInterrupt`. After
    `jax.distributed.initialize`, every process must make the same call.

    Args:
        config: From `rnli_jax.config.defaults`, or a config file's `get_config`. It is not changed.
        train, dev, select, test: A SPEC or a table, in place of the config's `data.*` key; for the last two, also
            several. Tables are kept in the folder's `tables/`.
        sweep: For each member, its overrides of dotted keys.
        shard: `"I/N"`, to train one of N shares of the sweep.

    Returns:
        The contents of `results.json`.

    Raises:
        UserError: For a bad config, bad data, or a folder that holds another run.
    """
    chosen, folder, share = chosen_in(config), RunFolder(workdir), Shard.parse(shard)
    with data_settings(folder, {"train": train, "dev": dev, "select": select, "test": test}) as given:
        chosen |= given
        wanted = Record.of(resolved(chosen, without_recipes(chosen, checked_sweep(sweep))))
        with runtime.tuned_for(wanted.members):
            return run(wanted, folder, share)[0]


def run(wanted: Record, folder: RunFolder, shard: Shard) -> tuple[dict[str, Any], str | None]:
    """The results, and the tables of the config's study as text, if it has one."""
    for settings in wanted.members:
        mesh_shape(jax.device_count(), 1, settings["mesh.grid"], settings["mesh.data"])

    load, opener = functools.cache(load_labelled), functools.cache(open_source)
    with _claimed(folder, shard):
        while not (registered := _register(wanted, folder, shard, load, opener)):
            console.note(f"Another job has just changed the sweep in {folder}, so it is read again.")
        prepared, sets, work = registered
        heartbeat = Heartbeat(folder, shard, list(itertools.chain(*work.begun, *work.new)))
        with heartbeat.beating() if processes.is_leader() else contextlib.nullcontext():
            score_late_sets(work.begun, sets)
            trained = Job(sets.record, prepared, folder, shard, sets, heartbeat).run(work)
        if not trained:
            part = f"Shard {shard} of {folder}" if shard.total > 1 else folder
            console.note(f"{part} {'is finished' if work.begun else 'has no members'}; there is nothing to train")
        return processes.on_leader(lambda: (results.merge_results(folder), report(folder)))


def _register(
    wanted: Record, folder: RunFolder, shard: Shard, load: Callable[[str], Dataset], opener: OpenSource
) -> tuple[list[PreparedData], ScoredSets, registration.Work] | None:
    """Checks the run and enters it in its folder. None if another job has changed the folder's sweep meanwhile."""
    stored = processes.together(lambda: _stored_record(folder))
    # What one process cannot get, all go without.
    lacking = processes.gathered(processes.together(lambda: absent.find_absent(wanted, stored, load, opener)))
    present = absent.without(wanted, list(dict.fromkeys(itertools.chain(*lacking))))
    asked = processes.together(lambda: _whole_sweep(present, stored, folder, load, opener))
    record, prepared = processes.together(lambda: _prepare(asked, stored, folder, shard, load, opener))
    growth = dataclasses.replace(asked, record=record)
    sets = processes.together(lambda: ScoredSets.load(growth, [each.inputs for each in prepared], folder, load))
    late = [[each.dataset.fingerprint for each in own] for own in sets.late]
    processes.check_same("config, sweep, data or --shard", [record.identity, growth.named, late, shard])
    if not (work := processes.on_leader(lambda: registration.register(growth, stored, prepared, folder, shard))):
        return None
    if stored:
        _note_growth(growth, folder)
    return prepared, sets, registration.Work(*work)


def _note_growth(growth: Growth, folder: RunFolder) -> None:
    record, before = growth.record, growth.before
    if new := range(before, len(record.sweep)):
        console.note(f"{folder} grows from {before:,} to {len(record.sweep):,} members, with {record.labels(new)}.")
    if unnamed := sorted(set(range(before)).difference(growth.named)):
        console.note(f"{folder} also has {record.labels(unnamed)}, which this command keeps but does not train.")


def report(folder: RunFolder) -> str:
    with folder.shared_files("report"):
        return write_report(folder)


@contextlib.contextmanager
def _claimed(folder: RunFolder, shard: Shard) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        processes.together(lambda: processes.is_leader() and stack.enter_context(folder.claim(shard)))
        yield


def _stored_record(folder: RunFolder) -> Record | None:
    with folder.shared_files():
        return folder.find_record()


def _with_choices(wanted: Record, opener: OpenSource) -> Record:
    """A new run, with the precision that suits the device, and the schedule that suits each pretrained encoder."""
    auto = precision.resolved({**wanted.config, "model.precision": AUTO}, jax.local_devices()[0])
    facts: dict[str, Any] = {"precisions": {AUTO: auto}, "versions": library_versions(), "machine": describe_machine()}
    return dataclasses.replace(fine_tuning.with_schedules(wanted, opener), **facts)


def _whole_sweep(
    wanted: Record, stored: Record | None, folder: RunFolder, load: Callable[[str], Dataset], opener: OpenSource
) -> Growth:
    if not stored:
        return Growth(_with_choices(wanted, opener), list(range(len(wanted.sweep))))
    growth = grow(stored, wanted, StoredData(stored, folder, load, opener), folder)
    return fine_tuning.for_new_members(growth, opener)


def _prepare(
    growth: Growth,
    stored: Record | None,
    folder: RunFolder,
    shard: Shard,
    load: Callable[[str], Dataset],
    opener: OpenSource,
) -> tuple[Record, list[PreparedData]]:
    """Loads and checks all that the run needs. Quick checks come first, and vectors, a large download, last."""
    wanted = growth.record
    with folder.shared_files():
        blocks, done = folder.blocks(), results.finished_members(folder, wanted)
    member_inputs = load_member_inputs(wanted, stored, folder, load)
    left = sorted(set(planning.share(wanted.members, shard, wanted.grown_at)).intersection(growth.named) - done)
    warn_if_long_on_cpu([(wanted.members[member], member_inputs[member].train) for member in left])
    record = with_provenances(wanted, member_inputs, stored, folder, opener)
    if stored:
        check_same_data(stored, record, folder)
    prepared = prepare_data(record, member_inputs, folder, opener)

    for member, *_ in planning.group(record.members, range(len(record.members))):
        FixedLogits(record.members[member], prepared[record.member_provenances[member]], folder, shard).check()
    begun = {member for block in blocks if checkpoints.has_any(block.checkpoints) for member in block.members}
    for member, *_ in planning.group(record.members, (member for member in left if member not in begun)):
        if record.members[member]["train.init_from"]:
            warm_start.check_fit(record, member, folder)
        if any(each.plugin for each in components.used_by(record.members[member])):
            check_plugins_trace(prepared[record.member_provenances[member]].block([record.members[member]]))
    return record, prepared
