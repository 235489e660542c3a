"""The Slurm launcher's command line, with a stand-in for sbatch."""

import dataclasses
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rnli_jax.config.files import load_experiment, shipped_configs
from rnli_jax.launch import slurm
from rnli_jax.launch.request import config_text
from rnli_jax.runs.folder import RunFolder
from rnli_jax.runs.record import Record
from tests.launch.slurm_stand_ins import StandIns
from tests.support import ROOT, contents, members_of

_SWEEP = ["--config=baseline", "--sweep=seed=0,1,2,3"]
_PIECES = [*" \t\n\r'\"`$%;&|<>*?!#~=,{}()-aé", "$(touch hit)", "`touch hit`", "%j", "%%", "\nEND\n", "\n#SBATCH -H"]


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    stand_ins = StandIns(tmp_path / "bin")
    for name, value in stand_ins.environment.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return stand_ins


def _options(words):
    return dict(word.removeprefix("--").partition("=")[::2] for word in words[:-1])


def _record(*arguments):
    experiment = load_experiment(*arguments)
    return Record(experiment.config, experiment.sweep)


def test_it_submits_an_array_and_then_a_small_job_for_the_report(stand_ins, capsys):
    flags = "--shards 4 --max-running 2 --nodes 2 --gpus-per-node a100:4 --cpus-per-task 8 --mem 64G --time 1-12"
    extra = "--partition gpu --account lab --sbatch qos=high --sbatch=--exclusive --report-sbatch partition=cpu"
    assert slurm.main([*_SWEEP, *flags.split(), *extra.split()]) == 0
    assert capsys.readouterr().out == "submitted the shards as job 41, and the report as job 42\n"

    array, report = stand_ins.calls("sbatch")
    logs = Path.cwd() / "runs/baseline-demo/slurm"
    shared = {"parsable": "", "open-mode": "append", "mem": "64G", "account": "lab", "qos": "high"}
    assert _options(array) == shared | {
        "job-name": "rnli-baseline-demo",
        "output": f"{logs}/shard-%a.log",
        "array": "0-3%2",
        "nodes": "2",
        "ntasks-per-node": "4",
        "gpus-per-node": "a100:4",
        "cpus-per-task": "8",
        "time": "2160",
        "signal": "B:USR1@300",
        "requeue": "",
        "partition": "gpu",
        "exclusive": "",
    }
    assert _options(report) == shared | {
        "dependency": "afterany:41",
        "job-name": "rnli-baseline-demo-report",
        "output": f"{logs}/report.log",
        "ntasks": "1",
        "time": "30",
        "partition": "cpu",
    }
    assert sys.executable in Path(array[-1]).read_text()


@pytest.mark.parametrize("seed", range(3))
def test_any_value_stays_text_and_a_dry_run_prints_just_what_is_done(stand_ins, capsys, tmp_path, seed):
    def text():
        return "x" + "".join(rng.choices(_PIECES, k=rng.randint(8, 16)))

    rng = random.Random(seed)
    workdir, partition, comment, vectors = Path.cwd() / text(), text() + "\\", text(), Path(text() + "\\\udcff")
    vectors.touch()
    flags = [*_SWEEP, f"--workdir={workdir.name}", f"--partition={partition}", f"--sbatch=comment={comment}"]
    flags += [f"--config.data.vectors={vectors}", f"--setup={text()}"]
    assert slurm.main([*flags, "--dry-run"]) == 0
    assert (list(Path().iterdir()), stand_ins.records()) == ([vectors], [])
    subprocess.run(["bash", "-c", capsys.readouterr().out], check=True)
    printed = stand_ins.records(), contents(workdir)

    stand_ins.forget()
    shutil.rmtree(workdir)
    assert slurm.main(flags) == 0
    assert (stand_ins.records(), contents(workdir)) == printed
    for options, log in zip(map(_options, stand_ins.calls("sbatch")), ("shard-7.log", "report.log"), strict=True):
        assert (options["partition"], options["comment"]) == (partition, comment)
        expanded = re.sub("%(.)", lambda found: {"%": "%", "a": "7"}[found[1]], options["output"], flags=re.DOTALL)
        assert expanded == str(workdir / "slurm" / log)
    [config] = (workdir / "slurm").glob("config-*.py")
    assert {each["data.vectors"] for each in members_of(str(config))} == {str(vectors)}
    assert not list(tmp_path.rglob("hit"))


@pytest.mark.parametrize("name", shipped_configs())
def test_the_copy_of_a_config_is_the_same_run(tmp_path, name):
    record = _record(f"{name}:paper", {"train.log_steps": "7"})
    (tmp_path / "copy.py").write_text(config_text(record, record.config, record.sweep))
    assert _record(str(tmp_path / "copy.py"), {}) == record


def test_the_copy_outlives_an_upgrade_that_adds_a_key(tmp_path):
    record = _record("baseline", {})
    older = Record({key: value for key, value in record.config.items() if key != "train.warmup"}, record.sweep)
    (tmp_path / "copy.py").write_text(config_text(older, older.config, older.sweep))
    assert _record(str(tmp_path / "copy.py"), {}) == record


def test_an_edit_and_a_second_submission_change_nothing_for_jobs_that_wait(stand_ins):
    def submit(epochs):
        lines = ["from rnli_jax.config import defaults", "def get_config(preset):", "    config = defaults(preset)"]
        Path("mine.py").write_text("\n".join([*lines, f"    config.train.epochs = {epochs}", "    return config"]))
        assert slurm.main(["--config=mine.py"]) == 0
        return re.search(r"--config=(\S+)", Path(stand_ins.calls("sbatch")[-2][-1]).read_text())[1]

    assert [members_of(config)[0]["train.epochs"] for config in [submit(3), submit(5)]] == [3, 5]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--config.train.epoch=1", "Did you mean train.epochs"),
        ("--shards=5", "4 members cannot be shared among 5"),
        ("--shards=0", "from 1 up"),
        ("--time=2h", "HOURS:MINUTES:SECONDS"),
        ("--time=2:00", "at least 3 minutes"),
        ("--mem=lots", "such as 64G"),
        ("--gpus-per-node=a100", "TYPE:COUNT"),
        ("--gpus-per-node=2 --ntasks-per-node=1", "not allowed with"),
        ("--gpus-per-node=2 --config.mesh.data=4", "need 4 devices"),
        ("--sbatch=-N2", "one long option"),
        ("--sbatch=time=5", "own --time"),
        ("--sbatch=out=x", "cannot set output"),
        ("--sbatch=gpus-per-task=1", "Use --gpus-per-node"),
        ("--sbatch=gres=tmp:1,gpu:4", "Use --gpus-per-node"),
        ("--report-sbatch=dependency=afterok:1", "follows the shards"),
        ("--workdir=gs://bucket/run", "Slurm writes its logs in --workdir"),
        ("--config.data.dev=s3://bucket/a.csv", "neither a local path nor in a gs:// bucket"),
        ("--workdir=a\\b", "backslash"),
        ("--workdir=/dev/null/run", "Cannot write"),
        ("--config.data.train=mine.csv", "data.train names mine.csv"),
        ("--sweep=data.dev=demo:dev,demo:dev+b.csv", "data.dev names b.csv"),
        ("--config.data.test=snlii", "Did you mean snli"),
        ("--config.data.vectors=v.txt", "data.vectors names v.txt"),
        ("--config.train.init_from=old#1", "train.init_from names old,"),
        ("--config.model.name=bert --config.model.pretrained=./b", "model.pretrained names ./b"),
        ("--config.model.name=esim_elmo --config.model.pretrained=e", "model.pretrained names e"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written_or_queued(stand_ins, capsys, flags, message):
    assert slurm.main([*_SWEEP, *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert (list(Path().iterdir()), stand_ins.records()) == ([], [])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--config=baseline:small", "does not have snli:train, glove.840B.300d."),
        ("--config=baseline --config.data.test=paws_qqp", "paws_qqp:test is missing, and its authors offer no"),
        ("--config=baseline --config.train.init_from=old --sbatch=dependency=afterok:7", "must make it"),
    ],
)
def test_what_the_jobs_may_yet_get_draws_a_warning(stand_ins, capsys, flags, message):
    assert slurm.main(flags.split()) == 0
    assert message in capsys.readouterr().err


def test_inputs_in_a_bucket_are_left_to_the_jobs(stand_ins, capsys, monkeypatch):
    """Tests are offline, so a look in the bucket would be refused."""
    monkeypatch.setenv("RNLI_DATA_DIR", "gs://bucket/data")
    assert slurm.main(["--config=baseline:small", "--config.data.dev=gs://bucket/dev.csv", "--dry-run"]) == 0
    assert capsys.readouterr().err == ""


def test_a_folder_is_resumed_only_by_its_own_run(stand_ins, capsys):
    on_a_gpu = dataclasses.replace(_record("baseline", {}, ["seed=0,1,2,3"]), precisions={"auto": "default"})
    RunFolder("run").write_record(on_a_gpu)
    assert slurm.main([*_SWEEP, "--workdir=run", "--config.model.hidden=5"]) == 2
    assert "model.hidden was 32 and is now 5" in capsys.readouterr().err
    assert slurm.main([*_SWEEP, "--workdir=run", "--config.train.epochs=99", "--shards=3"]) == 0


@pytest.mark.parametrize(
    ("sbatch", "calls", "message"),
    [
        ("echo Invalid account >&2; exit 1", 1, "refused the job, with status 1:\nInvalid account"),
        ("echo Welcome", 1, "no job ID"),
        ("[[ $1 == --dep* ]] && echo QOSMinGRES >&2 && exit 1; echo Hi; echo 41", 2, "job 41.*QOSMinGRES.*scancel 41"),
    ],
)
def test_a_refusal_says_what_is_queued(stand_ins, capsys, sbatch, calls, message):
    stand_ins.define("sbatch", sbatch)
    assert slurm.main(_SWEEP) == 2
    assert re.search(message, capsys.readouterr().err, re.DOTALL)
    assert len(stand_ins.records()) == calls


def test_a_machine_without_sbatch_is_told_so(stand_ins, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert slurm.main(_SWEEP) == 2
    assert "Cannot run sbatch" in capsys.readouterr().err


@pytest.mark.slow
def test_no_backend_starts_on_the_login_node(stand_ins):
    """Starting this one would be an error."""
    environment = os.environ | {"JAX_PLATFORMS": "nonesuch", "PYTHONPATH": str(ROOT)}
    flags = ["--config=cross_benchmark:paper", "--gpus-per-node=2"]
    subprocess.run([sys.executable, "-m", "rnli_jax.launch.slurm", *flags], env=environment, check=True)
    assert len(stand_ins.calls("sbatch")) == 2
