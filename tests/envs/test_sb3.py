import gymnasium
import numpy as np
import pytest

import slippery_envs

pytest.importorskip("stable_baselines3")

from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

ANT = "SlipperyAnt-v0"


@pytest.mark.parametrize("env_id", [ANT, "SlipperyHumanoid-v0"])
def test_sb3s_checker(env_id, recwarn):
    check_env(gymnasium.make(env_id))
    assert not [str(warning.message) for warning in recwarn if "stable_baselines3" in warning.filename]


def test_truncation_gives_the_final_observation_and_the_episode():
    env, twin = slippery_envs.make_sb3(ANT, 2, max_episode_steps=4), gymnasium.make_vec(ANT, 2)
    env.seed(3), env.reset(), twin.reset(seed=3)
    steps = [(env.step(np.zeros((2, 8))), twin.step(np.zeros((2, 8)))) for _ in range(4)]
    (observation, _, dones, infos), expected = steps[-1]
    assert dones.all()
    assert infos[1]["TimeLimit.truncated"]
    np.testing.assert_array_equal(infos[1]["terminal_observation"], expected[0][1])
    assert (observation[1] != expected[0][1]).all()
    assert infos[1]["episode"]["l"] == 4
    assert infos[1]["episode"]["r"] == pytest.approx(sum(step[1][1] for _, step in steps))


def test_a_fall_is_no_truncation():
    env = slippery_envs.make_sb3(ANT, 2, max_episode_steps=1)
    env.reset()
    env.get_attr("qpos")[0][0, 2] = 3
    assert [info["TimeLimit.truncated"] for info in env.step(np.zeros((2, 8)))[3]] == [False, True]


def heights(env):
    env.seed(0), env.reset()
    steps = [(env.step(np.zeros((2, 8))), env.get_original_obs())[1] for _ in range(22)]
    env.close()
    return np.array(steps)


def in_processes(**schedule):
    def make():
        return Monitor(gymnasium.make(f"slippery_envs:{ANT}", copies=2, **schedule))

    return VecNormalize(SubprocVecEnv([make] * 2, start_method="fork"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make", [in_processes, lambda **schedule: VecNormalize(VecMonitor(slippery_envs.make_sb3(ANT, 2, **schedule)))]
)
def test_the_schedule_works_beneath_sb3s_wrappers(make):
    changing, steady = heights(make(frictions=[1.0, 0.05], steps_per_task=40)), heights(make(frictions=[1.0]))
    assert (changing == steady).all(axis=(1, 2)).tolist() == [True] * 20 + [False] * 2


def test_ppo_trains_and_logs_episodes():
    env = slippery_envs.make_sb3(ANT, 8, max_episode_steps=20)
    model = PPO("MlpPolicy", env, n_steps=32, batch_size=128, n_epochs=1, seed=0).learn(512)
    assert env.get_attr("clock") == [512] * 8
    assert len(model.ep_info_buffer) >= 24


def test_an_attribute_that_would_change_nothing_is_refused():
    with pytest.raises(slippery_envs.SlipperyError, match="friction"):
        slippery_envs.make_sb3(ANT, 2).set_attr("friction", 0.1)
