"""The `audit` verb. It does not import JAX."""

import argparse
import json
import os
import sys

from rnli_jax import storage
from rnli_jax.util import console
from rnli_jax.util.wording import printable


def run(arguments: argparse.Namespace) -> None:
    # On vectors this short, the threads of SciPy's BLAS only wait for each other. It reads this when it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from rnli_jax.audit.analysis import run_audit
    from rnli_jax.audit.folder import PAGE, AuditFolder
    from rnli_jax.audit.presentation import audit_text
    from rnli_jax.audit.sets import load_sets

    specs = (arguments.train, arguments.dev, arguments.test)
    folder = None if arguments.workdir is None else AuditFolder(arguments.workdir, filter(None, specs))
    sets = load_sets(*specs)
    if folder:
        folder.check_same_inputs(sets)
    for role in sets.by_role:
        if sets.origins[role] != "given":
            console.note(printable(f"The {role} set is {sets.description(role)}."))

    found = run_audit(sets)
    # Written first, so that a reader that closes standard output early does not lose the files.
    hard, notes = folder.write(found) if folder else ({}, [])
    if arguments.json:
        for notice in found.notices:
            console.warn(printable(notice))
        print(json.dumps(storage.versioned(found.to_json(hard)), allow_nan=False))
    else:
        print(audit_text(found, hard))
    sys.stdout.flush()
    for line in [*notes, f"The report is {folder.shown(PAGE)}"] if folder else []:
        console.note(printable(line))
