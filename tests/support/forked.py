"""The client of the server in warm.py. As a program, it stands in for `qagent` on the PATH of a shell."""

import json
import os
import select
import signal
import socket
import sys


class Fork:
    """A running command, with the methods of `subprocess.Popen` that qagent uses."""

    def __init__(self, address, arguments, cwd, environment, outputs=(1, 2)):
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.connect(address)
        socket.send_fds(self._connection, [b"\n"], outputs)
        self._connection.sendall(json.dumps([arguments, str(cwd), dict(environment)]).encode() + b"\n")
        self._replies = self._connection.makefile("rb", buffering=0)
        self.pid, self._status = int(self._replies.readline()), None

    def poll(self):
        if self._status is None and select.select([self._connection], [], [], 0)[0]:
            self.wait()
        return self._status

    def wait(self):
        if self._status is None:
            with self._connection, self._replies:
                self._status = int(self._replies.readline())
        return self._status

    def terminate(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGTERM)


if __name__ == "__main__":
    sys.exit(Fork(sys.argv[1], sys.argv[2:], os.path.realpath("."), os.environ).wait())
