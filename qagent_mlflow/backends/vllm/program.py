"""Finds the `vllm` program and its version, and says how to run it as a server."""

import logging
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from qagent_mlflow.backends.process.managed_server import HOST, ServerCommand
from qagent_mlflow.backends.vllm.command import ServePlan
from qagent_mlflow.backends.vllm.failures import explain_failure
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import installed_program
from qagent_mlflow.io.redact import redact

INSTALL = "In a clone of qagent, on Linux, run: make install-gpu"
CHECKED_RELEASE = "0.36"
_VERSION_SECONDS = 300

logger = logging.getLogger(__name__)


def server_command(plan: ServePlan) -> ServerCommand:
    program = find_program()
    return ServerCommand(
        title="vLLM",
        program=program,
        arguments=plan.command,
        environment=server_environment(program) | plan.environment,
        served_name=plan.served_name,
        startup_timeout=plan.startup_timeout,
        explain_failure=explain_failure,
    )


def find_program() -> Path:
    program = installed_program("vllm")
    if program is None:
        raise InputError(f"vLLM is not installed. {INSTALL}, or use --backend hf.")
    return program


def server_environment(program: Path) -> dict[str, str]:
    # With this key set, the server would refuse our own requests.
    env = {name: value for name, value in os.environ.items() if name != "VLLM_API_KEY"}
    # Proxies stay, because the download of the weights may need them.
    direct = env.get("no_proxy") or env.get("NO_PROXY")
    if direct != "*":
        env["no_proxy"] = env["NO_PROXY"] = ",".join(filter(None, (direct, HOST, "localhost")))
    if sys.platform == "linux":
        # Otherwise the workers talk to each other on ports that the whole network can reach.
        env.setdefault("GLOO_SOCKET_IFNAME", "lo")
        env.setdefault("NCCL_SOCKET_IFNAME", "lo")
    return env | {
        # vLLM compiles kernels with the `ninja` of its own environment.
        "PATH": os.pathsep.join((str(program.parent), env.get("PATH", os.defpath))),
        "PYTHONUNBUFFERED": "1",
        "VLLM_HOST_IP": HOST,
        "VLLM_NO_USAGE_STATS": "1",
    }


def installed_version() -> str:
    """Return the version of the vLLM that `serve` would start."""
    program = find_program()
    folders = [str(folder) for folder in program.resolve().parent.parent.glob("lib*/python*/*-packages")]
    installed = next(iter(metadata.distributions(name="vllm", path=folders)), None)
    return installed.version if installed else _ask_version(program)


def check_vllm() -> str:
    """Return the installed version, with a warning if qagent was not checked with it."""
    version = installed_version()
    if not version.startswith(f"{CHECKED_RELEASE}."):
        logger.warning(
            "qagent was checked with vLLM %s, and this is vLLM %s, whose flags and parser names may "
            "differ. If the server fails to start, install the checked release.",
            CHECKED_RELEASE,
            version,
        )
    return version


def _ask_version(program: Path) -> str:
    """Run `vllm --version`.

    That is slow, so it is only for a program with no metadata, such as a pyenv shim.
    """
    try:
        done = subprocess.run(
            [program, "--version"],
            env=server_environment(program),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_VERSION_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = str(error)
    else:
        if done.returncode == 0 and (version := re.search(r"^\d+\.\d+\S*", done.stdout, re.MULTILINE)):
            return version[0]
        reason = done.stderr.strip().rpartition("\n")[2] or "it printed no version"
    raise InputError(f"{program} does not run ({redact(reason)}). {INSTALL}")
