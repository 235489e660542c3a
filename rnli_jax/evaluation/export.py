"""Exports one member as a small run folder, with no optimizer state and no text of any corpus."""

import contextlib
import dataclasses
import os
from typing import Any

import jax
from flax import traverse_util

from rnli_jax import storage
from rnli_jax.config.sweeps import parent_of
from rnli_jax.data.featurizer import Featurizer
from rnli_jax.data.splits import NOTHING
from rnli_jax.data.tokenizer import TREEBANK_ONLY, tokenize
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.methods.base import Method
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.parallel.mesh import Layout
from rnli_jax.runs import checkpoints, results, seen
from rnli_jax.runs.declarations import declarations_of
from rnli_jax.runs.folder import RunFolder
from rnli_jax.training.progress import Progress
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_MOST_TOKENS_A_WORD = 4


def export(run: StoredRun, member: int, destination: str | os.PathLike[str]) -> None:
    """The destination must be absent or empty. It becomes a run folder only once it is whole."""
    with storage.building(_vacant(destination)) as partial:
        _write(run, member, RunFolder(partial))


def export_checkpoint(run: StoredRun, member: int, destination: str | os.PathLike[str]) -> None:
    """As `export`, but in the layout of `transformers`."""
    path, settings, method = _vacant(destination), run.record.members[member], run.method(member)
    try:
        if type(method).predict is not Method.predict:
            raise UserError(
                f"Its method, {settings['method.name']}, does not predict with the model's own head on the pair. "
                "Choose another member, or leave out --format to export a run folder."
            )
        classes = run.record.provenance(member).classes
        write = run.featurizer(member).checkpoint_writer(settings, classes, run.finder(member))
    except UserError as error:
        raise type(error)(f"{run.record.label(member)} cannot be exported for transformers. {error}") from error
    weights = jax.tree.map(lambda leaf: leaf[0], run.read_weights([member])[1]["model"])
    with storage.building(path) as partial:
        write(partial, weights)


def _vacant(destination: str | os.PathLike[str]) -> storage.Location:
    path = RunFolder(destination).path
    with storage.reporting_write_faults(path):
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise UserError(f"{destination} already exists. Export to a new or empty folder.")
    return path


def _write(run: StoredRun, member: int, folder: RunFolder) -> None:
    provenance = run.record.provenance(member)
    settings = run.record.members[member]
    if moved := run.moved_source(provenance):
        provenance = dataclasses.replace(provenance, vectors={**provenance.vectors, "name": moved})
        settings = {**settings, featurizer_class(settings).source_key: moved}
    trained = seen.seen_by(run.folder, run.record, [member])
    digests = {"trained": trained.digest, "earlier": NOTHING.digest}
    provenance = dataclasses.replace(provenance, seen=digests, earlier_unknown=trained.unknown)
    if parent_of(settings) is not None:  # which is no longer in the same folder
        settings = {**settings, "train.init_from": f"{run.folder}{settings['train.init_from']}"}
    record = dataclasses.replace(
        run.record,
        config={**settings, "report.study": "none"},
        sweep=[{key: settings[key] for key in run.record.names[member]}],
        provenances=[provenance],
        member_provenances=[0],
        exported=True,
        grown_at=(),
        components=declarations_of([settings]),
    )
    featurizer = run.featurizer(member).alphabetical()
    if provenance.tokenizer == TREEBANK_ONLY and any(
        len(tokenize(word)) > _MOST_TOKENS_A_WORD for word in featurizer.text_words
    ):
        console.warn(
            f"The tokenizer of {run.folder} does not split text without spaces, so the export's list of words may "
            "hold whole sentences. Train the run again before you pass it on."
        )
    featurizer.save(folder.vocabulary(provenance))
    seen.save(folder, trained)

    block, (progress, weights) = folder.add_block([0]), run.read_weights([member])
    weights = Layout.choose(1, data=1).put_members(_with_word_order(weights, run.featurizer(member), featurizer))
    state = progress.members[0]
    # The kept weights become the only ones.
    state = dataclasses.replace(state, keeps_best=False, dev_accuracy=state.kept_accuracy)
    with contextlib.closing(checkpoints.Saver(block.checkpoints, weights)) as saver:
        saver.save(Progress(progress.step, [state]), {"weights": weights})

    stored = run.stored_rows(run.block_of(member), progress.step)
    if rows := [{**row, "index": 0} for row in stored if row["index"] == member]:
        results.write_block_results(block, rows, progress.step, record.config["train.epochs"])
    results.merge_results(folder, record)
    folder.write_record(record)  # last, since a bucket has no rename to make the folder appear at once


def _with_word_order(weights: Any, old: Featurizer, new: Featurizer) -> Any:
    """Each table of trained word vectors, with its rows in the new featurizer's order."""
    if new is old:
        return weights
    rows = {word: row for row, word in enumerate(old.trained_words)}
    order = [rows[word] for word in new.trained_words]
    return traverse_util.path_aware_map(lambda path, leaf: leaf[:, order] if path[-1] == "words" else leaf, weights)
