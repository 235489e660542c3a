"""What workers are sent, and that users' values arrive as text."""

import importlib.metadata
import os
import random
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from rnli_jax.config.files import load_experiment
from rnli_jax.data.sources import load_dataset
from rnli_jax.launch.tpu import bundle, calls, preview, workers
from rnli_jax.launch.tpu.bundle import Bundle
from rnli_jax.launch.tpu.specs import SliceSpec, TpuLocation
from rnli_jax.runs.record import Record
from rnli_jax.util.errors import UserError
from tests.launch.tpu_support import LOCATION, NAMES, fake_cloud  # noqa: F401
from tests.support import write_pairs

PAIRS = [("A dog runs.", "It moves.", "entailment"), ("A cat sits.", "It runs.", "contradiction")]
PIECES = [
    *"'\"\\$`;&|<>(){}[]*?!#~%=, \t\né-",
    "$(touch hacked)",
    "`touch hacked`",
    "$HOME",
    "{0}",
    "'; touch hacked; '",
]


def record_of(config, overrides=None, sweeps=()):
    experiment = load_experiment(str(config), overrides or {}, sweeps)
    return Record(experiment.config, experiment.sweep)


def unpacked(record, folder):
    """The record that a worker reads, and the folder that it works in."""
    folder.mkdir()
    Bundle.of(record, LOCATION.workdir).write(folder)
    with tarfile.open(folder / workers.ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return record_of(folder / "config.py"), folder / "files"


def hostile_texts(count):
    rng = random.Random(0)
    return ["".join(rng.choices(PIECES, k=rng.randint(1, 8))) for _ in range(count)]


@pytest.mark.parametrize("config", ["transfer:paper", "finetune"])
def test_workers_train_the_members_that_were_checked(config, tmp_path):
    record = record_of(config, {"train.batch_size": "48"})
    there, _ = unpacked(record, tmp_path / "worker")
    assert (there.config, there.sweep) == (record.config, record.sweep)


def test_a_users_config_arrives_with_its_files_wherever_they_lie(tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    write_pairs(here / "my pairs.jsonl", PAIRS)
    write_pairs(tmp_path / "dev.jsonl", PAIRS[:1])
    (tmp_path / "cl_source_file").write_text("A dog runs.|||It sleeps.\n")
    (tmp_path / "cl_lbl_file").write_text("contradiction\n")
    (tmp_path / "vectors.txt").write_text("dog 1 2\n")
    (here / "link.txt").symlink_to(tmp_path / "vectors.txt")
    (here / "tests.txt").write_text(f"demo+{tmp_path}/cl_source_file:encoding=utf-8")
    (here / "mine.py").write_text(
        "from rnli_jax.config import defaults\n"
        "def get_config(preset):\n"
        "    config = defaults(preset)\n"
        "    config.data.train, config.data.test = 'my pairs.jsonl', (open('tests.txt').read(),)\n"
        "    config.data.vectors = 'link.txt'\n"
        "    return config\n"
    )
    record = record_of("mine.py", sweeps=["data.dev=../dev.jsonl,demo:dev"])

    def contents(record):
        specs = [(each["data.train"], each["data.dev"], *each["data.test"]) for each in record.members]
        return [[load_dataset(spec).fingerprint for spec in row] for row in specs]

    expected = contents(record)
    there, files = unpacked(record, tmp_path / "worker")
    monkeypatch.chdir(files)
    shutil.rmtree(here)
    for name in ("dev.jsonl", "cl_source_file", "cl_lbl_file", "vectors.txt"):
        (tmp_path / name).unlink()
    assert contents(there) == expected
    assert there.config["data.train"] == "my pairs.jsonl"
    assert Path(there.config["data.vectors"]).read_text() == "dog 1 2\n"


def test_a_pretrained_folder_is_sent_and_data_in_buckets_is_not(tmp_path, monkeypatch):
    (tmp_path / "bert").mkdir()
    (tmp_path / "bert/config.json").write_text("{}")
    monkeypatch.setenv("TFDS_DATA_DIR", "gs://bucket/tfds")
    monkeypatch.setenv("RNLI_DATA_DIR", "gs://bucket/data")
    in_buckets = {"data.train": "tfds:snli:train", "data.dev": "gs://bucket/dev.csv"}
    record = record_of("bert", {"model.pretrained": str(tmp_path / "bert"), **in_buckets})
    there, files = unpacked(record, tmp_path / "worker")
    assert (files / there.config["model.pretrained"] / "config.json").is_relative_to(files)
    assert (files / there.config["model.pretrained"] / "config.json").exists()
    assert in_buckets.items() <= there.config.items()
    assert " RNLI_DATA_DIR=gs://bucket/data TFDS_DATA_DIR=gs://bucket/tfds " in (files.parent / "job.sh").read_text()


@pytest.mark.parametrize(
    ("models", "needs"),
    [("bag", set()), ("bag,bert", {"tokenizers"}), ("esim_elmo,kim", {"h5py", "wordnet-base"})],
)
def test_workers_install_what_the_sweep_needs_at_the_versions_here(models, needs):
    contents = Bundle.of(record_of("baseline", sweeps=[f"model.name={models}"]), LOCATION.workdir).contents
    installs = (contents["requirements.txt"] + contents["job.sh"]).decode()
    assert {name for name in ("tokenizers", "h5py", "wordnet-base", "torch") if name in installs} == needs
    assert ("\njax[tpu]" in installs, "\ngcsfs" in installs, "rnli-jax" in installs) == (True, True, False)
    for name in ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy"):
        assert f"{name}=={importlib.metadata.version(name)}" in contents["pins.txt"].decode().split()


def test_wordnet_comes_from_apt_unless_the_user_has_chosen(cloud, tmp_path, monkeypatch):
    assert cloud.run("--config=kim").status == 0
    assert "wordnet-base" in (cloud.last_home(NAMES[0]) / "installed").read_text()
    monkeypatch.chdir(tmp_path)
    Path("dict").mkdir()
    Path("dict/data.noun").touch()
    for choice, files in [("none", []), ("gs://bucket/wordnet", []), ("dict", [Path("dict/data.noun")])]:
        monkeypatch.setenv("RNLI_WORDNET", choice)
        sent = Bundle.of(record_of("kim"), LOCATION.workdir)
        assert list(sent.staged.files) == files
        assert f" RNLI_WORDNET={choice} ".encode() in sent.contents["job.sh"]
        assert b"apt-get" not in sent.contents["job.sh"]


def test_an_installed_package_sends_itself_and_the_requirements_in_its_metadata(tmp_path, monkeypatch):
    package = tmp_path / "site/rnli_jax"
    (package / "__pycache__").mkdir(parents=True)
    (package / "__pycache__/main.pyc").touch()
    (package / "main.py").write_text("one")
    (info := tmp_path / "site/rnli_jax-9.0.dist-info").mkdir()
    required = [
        "jax<1",
        "old; python_version < '3.12'",
        "rnli-jax[gcs]; extra == 'tpu'",
        "gcsfs; (sys_platform == 'linux') and extra == 'gcs'",
        'torch; extra == "dev"',
    ]
    (info / "METADATA").write_text(
        "Name: rnli-jax\nVersion: 9.0\n" + "".join(f"Requires-Dist: {r}\n" for r in required)
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(bundle, "PACKAGE", package)
    sent = Bundle.of(record_of("method1"), LOCATION.workdir)
    assert (
        sent.contents["requirements.txt"] == b"jax<1\nold; python_version < '3.12'\ngcsfs; (sys_platform == 'linux')\n"
    )
    assert [name for name in sent.contents if name.startswith("code/rnli_jax/")] == ["code/rnli_jax/main.py"]
    assert bundle.pins(["no-such-package>1"]) == bundle.pins([])

    (package / "main.py").write_text("two")
    edited = Bundle.of(record_of("method1"), LOCATION.workdir)
    assert sent.contents["code/rnli_jax/main.py"] == b"one"
    assert edited.stamp != sent.stamp
    assert bundle.same_sweep(edited.stamp, sent.stamp)


def test_a_package_whose_requirements_are_unknown_is_refused(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("project.name = 'another'")
    monkeypatch.setattr(bundle, "PROJECT", "not-installed")
    with pytest.raises(UserError, match="neither in a checkout nor installed"):
        bundle.declared_requirements(tmp_path / "rnli_jax")


def test_an_unreadable_file_is_named(tmp_path):
    (tmp_path / "vectors.txt").touch()
    sent = Bundle.of(record_of("method1", {"data.vectors": str(tmp_path / "vectors.txt")}), LOCATION.workdir)
    (tmp_path / "vectors.txt").unlink()
    with pytest.raises(UserError, match=r"Cannot read .*vectors\.txt"):
        sent.write(tmp_path)


def test_any_text_stays_text_in_the_job_and_in_printed_commands(cloud, tmp_path):
    (tmp_path / "rnli/bundle/files").mkdir(parents=True)
    (python := tmp_path / "rnli/venv/bin/python").parent.mkdir(parents=True)
    python.write_text('#!/bin/bash\nprintf \'%s\\0\' "$VALUE" "${@:4}"')
    python.chmod(0o755)

    def words_from(script, *arguments):
        command = ["bash", "--norc", "-c", script, "bash", *arguments]
        environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split("\0")[:-1]

    for text in hostile_texts(12):
        location = TpuLocation(f"gs://bucket/{text}", LOCATION.zone, text)
        job = bundle.job_script(location.workdir, {"VALUE": text})
        assert words_from(job, "report") == [text, "report", location.workdir]
        spec = SliceSpec("v4-8", text, create_flags=(f"--description={text}",))
        create = calls.create(location, spec, location.slice_name(0), "serial", "watchdog.sh")
        echoes = "".join(f"{name}() {{ printf '%s\\0' \"$@\"; }}\n" for name in ("gcloud", "python", "bash"))
        lines = [preview.line(create), location.command_line("delete"), workers.command("log", text)]
        delete = ["-m", "rnli_jax.launch.tpu", "delete", f"--workdir={location.workdir}", *location.flags]
        assert words_from(echoes + "\n".join(lines)) == [*create, *delete, workers.SCRIPT, "log", text]
        assert set(location.name) <= set("abcdefghijklmnopqrstuvwxyz0123456789-")
    assert not list(tmp_path.rglob("hacked"))


def test_hostile_values_reach_the_training_program_unchanged(cloud, tmp_path):
    text = re.sub(r"[\t\n#?*\[\]]", "", "".join(hostile_texts(12)))  # what a bucket's folder may not have
    location = TpuLocation(f"gs://bucket/{text}", LOCATION.zone)
    assert cloud.run(f"--config.train.init_from=gs://bucket/{text}", location=location).status == 0
    home = cloud.last_home(location.slice_name(0))
    _, config, workdir, *_ = (home / "train.words").read_text().split("\0")
    assert (config.endswith("/rnli/bundle/config.py"), workdir) == (True, f"--workdir={location.workdir}")
    assert cloud.read("objects", "slice-0-host-0-w-0.log")["url"].startswith(f"{location.workdir}/tpu/")
    assert record_of(home / "rnli/bundle/config.py").config["train.init_from"] == f"gs://bucket/{text}"
    assert not list(tmp_path.rglob("hacked"))
