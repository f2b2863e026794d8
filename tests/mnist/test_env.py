"""The environment against the files that it was given."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import slippery_envs
from slippery_envs.envs.permutations import permutations
from slippery_envs.errors import NonFiniteAction, SlipperyError
from tests.mnist.made_up import examples

ID = "PermutedMNIST-v0"
IMAGES, LABELS = examples(200)
pytestmark = pytest.mark.usefixtures("digits")


@functools.cache
def images_of(task, positions, seed):
    order = permutations(784, positions, seed).at(task)
    return {image[order].tobytes(): number for number, image in enumerate(IMAGES)}


def numbers_of(observations, task, positions="all", seed=0):
    """Which images these are. It fails unless they are under that task's permutation."""
    known = images_of(task, positions, seed)
    return [known[np.rint(255 * each).astype(np.uint8).tobytes()] for each in np.atleast_2d(observations)]


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker():
    check_env(gymnasium.make(ID).unwrapped)


def test_each_task_is_one_pass_in_a_new_order_under_its_permutation():
    env = gymnasium.make_vec(ID, 50, steps_per_task=200)
    observations, _ = env.reset(seed=0)
    passes = [[], [], []]
    for step in range(12):
        numbers, guesses = numbers_of(observations, step // 4), np.arange(50) % 10
        passes[step // 4] += numbers
        observations, rewards, terminated, truncated, info = env.step(guesses)
        assert np.array_equal(rewards, guesses == LABELS[numbers]) and np.array_equal(info["label"], LABELS[numbers])
        assert terminated.all() and not truncated.any() and set(info["task"]) == {step // 4}
    assert all(sorted(order) == list(range(200)) for order in passes)
    assert passes[0] != passes[1] != passes[2]


def test_a_batch_larger_than_the_split_takes_whole_passes():
    numbers = numbers_of(gymnasium.make_vec(ID, 450).reset(seed=0)[0], 0)
    assert sorted(numbers[:200]) == sorted(numbers[200:400]) == list(range(200))


@pytest.mark.parametrize("resets", [False, True])
def test_a_single_environment_skips_no_image_and_keeps_the_clock_of_its_copies(resets):
    env = gymnasium.make(ID, split="train", steps_per_task=300, copies=3, positions=100, schedule_seed=5)
    observation, _ = env.reset(seed=1)
    seen = []
    for step in range(200):
        (number,) = numbers_of(observation, step // 100, 100, 5)
        seen.append(number)
        observation, reward, _, _, info = env.step(LABELS[number])
        assert (reward, info) == (1, {"task": step // 100, "label": LABELS[number]})
        observation = env.reset()[0] if resets else observation
    assert sorted(seen) == list(range(200))
    assert env.reset(seed=1)[1] == {"task": 2}


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
def test_every_autoreset_mode_gives_the_same_episodes(mode):
    envs = [gymnasium.make_vec(ID, 4, steps_per_task=8, autoreset_mode=each) for each in ("SameStep", mode)]
    assert np.array_equal(*(env.reset(seed=3)[0] for env in envs))
    answers = np.arange(4)
    for _ in range(5):
        same, other = (env.step(answers) for env in envs)
        assert np.array_equal(same[1], other[1]) and np.array_equal(same[4]["task"], other[4]["task"])
        if mode is AutoresetMode.DISABLED:
            with pytest.raises(ResetNeeded):
                envs[1].step(answers)
        following = envs[1].reset() if mode is AutoresetMode.DISABLED else envs[1].step(answers)
        assert np.array_equal(following[0], same[0])


def test_the_argument_comes_before_the_variable(tmp_path):
    with pytest.raises(SlipperyError, match="no folder"):
        gymnasium.make(ID, folder=tmp_path / "elsewhere")


def test_bad_actions_and_arguments_are_refused():
    env = gymnasium.make_vec(ID, 2)
    env.reset(seed=0)
    for action, error in [([1, 10], "not 10"), ([-1, 0], "not -1"), ([0.5, 1], "not 0.5"), (np.eye(2, 10), "shape")]:
        with pytest.raises(SlipperyError, match=error):
            env.step(action)
    with pytest.raises(NonFiniteAction, match="not finite"):
        env.step([0, np.nan])
    assert env.clock == 0
    for arguments in ({"split": "test"}, {"test_split": "train"}, {"positions": 785}, {"steps_per_task": 0}):
        with pytest.raises(SlipperyError):
            gymnasium.make(ID, **arguments)


@pytest.mark.slow
def test_stable_baselines3_sees_an_episode_for_each_image():
    pytest.importorskip("stable_baselines3")
    env = slippery_envs.make_sb3(ID, 5)
    env.seed(0)
    labels = LABELS[numbers_of(env.reset(), 0)]
    infos = env.step(labels)[3]
    assert [(info["label"], info["episode"]["r"], info["episode"]["l"]) for info in infos] == [
        (n, 1, 1) for n in labels
    ]
