"""Small data sets whose truth is known."""

import numpy as np

from rnli_jax.audit.analysis import run_audit
from rnli_jax.audit.classifier import SentenceClassifier
from rnli_jax.audit.sets import AuditSets
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.pairs import Pairs

E, N, C, NOT = NLI_LABELS


def dataset(rows, name="made"):
    premises, hypotheses, labels = zip(*rows, strict=True)
    return Dataset.from_pairs(Pairs(name, premises, hypotheses, np.array(list(map(NLI_LABELS.index, labels)), np.int8)))


def noise(count, seed, shares=None):
    """Rows whose sentences say nothing about their labels."""
    rng = np.random.default_rng(seed)
    shares = shares or {E: 1 / 3, N: 1 / 3, C: 1 / 3}
    sentences = [" ".join(["the", *(f"w{word}" for word in row)]) for row in rng.integers(40, size=(2 * count, 5))]
    labels = rng.choice(list(shares), count, p=list(shares.values())).tolist()
    return list(zip(sentences[:count], sentences[count:], labels, strict=True))


def planted(rows, word, label, every=1):
    """With the word in one of every so many hypotheses that have the label."""
    return [(p, f"{h} {word}" if y == label and not i % every else h, y) for i, (p, h, y) in enumerate(rows)]


def hard_rows(train, scored):
    return SentenceClassifier.fit(train, "hypotheses").predict(scored).wrong


def copied(rows, label, every=1):
    """With the premise's words as the hypothesis in one of every so many pairs that have the label.

    Either sentence alone still looks like any other.
    """
    return [(p, p if y == label and not i % every else h, y) for i, (p, h, y) in enumerate(rows)]


def audited(train, test):
    return run_audit(AuditSets(train, {"train": train, "test": test}, {"train": "given", "test": "given"}, {}, "made"))


def audit_of(train, test):
    return audited(train, test).to_json()
