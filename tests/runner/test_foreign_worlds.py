"""Protocols on other people's Gymnasium environments."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from slippery_envs import SlipperyError, runner
from slippery_envs.envs.foreign import ForeignVectorEnv
from slippery_envs.protocols.protocol import load_protocol
from slippery_envs.protocols.record import read_record
from slippery_envs.runner import host_harness
from slippery_envs.runner.entries import resolve
from slippery_envs.runner.jobs import Job, Logging
from slippery_envs.runner.work import Work

CORRIDOR = """
import random
import gymnasium
import numpy as np

class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-9, 9, (2,))
    action_space = gymnasium.spaces.Box(np.float32([2, 0]), np.float32([4, 10]))

    def __init__(self, unruly=False):
        self.unruly = unruly

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0, (random if self.unruly else self.np_random).random()]), {}

    def step(self, action):
        return np.float32([1, random.random() * self.unruly]), float(action[0]), False, False, {}

gymnasium.register("Corridor-v0", Corridor, max_episode_steps=5)
"""
STILL = """
import jax.numpy as jnp

class Still:
    rollout_steps = 3

    def __init__(self, action=0.5):
        self.action = action

    def init(self, key, observation, action_size):
        return {"finals": 0.0, "updates": 0}

    def act(self, state, observation, key):
        return jnp.full((len(observation), 2), self.action / (state["updates"] < 50)), ()

    def update(self, state, steps, key):
        finals = (steps.next_observation[..., 0] * steps.truncated).sum()
        return {"finals": state["finals"] + finals, "updates": state["updates"] + (self.action < 0)}

    def diagnose(self, state):
        return state, {"finals": state["finals"]}
"""


def write_protocol(env_id, options="", copies=2, steps=320):
    text = Path("tiny.toml").read_text().replace("SlipperyAnt-v0", env_id).replace("copies = 8", f"copies = {copies}")
    text = re.sub(r"\[tuning\].*", "", text, flags=re.DOTALL).replace("4096", f"{steps}\noptions = {{ {options} }}")
    Path("own.toml").write_text(text.replace("standing_still = 1000", "standing_still = 10"))
    return load_protocol("own.toml")


def run_here(protocol, entry, out="runs", **settings):
    runnable = resolve(entry, protocol, settings, Path())
    name, code = runnable.entry.name, runnable.entry.hash()
    job = Job(protocol, entry, settings, ".", name, code, out, (0,), 0, Logging(), runnable.has_own_loop)
    with Work(job, runnable) as work:
        work.run([0])
    return read_record(job.path(0))


def stop_at(step, monkeypatch):
    def save_then_stop(recorder, arrays, save=host_harness.save_checkpoint):
        save(recorder, arrays)
        if recorder.clock >= step:
            monkeypatch.setattr(host_harness, "save_checkpoint", save)
            raise KeyboardInterrupt

    monkeypatch.setattr(host_harness, "save_checkpoint", save_then_stop)


@pytest.fixture
def corridor(project, monkeypatch):
    Path("corridor.py").write_text(CORRIDOR)
    Path("still.py").write_text(STILL)
    monkeypatch.syspath_prepend(project)
    monkeypatch.delitem(sys.modules, "corridor", raising=False)


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_a_users_own_environment_gives_a_record_worked_by_hand(corridor):
    record = run_here(write_protocol("corridor:Corridor-v0"), "still.py:Still")
    assert list(record.header.data) == ["corridor.py"] and record.footer.status == "complete"
    assert {(row.episodes, row.return_sum, row.reward_sum) for row in record.rows} == {(2, 35, 35)}  # 0.5 means 3.5
    assert record.rows[31].diagnostics == {"finals": 64}

    record = run_here(write_protocol("corridor:Corridor-v0"), "still.py:Still", action=-3.0)
    assert (record.footer.status, record.footer.steps, record.rows[0].reward_sum) == ("diverged", 300, 20)


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_an_environment_that_does_not_repeat_starts_over(corridor, monkeypatch, capsys):
    protocol = write_protocol("corridor:Corridor-v0", "arguments = { unruly = true }")
    stop_at(100, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        run_here(protocol, "still.py:Still")
    assert run_here(protocol, "still.py:Still").footer.status == "complete"
    assert "restarted from step 0" in capsys.readouterr().out


def test_a_broken_off_run_goes_on_bit_for_bit(project, monkeypatch, capsys):
    protocol = write_protocol("Hopper-v5", 'frictions = [1, 0.1], masses = [1, 2, 3], permute = "both"')
    runnable = resolve("adam", protocol, {}, Path())
    jobs = [Job(protocol, "", {}, ".", "adam", runnable.entry.hash(), out, (0,), 0, Logging(), False) for out in "ab"]
    with Work(jobs[0], runnable) as work:
        work.run([0])
        work.job = jobs[1]
        stop_at(640, monkeypatch)
        with pytest.raises(KeyboardInterrupt):
            work.run([0])
        work.run([0])
    assert "resumed at step 640" in capsys.readouterr().out
    whole, resumed = (read_record(job.path(0)) for job in jobs)
    assert whole.rows == resumed.rows and resumed.footer.status == "complete"


def test_the_world_changes_on_the_protocols_clock():
    worlds = [ForeignVectorEnv("HalfCheetah-v5", 2, 20, gravities=values) for values in ([1], [1, 2])]
    for world in worlds:
        world.reset(seed=[1, 2])
    alike = [np.array_equal(*(world.step(np.zeros((2, 6)))[0] for world in worlds)) for _ in range(12)]
    assert alike == [True] * 10 + [False] * 2


def test_run_score_and_leaderboard(project, slippery):
    pytest.importorskip("stable_baselines3")
    write_protocol("CartPole-v1", 'permute = "actions"')
    slippery("run", "own.toml", "adam", "sb3-adam", "--seeds", "0")
    entries = json.loads(slippery("score", "runs", "--json"))["entries"]
    assert all(8 < entries[name]["average"]["iqm"] < 500 for name in ("adam", "sb3-adam"))
    slippery("leaderboard", "runs", "--out", "board")
    assert "sb3-adam" in Path("board/own/table.md").read_text()


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("SliperyAnt-v0", "", "Did you mean: `SlipperyAnt`"),
        ("CartPole-v1", "frictions = [1]", "physics of CartPole-v1"),
        ("CartPole-v1", "friction = [1]", "no option 'friction'"),
        ("CartPole-v1", "arguments = { colour = 1 }", "colour"),
        ("nowhere:Robot-v0", "", "No module named 'nowhere'"),
        ("SlipperyAnt-v0", "masses = [1]", "masses"),
    ],
)
def test_a_bad_world_is_refused_before_anything_runs(project, env_id, options, message):
    with pytest.raises(SlipperyError, match=f"The world of own: .*{message}"):
        runner.run(write_protocol(env_id, options), "adam", [0])
    assert not Path("runs").exists()


@pytest.mark.slow
def test_the_reference_learner_balances_a_pole(project):
    protocol = write_protocol("CartPole-v1", copies=8, steps=16_384)
    last = run_here(protocol, "adam", epochs=8, policy_layers=[32, 32], critic_layers=[64, 64]).rows[-32:]
    assert sum(row.return_sum for row in last) / sum(row.episodes for row in last) > 200
