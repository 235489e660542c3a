"""The usual benchmark of debiasing: MultiNLI to HANS, FEVER to Symmetric and QQP to PAWS."""

import functools

from rnli_jax.data.relatives import HARD
from rnli_jax.reporting import grouping
from rnli_jax.reporting.challenges import Outcome, find_tasks, shortcut_of
from rnli_jax.reporting.document import Section
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.studies.findings import Findings, StudyError, register
from rnli_jax.reporting.titles import whole

_KNOWN = "known"
_SETS = ("mnli:dev_matched", "hans:test", "fever:dev", "fever_symmetric:test", "qqp:dev", "paws_qqp:test")
# By method and bias model, on each of those sets.
_PUBLISHED = {
    ("baseline", ""): (84.5, 61.5, 85.6, 55.7, 87.9, 48.7),
    ("reweight", _KNOWN): (83.5, 69.2, 84.6, 61.7, 85.5, 49.7),
    ("poe", _KNOWN): (82.9, 67.9, 86.5, 60.6, 84.3, 50.3),
    ("conf_reg", _KNOWN): (84.5, 69.1, 86.4, 60.5, 85.0, 49.0),
    ("poe", "weak"): (83.3, 67.9, 85.3, 58.5),
}
_SOURCE = (
    "Published figures are for BERT-base on the whole corpora, from Table 2 of Du et al. 2023, quoted second-hand. "
    "Those for QQP and PAWS are F1, and ours are accuracy. Their known-bias models differ from ours, and the weak "
    "learner (Sanh et al. 2021) adds the plain loss to the product's. Compare the gains, and not the levels."
)


def _bias(run: FinishedRun, member: int, challenge: ScoredSet) -> str:
    """The known bias is the shortcut that the task's challenge set tests."""
    if "method.bias" not in run.record.component("method", run.value(member, "method.name")).keys:
        return ""
    return _KNOWN if run.value(member, "method.bias") == shortcut_of(challenge) else run.typed(member, "method.bias")


def _title(run: FinishedRun, members: Members, challenge: ScoredSet) -> str:
    """It is the same in every task, so that the main table has one row for them all."""
    method, bias = grouping.method_of(run, members[0]), _bias(run, members[0], challenge)
    peers = [each for each in run.scored_on(challenge) if grouping.method_of(run, each) == method]
    keys = grouping.varying_keys(run, peers, ["method.bias", *method.hparams])
    return grouping.with_values(run, method.title + f", {bias} bias" * bool(bias), members[0], keys)


@register("debiasing", keeps_tasks=True)
def study(run: FinishedRun) -> Findings:
    if not (tasks := find_tasks(run, functools.partial(_title, run))):
        raise StudyError("it needs a finished baseline and method, an in-domain test set, and a challenge or hard set")
    leads = {tuple(each.members): task.challenges[0] for task in tasks for each in task.rows.values()}

    def published(members: Members, test: ScoredSet) -> float | None:
        row = run.value(members[0], "method.name"), _bias(run, members[0], leads[tuple(members)])
        name = whole(test.untitled).replace("dev_disjoint", "dev") if HARD not in test.name else ""
        return dict(zip(_SETS, _PUBLISHED.get(row, ()), strict=False)).get(name)

    outcome = Outcome(run, tasks)
    sections = [Section("Each task, beside the published figures", outcome.tables(published, [_SOURCE]))]
    return Findings("The debiasing benchmark", [], sections, outcome.rows, outcome.sentences(), outcome.rows)
