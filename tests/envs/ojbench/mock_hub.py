"""As much of the hub as downloading a data set needs, serving a folder on the loopback interface."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from qagent_mlflow.envs.ojbench.hub import REPOSITORY, REVISION


class MockHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        # Each transfer's file and first byte.
        self.transfers = []
        # A file's next transfer drops after this many bytes.
        self.drop_after = {}
        # Transfers of these files hang until `released` is set.
        self.stalled = set()
        self.released = threading.Event()
        self.claimed_sizes = {}
        self.refusing = False

    def tree(self):
        for path in self.folder.rglob("*"):
            name = path.relative_to(self.folder).as_posix()
            size = self.claimed_sizes.get(name, path.stat().st_size)
            yield {"type": "file" if path.is_file() else "directory", "path": name, "size": size, "oid": "0"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        name = path.removeprefix(f"/datasets/{REPOSITORY}/resolve/{REVISION}/")
        if hub.refusing:
            self._reply(403, b"")
        elif path == f"/api/datasets/{REPOSITORY}/tree/{REVISION}":
            self._reply(200, json.dumps(list(hub.tree())).encode())
        elif path == f"/api/datasets/{REPOSITORY}/revision/{REVISION}":
            siblings = [{"rfilename": item["path"]} for item in hub.tree() if item["type"] == "file"]
            self._reply(200, json.dumps({"id": REPOSITORY, "sha": REVISION, "siblings": siblings}).encode())
        elif name != path and (hub.folder / name).is_file():
            self._file(name)
        else:
            self._reply(404, b"")

    do_HEAD = do_GET

    def _file(self, name):
        hub = self.server
        content = (hub.folder / name).read_bytes()
        headers = {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": REVISION}
        if self.command == "HEAD":
            self._reply(200, content, headers)
        elif name in hub.stalled:
            hub.released.wait()
        else:
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
            hub.transfers.append((name, start))
            if start:
                headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            self._reply(206 if start else 200, content[start:], headers, hub.drop_after.pop(name, None))

    def _reply(self, status, body, headers=None, sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def log_message(self, *_):
        pass
