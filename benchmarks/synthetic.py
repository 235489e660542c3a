"""The whole synthetic experiment, against PyTorch.

Ours is the real command with nothing cached: start-up, compiling, evaluation, checkpoints and report included.
PyTorch's times are of its training steps alone, scaled up from samples taken before and after each run of ours.
"""

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Iterator, Sequence

import torch

from benchmarks import torch_bag
from benchmarks.measuring import run_cold
from benchmarks.torch_bag import Examples
from rnli_jax.config.files import load_experiment
from rnli_jax.config.sweeps import member_settings
from rnli_jax.data.inputs import load_inputs
from rnli_jax.data.vectors import open_vectors
from rnli_jax.data.word_featurizer import Vocabulary, encode
from rnli_jax.experiment.planning import group
from rnli_jax.util.settings import Settings

_VMAP_STEPS = 300


def _batches(data: Examples, settings: Settings) -> Iterator[tuple[Examples, torch.Tensor]]:
    size, swaps = len(data.labels), settings["method.name"] == "method2"
    for _ in range(settings["train.epochs"]):
        shuffled, drawn = data.take(torch.randperm(size)), data.premises[torch.randint(size, (size * swaps,))]
        for start in range(0, size, settings["train.batch_size"]):
            rows = slice(start, start + settings["train.batch_size"])
            yield Examples(*(part[rows] for part in shuffled)), drawn[rows]


def one_by_one(data: Examples, members: Sequence[Settings]) -> float:
    """Seconds for a block, from training its middle member to the end. One thread is the quickest at this size."""
    torch.set_num_threads(1)
    settings = members[len(members) // 2]
    method, strength = settings["method.name"], [torch.tensor(settings[f"method.{key}"]) for key in ("alpha", "beta")]
    weights = torch_bag.initial_weights(method, data.premises.shape[1])
    optimizer = torch.optim.SGD([each.requires_grad_() for each in weights.values()], settings["train.learning_rate"])
    started = time.perf_counter()
    for batch in _batches(data, settings):
        optimizer.zero_grad()
        torch_bag.loss(method, weights, strength[0], strength[1], *batch).backward()
        optimizer.step()
    return (time.perf_counter() - started) * len(members)


def vmapped(data: Examples, members: Sequence[Settings], threads: int) -> float:
    """Seconds for a block, from some steps of all its members at once."""
    torch.set_num_threads(threads)
    settings, method = members[0], members[0]["method.name"]
    drawn = [torch_bag.initial_weights(method, data.premises.shape[1]) for _ in members]
    weights = {name: torch.stack([each[name] for each in drawn]).requires_grad_() for name in drawn[0]}
    alpha, beta = (torch.tensor([each[f"method.{key}"] for each in members]) for key in ("alpha", "beta"))
    losses = torch.func.vmap(functools.partial(torch_bag.loss, method), (0, 0, 0, None, None), randomness="different")
    optimizer = torch.optim.SGD(weights.values(), settings["train.learning_rate"])
    seconds = []
    for batch in itertools.islice(_batches(data, settings), _VMAP_STEPS):
        started = time.perf_counter()
        optimizer.zero_grad()
        losses(weights, alpha, beta, *batch).sum().backward()
        optimizer.step()
        seconds.append(time.perf_counter() - started)
    return statistics.fmean(seconds[10:]) * sum(1 for _ in _batches(data, settings))


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args(words).rounds
    experiment = load_experiment("synthetic", {})
    members = member_settings(experiment.config, experiment.sweep)
    blocks = [[members[index] for index in indices] for indices in group(members, range(len(members)))]
    inputs = load_inputs(members[0])
    vocabulary = Vocabulary.build(inputs.train.words, open_vectors(members[0]["data.vectors"]))
    data = Examples.of(encode(inputs.train, vocabulary, members[0]["model.max_length"]), inputs.classes)
    peers = {
        "PyTorch, one by one": one_by_one,
        "torch.func.vmap": functools.partial(vmapped, threads=torch.get_num_threads()),
    }

    def sample() -> dict[str, float]:
        return {name: sum(peer(data, block) for block in blocks) for name, peer in peers.items()}  # type: ignore[operator]

    samples, ours = [sample()], []
    for _ in range(rounds):
        ours.append(run_cold("--config", "synthetic").seconds)
        samples.append(sample())

    def listed(seconds: Sequence[float]) -> str:
        return f"{statistics.fmean(seconds):,.0f} s ({', '.join(f'{each:,.0f}' for each in seconds)})"

    print(f"{len(members):,} members. Ours: {listed(ours)}")
    for name in peers:
        seconds = [each[name] for each in samples]
        print(f"{name}: {listed(seconds)}, {statistics.fmean(seconds) / statistics.fmean(ours):.1f} times ours")


if __name__ == "__main__":
    main()
