"""The real NVML bindings against a stand-in for NVIDIA's library, which has four GPUs and one MIG slice."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import environment

LIBRARY = """
#include <stdio.h>
#include <string.h>
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 4; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) { *device = index + 1; return 0; }
int nvmlDeviceGetHandleByUUID(char *uuid, long *device) { *device = 9; return strcmp(uuid, "MIG-a") ? 6 : 0; }
int nvmlDeviceGetUUID(long device, char *uuid, unsigned n) { sprintf(uuid, "GPU-%ld-abc", device); return 0; }
int nvmlDeviceGetName(long device, char *name, unsigned size) { sprintf(name, "card %ld", device); return 0; }
int nvmlDeviceGetMemoryInfo(long device, unsigned long long *bytes) {
    bytes[0] = 80; bytes[1] = device;
    return device == 4 ? 3 : 0;
}
"""
ASK = """
import dataclasses, json, os, sys
from qagent_mlflow.precision.gpus import gpu_count, gpus
answers = {"unset": [gpu_count(), gpus()]}
for os.environ["CUDA_VISIBLE_DEVICES"] in sys.argv[1:]:
    answers[os.environ["CUDA_VISIBLE_DEVICES"]] = [gpu_count(), gpus()]
print(json.dumps(answers, default=dataclasses.astuple))
"""


def ask(folder, *visible):
    variables = environment(LD_LIBRARY_PATH=str(folder))
    variables.pop("CUDA_VISIBLE_DEVICES", None)
    return json.loads(subprocess.check_output([sys.executable, "-c", ASK, *visible], env=variables))


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_the_visible_gpus_are_those_that_cuda_would_show(tmp_path):
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(compiler, input=LIBRARY, text=True, check=True)
    expected = {
        # The fourth GPU does not report its memory.
        "unset": [4, []],
        "2, 0": [2, [["card 3", 80, 3], ["card 1", 80, 1]]],
        "1,9,0": [1, [["card 2", 80, 2]]],
        "GPU-2": [1, [["card 2", 80, 2]]],
        "MIG-a": [1, [["card 9", 80, 9]]],
        **{nothing: [0, []] for nothing in ("", "-1", "MIG-b", "GPU-7")},
    }
    assert ask(tmp_path, *list(expected)[1:]) == expected

    (tmp_path / "libnvidia-ml.so.1").write_text("not a library")
    assert ask(tmp_path, "0")["0"] == [0, []]
