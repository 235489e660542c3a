"""A fake cloud for the TPU launcher, with stand-ins for all that a worker would download or train."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import types
from pathlib import Path

import pytest

from rnli_jax.launch.tpu import bundle, watch, watchdog
from rnli_jax.launch.tpu.gcloud import Gcloud
from rnli_jax.launch.tpu.main import main
from rnli_jax.launch.tpu.specs import TpuLocation
from tests.launch import fake_gcloud

LOCATION = TpuLocation("gs://bucket/My Run", "us-west4-a")
NAMES = [LOCATION.slice_name(number) for number in range(3)]
DELETE = LOCATION.command_line("delete")

_RECORD = 'echo "${0##*/} $*" >>~/installed\n'
_STAND_INS = {
    "python3": _RECORD + 'mkdir -p ~/rnli/tools/bin && ln -s "$FAKE_CLOUD/bin/uv" ~/rnli/tools/bin/uv',
    "uv": _RECORD
    + """[[ ! -e $FAKE_CLOUD/no-index ]] || { echo "no solution found"; exit 1; }
[[ $1 != venv ]] || { mkdir -p "${!#}/bin" && ln -s "$FAKE_CLOUD/python" "${!#}/bin/python"; }""",
    "sudo": _RECORD,
    "sleep": "",
    "systemd-run": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
}
# The watchdog's clock, which moves only when it sleeps. It stops with the machine, or when the test has seen enough.
_CLOCK = """\
date() { echo "$NOW"; }
sleep() {
  [[ -e $NODE ]] && ((NOW < UNTIL)) || { echo "$NOW"; exit; }
  ((NOW += STEP))
}
"""
# In place of `python -P -m MODULE`. Each test gives the shell code that follows this.
_PROGRAM = """\
shift 3
printf '%s\\0' "$@" >~/"$1.words"
[[ $1 == train ]] || { echo "the report"; exit 0; }
echo "$HOSTNAME $4 $RNLI_PROCESSES" >>"$FAKE_CLOUD/starts"
echo "process $RNLI_PROCESS of $RNLI_PROCESSES has 4 devices"
"""
# A read from an empty pipe is a sleep that starts no process.
UNTIL_RELEASED = 'echo "step 7"; exec 8<> <(:); until [[ -e $FAKE_CLOUD/released ]]; do read -t 0.02 -u 8; done; true'


def _write_script(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


class Cloud(fake_gcloud.Folder):
    def __init__(self, root, capsys):
        super().__init__(root)
        self.path, self._capsys = root, capsys
        for name in ("bin", "tpu-vm", "queued-resources", "homes", "deleted", "faults", "settings", "objects"):
            (root / name).mkdir(parents=True)
        (root / "calls").touch()
        (root / "starts").touch()
        (root / "clock").write_text(_CLOCK)
        self.set_project()
        # Imported, so that it is not compiled at every call.
        code = "import sys; sys.path.append(sys.argv[1]); import fake_gcloud; fake_gcloud.main(sys.argv[2:])"
        fake = shlex.join([sys.executable, "-ISc", code, str(Path(fake_gcloud.__file__).parent)])
        _write_script(root / "bin/gcloud", f'exec {fake} "$@"')
        (root / "worker-bin").mkdir()
        for name, text in _STAND_INS.items():
            _write_script(root / ("bin" if name == "uv" else "worker-bin") / name, text)
        self.set_environment()
        self.set_program("")
        self.poll_seconds, self.patience_seconds, self.sends_code = 0.02, 60, False

    def set_environment(self, **more):
        """That of the workers, which get nothing from this process."""
        path = f"{self.path}/bin:{self.path}/worker-bin:/usr/bin:/bin"
        assert shutil.which("gcloud", path=path) == str(self.path / "bin/gcloud")
        on_cpu = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
        self.write("settings", "environment", {"PATH": path, "FAKE_CLOUD": self.root, **on_cpu, **more})

    def set_project(self, changes=()):
        self.write("settings", "project", fake_gcloud.PROJECT | dict(changes))

    def pass_time(self, name, hours, worker=0, since=0, step_minutes=5):
        """Boots a worker's startup script. Returns the minute at which its slice was deleted, if within these hours."""
        clock = {"NOW": since * 3600, "UNTIL": hours * 3600, "STEP": step_minutes * 60}
        own = {"HOME": self.home(name, worker), "HOSTNAME": f"host-{name[-1]}-w-{worker}", "SLICE": name[-1]}
        own |= {"BASH_ENV": self.path / "clock", "NODE": self.path / "tpu-vm" / name}
        environment = self.read("settings", "environment") | {key: str(value) for key, value in (own | clock).items()}
        script = f"{own['HOME']}/startup-script"
        done = subprocess.run(["bash", script], env=environment, capture_output=True, text=True, timeout=60, input="")
        assert done.returncode == 0, done.stderr
        return None if name in self.existing else int(done.stdout.split()[-1]) // 60

    def stored(self, name):
        """The text of an object that a worker left."""
        found = self.read("objects", name)
        assert found["url"] == f"{LOCATION.workdir}/tpu/{name}"
        return found["text"]

    def set_program(self, text, preamble=_PROGRAM):
        _write_script(self.path / "python.new", preamble + text)
        (self.path / "python.new").replace(self.path / "python")

    def release(self):
        (self.path / "released").touch()

    def spoil(self, text, times=1, how="fail", message="the network is down"):
        """The next commands that have this text in them go wrong."""
        self.write("faults", text.encode().hex(), {"text": text, "times": times, "how": how, "message": message})

    def change(self, name, **fields):
        self.write("tpu-vm", name, self.read("tpu-vm", name) | fields)

    def change_request(self, name, state, **details):
        request = self.read("queued-resources", name)
        self.write("queued-resources", name, request | {"state": {"state": state, **details}})

    def grant(self, name):
        self.add_node(name, self.read("queued-resources", name)["tpu"]["nodeSpec"][0]["node"])
        self.change_request(name, "ACTIVE")

    def preempt(self, name):
        if self.read("queued-resources", name):
            self.remove_node(name)
            self.change_request(name, "SUSPENDED", stateInitiator="SERVICE")
        else:
            self.change(name, state="PREEMPTED")
            for worker in range(len(self.read("tpu-vm", name)["networkEndpoints"])):
                self.signal_job(name, worker)

    @property
    def existing(self):
        return sorted({*self.names("tpu-vm"), *self.names("queued-resources")})

    @property
    def starts(self):
        """`HOST --shard=I/N PROCESSES` for each time that a worker began to train."""
        return sorted((self.path / "starts").read_text().splitlines())

    def calls(self, text=""):
        every = map(json.loads, (self.path / "calls").read_text().splitlines())
        return [words for words in every if text in " ".join(words)]

    def last_home(self, name, worker=0):
        """A worker's home folder, after its machine was deleted."""
        return max(self.path.glob(f"deleted/{name}.*")) / str(worker)

    def until(self, condition):
        """For a story: lets the launcher look until the condition holds."""
        while not condition():
            yield

    def started(self, count):
        return self.until(lambda: len(self.starts) >= count)

    def launch(self, *words, story=(), location=LOCATION):
        """Runs the launcher. Each time it would sleep, `story` runs to its next `yield`. The story must end."""
        assert shutil.which("gcloud") == str(self.path / "bin/gcloud")
        story, deadline = iter(story), time.monotonic() + self.patience_seconds

        def between_looks(seconds):
            assert time.monotonic() < deadline, self._capsys.readouterr().err
            time.sleep(self.poll_seconds)
            next(story, None)

        def run_gcloud(gcloud, words, folder, as_a_program=Gcloud._run):
            """Half of all calls only read, and need no process unless they are to go wrong."""
            spoiled = any(self.read("faults", name)["text"] in " ".join(words) for name in self.names("faults"))
            if spoiled or "--format=json" not in words:
                return as_a_program(gcloud, words, folder)
            fake_gcloud.record(self, words)
            return fake_gcloud.as_json(self, fake_gcloud.parse(words)[0])

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Gcloud, "_run", run_gcloud)
            if not self.sends_code:  # the stand-in for Python would not read it
                script = {"code/rnli_jax/launch/tpu/worker.sh": (bundle.PACKAGE / "launch/tpu/worker.sh").read_bytes()}
                patch.setattr(bundle, "_code", lambda: script)
            patch.setattr(watch, "time", types.SimpleNamespace(sleep=between_looks))
            status = main([*words, f"--workdir={location.workdir}", *location.flags])
        out, err = self._capsys.readouterr()
        assert next(story, "ended") == "ended", err
        return types.SimpleNamespace(status=status, out=out, err=err)

    def run(self, *words, workers=1, **options):
        return self.launch(*overridden([*run_words(workers), "--yes"], *words), **options)

    def run_and_detach(self, *words, starts=1, **options):
        """Leaves jobs running, as Ctrl-C does."""

        def story():
            yield from self.started(starts)
            raise KeyboardInterrupt

        self.set_program(UNTIL_RELEASED)
        return self.run(*words, story=story(), **options)


def overridden(usual, *words):
    """The words, after those of the usual flags that they do not replace."""
    names = {word.partition("=")[0] for word in words} - {"--sweep"}
    return [*(word for word in usual if word.partition("=")[0] not in names), *words]


def run_words(workers=1):
    return ["--config=method1", "--sweep=seed=0,1,2", f"--accelerator-type=v4-{8 * workers}"]


@pytest.fixture(autouse=True, name="cloud")
def fake_cloud(tmp_path, monkeypatch, capsys):
    """A module that imports this cannot reach a real gcloud, since the fake comes first on every PATH."""
    cloud = Cloud(tmp_path / "cloud", capsys)
    monkeypatch.setenv("PATH", f"{cloud.path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("FAKE_CLOUD", cloud.root)
    monkeypatch.setattr(watchdog, "FOLDER", "../watchdog")  # from a job's own folder
    monkeypatch.setenv("RNLI_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("RNLI_WORDNET", "TFDS_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert Path(shutil.which("gcloud")) == cloud.path / "bin/gcloud"
    if not (shutil.which("flock") and shutil.which("setsid")):
        pytest.skip("the fake workers need Linux's flock and setsid")
    yield cloud
    for name in cloud.names("tpu-vm"):
        cloud.remove_node(name)
