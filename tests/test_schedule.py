import dataclasses

import pytest

from rnli_jax.config import defaults
from rnli_jax.config.config_dict import as_settings
from rnli_jax.training.progress import MemberProgress
from rnli_jax.training.schedule import after_epoch

PAPER = as_settings(defaults("paper"))


def _history(accuracies, settings):
    members = [MemberProgress(settings["train.learning_rate"], keeps_best=True)]
    for epoch, accuracy in enumerate(accuracies, 1):
        members.append(after_epoch(members[-1], accuracy, 10 * epoch, settings))
    return members[1:]


def test_infersent_schedule():
    history = _history([70, 80, 80, 81], PAPER)
    assert [each.learning_rate for each in history] == pytest.approx([0.099, 0.09801, 0.01940598, 0.0192119202])
    assert [each.best_step for each in history] == [10, 20, 20, 40]


def test_the_sixth_shrink_stops_the_paper_schedule():
    assert [each.stopped is not None for each in _history([70] * 7, PAPER)] == [False] * 6 + [True]


def test_patience_counts_epochs_in_a_row():
    history = _history([70, 60, 71, 60, 60], PAPER | {"train.patience": 2})
    assert [each.stopped is not None for each in history] == [False] * 4 + [True]


def test_a_diverged_member_stands_for_its_best_weights():
    member = after_epoch(dataclasses.replace(_history([70], PAPER)[0], diverged_at=15), 33, 20, PAPER)
    assert (member.stopped, member.uses_best, member.kept_accuracy) == ("diverged", True, 70)
