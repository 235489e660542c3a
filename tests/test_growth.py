"""A folder whose sweep gains members or test sets."""

import dataclasses
import json
import shutil
import signal

import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.config import grid
from rnli_jax.config.files import load_experiment
from rnli_jax.config.shards import Shard
from rnli_jax.data import demo
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.experiment import planning, registration
from rnli_jax.experiment.growth import grow
from rnli_jax.experiment.stored_data import UnreadData
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Record
from tests.support import (
    BAG,
    assert_trees_close,
    contents,
    member_weights,
    metrics,
    read_rows,
    start_rnli,
    tiny_config,
    tiny_flags,
    wait_for,
    write_pairs,
)

pytestmark = pytest.mark.usefixtures("drawn")

BRIEF = {**BAG, "train.checkpoint_steps": 0}
TWO = grid({"seed": [0, 1]})
SIX = grid({"seed": [0, 1, 2], "method.alpha": [5, 0.4]})


def command(config, *axes, **flags):
    return Record.of(load_experiment(config, {key.replace("__", "."): flags[key] for key in flags}, axes))


def grown(stored, *later):
    for wanted in later:
        stored = grow(stored, wanted, UnreadData(), "the folder").record
    return stored


def values(record, *keys):
    return [tuple(each[key] for key in keys) for each in record.members]


def test_a_key_that_is_newly_swept_names_the_old_members_too():
    wanted = command("method1", "seed=0,1,2", "method.alpha=0.5,5", "model.hidden=32,8")
    record = grown(command("method1", "seed=0,1"), wanted)
    assert values(record, "seed", "method.alpha", "model.hidden")[:3] == [(0, 5, 32), (1, 5, 32), (0, 0.5, 32)]
    assert sorted(map(str, record.members)) == sorted(map(str, wanted.members))
    assert record.names[0]["model.hidden"] == 32
    assert [len(seeds) for seeds in record.by_setting(range(12))] == [3] * 4
    assert grown(record, wanted) == record


def test_a_command_that_names_some_members_or_names_them_in_another_order_loses_none():
    stored = command("method1", "seed=0,1", "train.learning_rate=0.1,0.2")
    growth = grow(stored, command("method1", "seed=1,0", train__learning_rate="0.2", mesh__data="2"), UnreadData(), "")
    assert (growth.record.names, growth.named) == (stored.names, [1, 3])
    assert planning.group(growth.record.members, range(4)) == [[0, 1, 2, 3]]


def test_a_key_that_a_member_does_not_read_does_not_make_it_another():
    wanted = command("baseline", "method.name=method1,baseline", "seed=1,2", method__alpha="2")
    record = grown(command("baseline", "seed=0,1"), wanted)
    assert values(record, "method.name", "seed")[2:] == [("method1", 1), ("method1", 2), ("baseline", 2)]
    assert record.by_setting(range(5)) == [[0, 1, 4], [2, 3]]
    assert set(record.components["method"]) == {"baseline", "method1"}


def test_members_follow_the_ones_that_they_start_from_to_their_new_places():
    stored, wanted = command("finetune", "seed=1"), command("finetune", "seed=0,1")
    record = grown(stored, wanted)
    assert record.members[: len(stored.members)] == stored.members
    assert len(record.members) == len(wanted.members)
    children = [each for each in record.members if each["train.init_from"]]
    sources = [record.members[int(each["train.init_from"][1:])] for each in children]
    assert [each["seed"] for each in sources] == [each["seed"] for each in children]
    assert {len(seeds) for seeds in record.by_setting(range(len(record.members)))} == {2}
    assert grown(record, wanted, stored).members == record.members


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [("3", "5", [5]), ("3", "5,3", [3, 5]), ("3,5", "5,7", [3, 5, 7]), ("3,5", "4,6", [4, 6])],
)
def test_more_epochs_extend_a_member_unless_they_are_one_more_value(before, after, expected):
    record = grown(*(command("baseline", f"train.epochs={each}") for each in (before, after)))
    assert [each["train.epochs"] for each in record.members] == expected


def test_a_changed_flag_is_refused_though_some_members_do_not_read_it():
    methods = "method.name=baseline,method1"
    stored = command("method1", methods, method__adversaries="2")
    with pytest.raises(UserError, match=r"method\.adversaries was 2 and is now 3"):
        grown(stored, command("method1", methods, method__adversaries="3"))


def test_growth_takes_no_member_from_a_shard_and_gives_each_its_part_of_the_new_ones():
    stored = command("method1", "seed=0,1,2,3")
    record = grown(stored, command("method1", "seed=0,1,2,3", "model.hidden=32,8"))
    for number in range(4):
        assert planning.share(record.members, Shard(number, 4), record.grown_at) == [number, 4 + number]


def train(workdir, sweep, changes=None, **options):
    return rnli_jax.train(tiny_config({**BRIEF, **(changes or {})}), workdir, sweep=sweep, **options)


@pytest.fixture(scope="module")
def _two(tmp_path_factory):
    train(workdir := tmp_path_factory.mktemp("two") / "run", TWO)
    return workdir


@pytest.fixture
def two(_two, tmp_path):
    return shutil.copytree(_two, tmp_path / "run")


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    train(workdir := tmp_path_factory.mktemp("six") / "run", SIX)
    return workdir


def assert_as_from_the_start(workdir, fresh):
    def by_name(folder):
        names, weights = RunFolder(folder).read_record().names, member_weights(folder)
        return {str(name): weights[index] for index, name in enumerate(names)}

    def scores(folder):
        rows = json.loads(RunFolder(folder).results.read_bytes())["rows"]
        return {(str(row["member"]), row["data"]): row["accuracy"] for row in rows}

    assert_trees_close(by_name(workdir), by_name(fresh))
    assert scores(workdir) == pytest.approx(scores(fresh), abs=0.2)


def test_only_the_new_members_are_trained_and_they_end_as_in_a_fresh_folder(two, fresh, capsys):
    rows, files = read_rows(two), contents(two / "blocks/0")
    found = train(two, SIX)
    assert "training 4 members" in capsys.readouterr().err
    assert (found["rows"][: len(rows)], contents(two / "blocks/0")) == (rows, files)
    assert_as_from_the_start(two, fresh)

    assert train(two, TWO) == found
    assert "keeps but does not train" in capsys.readouterr().err


@pytest.mark.slow
def test_a_job_that_is_overtaken_reads_the_sweep_again_and_trains_only_what_it_names(two, monkeypatch):
    real = registration.register

    def after_another_job(growth, stored, *rest):
        monkeypatch.setattr(registration, "register", real)
        other = dataclasses.replace(stored, sweep=[*TWO, {"seed": 7}], member_provenances=[0] * 3, grown_at=[2])
        RunFolder(two).write_record(other)
        return real(growth, stored, *rest)

    monkeypatch.setattr(registration, "register", after_another_job)
    assert train(two, grid({"seed": range(4)}))["missing"] == [2]
    assert values(RunFolder(two).read_record(), "seed") == [(0,), (1,), (7,), (2,), (3,)]


def write_demo(path, split):
    pairs = demo.generate(split)
    labels = [THREE_WAY[label] for label in pairs.labels]
    return write_pairs(path, list(zip(pairs.premises, pairs.hypotheses, labels, strict=True)))


@pytest.mark.slow
def test_a_new_test_set_is_only_scored_and_stays_for_later_members(two, tmp_path, capsys):
    rows, steps, saved = read_rows(two), metrics(two, "train"), contents(two / "blocks/0/checkpoints")
    new, moved = (write_demo(tmp_path / f"{split}.jsonl", split) for split in ("unbiased_dev", "test"))
    found = train(two, [{"seed": 1}], {"data.test": (moved, "demo:unbiased", new)})["rows"]
    assert "resuming" not in capsys.readouterr().err
    assert (metrics(two, "train"), contents(two / "blocks/0/checkpoints")) == (steps, saved)
    assert [row for row in found if row["data"] != new] == rows
    added = [(row["index"], row["roles"], row["accuracy"]) for row in found if row["data"] == new]
    scores = rnli_jax.evaluate(shutil.copytree(two, tmp_path / "copy"), data="demo:unbiased_dev")["rows"]
    assert added == [(row["index"], ["test"], row["accuracy"]) for row in scores]

    found = train(two, grid({"seed": range(4)}))["rows"]
    assert [(row["index"], row["roles"]) for row in found if row["data"] == new] == [(i, ["test"]) for i in range(4)]


@pytest.mark.slow
def test_a_new_test_set_is_sampled_as_it_would_have_been_from_the_start(tmp_path):
    sampled, more = {"data.max_test": 50}, {"data.test": ("auto", "demo:unbiased_dev")}
    train(tmp_path / "late", TWO, sampled)
    assert train(tmp_path / "late", TWO, sampled | more) == train(tmp_path / "fresh", TWO, sampled | more)


@pytest.mark.slow
def test_other_data_is_a_new_member_and_the_same_data_elsewhere_is_not(two, tmp_path):
    moved = write_demo(tmp_path / "dev.jsonl", "dev")
    train(two, grid({"data.dev": ["demo:unbiased_dev", moved], "seed": [0, 1]}))
    found = values(RunFolder(two).read_record(), "data.dev", "seed")
    assert found == [(moved, 0), (moved, 1), ("demo:unbiased_dev", 0), ("demo:unbiased_dev", 1)]


def flags(workdir):
    words = [word for word in tiny_flags(workdir, BAG) if "method.alpha" not in word]
    return [*words, "--sweep", "seed=0,1,2", "--sweep", "method.alpha=5,0.4"]


@pytest.mark.slow
def test_kills_during_the_growth_lose_nothing(two, fresh):
    rows, files = read_rows(two), contents(two / "blocks/0")
    for is_there, state in (
        (lambda: len(RunFolder(two).read_record().sweep) == 6, "waiting"),
        (lambda: (two / "blocks/2/checkpoints/4").exists(), "interrupted"),
    ):
        wait_for(is_there, process := start_rnli(*flags(two)))
        process.send_signal(signal.SIGSTOP)
        assert state == "waiting" or rnli_jax.status(two)["counts"]["running"] == 4
        process.kill()
        process.communicate()
        assert [each["state"] for each in rnli_jax.status(two)["members"]] == ["finished"] * 2 + [state] * 4
    assert (train(two, SIX)["rows"][: len(rows)], contents(two / "blocks/0")) == (rows, files)
    assert_as_from_the_start(two, fresh)


@pytest.mark.slow
def test_shards_grow_a_folder_in_a_bucket(bucket, two, fresh):
    bucket.put_folder("run", two)
    assert train("gs://bucket/run", SIX, shard="1/2")["missing"] == [2, 3]
    assert train("gs://bucket/run", SIX, shard="0/2")["missing"] == []
    assert bucket.files("run/blocks/0") == contents(two / "blocks/0")
    assert_as_from_the_start("gs://bucket/run", fresh)
