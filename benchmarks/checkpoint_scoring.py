"""Scoring MultiNLI with fine-tuned checkpoints, against `transformers` at the same precision.

    python -m benchmarks.checkpoint_scoring [--model NAME ...] [--pairs 600] [--precision bfloat16]

Both go from text to logits, and take turns. `transformers` gets batches of 32 pairs sorted by length, each padded to
its own longest, in inference mode. The first pass also reads the checkpoint and, with no cache, compiles.
"""

import argparse
import functools
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from benchmarks.speed import OURS
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.labels import to_classes
from rnli_jax.evaluation.pretrained import PretrainedClassifier
from rnli_jax.parallel import runtime
from rnli_jax.util.tables import table

MODELS = ("cross-encoder/nli-MiniLM2-L6-H768", "cross-encoder/nli-deberta-v3-xsmall")
_BATCH = 32

Score = Callable[[Dataset], NDArray[np.float32]]


def our_scorer(name: str, precision: str) -> Score:
    return PretrainedClassifier.open(name, precision).logits


def their_scorer(name: str, precision: str) -> Score:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype=precision)

    @torch.inference_mode()
    def score(data: Dataset) -> NDArray[np.float32]:
        encoded = tokenizer(list(data.pairs.premises), list(data.pairs.hypotheses), truncation=True)
        order = np.argsort(list(map(len, encoded["input_ids"])))
        logits = np.empty((len(data), model.config.num_labels), np.float32)
        for rows in np.split(order, range(_BATCH, len(order), _BATCH)):
            batch = {key: [column[row] for row in rows] for key, column in encoded.items()}
            logits[rows] = model(**tokenizer.pad(batch, return_tensors="pt")).logits.float().numpy()
        return logits

    return score


def race(name: str, data: Dataset, precision: str, clock: Callable[[], float]) -> list[list[str]]:
    contenders = [functools.cache(functools.partial(each, name, precision)) for each in (our_scorer, their_scorer)]
    gold, lines = to_classes(data, PretrainedClassifier.open(name).classes), []
    for turn in ("first", "second"):
        seconds, logits = [], []
        for scorer in contenders:
            started = clock()
            logits.append(scorer()(data))
            seconds.append(clock() - started)
        accuracies = " / ".join(f"{100 * np.mean(each.argmax(axis=1) == gold):.2f}" for each in logits)
        figures = [*(f"{each:.1f}" for each in seconds), f"{seconds[1] / seconds[0]:.2f}x", accuracies]
        lines.append([name, turn, *figures, f"{np.abs(logits[0] - logits[1]).max():.0e}"])
    return lines


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", action="append")
    parser.add_argument("--data", default="mnli:dev_mismatched")
    parser.add_argument("--pairs", type=int, default=600)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a busy machine")
    arguments = parser.parse_args(words)
    transformers.logging.set_verbosity_error()
    jax.config.update("jax_enable_compilation_cache", False)
    runtime.prepare_devices([])

    data, clock = load_labelled(arguments.data), time.process_time if arguments.cpu_time else time.perf_counter
    data = data.take(np.arange(min(arguments.pairs, len(data))))
    lines = [line for name in arguments.model or MODELS for line in race(name, data, arguments.precision, clock)]
    print(table(["model", "pass", f"{OURS}, s", "transformers, s", "speed", "accuracies", "logits differ"], lines))


if __name__ == "__main__":
    main()
