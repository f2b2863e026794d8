"""The agents as Stable-Baselines3 algorithms."""

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from slippery_envs import SlipperyError

pytest.importorskip("stable_baselines3")

from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from slippery_envs.baselines import CDCCA, RDE, SAC, AltNet
from slippery_envs.baselines.sb3_sac import FrameBuffer

SMALL = {"buffer_size": 200, "batch_size": 4, "learning_starts": 8, "seed": 0, "policy_kwargs": {"net_arch": [4]}}


class Counter(gymnasium.Env):
    """Episodes of five steps. Each image is filled with the number of images before it."""

    observation_space, action_space = spaces.Box(0, 255, (16, 16, 1), np.uint8), spaces.Box(0, 4, (2,))
    shown = -1

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.show(), {}

    def step(self, action):
        self.steps += 1
        return self.show(), 1.0, False, self.steps == 5, {}

    def show(self):
        self.shown += 1
        return np.full((16, 16, 1), self.shown, np.uint8)


def same(*states):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, *states)))


def test_it_learns_predicts_saves_and_loads(tmp_path):
    def copies(count):
        return VecNormalize(make_vec_env("Pendulum-v1", count, env_kwargs={"max_episode_steps": 6}))

    model = AltNet(
        "MlpPolicy", copies(2), lambda left: 1e-2 * left, gradient_steps=3, n_steps=2, reset_period=10, **SMALL
    )
    first, evaluation = jax.device_get(model.policy.state), EvalCallback(copies(1), n_eval_episodes=1, eval_freq=5)
    assert model.learn(24, evaluation) is model
    logged = model.logger.name_to_value
    assert (logged["train/n_updates"], logged["train/resets"], logged["train/learning_rate"]) == (24, 2, 0)
    assert np.isfinite(evaluation.best_mean_reward)
    assert not same(first.agents.params, model.policy.state.agents.params)

    model.save(tmp_path / "model")
    loaded, seen = AltNet.load(tmp_path / "model"), np.float32([0.6, 0.8, -1])
    assert (loaded.reset_period, loaded.num_timesteps, loaded.policy_kwargs) == (10, 24, {"net_arch": [4]})
    assert same(loaded.policy.state, model.policy.state)
    drawn = [model.predict(seen)[0] for _ in range(2)]
    assert drawn[0].shape == (1,) and drawn[0] != drawn[1]
    assert np.array_equal(drawn, [loaded.predict(seen)[0] for _ in range(2)])
    with pytest.raises(SlipperyError, match=r"load it with AltNet\.load"):
        RDE.load(tmp_path / "model")
    with pytest.raises(SlipperyError, match="not finite"):
        model.predict(np.full(3, np.nan))

    before = jax.device_get(model.policy.state.agents.params)
    model.train(2, 4)  # less than a block, and the schedule has reached 0
    assert model.policy.state.updates == 26 and same(before, model.policy.state.agents.params)


def test_cd_cca_learns_from_stacked_images_and_stores_each_frame_once(tmp_path):
    model = CDCCA("CnnPolicy", VecFrameStack(make_vec_env(Counter), 3), frames=3, n_steps=2, **SMALL)
    first = jax.device_get(model.policy.state.agents.params)
    model.learn(12).learn(3)  # the second call cuts an episode short
    assert not any(same(own, model.policy.state.agents.params[name]) for name, own in first.items())
    assert model.action_space.contains(model.predict(np.zeros((16, 16, 3), np.uint8))[0])

    model.save_replay_buffer(tmp_path / "buffer")
    model.load_replay_buffer(tmp_path / "buffer")
    assert model.replay_buffer.slots.frame.nbytes == 200 * 16 * 16
    data = model.replay_buffer.sample(400)
    before, after = (images[:, :, 0, 0].tolist() for images in (data.observations, data.next_observations))
    found = dict(zip(map(tuple, before), zip(after, data.discounts[:, 0].tolist(), strict=True), strict=True))
    assert len(found) == 15 and not data.dones.any()
    assert found[0, 0, 6] == ([6, 7, 8], pytest.approx(0.99**2))
    assert found[2, 3, 4] == ([3, 4, 5], pytest.approx(0.99))  # to the time limit
    assert found[0, 12, 13] == ([12, 13, 14], pytest.approx(0.99))  # to the cut
    assert found[0, 0, 15] == ([15, 16, 17], pytest.approx(0.99**2))


def test_the_frame_buffer_refuses_what_is_no_stack():
    buffer = FrameBuffer(20, spaces.Box(0, 9, (2, 1)), spaces.Box(-1, 1), frames=2)
    with pytest.raises(SlipperyError, match="no stack"):
        buffer.add(np.float32([[[1], [2]]]), np.float32([[[3], [4]]]), np.zeros((1, 1)), np.zeros(1), np.zeros(1), [{}])


def test_a_dictionary_is_joined_into_one_vector():
    space = spaces.Dict(state=spaces.Box(-8, 8, (3,)), mode=spaces.Discrete(2))
    env = wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), lambda state: {"state": state, "mode": 1}, space)
    model = SAC("MultiInputPolicy", env, ent_coef=0.2, **SMALL).learn(12)
    assert model.logger.name_to_value["train/ent_coef"] == pytest.approx(0.2)
    tensors = model.policy.obs_to_tensor({"state": np.float32([3, 4, 5]), "mode": 1})[0]
    assert model.policy.as_input(tensors).tolist() == [[0, 1, 3, 4, 5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agents": 1}, "agents = 1"),
        ({"reset_freq": 5}, "no argument 'reset_freq'.*reset_period"),
        ({"use_sde": True}, "does not offer use_sde"),
        ({"gamma": 2}, "discount"),
        ({"ent_coef": "sometimes"}, "temperature"),
        ({"policy": "CnnPolicy"}, "takes images"),
        ({"policy_kwargs": {"n_critics": 3}}, "no 'n_critics'"),
        ({"policy_kwargs": {"activation_fn": "rely"}}, "no activation 'rely'"),
        ({"rules": ["cbp"]}, "not a rule"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(SlipperyError, match=message):
        AltNet(**{"policy": "MlpPolicy", "env": "Pendulum-v1", **SMALL, **arguments})
