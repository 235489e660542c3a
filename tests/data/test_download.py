import dataclasses
import hashlib
import http.server
import io
import threading
import types
import zipfile

import pytest

from rnli_jax.data import corpora, vectors
from rnli_jax.data import download as downloading
from rnli_jax.data.download import Remote, download
from rnli_jax.data.sources import load_dataset
from rnli_jax.util.errors import AbsentData

CONTENT = b"some data\n"
MD5 = f"md5:{hashlib.md5(CONTENT).hexdigest()}"


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `server.content`, or fails in the way that the path names."""

    def do_GET(self):
        self.server.requests += 1
        self.server.asked.append(self.headers)
        if self.server.refusals:
            self.send_response(self.server.refusals.pop())
            self.send_header("Retry-After", "7")
            self.end_headers()
            return
        if self.path == "/ranges":
            self.send_a_piece()
            return
        if self.path == "/silent":
            self.server.closing.wait()
            return
        self.send_response({"/missing": 404, "/moved": 302}.get(self.path, 200))
        self.send_header("Location", "/file")
        self.send_header("Content-Type", "text/html" if self.path == "/page" else "application/octet-stream")
        self.send_header("Content-Length", str(len(self.server.content) + (self.path == "/cut")))
        self.end_headers()
        self.wfile.write(self.server.content)

    def send_a_piece(self):
        """Breaks off after the next of `server.pieces` bytes."""
        content, start = self.server.content, int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(416 if start >= len(content) else 206 if start else 200)
        self.send_header("ETag", f'"{hashlib.md5(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content[start:])))
        self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        self.wfile.write(content[start:][: next(self.server.pieces, None)])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("RNLI_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("RNLI_OFFLINE")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.requests, server.closing = CONTENT, 0, threading.Event()
        server.asked, server.refusals, server.pieces, server.pauses = [], [], iter([]), []
        monkeypatch.setattr(downloading, "time", types.SimpleNamespace(sleep=server.pauses.append))
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


def zipped(name, text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, text)
    return buffer.getvalue()


@pytest.mark.parametrize(("algorithm", "route"), [("sha256", "file"), ("md5", "moved")])
def test_a_file_is_fetched_into_the_data_folder(server, tmp_path, algorithm, route):
    checksum = f"{algorithm}:{hashlib.new(algorithm, CONTENT).hexdigest()}"
    path = download(Remote("f.txt", f"{server.url}/{route}", checksum), "corpus")
    assert (path, path.read_bytes()) == (tmp_path / "data/corpus/f.txt", CONTENT)


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ("missing", "404"),
        ("cut", "IncompleteRead"),
        ("page", "web page"),
        ("silent", "timed out"),
        ("file", "checksum"),
    ],
)
def test_a_failure_says_what_to_do_and_leaves_no_file(server, tmp_path, monkeypatch, route, cause):
    if route == "silent":
        monkeypatch.setattr(downloading, "_TIMEOUT_SECONDS", 0.1)
    url, folder = f"{server.url}/{route}", tmp_path / "data/corpus"
    with pytest.raises(AbsentData, match=f"f.txt could not be downloaded: .*{cause}") as error:
        download(Remote("f.txt", url, "md5:0"), "corpus")
    assert f"from {url} and put it in {folder}" in str(error.value)
    assert {path.suffix for path in folder.iterdir()} <= {".lock"}


def test_we_give_our_own_name(server):
    download(Remote("f.txt", f"{server.url}/moved"), "corpus")
    assert [headers["User-Agent"].partition("/")[0] for headers in server.asked] == ["rnli-jax"] * 2


def test_a_busy_server_is_asked_again_when_it_says_but_one_that_refuses_is_not(server):
    server.refusals = [429, 503]
    assert download(Remote("f.txt", f"{server.url}/file"), "corpus").read_bytes() == CONTENT
    assert server.pauses == [7, 7]
    for status, tries in ((500, 3), (403, 1)):
        server.refusals, server.requests = [status] * 9, 0
        with pytest.raises(AbsentData, match=str(status)):
            download(Remote("g.txt", f"{server.url}/file"), "corpus")
        assert server.requests == tries


def ranges(server):
    return [headers["Range"] for headers in server.asked]


def test_a_download_goes_on_after_any_number_of_breaks(server, monkeypatch):
    monkeypatch.setattr(downloading, "_BLOCK_BYTES", 1)
    server.pieces = iter([2] * 4)
    assert download(Remote("f.txt", f"{server.url}/ranges", MD5), "corpus").read_bytes() == CONTENT
    assert ranges(server) == [None, "bytes=2-", "bytes=4-", "bytes=6-", "bytes=8-"]


@pytest.mark.parametrize(
    ("content", "asked"), [(CONTENT, ["bytes=4-"]), (b"newer data", ["bytes=4-", None]), (b"n", ["bytes=4-", None])]
)
def test_the_next_command_resumes_unless_the_file_has_changed(server, monkeypatch, content, asked):
    monkeypatch.setattr(downloading, "_BLOCK_BYTES", 1)
    remote, server.pieces = Remote("f.txt", f"{server.url}/ranges"), iter([4, 0, 0])
    with pytest.raises(AbsentData, match="IncompleteRead"):
        download(remote, "corpus")
    server.content, server.asked = content, []
    path = download(remote, "corpus")
    assert (path.read_bytes(), ranges(server)) == (content, asked)
    assert {each.suffix for each in path.parent.iterdir()} <= {".txt", ".lock", ".checksum"}


@pytest.mark.parametrize("route", ["missing", "cut", "page", "file"])
def test_a_mirror_stands_in_and_is_held_to_its_own_checksum(server, route):
    def remote(checksum):
        return Remote("f.txt", f"{server.url}/{route}", "md5:0", {f"{server.url}/moved": checksum})

    with pytest.raises(AbsentData, match=rf"; its checksum .* not md5:1 .*/{route} or {server.url}/moved and put"):
        download(remote("md5:1"), "corpus")
    assert download(remote(MD5), "corpus").read_bytes() == CONTENT


def test_glove_comes_from_the_hub_and_only_stanfords_archive_is_held_to_stanfords_checksum(server, monkeypatch):
    def fetch(url, partial):
        tried.append(url.split("/")[2])
        if down in url:
            raise downloading._ServerError("down")
        partial.path.write_bytes(zipped("glove.840B.300d.txt", "cat 1 2 3\n"))

    monkeypatch.setattr(downloading, "_fetch", fetch)
    tried, down = [], "huggingface"
    with pytest.raises(AbsentData, match="not sha256:c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f"):
        vectors.open_vectors("glove.840B.300d")
    down = "stanford.edu"
    assert vectors.open_vectors("glove.840B.300d").dim == 3
    assert tried == ["huggingface.co", "nlp.stanford.edu", "huggingface.co"]


def test_an_unpublished_checksum_is_recorded_on_first_use(server):
    remote = Remote("f.txt", f"{server.url}/file")
    download(remote, "corpus").unlink()
    download(remote, "corpus").unlink()
    server.content = b"other data\n"
    with pytest.raises(AbsentData, match="as recorded in"):
        download(remote, "corpus")


def test_offline_nothing_is_asked_for_or_written(server, tmp_path, monkeypatch):
    monkeypatch.setenv("RNLI_OFFLINE", "1")
    with pytest.raises(AbsentData, match=r"f\.txt is missing, and RNLI_OFFLINE") as error:
        download(Remote("f.txt", f"{server.url}/file"), "corpus")
    assert f"from {server.url}/file and put it in {tmp_path / 'data/corpus'}" in str(error.value)
    assert (server.requests, list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize("home", ["data", "cache/data"])
def test_a_corpus_is_downloaded_once_to_where_it_can_be_written(server, tmp_path, monkeypatch, home):
    if home != "data":
        (tmp_path / "data").touch()  # unlike a folder's permissions, this stops root too
    server.content = zipped("tiny/tiny_test.jsonl", '{"premise": "P", "hypothesis": "H"}')
    corpus = corpora.Corpus(
        citation="Nobody", splits={"test": 1}, url=f"{server.url}/tiny.zip", filenames=("tiny_{}.jsonl",)
    )
    monkeypatch.setitem(corpora.CORPORA, "tiny", corpus)
    assert load_dataset("tiny").words == load_dataset("tiny").words == ["P", "H"]
    assert server.requests == 1
    assert (tmp_path / home / "tiny/tiny.zip").exists()


def test_a_file_of_sentences_is_downloaded_with_its_labels(server, tmp_path, monkeypatch):
    server.content = b"P|||H\n"
    corpus = dataclasses.replace(corpora.CORPORA["mnli_hard"], url=f"{server.url}/hard_source_file")
    monkeypatch.setitem(corpora.CORPORA, "mnli_hard", dataclasses.replace(corpus, filenames=("hard_source_file",)))
    assert load_dataset("mnli_hard", for_prediction=True).words == ["P", "H"]
    assert {path.name for path in (tmp_path / "data/mnli_hard").glob("h*")} == {"hard_source_file", "hard_lbl_file"}


def test_named_vectors_are_downloaded_once(server, monkeypatch):
    server.content = zipped("tiny.txt", "cat 1 2 3\n")
    monkeypatch.setitem(vectors.NAMED_VECTORS, "tiny", Remote("tiny.zip", f"{server.url}/file"))
    assert vectors.open_vectors("tiny").dim == vectors.open_vectors("tiny").dim == 3
    assert server.requests == 1
