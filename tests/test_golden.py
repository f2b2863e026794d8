"""What released records rest on.

If a golden run moves, raise its version in `BEHAVIOUR`, which voids all records, and renew the numbers here. The
tolerances allow for another CPU's rounding. The files in format-1/ are never renewed: they must open for ever.
"""

import shutil
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest

from slippery_envs import runner
from slippery_envs.protocols.agent import Trajectory
from slippery_envs.protocols.classifier_settings import Answered
from slippery_envs.protocols.files import shipped
from slippery_envs.protocols.protocol import BEHAVIOUR, load_protocol
from slippery_envs.protocols.record import encode, read_record
from slippery_envs.runner.checkpoints import load_checkpoint
from slippery_envs.runner.entries import resolve

STORED = Path(__file__).parent / "format-1"
SETTINGS = {"period": 10, "name": "golden"}


def test_the_versions_that_these_numbers_belong_to():
    assert BEHAVIOUR == {"dynamics": 1, "learner": 1}


def test_a_frozen_protocol_changes_only_with_its_version():
    protocols = map(load_protocol, shipped("protocols"))
    assert {(each.name, each.version): each.hash() for each in protocols if each.version} == {
        ("slippery-ant-small", 1): "868aadad4ab02358",
        ("permuted-ant-small", 1): "d0d74165b301441f",
        ("steady-ant-small", 1): "652de64eab5fcde0",
        ("slippery-humanoid-small", 1): "41bf5592fcaa7927",
        ("permuted-mnist-small", 1): "e62ac007789ecc94",
        ("slippery-cheetah-offpolicy", 1): "952c1780052a13b1",
    }


@pytest.mark.parametrize(
    ("env_id", "reward", "spread"), [("SlipperyAnt-v0", 66.335, 2.05055), ("SlipperyHumanoid-v0", 638.464, 5.62676)]
)
def test_dynamics(env_id, reward, spread):
    env = gymnasium.make_vec(env_id, 8, steps_per_task=32)
    env.reset(seed=0)
    phases = np.arange(np.prod(env.action_space.shape)).reshape(env.action_space.shape)
    steps = [env.step(0.5 * np.sin(phases + time / 3)) for time in range(16)]
    assert sum(step[1].sum() for step in steps) == pytest.approx(reward, rel=1e-3)
    assert steps[-1][0].std() == pytest.approx(spread, rel=1e-3)


@pytest.mark.parametrize("name", ["slippery-ant-small", "slippery-humanoid-small", "slippery-humanoid-full"])
def test_standing_still_is_the_return_of_zero_actions(name):
    protocol = load_protocol(name)
    env = gymnasium.make(protocol.world.id)
    env.reset(seed=0)
    total, has_ended = 0.0, False
    while not has_ended:
        _, reward, terminated, truncated, _ = env.step(np.zeros(env.action_space.shape))
        total, has_ended = total + reward, terminated or truncated
    assert total == pytest.approx(protocol.scoring.standing_still, rel=0.1)


def learn_a_toy_world(agent, names):
    """The first and last reward, then the named diagnostics. The world is smooth, so rounding errors stay small."""
    observations = jax.device_put(np.sin(np.arange(33 * 8 * 5) ** 1.1).reshape(33, 8, 5))
    ends = np.arange(32 * 8).reshape(32, 8) % 37

    def iteration(state, key):
        act_key, update_key = jax.random.split(key)
        acted = agent.act(state, observations[:-1].reshape(-1, 5), act_key)
        action, extras = jax.tree.map(lambda rows: rows.reshape(32, 8, *rows.shape[1:]), acted)
        reward = 1 - ((action - observations[:-1, :, :2]) ** 2).sum(-1)
        trajectory = Trajectory(observations[:-1], action, reward, observations[1:], ends == 0, ends == 1, extras)
        return agent.update(state, trajectory, update_key), reward.mean()

    state = agent.init(jax.random.key(0), observations[0], 2)
    state, rewards = jax.lax.scan(iteration, state, jax.random.split(jax.random.key(1), 20))
    _, measures = jax.jit(agent.diagnose)(state)
    return list(map(float, [rewards[0], rewards[-1], *(measures[name] for name in names)]))


def test_learner(project):
    protocol = load_protocol("tiny.toml")
    agent = resolve("ccbp", protocol, SETTINGS, Path()).build(protocol.world)
    found = learn_a_toy_world(agent, ["policy/parameter_norm", "critic/parameter_norm", "policy/1/mass_reset"])
    assert found == pytest.approx([-0.796171, 0.037284, 3.949575, 4.174813, 0.106221], rel=1e-4)


def test_sac():
    small = {"rollout_steps": 32, "warmup_steps": 256, "replay_ratio": 1 / 32, "activation": "swish", "name": "golden"}
    agent = resolve("sac", load_protocol("slippery-cheetah-offpolicy"), small, Path()).build(None)
    found = learn_a_toy_world(agent, ["policy/parameter_norm", "critic2/parameter_norm", "policy/temperature"])
    assert found == pytest.approx([-0.392508, 0.749773, 11.724537, 12.088016, 0.177828], rel=1e-4)


def test_classifier():
    protocol = load_protocol("permuted-mnist-small")
    agent = resolve("ccbp", protocol, SETTINGS | {"activation": "swish"}, Path()).build(protocol.world)
    images = jax.device_put(np.sin(np.arange(40 * 8 * 12) ** 1.1).reshape(40, 1, 8, 12))

    def iteration(state, batch):
        return agent.update(state, Answered(batch, None, None, batch[..., :10].argmax(-1), None), None), None

    state, _ = jax.lax.scan(iteration, agent.init(jax.random.key(0), images[0, 0], 10), images)
    _, measures = jax.jit(agent.diagnose)(state)
    found = [measures[f"classifier/{name}"] for name in ("parameter_norm", "gradient_norm", "1/mass_reset")]
    assert list(map(float, found)) == pytest.approx([15.351413, 0.611672, 0.054006], rel=1e-4)


def test_a_whole_run(project, monkeypatch):
    """Contacts magnify rounding so fast that another CPU's rewards part from these after the first row."""
    monkeypatch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS")
    (path,) = runner.run("tiny.toml", "ccbp", [0], settings=SETTINGS)
    found, expected = read_record(path).rows, read_record(STORED / "seed-00.jsonl").rows
    assert found[0].reward_sum == pytest.approx(expected[0].reward_sum, abs=0.3)
    for name in ("policy/parameter_norm", "critic/parameter_norm", "policy/1/mass_reset"):
        assert found[31].diagnostics[name] == pytest.approx(expected[31].diagnostics[name], rel=0.05)


def test_a_stored_record_opens_whole():
    record = read_record(STORED / "seed-00.jsonl")
    assert encode(record.header, *record.rows, record.footer) == (STORED / "seed-00.jsonl").read_bytes()
    assert record.header.protocol.hash(record.header.behaviour) == record.header.protocol_hash
    assert record.header.entry.hash() == record.header.entry_hash


def test_a_stored_checkpoint_resumes(project, slippery):
    folder = project / "runs/tiny/golden"
    folder.mkdir(parents=True)
    shutil.copy(STORED / "halfway.npz", folder / "seed-00.checkpoint.npz")
    shutil.copy(STORED / "seed-00.jsonl", folder / "seed-00.jsonl.partial")
    before = load_checkpoint(folder / "seed-00.jsonl").progress.rows
    output = slippery("run", "tiny.toml", "ccbp", "--seeds", "0", "--set", "period=10", "--set", "name=golden")
    assert "resumed at step 8192" in output
    record = read_record(folder / "seed-00.jsonl")
    assert (record.rows[:64], record.footer.status) == (before, "complete")
