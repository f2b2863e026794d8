"""On a real cluster: scripts/one-node-slurm .venv/bin/pytest -m slow tests/runner/test_slurm.py"""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from slippery_envs.protocols.record import read_record

pytestmark = [pytest.mark.slow, pytest.mark.skipif("SLURM_CONF" not in os.environ, reason="needs a cluster")]

AGENT = """
import time
import numpy as np

class Slow:
    def __init__(self, size=1.0, pause=0.0):
        self.size, self.pause, self.time = size, pause, 0
    def train(self, env, seed):
        env.reset()
        while True:
            env.step(np.full((8, 8), self.size * np.sin(self.time)))
            self.time += 1
            time.sleep(self.pause)
    def save(self, folder):
        (folder / "time").write_text(str(self.time))
    def load(self, folder):
        self.time = int((folder / "time").read_text())
"""


@pytest.fixture(autouse=True)
def agent(project):
    (project / "agent.py").write_text(AGENT)


def rows(out):
    return [read_record(path).rows for path in sorted(Path(out).glob("*/*/*.jsonl"))]


@pytest.mark.parametrize("interrupt", [["scontrol", "requeue"], ["scancel", "--signal=USR2"]])
def test_an_array_resumes_after_pre_emption_or_a_warning_of_its_time_limit(interrupt, slippery):
    words = ["run", "tiny.toml", "agent.py:Slow", "--seeds", "0-1"]
    slowly = ["--set", "pause=0.005", "--checkpoint-every", "1", "--slurm"]
    command = subprocess.Popen(
        [sys.executable, "-m", "slippery_envs", *words, *slowly], stdout=subprocess.PIPE, text=True
    )
    array = command.stdout.readline().split()[3].strip(".")
    while not list(Path("runs").glob("*/*/seed-00.checkpoint.npz")):
        assert command.poll() is None
        time.sleep(0.1)
    subprocess.run([*interrupt, f"{array}_0"], check=True)
    assert "Collapses" in command.communicate(timeout=400)[0]
    assert "resumed at step" in Path(f"runs/.slurm/{array}_0_0_log.out").read_text()
    slippery(*words, "--out", "unbroken")
    assert rows("runs") == rows("unbroken")


def test_a_sweep(slippery):
    Path("sweep.toml").write_text('protocol = "tiny.toml"\nentry = "agent.py:Slow"\n[space]\nsize = [1.0, 0.0]')
    assert "1  Slow+size=0.0" in slippery("sweep", "sweep.toml", "--slurm")


def test_a_refusal_is_one_message(slippery):
    assert "Slurm refused" in slippery("run", "tiny.toml", "agent.py:Slow", "--slurm-set", "partition=none", status=1)
