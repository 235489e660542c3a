"""The studies that `report.study` names. A new one is a module with a function `study`, and a line here."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from rnli_jax.config import components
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

NO_STUDY = "none"


class Study(NamedTuple):
    """`keeps_targets` is whether its config's scored sets stay when a flag gives it other training data."""

    findings: Callable[[FinishedRun], Findings]
    keeps_targets: bool = False


for _name, _study in {
    NO_STUDY: Study(plain.study),
    "synthetic": Study(synthetic.study),
    "transfer": Study(transfer.study, keeps_targets=True),
    "transfer_strong": Study(transfer.strong_study, keeps_targets=True),
    "bias_similarity": Study(bias_similarity.study, keeps_targets=True),
    "finetune": Study(finetune.study),
    "cross_validation": Study(cross_validation.study),
    "cross_benchmark": Study(cross_benchmark.study, keeps_targets=True),
    "compare": Study(compare.study, keeps_targets=True),
}.items():
    components.add(components.Component("study", _name, _study))


def findings(run: FinishedRun) -> Findings:
    """The findings of the run's study. If its members are not enough for that, the plain report and the reason."""
    name = run.record.config["report.study"]
    try:
        return components.find("study", name).value.findings(run)
    except StudyError as reason:
        return dataclasses.replace(
            plain.study(run), summary=[Finding(f"The {name} study cannot be reported: {reason}.")]
        )
