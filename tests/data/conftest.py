import pytest

from tests.data.writers import Reader


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("readers"))


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Writes a file in an empty data folder."""
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path))

    def put(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    return put
