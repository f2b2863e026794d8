import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Tests run side by side, so each keeps to one thread. They also mean the same on a machine with a GPU.
os.environ.update(OMP_NUM_THREADS="1", PJRT_NPROC="1", JAX_PLATFORMS="cpu")

TINY = """
version = 0
[world]
id = "SlipperyAnt-v0"
copies = 8
tasks = 4
steps_per_task = 4096
bins_per_task = 32
[learner]
kind = "ppo"
learning_rate = 1e-3
rollout_steps = 32
minibatches = 2
epochs = 2
discount = 0.97
gae_lambda = 0.95
clip_range = 0.2
entropy_weight = 1e-3
value_weight = 0.25
max_gradient_norm = 0.5
policy_layers = [16]
critic_layers = [16]
activation = "swish"
[scoring]
window_bins = 32
floor = -3000
standing_still = 1000
collapse = { fraction = 0.5, steps = 8192 }
[tuning]
options = { frictions = "tuning" }
"""


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture
def project(tmp_path, monkeypatch, request):
    """A user's folder, with a protocol of 16,384 steps in tiny.toml."""
    if not request.node.get_closest_marker("slow"):
        importlib.import_module("jax")  # so that the setting reaches only the processes that the test starts
        monkeypatch.setenv(
            "JAX_DISABLE_MOST_OPTIMIZATIONS", "1"
        )  # short runs are mostly compilation, which this halves
    (tmp_path / "tiny.toml").write_text(TINY)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def slippery():
    """Gives the command, and checks its exit status and that it printed no traceback."""

    def command(*words, status=0, **options):
        arguments = [sys.executable, "-m", "slippery_envs", *map(str, words)]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=600, **options)
        output = done.stdout + done.stderr
        assert "Traceback" not in output, output
        assert done.returncode == status, output
        return output

    return command
