"""The entries and protocols as shipped, and DeepMind Control from pixels."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from slippery_envs import SlipperyError
from slippery_envs.baselines.offpolicy.methods import AltNetAgent
from slippery_envs.protocols.protocol import load_protocol
from slippery_envs.runner.entries import resolve

PIXELS = """
import gymnasium, numpy as np
from slippery_envs import SlipperyError

def refusal(**arguments):
    try:
        gymnasium.make("slippery_envs.dmc:DMCPixels-v0", **arguments)
    except SlipperyError as error:
        return str(error)

if "OpenGL" in (refusal(task="walker-run") or ""):
    raise SystemExit(77)
assert "no task 'walker-fly'" in refusal(task="walker-fly")
assert "frames must be" in refusal(frames=0)

pixels, states = gymnasium.make("DMCPixels-v0", task="walker-run"), gymnasium.make("dm_control/walker-run-v0")
first, action = pixels.reset(seed=1)[0], np.ones(6)
states.reset(seed=1)
second, reward = pixels.step(action)[:2]
assert first.shape == (3, 84, 84, 3) and first.dtype == np.uint8
assert np.array_equal(second[:2], first[1:]) and not np.array_equal(second[2], second[1])
assert reward == states.step(action)[1] + states.step(action)[1] > 0
assert np.array_equal(pixels.reset(seed=1)[0], first)
"""


def agent(entry, protocol):
    protocol = load_protocol(protocol)
    return resolve(entry, protocol, {}, Path()).build(protocol.world)


@pytest.mark.parametrize("entry", ["sac-reset", "altnet", "rde"])
@pytest.mark.parametrize("robot", ["ant", "cheetah"])
def test_at_least_four_resets_fire_clear_of_the_changes(entry, robot):
    built = agent(entry, f"slippery-{robot}-offpolicy")
    task, episode = built.world.steps_per_task, 1000 * built.world.copies
    assert len(built.reset_steps) >= 4
    assert all(episode <= step % task <= task - episode for step in built.reset_steps)


@pytest.mark.parametrize(("entry", "period"), [("altnet", 100_000), ("rde", 400_000), ("sac-reset", 400_000)])
def test_hopper_hop_has_the_altnet_papers_tables(entry, period):
    built = agent(entry, "hopper-hop-full")
    learner = built.learner
    assert built.reset_steps == tuple(range(5000 + period, 10**6, period))
    assert (learner.batch_size, learner.learning_rate, learner.buffer_size) == (1024, 3e-4, 10**6)
    assert learner.policy_layers == learner.critic_layers == (1024, 1024)


@pytest.mark.parametrize("task", ["", "-pendulum", "-finger", "-walker"])
def test_the_pixel_protocols_hold_a_million_simulator_steps_whole(task):
    protocol = load_protocol(f"dmc-pixels-full{task}")
    steps, learner = protocol.world.budget, protocol.learner
    assert 2 * steps == 10**6
    assert learner.buffer_size >= steps + learner.frames * (steps // 500 + 1)


def test_a_method_under_another_learner_says_what_it_needs():
    with pytest.raises(SlipperyError, match='kind = "sac"'):
        AltNetAgent(learner=load_protocol("smoke").learner)


@pytest.mark.skipif(not importlib.util.find_spec("shimmy"), reason="needs the extra dmc")
def test_pixels_are_stacked_frames_of_repeated_actions():
    # In its own process, since dm_control chooses its OpenGL when it is first imported.
    done = subprocess.run([sys.executable, "-c", PIXELS], capture_output=True, text=True, timeout=300)
    if done.returncode == 77:
        pytest.skip("no OpenGL")
    assert done.returncode == 0, done.stderr
