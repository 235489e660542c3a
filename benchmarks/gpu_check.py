"""Checks rnli_jax on a GPU, and times it against PyTorch there. It needs no network, and no data.

    python benchmarks/gpu_check.py [--to gpu_check.json] [--minutes 9.5] [--only STAGE ...] [--quick]

The checks run side by side. The races then run one after another, each side in a process of its own. A stage that fails
or runs out of time is recorded, and the rest go on. The JSON is written again after each. The exit status is 1 if a
check or a stage failed, and does not depend on speed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
RACES = ("infersent", "sweep", "esim", "bert")
_SIDES = ("ours", "pytorch", "compiled")
_LEAST_UNBIASED = 80
_LARGEST_GRADIENT_ERROR = 0.1
# Without it, a GPU sums some gradients in whatever order its threads finish.
_REPEATABLE = "--xla_gpu_exclude_nondeterministic_ops"

Found = dict[str, Any]


class Stages:
    """Each is a method that gives what it found, as JSON."""

    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self._arguments, self._scratch = arguments, scratch
        self._end = self._deadline = time.monotonic() + 60 * arguments.minutes

    def allow(self, share: float) -> None:
        """Gives what comes next a share of the time that is left, so that one slow stage cannot starve the rest."""
        self._deadline = time.monotonic() + share * (self._end - time.monotonic())

    def _start(self, *words: str, shared: bool) -> subprocess.Popen[str]:
        environment = {**os.environ, "RNLI_OFFLINE": "1"}
        if shared:
            flags = f"{environment.get('XLA_FLAGS', '')} {_REPEATABLE}"
            environment |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_FLAGS": flags}
        pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-m", *words], cwd=ROOT, env=environment, text=True, **pipes)

    def _finish(self, process: subprocess.Popen[str]) -> tuple[Found, str]:
        try:
            output, messages = process.communicate(timeout=max(self._deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
            raise RuntimeError("The time ran out. Run it again with --only: compiled programs are kept.") from None
        if process.returncode:
            raise RuntimeError(messages[-2000:])
        return json.loads(output.splitlines()[-1]), messages

    def _train(self, name: str, precision: str) -> subprocess.Popen[str]:
        settings = {"model.precision": precision, "train.checkpoint_steps": 200, "train.checkpoint_minutes": 0}
        flags = [f"--config.{key}={value}" for key, value in {**settings, "mesh.grid": 1, "mesh.data": 1}.items()]
        workdir = f"--workdir={self._scratch / name}"
        return self._start("rnli_jax.main", "--config=method1", workdir, "--json", *flags, shared=True)

    def demo(self, precision: str) -> Found:
        rows = self._finish(self._train(precision, precision))[0]["rows"]
        scores = {row["data"]: row["accuracy"] for row in rows}
        return {"passed": scores["demo:unbiased"] >= _LEAST_UNBIASED, "accuracy": scores}

    def resume(self, unbroken: Callable[[], object]) -> Found:
        """Kills the float32 demo after a checkpoint, resumes it, and compares it with the one that ran through."""
        process, block = self._train("killed", "float32"), self._scratch / "killed/blocks/0"
        while not (block / "checkpoints/200").exists() and process.poll() is None and time.monotonic() < self._deadline:
            time.sleep(0.005)
        process.kill()
        process.communicate()
        was_unfinished = not (block / "results.json").exists()
        resumed = "resuming from step" in self._finish(self._train("killed", "float32"))[1]
        unbroken()
        differences = [
            float(np.abs(np.load(path)["logits"] - np.load(block / "logits" / path.name)["logits"]).max())
            for path in self._scratch.glob("float32/blocks/0/logits/*.npz")
        ]
        found = {"killed_midway": was_unfinished, "resumed": resumed, "largest_logit_difference": max(differences)}
        return {"passed": was_unfinished and resumed and not any(differences), **found}

    def side(self, race: str, side: str, *, shared: bool = False) -> Found:
        flags = [f"--pairs={self._arguments.pairs}", *["--quick"] * self._arguments.quick]
        return self._finish(self._start("benchmarks.gpu_race", race, side, *flags, shared=shared))[0]

    def gradients(self) -> Found:
        found = self.side("infersent", "gradients", shared=True)
        return {"passed": 0 < found["relative_error"] < _LARGEST_GRADIENT_ERROR, **found}


def _ratios(report: dict[str, Found]) -> dict[str, float]:
    """For each race that both sides finished, how many times as fast we are as the quicker PyTorch."""
    ratios = {}
    for race in RACES:
        ours, *theirs = (report.get(f"{race}_{side}", {}).get("ms_per_step") for side in _SIDES)
        if ours and any(theirs):
            ratios[race] = min(filter(None, theirs)) / ours
    return ratios


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--to", type=Path, default=Path("gpu_check.json"), help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=9.5, help="when to give up (default: %(default)s)")
    parser.add_argument("--only", nargs="+", choices=("checks", *RACES), default=("checks", *RACES))
    parser.add_argument(
        "--pairs", default="snli:train", help="a SPEC; if it is not here, pairs of its sizes are made up"
    )
    parser.add_argument("--quick", action="store_true", help="tiny models and few steps, to try this script on a CPU")
    return parser


def main(words: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(words)
    report: dict[str, Found] = {}
    sides = [(race, side) for race in RACES for side in _SIDES[: 2 + (race == "bert")] if race in arguments.only]

    def record(name: str, stage: Callable[..., Found], *given: Any) -> None:
        started = time.monotonic()
        try:
            found = stage(*given)
        except Exception as error:  # time on a GPU is too scarce to lose the other stages
            found = {"passed": False, "error": f"{type(error).__name__}: {error}"}
        report[name] = {**found, "seconds": round(time.monotonic() - started, 1)}
        print(name, json.dumps(report[name]), flush=True)

    def write() -> None:
        arguments.to.write_text(
            json.dumps({"quick": arguments.quick, "times_pytorch": _ratios(report), "stages": report}, indent=1) + "\n"
        )

    with tempfile.TemporaryDirectory() as scratch:
        stages = Stages(arguments, Path(scratch))
        if "checks" in arguments.only:
            stages.allow(0.35 if sides else 1)
            with ThreadPoolExecutor(4) as pool:
                unbroken = pool.submit(record, "demo_float32", stages.demo, "float32")
                pool.submit(record, "demo_bfloat16", stages.demo, "bfloat16")
                pool.submit(record, "kill_and_resume", stages.resume, unbroken.result)
                pool.submit(record, "bfloat16_gradients", stages.gradients)
            write()
        for done, (race, side) in enumerate(sides):
            stages.allow(min(3 / (len(sides) - done), 1))  # ours compile for longer than PyTorch's run
            record(f"{race}_{side}", stages.side, race, side)
            write()
    print("times as fast as PyTorch:", json.dumps(_ratios(report)))
    return int(any(found.get("passed") is False for found in report.values()))


if __name__ == "__main__":
    sys.exit(main())
