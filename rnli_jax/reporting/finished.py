"""The finished part of a run, as a report reads it: scores from `results.json`, and predictions when asked for."""

import collections
import dataclasses
import functools
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.config.components import checked
from rnli_jax.data.labels import scoring_space, to_classes
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.relatives import SAMPLE
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import Difference, Sample, difference, interval
from rnli_jax.evaluation.systems import Answers, Benchmark, System
from rnli_jax.reporting.titles import SPEC_KEYS, shortener, titles, untitled, whole
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.runs.record import LOCATION_KEYS, Record
from rnli_jax.runs.results import Row
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import as_list, value_text

_SCORE_FIELDS = ("accuracy", "interval", "majority", "macro_f1", "top_share")
_ROW_FIELDS = ("data", "fingerprint", "n", "index", "roles", *_SCORE_FIELDS, "coverage", "diverged")
_LONGEST_SLUG = 48
PATH_KEYS = (*LOCATION_KEYS, "train.init_from", "method.bias")

# Indices into the sweep. Most often those of one setting's seeds.
Members = Sequence[int]


@dataclasses.dataclass(frozen=True)
class ScoredSet:
    """A set of pairs that some members were scored on.

    Attributes:
        name: Its SPEC, as results give it.
        label: Its title, with some of its fingerprint if another set has that SPEC too.
        slug: A unique part of a file name.
    """

    name: str
    fingerprint: str
    n: int
    label: str
    slug: str

    @property
    def untitled(self) -> str:
        """The name by which to look up what is known of a corpus."""
        return untitled(self.name.removesuffix(SAMPLE))

    def __str__(self) -> str:
        return self.label


@dataclasses.dataclass(frozen=True)
class Score:
    """The rows of some members, whose figures are averaged.

    Attributes:
        find_interval: Needed unless there is one row, which has its own. Most scores are never asked for theirs.
    """

    rows: Sequence[Row]
    find_interval: Callable[[], tuple[float, float]] | None = None

    def mean(self, metric: str = "accuracy") -> float:
        return statistics.fmean(row[metric] for row in self.rows)

    @property
    def spread(self) -> float | None:
        """The standard deviation of the accuracies, if there are several."""
        return float(np.std([row["accuracy"] for row in self.rows], ddof=1)) if len(self.rows) > 1 else None

    @functools.cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the mean accuracy, over both seeds and pairs."""
        if self.find_interval and (len(self.rows) > 1 or "interval" not in self.rows[0]):
            return self.find_interval()
        ((low, high),) = (row["interval"] for row in self.rows)
        return low, high

    @property
    def one_class(self) -> bool:
        return any(map(metrics.is_one_class, self.rows))

    @property
    def diverged(self) -> bool:
        return any(row["diverged"] for row in self.rows)


class FinishedRun:
    """A read-only view of a run's results and predictions.

    Attributes:
        select_by: The metric on which members are selected.
        titles: What to call each set that is trained or scored on, by its SPEC.
        short: Gives a name or a config value without the folders of its paths.
        members: The members that have results. `missing` are the others.
        sets: The scored sets, in the order in which results first name them.
        absent: The SPECs that were skipped, and that `rnli evaluate` has not added since.
    """

    def __init__(self, folder: RunFolder, select_by: str | None = None) -> None:
        self.folder = folder
        self.record = folder.read_record()
        self.select_by = checked("report.select_by", select_by or self.record.config["report.select_by"])
        rows = _read_rows(folder, len(self.record.sweep))
        trained = (each.sets["data.train"][0]["name"] for each in self.record.provenances)
        names = [*(row["data"] for row in rows), *trained]
        names += [whole(name) for name in names]
        self.short = shortener([*names, *_values(self.record, PATH_KEYS)])
        # A config may spell a set in another way, which is no reason to lengthen that set's title.
        self.titles = titles([*names, *_values(self.record, SPEC_KEYS)]) | titles(names)
        sets = scored_sets(rows, self.short, self.titles)
        self.sets = list(sets.values())
        self._rows: dict[int, dict[ScoredSet, Row]] = {}
        for row in rows:
            self._rows.setdefault(row["index"], {})[sets[row["data"], row["fingerprint"]]] = row
        self.members = sorted(self._rows)
        self.missing = [member for member in range(len(self.record.sweep)) if member not in self._rows]
        self.absent = [
            spec for spec in self.record.absent if not any(_means(spec, each.untitled) for each in self.sets)
        ]

        self.pairs = functools.cache(self._pairs)
        self.benchmark = functools.cache(lambda scored: Benchmark(self.pairs(scored), scored.fingerprint))
        self.groups = functools.cache(self._groups)
        self._block_logits = functools.lru_cache(maxsize=16)(self._read_logits)
        if not self.record.revision:  # its stored intervals allow only for shared premises
            for member, own in self._rows.items():
                for scored in filter(self.has_predictions, own):
                    own[scored]["interval"] = list(interval(self.sample([member], scored), self.groups(scored)))

    def value(self, member: int, key: str) -> Any:
        return self.record.members[member][key]

    def shown(self, member: int, key: str) -> str:
        """A member's value, with titles for its sets."""
        if key not in SPEC_KEYS:
            return self.typed(member, key)
        return ",".join(self.titles[spec] for spec in as_list(self.value(member, key)))

    def typed(self, member: int, key: str) -> str:
        """A member's value as it would be typed, but with short paths."""
        value = self.value(member, key)
        if key not in PATH_KEYS or (key == "model.pretrained" and re.fullmatch(r"\w[\w.-]*/[\w.-]+", value)):
            return value_text(value)  # a name on the Hub is no path
        return ",".join(map(self.short, as_list(value)))

    def training_set(self, member: int) -> Mapping[str, Any]:
        """The `name`, size `n` and `labels` (counts) of a member's training set."""
        return self.record.provenance(member).sets["data.train"][0]

    def rows(self, member: int) -> Mapping[ScoredSet, Row]:
        return self._rows[member]

    def scored_on(self, scored: ScoredSet, members: Iterable[int] | None = None) -> list[int]:
        return [member for member in (self.members if members is None else members) if scored in self._rows[member]]

    def sets_as(self, role: str, members: Iterable[int] | None = None) -> list[ScoredSet]:
        """The sets that serve in a role for any of these members."""
        rows = (self._rows[member] for member in (self.members if members is None else members))
        return list(dict.fromkeys(scored for each in rows for scored, row in each.items() if role in row["roles"]))

    def score(self, members: Members, scored: ScoredSet) -> Score:
        rows = [self._rows[member][scored] for member in members]
        return Score(rows, lambda: interval(self.sample(members, scored), self.groups(scored)))

    def has_predictions(self, scored: ScoredSet) -> bool:
        """Whether the run holds a set's pairs and logits. An export has only its scores."""
        return not self.record.exported or self.folder.pairs(scored.fingerprint).exists()

    def is_absent(self, name: str) -> bool:
        """Whether a `NAME:SPLIT` was skipped because it was not on the machine."""
        return any(_means(spec, name) for spec in self.absent)

    def classes(self, member: int) -> Sequence[str]:
        return self.record.provenance(member).classes

    def space(self, member: int, scored: ScoredSet) -> tuple[str, ...]:
        return scoring_space(self.classes(member), self.pairs(scored))

    def logits(self, member: int, scored: ScoredSet) -> NDArray[np.float32]:
        if member not in self._places:
            raise UserError(f"{self.folder} is damaged: no folder in blocks/ holds member {member}.")
        block, row = self._places[member]
        return self._block_logits(block.members[0], scored)[row]

    def answers(self, title: str, members: Members, scored: ScoredSet) -> Answers:
        logits = np.stack([self.logits(member, scored) for member in members])
        return Answers(System(title), self.benchmark(scored), logits, tuple(self.classes(members[0])))

    def gold(self, member: int, scored: ScoredSet) -> NDArray[np.int32]:
        """The labels, as indices into `space`."""
        return to_classes(self.pairs(scored), self.space(member, scored))

    def predicted(self, member: int, scored: ScoredSet) -> NDArray[np.int32]:
        return metrics.predicted_classes(self.logits(member, scored), self.classes(member), self.space(member, scored))

    def correct(self, members: Members, scored: ScoredSet) -> NDArray[np.bool_]:
        """A `(members, pairs)` mask of the correct predictions."""
        return np.stack([self.predicted(member, scored) == self.gold(member, scored) for member in members])

    def sample(self, members: Members, scored: ScoredSet) -> Sample:
        return Sample.of(self.correct(members, scored))

    def difference(self, ours: Members, theirs: Members, scored: ScoredSet) -> Difference:
        return difference(self.sample(ours, scored), self.sample(theirs, scored), self.groups(scored))

    @functools.cached_property
    def _places(self) -> dict[int, tuple[BlockFolder, int]]:
        return {member: (block, row) for block in self.folder.blocks() for row, member in enumerate(block.members)}

    def _pairs(self, scored: ScoredSet) -> Pairs:
        return predictions.load_pairs(self.folder, scored.fingerprint, scored.name)

    def _groups(self, *sets: ScoredSet) -> Groups:
        """The clusters of the pairs of these sets, concatenated."""
        if len(sets) == 1:
            return self.benchmark(sets[0]).groups
        return Groups.of(Pairs.join(list(map(self.pairs, sets)), ""))

    def _read_logits(self, first_member: int, scored: ScoredSet) -> NDArray[np.float32]:
        block = self._places[first_member][0]
        logits = predictions.load_logits(block, scored.fingerprint)
        wanted = (len(block.members), len(self.pairs(scored)), len(self.classes(first_member)))
        if logits.shape != wanted:
            raise UserError(
                f"{block.logits(scored.fingerprint)} is damaged: its shape is {logits.shape}, not {wanted}."
            )
        return logits


def _values(record: Record, keys: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(item for each in record.members for key in keys for item in as_list(each[key])))


def _means(spec: str, name: str) -> bool:
    return name in (untitled(spec), f"{untitled(spec)}:test")


def _read_rows(folder: RunFolder, members: int) -> list[Row]:
    if not folder.results.exists():
        raise UserError(f"{folder} has no results yet. Run its training command to the end.")
    rows = storage.read_json(folder.results, "rows")["rows"]
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise UserError(f"{folder.results} is damaged: its rows are not a list of objects.")
    for row in rows:
        if lacking := [field for field in _ROW_FIELDS if field not in row]:
            raise UserError(f"{folder.results} is damaged: a row has no {lacking[0]!r}.")
        if row["index"] not in range(members):
            raise UserError(f"{folder.results} is damaged: the sweep has no member {row['index']!r}.")
    return rows


def scored_sets(
    rows: Sequence[Row], short: Callable[[str], str], titled: Mapping[str, str]
) -> dict[tuple[str, str], ScoredSet]:
    sizes = {(row["data"], row["fingerprint"]): row["n"] for row in rows}
    namesakes = collections.Counter(name for name, _ in sizes)
    slugs: collections.Counter[str] = collections.Counter()
    sets = {}
    for (name, fingerprint), size in sizes.items():
        # Papers and scripts refer to these files, so their names come from the SPEC and not the title.
        slug = re.sub("[^a-z0-9]+", "-", short(name).lower())[-_LONGEST_SLUG:].strip("-") or "set"
        slugs[slug] += 1
        label = titled[name] if namesakes[name] == 1 else f"{titled[name]} ({fingerprint[:6]})"
        sets[name, fingerprint] = ScoredSet(
            name, fingerprint, size, label, slug if slugs[slug] == 1 else f"{slug}_{slugs[slug]}"
        )
    return sets
