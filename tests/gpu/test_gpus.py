import subprocess
import sys

import pytest
import torch

from qagent_mlflow.precision.gpus import gpu_count
from tests.support.commands import environment


def test_counts_what_torch_counts():
    assert gpu_count() == torch.cuda.device_count() > 0


@pytest.mark.parametrize(("visible", "expected"), [("0", 1), ("0,99", 1), ("99", 0), ("", 0), ("-1", 0)])
def test_follows_cuda_visible_devices(monkeypatch, visible, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_count() == expected


def test_takes_a_uuid(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"GPU-{torch.cuda.get_device_properties(0).uuid}")
    assert gpu_count() == 1


def test_a_process_that_has_counted_can_still_fork_one_that_uses_the_gpu():
    program = """
import os
from qagent_mlflow.precision.gpus import gpu_count
assert gpu_count()
if os.fork() == 0:
    import torch
    print(int(torch.ones(3, device="cuda").sum()), flush=True)
    os._exit(0)
os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", program], env=environment(), text=True) == "3\n"
