"""The logits of some members on one set, as rows of results and as files in the run folder."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.splits import NO_OVERLAP, Overlap
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.groups import Groups
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import Record
from rnli_jax.runs.results import Row
from rnli_jax.training.progress import Progress


@dataclasses.dataclass(frozen=True, eq=False)
class Scored:
    """The `(members, pairs, classes)` logits on one set, with counts of what was left out or truncated.

    Attributes:
        cut: The set's sentences that lost tokens to the length limit. `cut_in_training` are the training set's.
        seen: Its pairs that had been trained on. They are not in `dataset`, unless they are all of its pairs.
        left_out: The training pairs that were left out for being in it.
    """

    dataset: Dataset
    roles: Sequence[str]
    coverage: float
    logits: NDArray[np.float32]
    cut: int = 0
    cut_in_training: int | None = None
    seen: Overlap = NO_OVERLAP
    left_out: int = 0

    def rows(self, record: Record, members: Sequence[int], progress: Progress) -> list[Row]:
        dataset, classes = self.dataset, record.provenance(members[0]).classes
        summaries = metrics.summaries(self.logits, classes, dataset, Groups.of(dataset.pairs))
        return [
            {
                "member": record.names[member],
                "index": member,
                "data": dataset.name,
                "fingerprint": dataset.fingerprint,
                "roles": list(self.roles),
                "n": len(dataset),
                **summary,
                "coverage": self.coverage,
                "cut": self.cut,
                "cut_in_training": self.cut_in_training,
                "seen": self.seen.count,
                "seen_share": self.seen.share,
                "seen_unknown": self.seen.unknown,
                "left_out": self.left_out,
                "diverged": state.diverged_at is not None,
            }
            for member, state, summary in zip(members, progress.members, summaries, strict=True)
        ]

    def save(self, folder: RunFolder, block: BlockFolder) -> None:
        predictions.save_pairs(folder, self.dataset.fingerprint, self.dataset.pairs)
        predictions.save_logits(block, self.dataset.fingerprint, self.logits)
