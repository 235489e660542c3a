"""Settings and fixtures for every test. Tests are offline and never touch the user's own cache."""

import gc
import os
import shutil
from pathlib import Path

import jax
import pytest

import rnli_jax
from rnli_jax.models.kim.wordnet_files import find_wordnet
from rnli_jax.reporting.formats import figures
from rnli_jax.util.errors import AbsentData
from tests.fake_gcs import fake_gcs
from tests.support import tiny_config

# Compiling is most of the tests' time, and these flags cut it by more than half. CI runs the tests that are marked
# `optimized` again with `XLA_FLAGS=`, so that they meet the compiler that users have.
_OLDER_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11))  # gone since then
os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level=0{_OLDER_EMITTERS}")
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)


def pytest_collection_finish():
    """Otherwise every full collection walks the modules of JAX, PyTorch and transformers: 4% of the tests' time."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory, worker_id):
    cache = tmp_path_factory.mktemp("cache")
    # Many tests compile the same programs, so all workers and child processes share them.
    session = tmp_path_factory.getbasetemp()
    programs = (
        os.environ.get("JAX_COMPILATION_CACHE_DIR") or (session if worker_id == "master" else session.parent) / "xla"
    )
    sharing = {"jax_compilation_cache_dir": str(programs), "jax_persistent_cache_min_compile_time_secs": 0.05}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in sharing.items():
            jax.config.update(name, value)
            patch.setenv(name.upper(), str(value))
        patch.setenv("JAX_PLATFORMS", "cpu")
        patch.setenv("RNLI_OFFLINE", "1")
        patch.setenv("COLUMNS", "110")  # as in a pipe, whatever the window
        patch.setenv("RNLI_CACHE_DIR", str(cache))
        patch.delenv("RNLI_DATA_DIR", raising=False)
        yield


@pytest.fixture(scope="session")
def reference_dir():
    """The folder of real corpora (`data/`), layouts (`formats/`) and oracles (`oracles/`)."""
    folder = os.environ.get("RNLI_REFERENCE_DIR")
    if not folder:
        pytest.skip("RNLI_REFERENCE_DIR is not set, so there are no real corpora or oracles to test against")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def wordnet(_isolated_environment):
    """The real WordNet 3.0, from where a run would find it."""
    try:
        return find_wordnet()
    except AbsentData as error:
        pytest.skip(str(error))


@pytest.fixture
def bucket(monkeypatch):
    """The store of an empty stand-in for `gs://bucket`, which this process and its children reach."""
    with fake_gcs() as environment:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        yield environment.store


@pytest.fixture(scope="session")
def _finished_run(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished") / "run"
    rnli_jax.train(tiny_config(), workdir)
    return workdir


@pytest.fixture
def finished_run(_finished_run, tmp_path):
    """A copy of a finished run of `tiny_config()`, so every user also shows that a run works once moved."""
    return Path(shutil.copytree(_finished_run, tmp_path / "run"))


@pytest.fixture
def drawn(monkeypatch):
    """The figures of a report, by name. They are kept and not drawn, since drawing is most of a report's time."""
    kept = {}

    def keep(figure, origin):
        kept[figure.name] = figure
        return {"svg": b"", "pdf": b""}

    monkeypatch.setattr(figures, "figure_files", keep)
    return kept
