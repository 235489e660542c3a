"""The results of Belinkov, Poliak, Shieber, Van Durme and Rush (ACL 2019), and notes on their comparability."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

SOURCE = "Belinkov et al. 2019"
TABLE_1_AXES = ("method.alpha", "method.beta")
_METHOD_TITLES = {"method1": "Method 1", "method2": "Method 2"}


class SyntheticTable(NamedTuple):
    """A half of Table 1. Its keys are values of `TABLE_1_AXES`.

    Attributes:
        beta_down: Whether the paper's rows are our beta. It labels them beta in either case.
        underfit: The cells that the paper stars, for failing to fit the training set.
    """

    label: str
    beta_down: bool
    accuracy: Mapping[tuple[float, ...], float]
    underfit: frozenset[tuple[float, ...]]


def _synthetic_table(label: str, text: str, *, beta_down: bool) -> SyntheticTable:
    columns, *rows = (line.split() for line in text.strip().splitlines())
    entries: dict[tuple[float, ...], str] = {
        (float(column), float(row)) if beta_down else (float(row), float(column)): entry
        for row, *line in rows
        for column, entry in zip(columns, line, strict=True)
    }
    accuracy = {place: float(entry.removesuffix("*")) for place, entry in entries.items()}
    return SyntheticTable(label, beta_down, accuracy, frozenset(place for place in entries if "*" in entries[place]))


_TABLE_1A = """
      0.1 0.25  0.5    1  2.5    5
0.1    50   50   50   50   50   50
0.5    50   50   50   50   50   50
1      50   50   50   50   50   50
1.5    50   50   50   50   50  100
2      50   50   50   50  100  100
2.5    50   50  100   75  100  100
3      50  100  100  100  100  100
3.5   100  100  100  100  100  100
4     100  100  100  100  100  100
5     100  100  100  100  100  100
10    100  100  100  100  100  100
20    100  100  100  100  100  100
"""
_TABLE_1B = """
      0.1 0.25  0.5 0.75    1
0.1    50   50   50   50   50
0.5    50   50   50   50   50
1      50   50   50   50   50
1.5    50   50   50   50   50
2      50   50   50   50   50
2.5    50   50   50   50   50
3      50   50  100   50   50
3.5    50   50  100   50   50
4      50  100  100   50   50
5      50   50  100  100   50*
10     75  100  100  100   50*
20    100  100  100   50*  50*
"""
TABLE_1 = {
    # Its rows behave as the scale of the reversed gradient, which is our alpha.
    "method1": _synthetic_table("Table 1(a)", _TABLE_1A, beta_down=False),
    "method2": _synthetic_table("Table 1(b)", _TABLE_1B, beta_down=True),
}
SYNTHETIC_NOTE = (
    f"Published: {SOURCE}, Table 1. The paper gives no seeds, learning rate or number of steps, and its code for this "
    "experiment was not released, so expect the same pattern rather than the same cells."
)

# The baseline's accuracy on each target, in the order of Table 2.
BASELINE = {
    "scitail:test": 58.14,
    "add_one_rte:test": 66.15,
    "joci:test": 41.50,
    "mpe:test": 57.65,  # our two forms of MPE stand for one published row
    "mpe_single:test": 57.65,
    "dpr:test": 49.86,
    "mnli:dev_matched": 45.86,
    "fnplus:test": 50.87,
    "mnli:dev_mismatched": 47.57,
    "sick:test": 25.64,
    "glue_diagnostic:test": 38.50,
    "spr:test": 52.48,
    "snli_hard:test": 68.02,
    "snli:test": 84.22,
}


class TransferTable(NamedTuple):
    """Differences from the baseline in points, by method and then by target.

    Attributes:
        on_source: The same on SNLI's test set, for the model that was selected for each target.
    """

    label: str
    on_target: Mapping[str, Mapping[str, float]]
    on_source: Mapping[str, Mapping[str, float]]

    @property
    def titles(self) -> list[str]:
        return [_METHOD_TITLES[name] for name in self.on_target]

    @property
    def note(self) -> str:
        return (
            f"Published: {SOURCE}, {self.label}. The paper trained InferSent with 2,048 units per direction and GloVe "
            "840B on all 549,367 SNLI pairs, and gives no variance or significance test. With less data or a smaller "
            "model, compare the signs of the differences and not their sizes."
        )


def _by_target(*values: float) -> dict[str, float]:
    """From a column in the order of `BASELINE`, which may end early."""
    rows = [name for name in BASELINE if name != "mpe_single:test"]
    column = dict(zip(rows, values, strict=False))
    return {**column, "mpe_single:test": column["mpe:test"]}


def targets(table: TransferTable, scored: Collection[str]) -> list[str]:
    """The table's rows. MPE appears in the forms that were `scored`, or else in the paper's own form."""
    forms = {"mpe:test", "mpe_single:test"}
    unused = forms - (forms.intersection(scored) or {"mpe_single:test"})
    return [name for name in BASELINE if name in table.on_target["method1"] and name not in unused]


TABLE_2 = TransferTable(
    "Table 2",
    on_target={
        "method1": _by_target(-0.47, 0.00, 0.24, 0.45, 1.10, 1.38, 1.61, 1.67, 1.80, 1.99, 6.51, -1.75),
        "method2": _by_target(-7.06, 17.31, -1.87, -5.30, -0.45, -2.10, 6.16, -3.91, 31.11, 4.71, 12.94, -12.42),
    },
    on_source={
        "method1": _by_target(-0.18, -2.29, -0.44, -0.57, -0.73, -1.25, -1.94, -1.25, -0.57, -1.25, -1.76),
        "method2": _by_target(-9.06, -49.63, -5.92, -0.54, -7.81, -8.93, -0.44, -8.93, -8.93, -8.93, -14.01),
    },
)
TABLE_3 = TransferTable(
    "Table 3",
    on_target={
        "method1": _by_target(2.68, 2.84, -2.21, 0.95, -0.45, 0.26, 5.44, 0.62, 10.95, 3.08, 6.20, -4.21, -1.82),
    },
    on_source={},
)

_RERUN = "A later rerun of the baseline (Karimi Mahabadi et al. 2020, quoted second-hand) reached {}."
_AT_MAJORITY = "In Table 2, Method 2 scores at or just below the majority rate."
# Caveats on comparing each target with the paper.
COMPARABILITY = {
    "add_one_rte:test": _AT_MAJORITY,
    "joci:test": "This package's split follows the authors' script, but is not confirmed to be theirs.",
    "mpe:test": "Not comparable: the published figure is for one premise per row (mpe_single); mpe joins all four.",
    "mnli:dev_matched": _RERUN.format(56.99),
    "fnplus:test": _AT_MAJORITY,
    "mnli:dev_mismatched": _RERUN.format(57.01),
    "sick:test": (
        "Not comparable: the authors' code read the pair's id as its premise, and their baseline is about 50 once "
        f"that is fixed. {_AT_MAJORITY}"
    ),
    "glue_diagnostic:test": _RERUN.format(48.73),
    "spr:test": _AT_MAJORITY,
}
