import copy
import math
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from slippery_envs import SlipperyError
from slippery_envs.envs.schedule import FRICTIONS, TUNING_FRICTIONS, friction_schedule

ANT = "SlipperyAnt-v0"
IDS = [ANT, "SlipperyHumanoid-v0"]


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize(("env_id", "observations", "actions"), [(IDS[0], 27, 8), (IDS[1], 244, 17)])
def test_gymnasiums_checker(env_id, observations, actions):
    env = gymnasium.make(env_id).unwrapped
    check_env(env, skip_render_check=True)
    assert (env.observation_space.shape, env.action_space.shape) == ((observations,), (actions,))


def test_the_module_prefix_works_and_loads_neither_jax_nor_torch():
    script = """
import sys, gymnasium
env = gymnasium.make("slippery_envs:SlipperyAnt-v0")
env.reset(); env.step(env.action_space.sample())
print([name for name in ("jax", "torch", "brax") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_both_schedules_are_the_log_spaced_values_in_turn_and_without_trend():
    for frictions in (FRICTIONS, TUNING_FRICTIONS):
        np.testing.assert_allclose(sorted(frictions), np.geomspace(0.02, 2, 20), rtol=5e-4)
        assert [friction > 0.2 for friction in frictions] == [False, True] * 10
        assert abs(np.corrcoef(np.log(frictions), range(20))[0, 1]) < 0.1
    assert all(one != other for one, other in zip(FRICTIONS, TUNING_FRICTIONS, strict=True))


def test_a_seeded_schedule_is_a_fixed_log_uniform_draw():
    # Python's generator gives 0.23796462709189137 first for the seed 3.
    assert friction_schedule(schedule_seed=3).frictions[0] == round(0.02 * 100**0.23796462709189137, 5)
    draws = np.log([friction_schedule(schedule_seed=seed).frictions for seed in range(100)])
    assert draws.mean() == pytest.approx(math.log(0.2), abs=0.1)


def test_friction_changes_at_the_boundary_and_not_before():
    changing = gymnasium.make(ANT, frictions=[1.0, 0.05], steps_per_task=20)
    steady = gymnasium.make(ANT, frictions=[1.0])
    changing.reset(seed=0), steady.reset(seed=0)
    pairs = [(changing.step(np.zeros(8)), steady.step(np.zeros(8))) for _ in range(21)]
    assert [np.array_equal(one[0], other[0]) for one, other in pairs] == [True] * 20 + [False]
    assert [one[4] for one, _ in pairs[-2:]] == [{"task": 0, "friction": 1.0}, {"task": 1, "friction": 0.05}]


def test_the_clock_counts_all_copies_ignores_resets_and_starts_over():
    env, seen = gymnasium.make(ANT, frictions=[1.0, 0.05], steps_per_task=8, copies=4), []
    for _ in range(6):
        env.reset(seed=0)
        seen.append(tuple(env.step(np.zeros(8))[4].values()))
    assert seen == [(0, 1.0), (0, 1.0), (1, 0.05), (1, 0.05), (2, 1.0), (2, 1.0)]


def episodes(env, count):
    """Each copy's first episodes as (length, return, final height, fell), under a policy that makes some fall."""
    observation, _ = env.reset(seed=5)
    is_next_step = env.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    found, running, skip = [[] for _ in observation], [[] for _ in observation], np.zeros(len(observation), bool)
    while min(map(len, found)) < count:
        observation, reward, terminated, truncated, info = env.step(np.sin(30 * observation[:, 5:13]))
        for index in np.flatnonzero(~skip):
            running[index].append(reward[index])
            if terminated[index] or truncated[index]:
                final = observation[index] if is_next_step else info["final_obs"][index]
                found[index].append((len(running[index]), sum(running[index]), final[0], terminated[index]))
                running[index] = []
        skip = (terminated | truncated) & is_next_step
    return [own[:count] for own in found]


def test_both_autoreset_modes_give_the_same_episodes():
    modes = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]
    first, second = (episodes(gymnasium.make_vec(ANT, 5, autoreset_mode=m, max_episode_steps=30), 8) for m in modes)
    assert first == second
    ended = [episode for own in first for episode in own]
    assert {fell for *_, fell in ended} == {False, True}
    assert all(length == 30 for length, _, _, fell in ended if not fell)
    assert len({total for _, total, _, _ in ended}) == len(ended)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_task_has_the_same_steps_in_each_mode(mode):
    env = gymnasium.make_vec(ANT, 4, autoreset_mode=mode, max_episode_steps=3, steps_per_task=20)
    env.reset(seed=0)
    steps = [env.step(np.zeros((4, 8))) for _ in range(20)]
    tasks = [info["task"][0] for _, reward, _, _, info in steps if reward.any()]
    assert tasks[:15] == [0] * 5 + [1] * 5 + [2] * 5


def test_vector_copies_start_as_single_environments_and_return_fresh_arrays():
    env = gymnasium.make_vec(ANT, 3)
    first, _ = env.reset(seed=10)
    env.step(np.zeros((3, 8)))
    np.testing.assert_array_equal(first[2], gymnasium.make(ANT).reset(seed=12)[0])


def test_a_reset_mask_restarts_only_its_copies():
    env = gymnasium.make_vec(ANT, 3, autoreset_mode=AutoresetMode.DISABLED, max_episode_steps=1)
    env.reset(seed=0)
    last = env.step(np.zeros((3, 8)))[0]
    after, _ = env.reset(options={"reset_mask": np.array([True, False, True])})
    assert (after == last).all(axis=1).tolist() == [False, True, False]
    with pytest.raises(gymnasium.error.ResetNeeded, match="copy 1"):
        env.step(np.zeros((3, 8)))


def test_gymnasiums_statistics_wrapper_counts_whole_episodes():
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec(ANT, 2, max_episode_steps=2))
    env.reset(seed=0)
    for _ in range(9):
        env.step(np.zeros((2, 8)))
    assert list(env.length_queue) == [2] * 6


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("make", [gymnasium.make, lambda env_id: gymnasium.make_vec(env_id, 3)])
def test_a_clone_goes_on_alike_and_apart(clone, make):
    env = make(ANT)
    env.reset(seed=0)
    action = np.full(env.action_space.shape, 0.3)
    env.step(action)
    twin = clone(env)
    np.testing.assert_array_equal(twin.step(action)[0], env.step(action)[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frictions": [1, 0]}, "positive and finite"),
        ({"frictions": [-1]}, "positive and finite"),
        ({"frictions": [math.nan]}, "positive and finite"),
        ({"frictions": [math.inf]}, "positive and finite"),
        ({"frictions": [1e9]}, "at most"),
        ({"frictions": []}, "at least one"),
        ({"frictions": 0.5}, "list"),
        ({"frictions": ["ice"]}, "list"),
        ({"frictions": [1], "schedule_seed": 1}, "not both"),
        ({"steps_per_task": 0}, "steps_per_task"),
        ({"steps_per_task": 2.5}, "steps_per_task"),
    ],
)
@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_a_bad_schedule_is_refused(make, arguments, message):
    with pytest.raises(SlipperyError, match=message):
        make(ANT, **arguments)


def test_a_bad_action_is_refused_and_changes_nothing():
    env, twin, good = gymnasium.make_vec(ANT, 4), gymnasium.make_vec(ANT, 4), np.zeros((4, 8))
    env.reset(seed=0), twin.reset(seed=0)
    bad = good.copy()
    bad[2, 5] = np.inf
    for action, message in [(bad, "copy 2 is not finite"), (good[0], r"shape \(4, 8\), not \(8,\)")]:
        with pytest.raises(SlipperyError, match=message):
            env.step(action)
    np.testing.assert_array_equal(env.step(good)[0], twin.step(good)[0])
    assert env.clock == 4


@pytest.mark.parametrize("action", [np.full(8, np.nan), np.zeros(7), 0.0, ["a"] * 8])
def test_a_single_environment_refuses_a_bad_action(action):
    env = gymnasium.make(ANT).unwrapped
    env.reset(seed=0)
    with pytest.raises(SlipperyError, match="The action"):
        env.step(action)


def test_rendering_follows_the_robot_and_leaves_the_physics_alone():
    env, twin = gymnasium.make(ANT, render_mode="rgb_array", width=96, height=64), gymnasium.make(ANT)
    env.reset(seed=0), twin.reset(seed=0)
    try:
        first = env.render()
    except SlipperyError:
        pytest.skip("no OpenGL")
    for _ in range(3):
        np.testing.assert_array_equal(env.step(np.ones(8))[0], twin.step(np.ones(8))[0])
        later = env.render()
    env.unwrapped.data.qpos[0] += 500
    far = env.render()
    env.close()
    assert first.shape == (64, 96, 3)
    assert (first != later).any()
    assert far[48:].std() > 20  # the floor's squares
