"""The agents under the harness, as a user runs them."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from slippery_envs.protocols.record import read_record

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project")]

PENDULUM = """
version = 0
[world]
id = "Pendulum-v1"
copies = 1
tasks = 2
steps_per_task = 5000
bins_per_task = 25
[learner]
kind = "sac"
learning_rate = 2e-3
discount = 0.98
batch_size = 64
warmup_steps = 200
rollout_steps = 8
policy_layers = [64, 64]
critic_layers = [64, 64]
[scoring]
window_bins = 5
floor = -3300
standing_still = -1200
collapse = { drop = 500, steps = 2000 }
"""
WITH_RULES = """
[[rules]]
use = "slippery_envs.baselines.rules.ccbp:CCBP"
[[rules]]
use = "slippery_envs.baselines.rules.ewc:EWC"
[agent]
use = "slippery_envs.baselines.offpolicy.methods:CDCCAAgent"
[learner]
kind = "sac"
activation = "crelu"
normalisation = "layer"
optimizer = "rmsprop"
"""


def only_record(folder="runs"):
    (path,) = Path(folder).rglob("*.jsonl")
    return read_record(path)


def settings(**values):
    return [word for key, value in values.items() for word in ("--set", f"{key.replace('__', '.')}={value}")]


def test_altnet_solves_pendulum_and_resumes_bit_for_bit(slippery):
    Path("pendulum.toml").write_text(PENDULUM)
    words = ["run", "pendulum.toml", "altnet", "--seeds", "100", *settings(reset_period=4000)]
    slippery(*words)
    whole = only_record()
    assert whole.header.resets == (4200, 8200)
    assert np.mean([row.return_sum for row in whole.rows[-9:]]) > -300
    assert 0 < whole.rows[-1].diagnostics["critic2/1/cka"] < 1

    words += ["--out", "broken", "--checkpoint-every", "1"]
    with subprocess.Popen([sys.executable, "-m", "slippery_envs", *words], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(
            len(p.read_bytes().splitlines()) > 25 for p in Path("broken").rglob("*.partial")
        ):
            time.sleep(0.1)
        process.kill()
    assert "resumed at step" in slippery(*words)
    assert only_record("broken").rows == whole.rows


@pytest.mark.parametrize("entry", ["altnet", "with-rules.toml"])
def test_the_check_passes(entry, slippery):
    Path("with-rules.toml").write_text(WITH_RULES)
    assert "acts" in slippery("check", entry)


@pytest.mark.parametrize(
    ("protocol", "entry", "episode", "changes"),
    [
        ("hopper-hop-full", "altnet", 1000, {"reset_period": 8}),
        ("dmc-pixels-full", "cd-cca", 500, {}),
        ("dmc-pixels-full-pendulum", "rde", 500, {"reset_period": 4}),
        ("dmc-pixels-full-finger", "sac", 500, {}),
        ("dmc-pixels-full-walker", "cd-cca", 500, {}),
    ],
)
def test_an_episode_of_each_deepmind_control_protocol(protocol, entry, episode, changes, slippery):
    pytest.importorskip("shimmy")
    brief = settings(world__tasks=1, world__steps_per_task=episode, batch_size=8, warmup_steps=episode - 20, **changes)
    slippery("run", protocol, entry, "--seeds", "100", *brief)
    record = only_record()
    assert record.footer.status == "complete"
    assert [row.step for row in record.rows if row.episodes] == [episode]
    assert len(record.header.resets) == (2 if changes else 0)
    assert 0 < record.rows[-1].diagnostics["policy/temperature"] != record.header.protocol.learner.temperature


def test_the_examples_of_the_manual(repository, slippery):
    pytest.importorskip("stable_baselines3")
    page = (repository / "docs/off-policy.md").read_text(encoding="utf-8")
    blocks = {token.info: token.content for token in MarkdownIt().parse(page) if token.type == "fence"}
    for name in ("example.py", "camera.py"):
        Path(name).write_text(blocks[f'py title="{name}"'], encoding="utf-8")
    Path("camera.toml").write_text(blocks['ini title="camera.toml"'], encoding="utf-8")
    subprocess.run([sys.executable, "example.py"], check=True)
    assert Path("altnet.zip").stat().st_size
    (command,) = [line for line in page.splitlines() if line.startswith("slippery run camera.toml")]
    slippery(*shlex.split(command)[1:])
    assert only_record().footer.status == "complete"
