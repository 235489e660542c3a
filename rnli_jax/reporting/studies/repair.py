"""A checkpoint tuned against a bias: what it gained on the challenge set, and what it lost in domain."""

from rnli_jax.reporting import grouping
from rnli_jax.reporting.challenges import Outcome, find_tasks
from rnli_jax.reporting.document import Section
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.studies.findings import Findings, StudyError, register, require_one_baseline


@register("repair", shares_strengths=False)
def study(run: FinishedRun) -> Findings:
    titles = grouping.setting_titles(run)
    if not (tasks := find_tasks(run, lambda members, _: titles[members[0]])):
        raise StudyError("it needs a finished baseline and method, an in-domain test set, and a challenge or hard set")
    require_one_baseline(run)
    outcome = Outcome(run, tasks)
    sections = [Section("Gain and cost", outcome.tables())]
    return Findings("Repair of a checkpoint", [], sections, outcome.rows, outcome.sentences(), outcome.rows)
