"""The `audit` verb. It does not import JAX."""

import argparse
import os
import sys

from rnli_jax.util import console
from rnli_jax.util.wording import printable


def run(arguments: argparse.Namespace) -> None:
    # On vectors this short, the threads of SciPy's BLAS only wait for each other. It reads this when it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from rnli_jax.audit.presentation import audit_text
    from rnli_jax.audit.running import audit_specs

    # The folder is written first, so that a reader that closes standard output early does not lose the files.
    outcome = audit_specs(arguments.train, arguments.dev, arguments.test, arguments.workdir)
    print(outcome.as_json() if arguments.json else audit_text(outcome.found))
    sys.stdout.flush()
    for line in outcome.notes:
        console.note(printable(line))
