"""Data, vectors and TFDS datasets in a stand-in for a bucket."""

import json
import os

import pytest

import rnli_jax
from rnli_jax import UserError
from rnli_jax.data import cache
from rnli_jax.data.named import find_split
from rnli_jax.data.sources import load_dataset
from rnli_jax.data.vectors import open_vectors
from rnli_jax.main import main
from rnli_jax.util.errors import AbsentData
from tests.support import BAG, tiny_config


def jsonl(*premises):
    rows = ({"premise": premise, "hypothesis": "It is.", "label": "neutral"} for premise in premises)
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def fetched(bucket):
    return [request.key for request in bucket.requests if request.query.get("alt") == "media"]


def premises(spec):
    return list(load_dataset(spec).pairs.premises)


def test_a_file_is_fetched_once_for_each_generation(bucket):
    bucket.put("data/a.jsonl", jsonl("One."))
    assert premises("gs://bucket/data/a.jsonl+gs://bucket/data/a.jsonl") == ["One.", "One."]
    bucket.put("data/a.jsonl", jsonl("Two."))
    assert premises("gs://bucket/data/a.jsonl") == ["Two."]
    assert fetched(bucket) == ["data/a.jsonl"] * 2

    with pytest.raises(UserError, match="gs://bucket/data is a folder"):
        load_dataset("gs://bucket/data")
    bucket.remove("data/a.jsonl")
    with pytest.raises(UserError, match=r"gs://bucket/data/a\.jsonl: there is no such file"):
        load_dataset("gs://bucket/data/a.jsonl")
    with pytest.raises(UserError, match="neither a local path nor in a gs:// bucket"):
        load_dataset("https://example.invalid/a.jsonl")


def test_an_object_that_changes_as_it_is_fetched_leaves_no_copy(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("RNLI_CACHE_DIR", str(tmp_path))
    bucket.put("a.jsonl", jsonl("One."))
    bucket.before = lambda request: request.query.get("alt") == "media" and bucket.put("a.jsonl", jsonl("Two."))
    with pytest.raises(UserError, match="changed while it was being read"):
        load_dataset("gs://bucket/a.jsonl")
    assert not any(path.stat().st_size for path in (tmp_path / "buckets/bucket").iterdir())


def test_a_copy_is_private_and_goes_with_its_object_or_once_long_unused(bucket, tmp_path, monkeypatch):
    def kept():
        files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
        return [name for name in names if any(f"Secret {name}".encode() in content for content in files)]

    monkeypatch.setenv("RNLI_CACHE_DIR", str(tmp_path))
    for name in (names := ["removed", "unused", "used"]):
        bucket.put(name, jsonl(f"Secret {name}"))
        load_dataset(f"gs://bucket/{name}")
    assert [path.stat().st_mode & 0o777 for path in (tmp_path, tmp_path / "buckets/bucket/used")] == [0o700, 0o600]
    bucket.remove("removed")
    with pytest.raises(UserError, match="no such file"):
        load_dataset("gs://bucket/removed")
    assert kept() == ["unused", "used"]

    for stamp in tmp_path.rglob("*.generation"):
        os.utime(stamp, (0, 0))
    load_dataset("gs://bucket/used")
    cache.tidy()
    assert kept() == ["used"]


def test_a_file_of_labels_comes_and_goes_with_its_object(bucket):
    bucket.put("cl_source_file", b"A dog.|||An animal.\n")
    bucket.put("cl_lbl_file", b"entailment\n")
    assert load_dataset("gs://bucket/cl_source_file").labels.tolist() == [0]
    bucket.remove("cl_lbl_file")
    assert load_dataset("gs://bucket/cl_source_file").labels.tolist() == [-1]


def test_the_data_folder_may_be_in_a_bucket_and_only_what_is_read_is_fetched(bucket, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", "gs://bucket/data")
    original = {"sentence1": "Deep.", "sentence2": "It is.", "gold_label": "neutral"}
    bucket.put("data/snli/snli_1.0/snli_1.0_test.jsonl", json.dumps(original).encode())
    bucket.put("data/snli/dev.jsonl", jsonl("Plain."))
    bucket.put("data/vectors/glove.840B.300d.txt", b"a 1 2\nb 3 4\n")
    assert (find_split("snli", "dev"), fetched(bucket)) == ("gs://bucket/data/snli/dev.jsonl", [])
    assert premises("snli:dev+snli:test") == ["Plain.", "Deep."]
    assert open_vectors("glove.840B.300d").lookup(["b"])[0].tolist() == [[3, 4]]
    with pytest.raises(AbsentData, match="put it in gs://bucket/data/snli"):
        load_dataset("snli:train")


def test_an_object_cannot_be_copied_to_outside_the_cache(bucket, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", "gs://bucket/data")
    bucket.put("data/snli/../snli_1.0_test.jsonl", jsonl("Out."))
    with pytest.raises(UserError, match="would not lie in the cache"):
        load_dataset("snli:test")


@pytest.mark.slow
def test_a_run_finds_its_vectors_in_the_bucket_and_an_export_records_where_they_have_moved(bucket, tmp_path):
    bucket.put("old.txt", vectors := b"man 1 2\nzebra 3 4\n")
    rnli_jax.train(tiny_config({**BAG, "data.vectors": "gs://bucket/old.txt", "train.max_steps": 1}), tmp_path / "run")
    expected = rnli_jax.load(tmp_path / "run").predict(["zebra"], ["man"])
    bucket.remove("old.txt")
    with pytest.raises(UserError, match=r"trained with \(gs://bucket/old\.txt\)"):
        rnli_jax.load(tmp_path / "run").predict(["zebra"], ["man"])

    bucket.put("new.txt", vectors)
    export = ["export", "--workdir", str(tmp_path / "run"), "--to", str(tmp_path / "model"), "--vectors"]
    assert (main([*export, "gs://bucket/none.txt"]), main([*export, "gs://bucket/new.txt"])) == (2, 0)
    assert rnli_jax.load(tmp_path / "model").predict(["zebra"], ["man"]) == expected


def test_a_tfds_dataset_is_written_to_a_bucket_and_read_back(bucket, capsys):
    assert main(["data", "xor:test", "--to-tfds", "gs://bucket/tfds"]) == 0
    assert load_dataset(capsys.readouterr().out.strip()).fingerprint == load_dataset("xor:test").fingerprint
