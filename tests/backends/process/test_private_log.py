"""A server that logs a request and then dies. The message about that must not quote private traffic."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

from qagent_mlflow.backends.process.managed_server import ServerCommand, serve
from qagent_mlflow.errors import RunError

PROGRAM = """
import os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if b"SECRET" in body:
            print("cannot parse", body.decode(), flush=True)
            os._exit(1)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}')
    do_POST = do_GET

HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.mark.parametrize("private", [False, True])
def test_a_crash_quotes_the_log_unless_the_requests_are_private(private, tmp_path):
    def crash():
        with serve(command, tmp_path / "server.log", private=private) as server:
            with suppress(OSError):
                urlopen(f"{server.url}/chat/completions", b"SECRET")
            raise RunError("A request failed.")

    command = ServerCommand(
        "Acme", Path(sys.executable), lambda port: ["-c", PROGRAM, str(port)], os.environ, "model", 120
    )
    with pytest.raises(RunError, match="during the run") as failure:
        crash()
    assert ("cannot parse SECRET" in str(failure.value)) is not private
    assert "cannot parse SECRET" in (tmp_path / "server.log").read_text()
