"""The one rule for picking a member, which the report, `predict`, `export`, `probe` and `load` all follow."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from rnli_jax.data.relatives import SAMPLE, are_related
from rnli_jax.data.sources import selection_split
from rnli_jax.evaluation.metrics import is_one_class
from rnli_jax.runs.record import Record
from rnli_jax.runs.results import ADDED, Row


def selection_names(record: Record, member: int, rows: Iterable[Row], test: str = "") -> list[str]:
    """The sets to pick on, best first: a test set's own selection set, then `data.select`, then `data.dev`.

    None overlaps `test`, as `snli:dev` does `snli_dev_hard`.

    Args:
        rows: The member's, if it has any yet. They show the sets that came after the run began.
    """
    sets = record.provenance(member).sets
    roles = {
        role: {each["name"]: each["fingerprint"] for each in sets[f"data.{role}"]} for role in ("dev", "select", "test")
    }
    for row in rows:
        for role in row["roles"]:
            roles.setdefault(role, {}).setdefault(row["data"], row["fingerprint"])
    select, tests = roles["select"], roles["test"]
    own = [
        name for name in (*select, *tests, *roles.get(ADDED, ())) if name.removesuffix(SAMPLE) == selection_split(test)
    ]
    # A selection set that belongs to one test set is reserved for it, unless there is no other.
    reserved = set(map(selection_split, [*tests, *record.absent])) if test or len(select) > 1 else set()
    general = (
        name for name in select if name.removesuffix(SAMPLE) not in reserved and select[name] not in tests.values()
    )
    return [name for name in (*own[:1], *general, *roles["dev"]) if not are_related(name, test)]


def merit(rows: Sequence[Row], metric: str) -> tuple[bool, bool, float]:
    """A setting's sort key, from its seeds' rows. One that predicts one class or has diverged ranks last."""
    mean = round(statistics.fmean(row[metric] for row in rows), 9)  # rounding must not break a tie
    return not any(map(is_one_class, rows)), not any(row["diverged"] for row in rows), mean


def best_member(record: Record, rows: Mapping[int, Row], metric: str) -> int:
    """The best seed of the best setting. A tie goes to the earlier one."""
    setting = max(record.by_setting(sorted(rows)), key=lambda seeds: merit([rows[each] for each in seeds], metric))
    return max(setting, key=lambda member: merit([rows[member]], metric))
