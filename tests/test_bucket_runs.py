"""Run folders in a stand-in for a bucket do what local ones do."""

import contextlib
import json
import threading

import jax.numpy as jnp
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rnli_jax
from rnli_jax import UserError
from rnli_jax.config.shards import Shard
from rnli_jax.main import main
from rnli_jax.reporting.report import write_report
from rnli_jax.runs import checkpoints
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.logs import MetricsLog
from rnli_jax.storage import access
from rnli_jax.training.progress import MemberProgress, Progress
from tests.support import BAG, assert_trees_close, contents, member_weights, tiny_config, tiny_flags
from tests.test_buckets import once, refuse

URL = "gs://bucket/run"
BRIEF = {**BAG, "train.checkpoint_steps": 0}
PAIR = (["The old man is sitting."], ["The man is certainly standing."])


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("local") / "run"
    rnli_jax.train(tiny_config(BRIEF), workdir)
    return workdir


def logged(text):
    """The lines of a `metrics.jsonl`, whenever and in whichever order of members they were written."""
    return sorted(({**json.loads(line), "time": 0} for line in text.splitlines()), key=lambda line: line["member"])


def assert_same_run(bucket, local):
    files = bucket.files("run")
    assert_trees_close(member_weights(URL), member_weights(local), 0)
    assert files["results.json"] == (local / "results.json").read_bytes()
    assert logged(files["metrics.jsonl"]) == logged((local / "metrics.jsonl").read_text())


@pytest.mark.slow
def test_a_run_is_as_a_local_one_and_serves_every_verb(bucket, local, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bucket.before = refuse(403, lambda request: request.action == "bucket")  # rights to objects are enough
    rnli_jax.train(tiny_config(BRIEF), URL)
    assert_same_run(bucket, local)
    assert not list(tmp_path.iterdir())

    def layout(names):
        return {name for name in names if not any(part in name for part in ("checkpoints/", "tfevents", ".locks"))}

    assert layout(bucket.files("run")) == layout(contents(local))
    events = EventAccumulator(str(bucket.copy_out("run/tensorboard/member-0", tmp_path / "events"))).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [5, 10, 15, 20]

    assert main(["evaluate", "--workdir", URL, "--data", "demo:unbiased_dev"]) == 0
    assert all(b"demo:unbiased_dev" in bucket.files("run")[name] for name in ("results.json", "report.html"))
    assert main(["report", "--workdir", URL]) == 0
    assert f"The report is {URL}/report.html" in capsys.readouterr().err

    export = ["export", "--workdir", URL, "--to", "gs://bucket/model"]
    assert main(export) == 0
    assert [request.key for request in bucket.requests if request.action == "upload"][-1] == "model/run.json"
    assert (main(export), "already exists" in capsys.readouterr().err) == (2, True)
    for workdir in ("gs://bucket/model", bucket.copy_out("model", tmp_path / "model")):
        assert rnli_jax.load(workdir).predict(*PAIR) == rnli_jax.load(local).predict(*PAIR)


@pytest.mark.slow
def test_a_run_that_is_copied_to_a_bucket_is_a_source_of_weights(bucket, local, tmp_path):
    bucket.put_folder("run", local)
    for name, source in (("remote", f"{URL}#0"), ("local", str(local))):
        rnli_jax.train(tiny_config({**BRIEF, "train.init_from": source, "train.max_steps": 1}), tmp_path / name)
    assert_trees_close(member_weights(tmp_path / "remote"), member_weights(tmp_path / "local"), 0)


def test_logging_a_step_costs_no_request(bucket):
    log = MetricsLog(RunFolder(URL), [0, 1], 0)
    bucket.requests.clear()
    for step in range(50):
        log.write("train", step, 0, {0: {"loss": 1.0}, 1: {"loss": 2.0}})
    assert not [request for request in bucket.requests if request.action != "bucket"]
    log.flush()
    assert len(logged(bucket.files("run")["metrics.jsonl"])) == 100


@pytest.mark.slow
def test_a_report_that_later_results_overtake_is_written_again(bucket, local):
    bucket.put_folder("run", local)
    results = json.loads((local / "results.json").read_text())
    results["rows"][-1]["accuracy"] = 12.3
    overtake = lambda: bucket.put("run/results.json", json.dumps(results).encode())  # noqa: E731
    bucket.before = once(overtake, lambda request: request.key == "run/report.html")
    write_report(RunFolder(URL))
    assert b"12.3" in bucket.files("run")["report/accuracy.csv"]


@pytest.mark.slow
def test_a_damaged_checkpoint_is_set_aside_but_not_one_that_is_withheld(bucket, local, capsys, monkeypatch):
    bucket.put_folder("run", local)
    arrays = [name for name in bucket.files() if "/20/weights/" in name and "/d/" in name]
    monkeypatch.setattr(access, "RETRY_SECONDS", 0.05)
    bucket.before = refuse(403, lambda request: request.key in arrays)
    assert (main(tiny_flags(URL, BRIEF)), "access is denied" in capsys.readouterr().err) == (2, True)

    bucket.before = lambda request: None
    for name in arrays:
        bucket.put(name, b"torn")
    assert (main(tiny_flags(URL, BRIEF)), "resuming from step 10" in capsys.readouterr().err) == (0, True)
    assert_same_run(bucket, local)
    assert sum("damaged-20-" in name and content == b"torn" for name, content in bucket.files().items()) == len(arrays)


@pytest.mark.slow
def test_a_job_stops_when_it_is_taken_over_from_or_cannot_save_but_not_for_a_refused_rival(bucket, local):
    bucket.after = once(lambda: RunFolder(URL).take_over(Shard()), lambda request: request.action == "compose")
    with pytest.raises(UserError, match="A newer job has taken over"):
        rnli_jax.train(tiny_config(BRIEF), URL)
    assert "results.json" not in bucket.files("run")

    before = bucket.files()
    with pytest.raises(UserError, match="seed was 0"):
        rnli_jax.train(tiny_config({**BRIEF, "seed": 1}), URL)
    assert bucket.files() == before

    bucket.before = refuse(403, lambda request: request.action == "upload" and "/20/weights/ocdbt" in request.key)
    with pytest.raises(UserError, match=f"Cannot write a checkpoint in {URL}/blocks/0/checkpoints"):
        rnli_jax.train(tiny_config(BRIEF), URL)
    bucket.before = lambda request: None
    rnli_jax.train(tiny_config(BRIEF), URL)
    assert_same_run(bucket, local)


def test_a_periodic_save_is_skipped_while_the_last_is_recent_or_under_way(bucket):
    weights, go_on, instant = {"w": jnp.zeros((1, 2))}, threading.Event(), 1e-9
    with contextlib.closing(checkpoints.Saver(RunFolder(URL).block([0]).checkpoints, weights)) as saver:
        assert not saver.is_too_soon(5)
        bucket.before = lambda request: request.action == "upload" and "/commit_" in request.key and go_on.wait(30)
        saver.save(Progress(1, [MemberProgress(0.1, False)]), {"weights": weights})
        assert saver.is_too_soon(instant)
        go_on.set()
        saver.wait()
        assert (saver.is_too_soon(instant), saver.is_too_soon(5)) == (False, True)
