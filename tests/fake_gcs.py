"""A stand-in for Google Cloud Storage on loopback: the parts of its JSON API that gcsfs, TensorStore and Orbax use.

with fake_gcs() as environment:
    subprocess.run([..., "--workdir", "gs://bucket/run"], env={**os.environ, **environment})
    environment.store.files("run")  # {"run.json": b"...", ...}
"""

import base64
import contextlib
import dataclasses
import itertools
import json
import os
import re
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import google_crc32c

BUCKET = "bucket"
# Far fewer than the real thousand, so that a client that reads only the first page fails.
_PAGE = 7
_ROUTE = re.compile(
    r"(?:/download|/upload)?/storage/v1/b/([^/]+)(/o)?(?:/([^/]+))?(?:/(compose|(?:rewrite|move)To/.+))?/?"
)
_TIME = "2026-01-01T00:00:00.000Z"


class RefusalError(Exception):
    """Its argument is an HTTP status."""


@dataclasses.dataclass(frozen=True)
class Request:
    method: str
    key: str
    action: str
    query: dict
    headers: object
    body: bytes


@dataclasses.dataclass(frozen=True)
class Stored:
    key: str
    content: bytes
    generation: int

    @property
    def resource(self):
        return {
            "kind": "storage#object",
            "bucket": BUCKET,
            "name": self.key,
            "size": str(len(self.content)),
            "generation": str(self.generation),
            "metageneration": "1",
            "crc32c": base64.b64encode(google_crc32c.Checksum(self.content).digest()).decode(),
            "timeCreated": _TIME,
            "updated": _TIME,
        }


class Store:
    """The one bucket.

    Attributes:
        before, after: Each is called with every request, and may raise `RefusalError`. One that `after` refuses has
            been carried out, as when an answer is lost.
        requests: All so far.
        settings: Those of the bucket. Like a new real one, it has seven days of soft delete.
    """

    def __init__(self):
        self.before = self.after = lambda request: None
        self.requests = []
        self.settings = {"softDeletePolicy": {"retentionDurationSeconds": "604800"}}
        self._objects, self._uploads = {}, {}
        self._numbers, self._lock = itertools.count(time.time_ns() // 1000), threading.RLock()

    def files(self, folder=""):
        """The contents of the objects in a folder, by their paths within it."""
        prefix = f"{folder}/".lstrip("/")
        with self._lock:
            return {key[len(prefix) :]: each.content for key, each in self._objects.items() if key.startswith(prefix)}

    def put(self, key, content):
        with self._lock:
            self._objects[key] = Stored(key, content, next(self._numbers))
            return self._objects[key]

    def put_folder(self, key, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{key}/{path.relative_to(folder)}", path.read_bytes())

    def copy_out(self, key, folder):
        for name, content in self.files(key).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    def remove(self, key):
        with self._lock:
            del self._objects[key]

    def answer(self, request):
        """A status, a body of bytes or JSON, and headers."""
        self.requests.append(request)
        self.before(request)
        with self._lock:
            reply = getattr(self, f"_{request.action}")(request)
        self.after(request)
        return reply

    def _find(self, key):
        if key not in self._objects:
            raise RefusalError(404)
        return self._objects[key]

    def _check(self, key, query):
        generation = self._objects[key].generation if key in self._objects else 0
        if int(query.get("ifGenerationMatch", generation)) != generation:
            raise RefusalError(412)
        if int(query.get("ifGenerationNotMatch", -1)) == generation:
            raise RefusalError(304)
        if int(query.get("generation", generation)) != generation:
            raise RefusalError(404)

    def _write(self, key, content, query):
        self._check(key, query)
        return 200, self.put(key, content).resource, {}

    def _bucket(self, request):
        return 200, {"kind": "storage#bucket", "name": BUCKET, **self.settings}, {}

    def _list(self, request):
        query = request.query
        if query.get("softDeleted", "").lower() == "true":
            if not int(self.settings.get("softDeletePolicy", {}).get("retentionDurationSeconds", 0)):
                raise RefusalError(400)
            return 200, {"kind": "storage#objects"}, {}
        prefix, delimiter, entries = query.get("prefix", ""), query.get("delimiter"), {}
        for key, stored in self._objects.items():
            within = key >= query.get("startOffset", "") and ("endOffset" not in query or key < query["endOffset"])
            if key.startswith(prefix) and within:
                head, found, _ = key[len(prefix) :].partition(delimiter or "\0")
                entries[prefix + head + found] = None if found else stored
        names = sorted(name for name in entries if name > bytes.fromhex(query.get("pageToken", "")).decode())
        page = names[: min(int(query.get("maxResults", _PAGE)), _PAGE)]
        listing = {
            "kind": "storage#objects",
            "items": [entries[name].resource for name in page if entries[name]],
            "prefixes": [name for name in page if not entries[name]],
            "nextPageToken": page[-1].encode().hex() if page != names else None,
        }
        return 200, {field: value for field, value in listing.items() if value}, {}

    def _get(self, request):
        stored = self._find(request.key)
        self._check(request.key, request.query)
        if request.query.get("alt") != "media":
            return 200, stored.resource, {}
        headers = {"x-goog-generation": stored.generation, "x-goog-hash": f"crc32c={stored.resource['crc32c']}"}
        if not (wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", ""))):
            return 200, stored.content, headers
        size, (first, last) = len(stored.content), wanted.groups()
        start, end = (int(first), min(int(last or size) + 1, size)) if first else (max(size - int(last), 0), size)
        if start >= size:
            raise RefusalError(416)
        return 206, stored.content[start:end], {**headers, "Content-Range": f"bytes {start}-{end - 1}/{size}"}

    def _delete(self, request):
        self._find(request.key)
        self._check(request.key, request.query)
        self.remove(request.key)
        return 204, b"", {}

    def _upload(self, request):
        if request.query["uploadType"] != "resumable":
            return self._write(request.key, request.body, request.query)
        number = str(next(self._numbers))
        self._uploads[number] = (request, b"")
        query = urllib.parse.urlencode({"uploadType": "resumable", "upload_id": number, "name": request.key})
        return 200, b"", {"Location": f"http://{request.headers['Host']}/upload/storage/v1/b/{BUCKET}/o?{query}"}

    def _resume(self, request):
        opening, content = self._uploads[request.query["upload_id"]]
        start, total = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(\d+|\*)", request.headers["Content-Range"]).groups()
        content = content[: int(start)] + request.body if start else content
        if total != str(len(content)):
            self._uploads[request.query["upload_id"]] = (opening, content)
            return 308, b"", {"Range": f"bytes=0-{len(content) - 1}"}
        return self._write(opening.key, content, opening.query)

    def _compose(self, request):
        sources = [self._find(source["name"]).content for source in json.loads(request.body)["sourceObjects"]]
        return self._write(request.key, b"".join(sources), request.query)

    def _rewrite(self, request):
        copy = self.put(request.query["to"], self._find(request.key).content).resource
        return (
            200,
            {"done": True, "resource": copy, "objectSize": copy["size"], "totalBytesRewritten": copy["size"]},
            {},
        )

    def _move(self, request):
        moved = self.put(request.query["to"], self._find(request.key).content)
        self.remove(request.key)
        return 200, moved.resource, {}


def _parse(method, target, headers, body):
    path, _, query_text = target.partition("?")
    query, route = dict(urllib.parse.parse_qsl(query_text)), _ROUTE.fullmatch(path)
    if not route or route[1] != BUCKET:
        raise RefusalError(404)
    key = urllib.parse.unquote(route[3] or "") or query.get("name", "")
    if "upload_id" in query:
        action = "resume"
    elif "uploadType" in query:
        action = "upload"
        if query["uploadType"] == "multipart":
            boundary = b"--" + headers.get_param("boundary").encode()
            description, body = (_part_content(part) for part in body.split(boundary)[1:3])
            key = key or json.loads(description)["name"]
        elif query["uploadType"] == "resumable":
            key = key or json.loads(body)["name"]
    elif route[4]:
        action = route[4].partition("To/")[0]
        query["to"] = urllib.parse.unquote(route[4].rpartition("/")[2])
    else:
        action = method.lower() if route[3] else "list" if route[2] else "bucket"
    return Request(method, key, action, query, headers, body)


def _part_content(part):
    newline = b"\r\n" if part.startswith(b"\r\n") else b"\n"  # gcsfs uses the latter
    return part.partition(newline * 2)[2].removesuffix(newline)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # tests kill their clients
            super().handle()

    def _serve(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        try:
            status, content, headers = self.server.store.answer(_parse(self.command, self.path, self.headers, body))
        except RefusalError as refusal:
            status, headers = refusal.args[0], {}
            content = b"" if status == 304 else {"error": {"code": status, "message": self.responses[status][0]}}
        if not isinstance(content, bytes):
            content, headers = json.dumps(content).encode(), {**headers, "Content-Type": "application/json"}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = _serve  # noqa: N815

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class Environment(dict):
    """Variables that keep every client to the stand-in. They do not rely on the code under test to do so."""

    def __init__(self, address, store):
        super().__init__(
            STORAGE_EMULATOR_HOST=address,
            TENSORSTORE_GCS_HTTP_URL=address,
            TENSORSTORE_GCS_BACKEND="gcs",
            GOOGLE_AUTH_TOKEN_FOR_TESTING="none",
            GOOGLE_APPLICATION_CREDENTIALS=os.devnull,
            NO_GCE_CHECK="true",
            GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
            EPATH_USE_TF="0",
            no_proxy="127.0.0.1",
        )
        self.store = store


@contextlib.contextmanager
def fake_gcs():
    """Serves `gs://bucket`, which starts empty, and yields the variables that a process needs to reach it."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.store = Store()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield Environment(f"http://127.0.0.1:{server.server_port}", server.store)
        finally:
            server.shutdown()
