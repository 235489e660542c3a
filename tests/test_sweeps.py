"""Sweeps whose members do not all train in one block, or in one job."""

import dataclasses
import json
import re

import jax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnli_jax
from rnli_jax import UserError
from rnli_jax.config import grid
from rnli_jax.config.files import load_experiment
from rnli_jax.config.shards import Shard
from rnli_jax.config.sweeps import member_settings
from rnli_jax.evaluation.scoring import Scorer
from rnli_jax.experiment import memory, planning
from rnli_jax.parallel.capacity import MB
from rnli_jax.runs.folder import RunFolder
from rnli_jax.training import cost
from rnli_jax.training.arguments import abstract_state, hyperparams, zero_sums
from tests.support import (
    BAG,
    LARGE,
    assert_trees_close,
    contents,
    member_weights,
    random_pairs,
    start_rnli,
    tiny_block,
    tiny_config,
    tiny_flags,
    tiny_settings,
)

SEEDS = grid({"seed": range(4)})


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("whole")
    return rnli_jax.train(tiny_config(BAG), workdir, sweep=SEEDS), member_weights(workdir)


def _blocks(workdir):
    return [block.members for block in RunFolder(workdir).blocks()]


def _assert_same_run(workdir, whole):
    results = json.loads((workdir / "results.json").read_text())
    assert [(row["member"], row["data"], row["accuracy"]) for row in results["rows"]] == [
        (row["member"], row["data"], pytest.approx(row["accuracy"], abs=0.2)) for row in whole[0]["rows"]
    ]
    assert_trees_close(member_weights(workdir), whole[1])


@pytest.mark.parametrize(("text", "shard"), [(None, (0, 1)), ("0/4", (0, 4)), ("3/4", (3, 4)), ("4/4", (0, 4))])
def test_shards_count_from_zero_or_from_one(text, shard):
    assert Shard.parse(text) == shard


@pytest.mark.parametrize("text", ["", "1", "5/4", "-1/4", "0/0", "1/2/3", "a/b", "0.5/2"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UserError, match="--shard takes I/N"):
        Shard.parse(text)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 3), st.none() | st.integers(0, 30)), min_size=1, max_size=30), st.integers(1, 9)
)
def test_shares_cover_the_sweep_once_and_keep_a_member_with_its_source(drawn, total):
    parents = [parent % index if parent is not None and index else None for index, (_, parent) in enumerate(drawn)]
    members = [
        {"method.name": "baseline", "model.hidden": hidden, "train.init_from": "" if parent is None else f"#{parent}"}
        for (hidden, _), parent in zip(drawn, parents, strict=True)
    ]
    shares = [planning.share(members, Shard(number, total)) for number in range(total)]
    assert sorted(member for share in shares for member in share) == list(range(len(members)))
    assert all(parents[member] in (None, *share) for share in shares for member in share)
    if not any(parent is not None for parent in parents):
        assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_shares_are_even_in_members_when_some_start_from_others():
    experiment = load_experiment("finetune:small", {})
    members = member_settings(experiment.config, experiment.sweep)
    assert [len(planning.share(members, Shard(number, 4))) for number in range(4)] == [21, 21, 21, 18]


def test_shards_fill_one_folder_and_a_rerun_does_only_what_is_left(whole, tmp_path, capsys):
    first = rnli_jax.train(tiny_config(BAG), tmp_path, sweep=SEEDS, shard="1/2")
    assert first["missing"] == [0, 1]
    done = contents(tmp_path / "blocks/2")
    rnli_jax.train(tiny_config(BAG), tmp_path, sweep=SEEDS, shard="1/2")
    assert "Shard 1/2 of" in capsys.readouterr().err

    assert rnli_jax.train(tiny_config(BAG), tmp_path, sweep=SEEDS)["missing"] == []
    assert re.findall(r"training (\d) members", capsys.readouterr().err) == ["2"]
    assert contents(tmp_path / "blocks/2") == done
    _assert_same_run(tmp_path, whole)


@pytest.mark.slow
def test_jobs_that_run_at_once_merge_their_results(whole, tmp_path):
    flags = [*tiny_flags(tmp_path, BAG), "--sweep", "seed=0,1,2,3"]
    jobs = [start_rnli(*flags, "--shard", f"{number}/2") for number in range(2)]
    outputs = [job.communicate(timeout=300) for job in jobs]
    assert [job.returncode for job in jobs] == [0, 0], outputs
    _assert_same_run(tmp_path, whole)


def test_jobs_whose_shares_could_overlap_are_refused(tmp_path):
    with RunFolder(tmp_path).claim(Shard(0, 2)):
        for shard in ("0/2", "2/2", "2/3", None):
            with pytest.raises(UserError, match="Another process is training shard 0 of 2"):
                rnli_jax.train(tiny_config(BAG), tmp_path, sweep=SEEDS, shard=shard)
        assert rnli_jax.train(tiny_config(BAG), tmp_path, sweep=SEEDS, shard="1/2")["missing"] == [0, 1]


def test_a_block_too_big_for_the_memory_is_split_even_after_it_has_failed_whole(whole, tmp_path, monkeypatch, capsys):
    def out_of_memory(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr("rnli_jax.experiment.job.train_block", out_of_memory)
        with pytest.raises(MemoryError):
            rnli_jax.train(tiny_config(BAG), tmp_path, sweep=SEEDS)
    assert _blocks(tmp_path) == [[0, 1, 2, 3]]

    monkeypatch.setattr(memory.Footprint, "on_each_device", lambda self, members, *_, **__: members * MB)
    rnli_jax.train(tiny_config({**BAG, "mesh.memory_mb": 3}), tmp_path, sweep=SEEDS)
    assert "need about 4 MB on each device, which has room for 3 MB, so they train in 2" in capsys.readouterr().err
    assert _blocks(tmp_path) == [[0, 1], [2, 3]]
    _assert_same_run(tmp_path, whole)


@pytest.mark.optimized
def test_the_predicted_memory_covers_what_the_compiler_allots():
    block = tiny_block(random_pairs(64, longest=20), {**LARGE, "model.hidden": 64, "train.keep": "last"}, SEEDS, True)
    hparams, state = hyperparams(block), abstract_state(block)
    arguments = (state, zero_sums(block), hparams, block.batcher.widest_batch(), block.table)
    allotted = block.program.step.lower(*arguments).compile().memory_analysis()
    needed = allotted.argument_size_in_bytes + allotted.temp_size_in_bytes
    by_shapes = dataclasses.replace(memory.Footprint.of(block), scoring=0)
    compiled = dataclasses.replace(by_shapes, working=cost.working_bytes(cost.one_on_each_device(block)))
    for footprint in (by_shapes, compiled):
        assert needed < footprint.on_each_device(4, block.layout) < 3 * needed


def _arranged(changes, members, room, **options):
    block = tiny_block(random_pairs(64), changes, grid({"seed": range(members)}))
    found = memory.arrange(block, memory.Footprint.of(block), room, **options)
    return [(len(each.members), each.in_turn) for each in found.blocks]


def test_members_take_turns_only_if_one_keeps_the_device_busy():
    assert _arranged(BAG, 4, 1000 * MB) == [(4, False)]
    assert _arranged({"model.hidden": 64}, 4, 1000 * MB) == [(4, True)]


def test_the_compiled_memory_decides_how_many_are_batched(monkeypatch):
    monkeypatch.setattr(memory, "_NEGLIGIBLE", 0)
    monkeypatch.setattr(memory, "fills_a_device", lambda *_: False)
    large = {"compile_one": lambda block: 100 * MB}
    assert _arranged(BAG, 6, 700 * MB, **large) == [(6, False)]
    assert _arranged(BAG, 6, 350 * MB, **large) == [(3, False), (3, False)]
    assert _arranged(BAG, 6, 150 * MB, **large) == [(6, True)]
    assert _arranged(BAG, 6, 350 * MB, **large, splits=False) == [(6, True)]  # resumed on a smaller device
    assert _arranged(BAG, 6, 350 * MB, compile_one=lambda block: None) == [(6, True)]
    assert _arranged(BAG, 6, 350 * MB) == [(6, False)]


@pytest.mark.slow
def test_scoring_keeps_to_the_budget(tmp_path, monkeypatch):
    """Thousands of tiny members hold more for scoring than for training."""
    budget, peaks, real = 4, [], Scorer._score_sides_apart

    def watched(*arguments):
        before = sum(array.nbytes for array in jax.live_arrays())
        for batch in real(*arguments):
            peaks.append(sum(array.nbytes for array in jax.live_arrays()) - before)
            yield batch

    monkeypatch.setattr(Scorer, "_score_sides_apart", watched)
    changes = {**BAG, "train.epochs": 1, "mesh.memory_mb": budget, "data.test": ()}
    rnli_jax.train(tiny_config(changes), tmp_path, sweep=grid({"seed": range(40)}))
    assert len(_blocks(tmp_path)) > 1
    assert budget * MB / 4 < max(peaks) < budget * MB


def test_members_that_differ_in_an_untraced_key_make_separate_blocks():
    members = [tiny_settings(each) for each in grid({"seed": [0, 1], "model.hidden": [4, 5], "method.beta": [0, 1]})]
    assert planning.group(members, range(8)) == [[0, 1, 4, 5], [2, 3, 6, 7]]
