"""Run folders made from made-up logits by the real writers, with no training."""

import csv
import dataclasses
import zlib

import numpy as np

from rnli_jax.config import defaults, grid
from rnli_jax.config.config_dict import as_settings
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.data.pairs import Pairs
from rnli_jax.evaluation.scored import Scored
from rnli_jax.runs import results
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.logs import MetricsLog
from rnli_jax.runs.record import Provenance, Record
from rnli_jax.training.progress import MemberProgress, Progress

BASELINE = {"method.name": "baseline"}


def dataset(name, size=120, labels=THREE_WAY, **changes):
    """Three pairs to a premise, with the labels in turn."""
    premises = [f"Premise {row // 3} of {name}." for row in range(size)]
    hypotheses = [f"Hypothesis {row}." for row in range(size)]
    indices = np.resize([NLI_LABELS.index(label) for label in labels], size).astype(np.int8)
    return Dataset.from_pairs(dataclasses.replace(Pairs(name, premises, hypotheses, indices), **changes))


def hans():
    """Two heuristics, each with 30 pairs of each label."""
    return dataset(
        "hans:test", labels=TWO_WAY, categories={"heuristic": ["lexical_overlap"] * 60 + ["subsequence"] * 60}
    )


def answering(data, accuracy, classes=THREE_WAY):
    """Logits that are right on the first `accuracy` percent of the pairs, and wrong on the rest."""
    gold = np.array([classes.index(NLI_LABELS[each]) if NLI_LABELS[each] in classes else 1 for each in data.labels])
    right = np.arange(len(data)) < round(len(data) * accuracy / 100)
    return np.eye(len(classes), dtype=np.float32)[np.where(right, gold, gold == 0)]


def noisy(settings, data, classes=THREE_WAY):
    """Better than chance, and different for each member. They depend on the text and not on the labels."""
    random = np.random.default_rng(zlib.crc32(repr((list(settings.values()), data.name)).encode()))
    hint = np.eye(len(classes))[np.arange(len(data)) % len(classes)]
    return (hint + random.normal(size=hint.shape)).astype(np.float32)


def method_grid(name, alphas=(0.1, 1.0), betas=(0.2, 0.8), seeds=(0,)):
    return grid({"method.alpha": alphas, "method.beta": betas, "seed": seeds}, over=[{"method.name": name}])


def baselines(seeds):
    return grid({"seed": range(seeds)}, over=[BASELINE])


def snli_inputs(select=(), test=()):
    return Inputs(dataset("snli:train", 30), dataset("snli:dev"), list(select), [dataset("snli:test"), *test])


def make_run(path, sweep, inputs, logits=noisy, *, config=None, missing=(), diverged=(), added=(), **facts):
    """`inputs` may be a function of a member's settings. `logits` is one of its settings and a set."""
    folder = RunFolder(path)
    record = Record({**as_settings(defaults("small")), **(config or {})}, sweep, **facts)
    own = [inputs(settings) if callable(inputs) else inputs for settings in record.members]
    distinct = list(dict.fromkeys(own))
    provenances = [Provenance.of(each, {"name": "random:8", "checksum": "0"}, "words", "") for each in distinct]
    record = dataclasses.replace(record, provenances=provenances, member_provenances=list(map(distinct.index, own)))
    folder.write_record(record)
    for each in distinct:
        if members := [member for member in range(len(sweep)) if own[member] is each and member not in missing]:
            block, rows = folder.add_block(members), []
            states = [MemberProgress(0.1, True, diverged_at=1 if member in diverged else None) for member in members]
            for data, roles in [*each.scored(), *((data, ["added"]) for data in added)]:
                scored = Scored(data, roles, 100.0, np.stack([logits(record.members[one], data) for one in members]))
                scored.save(folder, block)
                rows += scored.rows(record, members, Progress(1, states))
            results.write_block_results(block, rows, 1, record.members[members[0]]["train.epochs"])
    results.merge_results(folder, record)
    return folder


def log_curves(folder, members):
    log = MetricsLog(folder, members, 0)
    for step in (1, 2, 3):
        log.write("train", step, step, {member: {"loss": 1 / step + member / 100} for member in members})
        log.write("dev", step, step, {member: {"accuracy": 50 + 10 * step - member} for member in members})


def read_table(folder, name):
    with (folder.path / "report" / f"{name}.csv").open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def flat(text):
    return " ".join(text.split())
