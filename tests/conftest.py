"""Settings and fixtures for every test. Tests are offline and never touch the user's own cache."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RNLI_OFFLINE", "1")
        patch.setenv("RNLI_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("RNLI_DATA_DIR", raising=False)
        yield


@pytest.fixture(scope="session")
def reference_dir():
    """The folder of real corpora (`data/`), layouts (`formats/`) and oracles (`oracles/`)."""
    folder = os.environ.get("RNLI_REFERENCE_DIR")
    if not folder:
        pytest.skip("RNLI_REFERENCE_DIR is not set, so there are no real corpora or oracles to test against")
    return Path(folder).resolve()
