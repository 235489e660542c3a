"""The studies that `report.study` names. A new one is a module with a function `study`, and a line here."""

import dataclasses
from collections.abc import Callable

from rnli_jax.reporting.document import Finding
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.studies import (
    bias_similarity,
    compare,
    cross_benchmark,
    cross_validation,
    finetune,
    plain,
    synthetic,
    transfer,
)
from rnli_jax.reporting.studies.findings import Findings, StudyError
from rnli_jax.util.errors import UserError

NO_STUDY = "none"
STUDIES: dict[str, Callable[[FinishedRun], Findings]] = {
    NO_STUDY: plain.study,
    "synthetic": synthetic.study,
    "transfer": transfer.study,
    "transfer_strong": transfer.strong_study,
    "bias_similarity": bias_similarity.study,
    "finetune": finetune.study,
    "cross_validation": cross_validation.study,
    "cross_benchmark": cross_benchmark.study,
    "compare": compare.study,
}


def findings(run: FinishedRun) -> Findings:
    """The findings of the run's study. If its members are not enough for that, the plain report and the reason."""
    name = run.record.config["report.study"]
    if name not in STUDIES:
        raise UserError(f"{run.folder} is a study called {name}, which this version of rnli_jax does not know.")
    try:
        return STUDIES[name](run)
    except StudyError as reason:
        return dataclasses.replace(
            plain.study(run), summary=[Finding(f"The {name} study cannot be reported: {reason}.")]
        )
