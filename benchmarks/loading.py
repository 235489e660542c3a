"""Time and peak memory of reading corpora and word vectors, the first time and the next.

    python -m benchmarks.loading [--vector-rows N] [--dim N] [--pairs N ...] [--lookups N]

The files are generated in a temporary folder (`TMPDIR`), which needs about 9 GB at the default sizes.
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks.measuring import peak_megabytes
from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.sources import load_dataset
from rnli_jax.data.vectors import open_vectors

_T = TypeVar("_T")

_CORPUS_WORDS = 40_000
_DISTINCT_VECTORS = 1_000
_NLTK_PAIRS = 5_000


def write_vectors(path: Path, rows: int, dim: int) -> None:
    """Rows like GloVe 840B's: five significant digits, and now and then a word with spaces."""
    matrix = np.random.default_rng(0).normal(0, 0.4, (_DISTINCT_VECTORS, dim))
    numbers = [" ".join(f"{number:.5g}" for number in row) for row in matrix]
    with path.open("w") as stream:
        for row in range(rows):
            word = f"w{row}" if (row + 1) % 100_000 else f"at w{row}"
            stream.write(f"{word} {numbers[row % _DISTINCT_VECTORS]}\n")


def write_corpus(path: Path, pairs: int) -> None:
    """Rows like SNLI's: three hypotheses a premise, and parses that make up most of the bytes."""
    premises, hypotheses = _sentences(mean_words=13, seed=1), _sentences(mean_words=7, seed=2)
    with path.open("w") as stream:
        for index in range(pairs):
            if index % 3 == 0:
                premise = next(premises)
            row = {"gold_label": NLI_LABELS[index % 3], "pairID": str(index), "annotator_labels": NLI_LABELS[:1]}
            for key, sentence in (("sentence1", premise), ("sentence2", next(hypotheses))):
                row[key] = sentence
                row[f"{key}_binary_parse"] = sentence.replace(" ", " ) ( ")
                row[f"{key}_parse"] = sentence.replace(" ", ")) (NP (NN ")
            stream.write(json.dumps(row) + "\n")


def _sentences(mean_words: int, seed: int) -> Iterator[str]:
    rng = np.random.default_rng(seed)
    endings = {0: ",", 1: "'s"}
    words = [f"w{rank}{endings.get(rank % 40, '')}" for rank in range(_CORPUS_WORDS)]
    while True:
        ranks = rng.zipf(1.3, 1 + rng.poisson(mean_words - 1)) % _CORPUS_WORDS
        yield " ".join(words[rank] for rank in ranks.tolist()) + "."


def read_vectors(path: Path, rows: int, lookups: int) -> None:
    words = [f"w{row}" for row in np.random.default_rng(0).integers(rows, size=lookups)]
    open_vectors(str(path)).lookup(words)


def read_corpus(path: Path) -> str:
    return load_dataset(str(path)).fingerprint


def nltk_seconds_per_pair(path: Path) -> float:
    """The rate of NLTK's word tokenizer, called sentence by sentence, on the start of a corpus."""
    from nltk.tokenize import NLTKWordTokenizer  # here, to keep it out of the other figures' memory

    tokenizer = NLTKWordTokenizer()
    with path.open() as lines:
        rows = [json.loads(line) for line in itertools.islice(lines, _NLTK_PAIRS)]
    start = time.perf_counter()
    for row in rows:
        tokenizer.tokenize(row["sentence1"])
        tokenizer.tokenize(row["sentence2"])
    return (time.perf_counter() - start) / len(rows)


def _seconds_and_megabytes(task: Callable[[], object]) -> tuple[float, float]:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start, peak_megabytes()


def _in_fresh_process(function: Callable[..., _T], *args: object) -> _T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _report_two_reads(title: str, path: Path, task: Callable[[], object]) -> float:
    """Prints a line for the first read and for the second, and returns the seconds of the first."""
    print(f"{title} ({path.stat().st_size / 1e6:,.0f} MB)", flush=True)
    reads = {read: _in_fresh_process(_seconds_and_megabytes, task) for read in ("first", "second")}
    for read, (seconds, peak) in reads.items():
        print(f"  {read + ' read':<12}{seconds:8.2f} s {peak:8,.0f} MB peak", flush=True)
    return reads["first"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vector-rows", type=int, default=2_200_000, help="0 leaves out the vectors")
    parser.add_argument("--dim", type=int, default=300)
    parser.add_argument("--lookups", type=int, default=40_000, help="words looked up in each read")
    parser.add_argument("--pairs", type=int, nargs="*", default=[55_000, 550_000], help="corpus sizes")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        os.environ["RNLI_CACHE_DIR"] = str(Path(folder, "cache"))
        for pairs in args.pairs:
            path = Path(folder, f"{pairs}.jsonl")
            write_corpus(path, pairs)
            seconds = _report_two_reads(f"{pairs:,} pairs", path, functools.partial(read_corpus, path))
            nltk = pairs * _in_fresh_process(nltk_seconds_per_pair, path)
            print(f"  {'NLTK alone':<12}{nltk:8.2f} s (from a sample), {nltk / seconds:.1f}x the first read")
        if args.vector_rows:
            path = Path(folder, "vectors.txt")
            write_vectors(path, args.vector_rows, args.dim)
            task = functools.partial(read_vectors, path, args.vector_rows, args.lookups)
            _report_two_reads(f"{args.vector_rows:,} vectors of {args.dim}", path, task)


if __name__ == "__main__":
    main()
