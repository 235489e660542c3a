"""Runs `rnli plan`, and keeps the text of each step that is compiled: `recording.py FOLDER FLAGS...`."""

import itertools
import sys
from pathlib import Path

from rnli_jax.main import main
from rnli_jax.plan import compilers
from rnli_jax.plan.chips import GPUS

if __name__ == "__main__":
    with compilers.for_gpus() if any(word.startswith(tuple(GPUS)) for word in sys.argv[2:]) else compilers.for_tpus():
        import jax

        real, numbers = jax.stages.Lowered.compile, itertools.count()

        def compile_and_keep(lowered):
            compiled = real(lowered)
            Path(sys.argv[1], f"{next(numbers)}.hlo").write_text(compiled.as_text())
            return compiled

        jax.stages.Lowered.compile = compile_and_keep
        sys.exit(main(["plan", *sys.argv[2:]]))
