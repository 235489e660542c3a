"""TFDS datasets. No test needs TensorFlow, and none can open a socket."""

import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow_datasets as tfds
from etils.epath.testing import mock_epath
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tensorboardX.record_writer import RecordWriter

import rnli_jax
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.sources import load_dataset, sibling_split
from rnli_jax.data.tfds import folders, writing
from rnli_jax.main import main
from rnli_jax.util.errors import AbsentData, UserError
from tests.data.writers import as_csv, rows_of
from tests.support import tiny_config

E, N, C, NOT = "entailment", "neutral", "contradiction", "not_entailment"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(folders, "has_tensorflow", lambda: False)  # so that nothing is downloaded if it is there
    refuse = mock.Mock(side_effect=OSError("no network in tests"))
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield tmp_path / "tfds"
    refuse.assert_not_called()


def builder_class(dataset, splits, classes=(E, N, C), configs=(), registered=False, **features):
    """A dataset as others write them. Each split is a list of examples."""
    features = features or {"premise": tfds.features.Text(), "hypothesis": tfds.features.Text()}
    label = tfds.features.ClassLabel(names=classes) if classes else tfds.features.Text()

    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=not registered):
        name = dataset
        VERSION = tfds.core.Version("1.9.0")
        BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=config) for config in configs)

        def _info(self):
            return self.dataset_info_from_configs(features=tfds.features.FeaturesDict({**features, "label": label}))

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(examples) for split, examples in splits.items()}

        def _generate_examples(self, examples):
            yield from enumerate(examples() if callable(examples) else examples)

    return Builder


def prepare(root, *arguments, config=None, file_format="array_record", **keywords):
    builder = builder_class(*arguments, **keywords)(data_dir=root, config=config, file_format=file_format)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder


def examples(*labels):
    return [{"premise": f"P{row}", "hypothesis": "H", "label": label} for row, label in enumerate(labels)]


def labels_of(spec):
    return [label for _, _, label in sorted(rows_of(load_dataset(spec).pairs))]


@pytest.mark.slow
def test_a_written_corpus_gives_the_same_pairs_and_trains(root, tmp_path, capsys):
    for split in ("train", "dev", "test"):
        assert main(["data", f"demo:{split}", "--to-tfds", str(root)]) == 0
        spec = capsys.readouterr().out.strip()
        assert spec == f"tfds:demo:{split}:dir={root}"
    for split in ("train", "dev", "test"):
        assert load_dataset(f"tfds:demo:{split}").fingerprint == load_dataset(f"demo:{split}").fingerprint
    changes = {"data.train": "tfds:demo:train", "data.dev": "auto", "data.test": ("auto",), "train.epochs": 1}
    results = rnli_jax.train(tiny_config(changes), tmp_path / "run")
    assert [(row["data"], row["n"]) for row in results["rows"]] == [("tfds:demo:dev", 600), ("tfds:demo:test", 900)]


def test_a_real_corpus_keeps_its_order_and_categories(root, reference_dir, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", str(reference_dir / "data"))
    assert main(["data", "glue_diagnostic", "--to-tfds", str(root)]) == 0
    original, copy = load_dataset("glue_diagnostic").pairs, load_dataset("tfds:glue_diagnostic").pairs
    assert (rows_of(copy), copy.categories) == (rows_of(original), original.categories)


@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(st.lists(st.tuples(st.text(), st.text(), st.integers(-1, 3), st.text("ab;")), min_size=1, max_size=20))
@example([("a\0", "", -1, "x"), (" 007\r\n", "\ufeff", 3, ""), ("P", "H", 1, "")])
def test_any_text_survives(tmp_path_factory, rows):
    premises, hypotheses, labels, kinds = map(list, zip(*rows, strict=True))
    categories = {"label": kinds} if any(kinds) else {}
    pairs = Pairs("any", premises, hypotheses, np.array(labels, np.int8), categories=categories)
    folder = tmp_path_factory.mktemp("any")
    writing.write_dataset(folders.data_root(str(folder)), "any", {"train": pairs}, "")
    copy = load_dataset(f"tfds:any:dir={folder}").pairs
    assert (rows_of(copy), copy.categories) == (rows_of(pairs), categories)


def test_a_bare_name_writes_the_splits_that_can_be_had_for_tfds_itself_to_read(root, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path))
    (tmp_path / "scitail").mkdir()
    for split in ("dev", "test"):
        (tmp_path / f"scitail/{split}.csv").write_text(as_csv([(split, "H", "neutral")]))
    assert main(["data", "scitail", "--to-tfds", str(root)]) == 0
    assert "scitail:train is left out" in capsys.readouterr().err
    builder = tfds.builder_from_directory(root / "scitail/1.0.0")
    assert builder.as_data_source("dev")[0] == {"premise": b"dev", "hypothesis": b"H", "label": 1}
    assert (builder.info.features["label"].names, set(builder.info.splits)) == ([E, NOT], {"dev", "test"})


def test_ids_and_splits_survive(root, tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("id,premise,hypothesis,label,split\n007,a,b,entailment,train\n1e3,c,d,contradiction,test\n")
    assert main(["data", str(path), "--to-tfds", str(root)]) == 0
    assert load_dataset("tfds:pairs:train").pairs.tags == {"id": ["007", "1e3"], "split": ["train", "test"]}


def test_files_that_differ_after_a_dot_become_different_datasets(root, tmp_path):
    for name, label in (("mine_1.0_train.csv", N), ("mine_1.0_dev.csv", C)):
        (tmp_path / name).write_text(as_csv([("P", "H", label)]))
        assert main(["data", str(tmp_path / name), "--to-tfds", str(root)]) == 0
    assert (labels_of("tfds:mine_1_0_train"), labels_of("tfds:mine_1_0_dev")) == ([N], [C])


def test_writing_again_makes_a_new_version_and_spares_others_datasets(root, tmp_path, capsys):
    path = tmp_path / "2 Pairs.csv"
    for label in (N, C):
        path.write_text(as_csv([("P", "H", label)]))
        assert main(["data", str(path), "--to-tfds", str(root)]) == 0
        assert labels_of("tfds:pairs_2_pairs") == [label]
    assert labels_of("tfds:pairs_2_pairs:1.0.0:train") == [N]
    assert "gets a new train. The old is in tfds:pairs_2_pairs:1.0.0" in capsys.readouterr().err
    prepare(root, "xor", {"test": examples(0)})
    assert main(["data", "xor", "--to-tfds", str(root)]) == 2
    assert "already has a dataset called xor" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("classes", "stored", "meant"),
    [
        ((E, C, N), [0, 1, -1, 2], [E, C, N]),
        ((NOT, E), [0, 1], [NOT, E]),
        (("entails", "neutral"), [1], [NOT]),
        (("e", "n", "c"), [2], [C]),
        (None, [N, "-"], [N]),
    ],
)
def test_labels_are_named_by_the_metadata(root, classes, stored, meant):
    prepare(root, "theirs", {"test": examples(*stored)}, classes)
    assert labels_of("tfds:theirs") == meant
    assert len(load_dataset("tfds:theirs", for_prediction=True)) == len(stored)


def test_parquet_shards_are_read(root):
    prepare(root, "theirs", {"test": examples(0, 2)}, file_format="parquet")
    assert labels_of("tfds:theirs") == [E, C]


def test_tfrecord_shards_are_read_and_checked(root):
    builder = prepare(root, "theirs", {"test": examples(0, 2)})
    folder, shard = Path(builder.data_dir), Path(builder.data_dir, "theirs-test.tfrecord-00000-of-00001")
    writer = RecordWriter(str(shard))
    for each in examples(1, 2):
        writer.write(builder.info.features.serialize_example(each))
    writer.close()
    next(folder.glob("*array_record*")).unlink()
    (folder / folders.INFO).write_text((folder / folders.INFO).read_text().replace("array_record", "tfrecord"))
    assert labels_of("tfds:theirs") == [N, C]

    whole = shard.read_bytes()
    for content, message in {
        whole.replace(b"P1", b"Q1"): "damaged or cut short",
        whole[:-1]: "damaged or cut short",
        whole[: len(whole) // 2]: "holds 1 of its 2 examples",
    }.items():
        shard.write_bytes(content)
        with pytest.raises(UserError, match=message):
            load_dataset("tfds:theirs")


def test_glue_has_configs_withheld_labels_and_an_order(root):
    def rows(label):
        return [{"question": "Q", "sentence": f"S{idx}", "label": label, "idx": idx} for idx in range(9)]

    features = {"question": tfds.features.Text(), "sentence": tfds.features.Text(), "idx": np.int32}
    splits = {"train": rows(0), "validation": rows(1), "test": rows(-1)}
    prepare(root, "glue", splits, (E, NOT), configs=("cola", "qnli"), config="qnli", **features)
    assert rows_of(load_dataset("tfds:glue/qnli:dev").pairs) == [(f"S{idx}", "Q", NOT) for idx in range(9)]
    assert len(load_dataset("tfds:glue/qnli", for_prediction=True)) == 9
    assert [sibling_split("tfds:glue/qnli:train", role) for role in ("dev", "test")] == [
        "tfds:glue/qnli:validation",
        None,
    ]
    with pytest.raises(UserError, match="Name one: tfds:glue/qnli"):
        load_dataset("tfds:glue")
    with pytest.raises(UserError, match=r"no split called trian. Did you mean train"):
        load_dataset("tfds:glue/qnli:trian")


def test_the_default_config_and_multi_nlis_splits_are_found(root):
    splits = dict.fromkeys(("train", "validation_matched", "validation_mismatched", "test_matched"), examples(0))
    prepare(root, "multi", splits, configs=("first", "second"))
    assert sibling_split("tfds:multi:train+snli:train", "dev") == "tfds:multi:validation_matched+snli:dev"
    assert sibling_split("tfds:multi:train", "test") == "tfds:multi:validation_mismatched"
    assert sibling_split("tfds:multi:dev_matched", "dev") is None


def test_xnli_is_read_in_one_language(root):
    row = {"premise": {"en": "P", "de": "PD"}, "hypothesis": {"en": "H", "de": "HD"}, "label": 0}
    premise, hypothesis = (
        tfds.features.Translation(["de", "en"]),
        tfds.features.TranslationVariableLanguages(["de", "en"]),
    )
    prepare(root, "languages", {"test": [row]}, premise=premise, hypothesis=hypothesis)
    assert rows_of(load_dataset("tfds:languages").pairs) == [("P", "H", E)]
    assert rows_of(load_dataset("tfds:languages:language=de").pairs) == [("PD", "HD", E)]


@pytest.mark.parametrize("pattern", ["*array_record*", "features.json", folders.INFO])
def test_a_damaged_dataset_is_neither_stale_nor_absent(root, pattern):
    [path] = Path(prepare(root, "theirs", {"test": examples(0)}).data_dir).glob(pattern)
    assert labels_of("tfds:theirs") == [E]
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(UserError, match="cannot be read") as error:
        load_dataset("tfds:theirs")
    assert not isinstance(error.value, AbsentData)


@pytest.mark.parametrize(("offline", "cause"), [("1", "RNLI_OFFLINE forbids"), ("0", "needs TensorFlow to prepare")])
def test_an_unprepared_dataset_says_what_to_run(monkeypatch, offline, cause):
    monkeypatch.setenv("RNLI_OFFLINE", offline)
    with pytest.raises(AbsentData, match=rf'{cause}.* pip install tensorflow && python -c .*builder\("snli"'):
        load_dataset("tfds:snli")
    with pytest.raises(UserError, match=r"no dataset of that name. Did you mean snli"):
        load_dataset("tfds:snil")


def test_with_tensorflow_a_dataset_is_prepared_once(tmp_path, monkeypatch, capsys):
    """TFDS really prepares it. Only TensorFlow's presence is pretended, since this builder has no use for it."""
    monkeypatch.setenv("RNLI_OFFLINE", "0")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds[1]**"))
    monkeypatch.setattr(folders, "has_tensorflow", lambda: True)
    source = mock.Mock(side_effect=[ConnectionError("refused"), examples(1)])
    builder_class("rnli_jax_test", {"test": source}, registered=True)
    with pytest.raises(AbsentData, match="could not be downloaded: refused"):
        load_dataset("tfds:rnli_jax_test")
    assert labels_of("tfds:rnli_jax_test") == labels_of("tfds:rnli_jax_test") == [N]
    assert (source.call_count, capsys.readouterr().out) == (2, "")


def test_a_bucket_is_written_and_read_through_epath(tmp_path, monkeypatch, capsys):
    opened = []

    def in_a_folder(original, *arguments, **keywords):
        return original(*(str(each).replace("gs://", f"{tmp_path}/") for each in arguments), **keywords)

    def open_in_a_folder(original, path, mode):
        opened.append(str(path))
        return in_a_folder(original, path, mode)

    operations = ("exists", "isdir", "listdir", "makedirs", "mkdir", "replace", "stat")
    with mock_epath(open=open_in_a_folder, **dict.fromkeys(operations, in_a_folder)):
        with pytest.raises(AbsentData, match="RNLI_OFFLINE forbids contacting"):
            load_dataset("tfds:xor:dir=gs://bucket/data")
        monkeypatch.setenv("RNLI_OFFLINE", "0")
        assert main(["data", "xor:test", "--to-tfds", "gs://bucket/data"]) == 0
        spec = capsys.readouterr().out.strip()
        for _ in range(2):
            assert load_dataset(spec).fingerprint == load_dataset("xor:test").fingerprint
    assert spec == "tfds:xor:test:dir=gs://bucket/data"
    assert opened.count("gs://bucket/data/xor/1.0.0/xor-test.array_record-00000-of-00001") == 1


def test_without_array_record_tfrecord_is_written_and_its_own_files_say_what_to_install(root, request):
    prepare(root, "theirs", {"test": examples(0)})
    script = f"""
import sys
sys.modules["array_record"] = None  # as on macOS and Windows
from rnli_jax.data.sources import load_dataset
from rnli_jax.main import main
assert main(["data", "xor:test", "--to-tfds", {str(root)!r}]) == 0
assert load_dataset("tfds:xor").fingerprint == load_dataset("xor:test").fingerprint
assert main(["data", "tfds:theirs"]) == 2
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=request.config.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.endswith("pip install array-record\n")
    assert list(root.glob("xor/1.0.0/*.tfrecord-*"))


def test_the_data_verb_imports_neither_jax_nor_tensorflow(root, request):
    script = f"""
import sys
from rnli_jax.main import main
assert main(["data", "xor:test", "--to-tfds", {str(root)!r}]) == main(["data", "tfds:xor"]) == main(["data"]) == 0
assert not {{"jax", "tensorflow"}} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=request.config.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "TensorFlow" not in result.stdout + result.stderr
