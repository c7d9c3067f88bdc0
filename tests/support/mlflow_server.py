"""A real `mlflow server` on loopback, with its store in a folder of the test's."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import time
import urllib.request
from urllib.parse import urlsplit

from tests.support import ready_store
from tests.support.commands import BIN, environment
from tests.support.server import unused_url

_START_SECONDS = 600
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class MlflowServer:
    """`with MlflowServer(folder) as server:`, then `run("qagent", ..., **server.variables)`.

    With `login`, every request needs `username` and `password`. With `proxy_artifacts`, files go through
    the server; without, clients write to `folder / "artifacts"` themselves. After `stop` or `kill`, `start`
    brings it back on the same port with the same store.
    """

    def __init__(self, folder, *, login=False, proxy_artifacts=True):
        self.folder = folder
        self.login = login
        self.proxy_artifacts = proxy_artifacts
        self.port = urlsplit(unused_url()).port
        self.url = f"http://127.0.0.1:{self.port}"
        self.username, self.password = "admin", secrets.token_hex(12)
        self._process = None

    @property
    def variables(self):
        """The environment of a client."""
        login = {"MLFLOW_TRACKING_USERNAME": self.username, "MLFLOW_TRACKING_PASSWORD": self.password}
        return {"MLFLOW_TRACKING_URI": self.url} | (login if self.login else {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / "mlflow.db").exists():
            shutil.copy(ready_store.template(), self.folder / "mlflow.db")
        with (self.folder / "server.log").open("a") as log:
            self._process = subprocess.Popen(
                self._command(),
                cwd=self.folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            self._wait_until(lambda: self._answers() or self._process.poll() is not None)
            assert self._process.poll() is None, (self.folder / "server.log").read_text()
        except BaseException:
            self.kill()
            raise

    def stop(self):
        """As an operator would: requests under way are finished."""
        self._process.terminate()
        self._process.wait(_START_SECONDS)
        self.kill()

    def kill(self):
        """As a crash would."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
            self._wait_until(lambda: not self._answers())

    def _command(self):
        artifacts = (self.folder / "artifacts").as_uri()
        return [
            *(BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", str(self.port), "--workers", "1"),
            *("--backend-store-uri", f"sqlite:///{self.folder / 'mlflow.db'}"),
            *(["--app-name", "basic-auth"] if self.login else []),
            *(
                ["--artifacts-destination", artifacts]
                if self.proxy_artifacts
                else ["--no-serve-artifacts", "--default-artifact-root", artifacts]
            ),
        ]

    def _environment(self):
        # The job runner is several more processes, and serves nothing that qagent uses.
        own = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
        if self.login:
            config = self.folder / "auth.ini"
            config.write_text(
                "[mlflow]\n"
                "default_permission = READ\n"
                f"database_uri = sqlite:///{self.folder / 'auth.db'}\n"
                f"admin_username = {self.username}\n"
                f"admin_password = {self.password}\n"
                # Otherwise every request pays for hashing the password.
                "auth_cache_ttl_seconds = 3600\n"
            )
            own["MLFLOW_AUTH_CONFIG_PATH"] = str(config)
            own["MLFLOW_FLASK_SERVER_SECRET_KEY"] = secrets.token_hex(16)
        return {name: value for name, value in environment().items() if not name.startswith("MLFLOW_")} | own

    def _answers(self):
        try:
            with _DIRECT.open(f"{self.url}/health", timeout=30):
                return True
        except OSError:
            return False

    def _wait_until(self, condition):
        deadline = time.monotonic() + _START_SECONDS
        while not condition():
            assert time.monotonic() < deadline, (self.folder / "server.log").read_text()
            time.sleep(0.2)
