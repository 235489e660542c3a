"""`rnli audit` and `rnli_jax.audit`: from the sets' names to the results, and any folder of them."""

import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from rnli_jax import storage
from rnli_jax.audit.analysis import Audit, run_audit
from rnli_jax.audit.folder import PAGE, AuditFolder
from rnli_jax.audit.sets import load_sets
from rnli_jax.data import table_specs
from rnli_jax.data.table_specs import Data
from rnli_jax.util import console
from rnli_jax.util.wording import printable


class Outcome(NamedTuple):
    """`notes` says where everything was written."""

    found: Audit
    notes: Sequence[str]

    def as_json(self) -> str:
        """It also warns of each notice, which would be easy to miss there."""
        for notice in self.found.notices:
            console.warn(printable(notice))
        return json.dumps(storage.versioned(self.found.to_json()), allow_nan=False)


def audit(
    train: Data, test: Data = None, *, dev: Data = None, workdir: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """Finds out whether a data set gives its labels away, and returns what `rnli audit --json` prints.

    Args:
        train, test, dev: Each a SPEC or a table. The last two are by default the corpus's own, or held out.
        workdir: Where to write a report page, the hard subsets, and the tables that the suggested commands read.
    """
    folder = None if workdir is None else os.fspath(workdir)
    with table_specs.kept_in(folder) if folder else table_specs.in_memory() as spec_of:
        others = {role: spec_of(data, role) for role, data in (("dev", dev), ("test", test)) if data is not None}
        outcome = audit_specs(spec_of(train, "train"), others.get("dev"), others.get("test"), folder)
        results = json.loads(outcome.as_json())
    for line in outcome.notes:
        console.note(printable(line))
    return results


def audit_specs(train: str, dev: str | None, test: str | None, workdir: str | None) -> Outcome:
    folder = None if workdir is None else AuditFolder(workdir, filter(None, (train, dev, test)))
    sets = load_sets(train, dev, test)
    if folder:
        folder.check_same_inputs(sets)
    for role in sets.by_role:
        if sets.origins[role] != "given":
            console.note(printable(f"The {role} set is {sets.description(role)}."))
    found = run_audit(sets)
    return Outcome(found, [*folder.write(found), f"The report is {folder.shown(PAGE)}"] if folder else [])
