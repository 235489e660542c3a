"""How the cost of reading and of the audit grows with the pairs.

    python -m benchmarks.scaling [--pairs N ...] [--formats csv jsonl] [--repeats N] [--against CHECKOUT]

Each measurement is a new process with an empty cache, so the audit's includes reading its file. Times are CPU seconds
without the imports, which would hide growth. With `--against`, both checkouts also read `--corpus`, in turns.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.labels import THREE_WAY
from rnli_jax.util.tables import table

_HERE = Path(__file__).resolve().parents[1]
_FIELDS = ("premise", "hypothesis", "label")
_COMMON = ("a", "the", "is", "in", "and", "are", "with", "on", "of", "two", "not", "it's", "there", "his", "no")
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]

# It runs in the checkout that is measured, so it uses only what every version has.
_MEASURE = """
import contextlib, io, runpy, sys, time

task, spec, measuring = sys.argv[1:]
peak_megabytes = runpy.run_path(measuring)["peak_megabytes"]
from rnli_jax.data.sources import load_dataset
if task == "audit":
    import rnli_jax.cli.audit, rnli_jax.audit.folder
    from rnli_jax.main import main

imported, start = peak_megabytes(), time.process_time()
if task == "audit":
    sys.argv[1:] = ["audit", "--train", spec, "--json"]
    with contextlib.redirect_stdout(io.StringIO()):
        if status := main():
            sys.exit(status)
else:
    load_dataset(spec)
print(time.process_time() - start, peak_megabytes(), peak_megabytes() - imported)
"""


class Cost(NamedTuple):
    """`added` is the part of the peak that the imports had not reached."""

    seconds: float
    megabytes: float
    added: float


def _word(rank: int) -> str:
    if rank < len(_COMMON):
        return _COMMON[rank]
    rest, last = divmod(rank, len(_SYLLABLES))
    return (_word(rest + len(_COMMON)) if rest else "") + _SYLLABLES[last]


def _ranks(rng: np.random.Generator, shape: tuple[int, int]) -> NDArray[np.int64]:
    """Rows of words by Zipf and Mandelbrot's law, which has no last word. Half follow from the word before."""
    ranks = (30 * rng.pareto(0.85, shape)).astype(np.int64)
    for column in range(1, shape[1]):
        usual = (ranks[:, column - 1] * 31 + rng.geometric(0.3, shape[0])) % 300
        ranks[:, column] = np.where(rng.random(shape[0]) < 0.5, usual, ranks[:, column])
    return ranks


def generate(count: int, seed: int = 0) -> Iterator[tuple[str, str, str]]:
    """Pairs like SNLI's: three to a premise, with words in common, and hypotheses whose words lean to a label."""
    rng = np.random.default_rng(seed)
    premises = _ranks(rng, (count // 3 + 1, 30))
    own = np.arange(count) // 3
    labels = np.arange(count) % 3
    first, second = (_ranks(rng, (count, 16)) for _ in range(2))
    leaning = (second % 3 == labels[:, None]) & (rng.random(second.shape) < 0.6)
    copied = rng.random(second.shape) < np.array([0.45, 0.35, 0.3])[labels, None]
    hypotheses = np.where(copied, premises[own, :16], np.where(leaning, second, first))
    premise_lengths, lengths = 3 + rng.poisson(10, len(premises)), 2 + rng.poisson(5, count)
    words = {rank: _word(rank) for rank in np.union1d(premises, hypotheses).tolist()}

    def sentence(ranks: NDArray[np.int64]) -> str:
        return " ".join(words[rank] for rank in ranks.tolist()).capitalize() + "."

    for row, (premise, label) in enumerate(zip(own, labels, strict=True)):
        yield (
            sentence(premises[premise, : premise_lengths[premise]]),
            sentence(hypotheses[row, : lengths[row]]),
            THREE_WAY[label],
        )


def write_pairs(path: Path, rows: Sequence[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        if path.suffix == ".jsonl":
            stream.writelines(json.dumps(dict(zip(_FIELDS, row, strict=True))) + "\n" for row in rows)
        else:
            csv.writer(stream).writerows([_FIELDS, *rows])


def measure(task: str, spec: str, checkout: Path = _HERE) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        # The audit's command sets this too, but only before SciPy is imported.
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "RNLI_CACHE_DIR": cache, "PYTHONPATH": str(checkout)}
        command = [sys.executable, "-c", _MEASURE, task, spec, str(_HERE / "benchmarks/measuring.py")]
        done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"The {task} of {spec} failed in {checkout}:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def _compare(title: str, cases: Sequence[tuple[str, str, str, Path]], repeats: int) -> None:
    """Cases take turns, so that a busy spell falls on all alike. Each is given by its fastest turn."""
    turns = [[measure(*case[1:]) for case in cases] for _ in range(repeats)]
    costs = [min(each) for each in zip(*turns, strict=True)]
    rows = [
        [name, *(f"{ours:,.1f} ({ours / max(first, 1e-9):.2f}x)" for ours, first in zip(cost, costs[0], strict=True))]
        for (name, *_), cost in zip(cases, costs, strict=True)
    ]
    print(table([title, "CPU seconds", "peak MB", "MB over the imports"], rows), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, nargs="*", default=[50_000, 500_000], help="ratios are to the first")
    parser.add_argument("--formats", nargs="+", choices=["csv", "jsonl"], default=["csv", "jsonl"])
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="the root of another version's source")
    parser.add_argument("--corpus", default="snli:train", help="what both checkouts read")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if args.against and not (args.against / "rnli_jax").is_dir():  # the installed package would be timed instead
        parser.error(f"{args.against} has no folder rnli_jax")

    if args.against:
        checkouts = {"the other checkout": args.against.resolve(), "this checkout": _HERE}
        cases = [(name, "read", args.corpus, path) for name, path in checkouts.items()]
        _compare(f"Reading {args.corpus}", cases, args.repeats)
    if not args.pairs:
        return
    with tempfile.TemporaryDirectory() as folder:
        names = {}
        for count in args.pairs:
            rows = list(generate(count))
            words = {word for row in rows for text in row[:2] for word in text.lower()[:-1].split()}
            names[count] = f"{count:,} pairs, {len(words):,} words"
            for suffix in args.formats:
                write_pairs(Path(folder, f"{count}.{suffix}"), rows)
        tasks = [
            *((f"Reading {suffix}", "read", suffix) for suffix in args.formats),
            ("Audit", "audit", args.formats[0]),
        ]
        for title, task, suffix in tasks:
            cases = [(name, task, str(Path(folder, f"{count}.{suffix}")), _HERE) for count, name in names.items()]
            _compare(title, cases, args.repeats)


if __name__ == "__main__":
    main()
