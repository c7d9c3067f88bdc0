"""`make test-gpu`: takes a small real model through every step of the GPU path, and prints a summary.

A step that fails does not stop the later ones, so one run shows all that is wrong.
"""

import argparse
import platform
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

import psutil
import pynvml

from qagent_mlflow import load_run
from qagent_mlflow.io.redact import redact
from qagent_mlflow.precision.gpus import gpus
from qagent_mlflow.precision.spec import parse_precision
from tests.support.commands import PROJECT, environment
from tests.support.episodes import CODE, TOOLS

MODEL = "ibm-granite/granite-4.0-350m"
# On a CPU, this model solves 70% of the tool tasks, and 65% at gptq8 (docs/evidence.md).
PRECISIONS = "bf16,gptq8,gptq4,fp8,bf16-kvfp8"
LEAST_SUCCESS = {"bf16": 0.4, "fp16": 0.4, "gptq8": 0.3}
# The gate can show a fall this large even on a few dozen tasks.
PLAIN_FALL = 0.4
VERDICTS = {0: "PASS", 1: "FAIL", 3: "INCONCLUSIVE"}
PACKAGES = ("qagent-mlflow", "vllm", "torch", "transformers", "gptqmodel", "mlflow")
# The driver keeps a little memory after a process has ended, and takes a moment to free the rest.
MEMORY_SLACK, RELEASE_SECONDS = 512 * 2**20, 30


class Failed(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Failed(problem)


class WholePath:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.baseline, *self.candidates = options.precisions.split(",")
        self.free_at_start = free_memory()
        # The check's runs stay out of the user's own tracking store.
        self.environment = environment(MLFLOW_TRACKING_URI=f"sqlite:///{folder}/mlflow.db")

    def steps(self):
        if not self.options.without_gpu:
            yield "CUDA tests", self.cuda_tests
        for label in self.candidates:
            if parse_precision(label).needs_quantizing:
                yield f"quantize {label}", lambda label=label: self.quantize(label)
        yield "sweep on vLLM", self.sweep
        for label in (self.baseline, *self.candidates):
            yield f"episodes of {label}", lambda label=label: self.episodes(label)
        yield "streamed calls", self.streamed
        yield "release", self.release
        for label in self.candidates:
            yield f"gate {label}", lambda label=label: self.gate(label)

    def run(self, *arguments, cwd=None, allowed=(0,)):
        """Run `python -m ARGUMENTS`, with its output in the log, and return its exit status."""
        log = self.folder / "check.log"
        with log.open("a") as file:
            status = subprocess.run(
                [sys.executable, "-m", *map(str, arguments)],
                cwd=cwd or self.folder,
                env=self.environment,
                stdout=file,
                stderr=subprocess.STDOUT,
            ).returncode
        if status not in allowed:
            ending = "\n    ".join(line[:200] for line in log.read_text(errors="replace").splitlines()[-8:])
            raise Failed(f"exit status {status}\n    {ending}")
        return status

    def play(self, command, *flags):
        shared = ["--model", MODEL, "--backend", "vllm", "--context-length", 4096, "--traces", 0]
        self.run("qagent_mlflow", command, *shared, f"--vllm-args={self.options.vllm_args}", *flags)

    def cuda_tests(self):
        # In a process of its own, so that this one holds no GPU memory.
        has_cuda = [sys.executable, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
        require(subprocess.run(has_cuda).returncode == 0, "torch sees no CUDA device")
        self.run("pytest", "-q", "tests/gpu", cwd=PROJECT)
        return (self.folder / "check.log").read_text().splitlines()[-1]

    def quantize(self, label):
        self.run("qagent_mlflow", "quantize", "--model", MODEL, "--precision", label)
        return ""

    def sweep(self):
        limits = f"{TOOLS}={self.options.limit},{CODE}={max(self.options.limit // 6, 1)}"
        flags = ["--precisions", self.options.precisions, "--tasks", f"{TOOLS},{CODE}", "--limit", limits]
        self.play("sweep", *flags, "--output", "sweep")
        return ""

    def episodes(self, label):
        run = load_run(self.folder / "sweep" / label)
        require(run.manifest.finished, "the run did not finish")
        faults = [episode.fault for episode in run.episodes if not episode.scored]
        require(not faults, f"{len(faults)} episodes are unscored: {next(iter(faults), '')}")
        tools, code = (success(run, suite) for suite in (TOOLS, CODE))
        engine = run.manifest.engine
        attention = engine.settings.get("attention_backend")
        inputs = engine.settings.get("activation_dtype", engine.compute_dtype)
        found = (
            f"{tools:.0%} of tool tasks, {code:.0%} of coding tasks; {attention} attention, "
            f"{engine.kv_cache_dtype} cache, {inputs} inputs"
        )
        require(tools >= LEAST_SUCCESS.get(label, 0), f"too few tasks are solved: {found}")
        require(attention, "vLLM's log named no attention back end")
        return found

    def streamed(self):
        flags = ["--precision", self.baseline, "--tasks", TOOLS, "--limit", self.options.limit, "--stream"]
        self.play("evaluate", *flags, "--output", "streamed")
        run = load_run(self.folder / "streamed")
        replies = [
            message for episode in run.episodes for message in episode.messages if message.prompt_tokens
        ]
        require(replies and all(reply.streamed for reply in replies), "not every reply came as a stream")
        found = f"{success(run, TOOLS):.0%} of tool tasks"
        require(success(run, TOOLS) >= LEAST_SUCCESS.get(self.baseline, 0), f"too few are solved: {found}")
        return found

    def release(self):
        deadline = time.monotonic() + RELEASE_SECONDS
        while (held := self.free_at_start - free_memory()) > MEMORY_SLACK and time.monotonic() < deadline:
            time.sleep(1)
        left = [
            process.pid for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(self.folder)
        ]
        require(not left, f"the processes {left} are still running")
        require(held <= MEMORY_SLACK, f"{held / 2**20:.0f} MiB of GPU memory are still in use")
        return "no process is left" + (", and the GPU's memory is free" if self.free_at_start else "")

    def gate(self, label):
        runs = [self.folder / "sweep" / name for name in (self.baseline, label)]
        verdict = VERDICTS[self.run("qagent_mlflow", "gate", *runs, allowed=VERDICTS)]
        before, after = (success(load_run(run), TOOLS) for run in runs)
        problem = f"success fell from {before:.0%} to {after:.0%}, and the verdict is {verdict}"
        require(verdict == "FAIL" or before - after < PLAIN_FALL, problem)
        return f"the verdict is {verdict}"


def success(run, suite):
    rewards = [episode.reward or 0 for episode in run.episodes if episode.suite == suite]
    return sum(rewards) / len(rewards)


def free_memory():
    return sum(gpu.free_bytes for gpu in gpus())


def machine():
    cards, driver = [f"{gpu.name} ({gpu.total_bytes / 2**30:.0f} GiB)" for gpu in gpus()], "none"
    if cards:
        pynvml.nvmlInit()
        driver = pynvml.nvmlSystemGetDriverVersion()
    installed = [each for name in PACKAGES for each in metadata.distributions(name=name)]
    return [
        f"GPUs: {', '.join(cards) or 'none'}; driver {driver}",
        f"{platform.platform()}; Python {platform.python_version()}",
        ", ".join(dict.fromkeys(f"{each.name} {each.version}" for each in installed)),
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", default=PRECISIONS, help="The baseline comes first.")
    parser.add_argument("--limit", type=int, default=48, help="The number of tool tasks.")
    parser.add_argument("--vllm-args", default="")
    parser.add_argument("--without-gpu", action="store_true", help="Use a CPU build of vLLM.")
    options = parser.parse_args(arguments)
    if not (gpus() or options.without_gpu):
        sys.exit("NVIDIA's driver reports no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
    folder = Path(tempfile.mkdtemp(prefix="qagent-gpu-check-")).resolve()
    print(f"The commands write to {folder / 'check.log'}.")
    lines, failures = machine(), 0
    for name, step in WholePath(options, folder).steps():
        print(f"{name} ...", flush=True)
        started = time.monotonic()
        try:
            status, found = "ok", step()
        except Exception as error:
            status, found, failures = "FAILED", str(error) or repr(error), failures + 1
        lines.append(f"{status:6} {name} ({time.monotonic() - started:.0f} s){': ' if found else ''}{found}")
    lines.append(f"Failed steps: {failures}. The logs and runs are in {folder}.")
    print("\nPaste this into a bug report:\n\n" + redact("\n".join(lines)).replace(str(Path.home()), "~"))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
