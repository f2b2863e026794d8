"""The oracle for a changed model is one compiled from edited XML, or the unwrapped environment in the same state."""

import functools
import re
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode

from slippery_envs import SlipperyError
from slippery_envs.wrappers import Permuted, ScheduledPhysics, VectorPermuted, VectorScheduledPhysics

BOUNDARY = 40
CHANGES = [("frictions", 1.0, 0.02), ("gravities", 1.0, 0.5), ("masses", 1.0, 2.0)]


def make(env_id, **arguments):
    if "dm_control" in env_id:
        pytest.importorskip("dm_control")
        return gymnasium.wrappers.FlattenObservation(gymnasium.make(env_id))
    return gymnasium.make(env_id, **arguments)


def walk(env, steps=BOUNDARY + 20):
    env.reset(seed=0)
    actions = 0.3 * np.sin(np.arange(steps)[:, None] / 3 + np.arange(np.prod(env.action_space.shape)))
    return np.array([env.step(action.reshape(env.action_space.shape))[0] for action in actions])


def first_difference(one, other):
    return int(np.flatnonzero((one != other).reshape(len(one), -1).any(axis=1))[0])


@pytest.mark.parametrize(("quantity", "before", "after"), CHANGES)
@pytest.mark.parametrize("env_id", ["Hopper-v5", "HalfCheetah-v5", "Walker2d-v5", "shimmy:dm_control/cheetah-run-v0"])
def test_physics_changes_at_the_boundary_and_not_before(env_id, quantity, before, after):
    changing, steady = (
        walk(ScheduledPhysics(make(env_id), **{quantity: values}, steps_per_task=BOUNDARY))
        for values in ([before, after], [before])
    )
    assert BOUNDARY <= first_difference(changing, steady) <= BOUNDARY + 5 * (quantity == "frictions")  # if in the air
    if quantity != "frictions":
        assert np.array_equal(steady, walk(make(env_id)))


@pytest.mark.parametrize(
    ("arguments", "pattern", "replacement"),
    [
        ({"frictions": [0.1]}, r'friction="\.4', 'friction=".1'),
        ({"gravities": [0.5]}, "-9.81", "-4.905"),
        ({"masses": [2]}, 'settotalmass="14"', 'settotalmass="28"'),
    ],
)
def test_it_equals_a_model_built_that_way(tmp_path, arguments, pattern, replacement):
    xml = Path(make("HalfCheetah-v5").unwrapped.fullpath).read_text()
    (tmp_path / "built.xml").write_text(re.sub(pattern, replacement, xml))
    built = walk(make("HalfCheetah-v5", xml_file=str(tmp_path / "built.xml")), 20)
    assert walk(ScheduledPhysics(make("HalfCheetah-v5"), **arguments), 20) == pytest.approx(built, abs=1e-6)
    assert np.abs(walk(make("HalfCheetah-v5"), 20) - built).max() > 0.1


def test_a_model_that_a_reset_replaces_is_changed_too():
    class Rebuilt(gymnasium.Wrapper):
        def reset(self, **arguments):
            self.unwrapped.model = mujoco.MjModel.from_xml_path(self.unwrapped.fullpath)
            return super().reset(**arguments)

    arguments = {"frictions": [0.05], "masses": [3]}
    rebuilt, kept = (
        ScheduledPhysics(Rebuilt(make("Hopper-v5")), **arguments),
        ScheduledPhysics(make("Hopper-v5"), **arguments),
    )
    walk(rebuilt)
    assert np.array_equal(walk(rebuilt), walk(kept))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vector_physics_keeps_one_clock(mode):
    arguments = {"frictions": [1, 0.02], "masses": [1, 2]}
    envs = VectorScheduledPhysics(gymnasium.make_vec("HalfCheetah-v5", 2, mode), steps_per_task=60, **arguments)
    found = walk(envs)[:, 0]
    envs.close()
    assert np.array_equal(found, walk(ScheduledPhysics(make("HalfCheetah-v5"), steps_per_task=30, **arguments)))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_vector_permutation_in_each_autoreset_mode(mode):
    build = functools.partial(gymnasium.make_vec, "CartPole-v1", 3, "sync", {"autoreset_mode": mode})
    envs, plain, clock, waiting = VectorPermuted(build(), "both", steps_per_task=25), build(), 0, 0
    envs.reset(seed=0), plain.reset(seed=0)
    for actions in np.random.default_rng(0).integers(2, size=(80, 3)):
        task = clock // 25
        found, expected = envs.step(actions), plain.step(actions ^ task % 2)
        order = envs.permuting.observations.at(task)
        assert np.array_equal(found[0], expected[0][:, order]) and found[0] in envs.observation_space
        assert found[4]["task"].tolist() == [task] * 3
        for copy in np.flatnonzero(found[4].get("_final_obs", [])):
            assert np.array_equal(found[4]["final_obs"][copy], expected[4]["final_obs"][copy][order])
        clock += 3 - waiting
        waiting = found[2].sum() if mode is AutoresetMode.NEXT_STEP else 0
    assert envs.clock == clock and (clock < 240) == (mode is AutoresetMode.NEXT_STEP)


class Echo(gymnasium.Env):
    def __init__(self, action_space):
        self.action_space, self.observation_space = action_space, Box(0, 255, (2, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        return np.arange(6, dtype=np.uint8).reshape(2, 3), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {"got": action}


def test_images_unlike_ranges_and_shifted_choices():
    env = Permuted(Echo(Box(np.float32([0, -10]), np.float32([1, 10]))), "both", positions="all", steps_per_task=1)
    first, second = env.step([0.25, 10.0]), env.step([0.25, 10.0])
    assert [*first[4]["got"], *second[4]["got"]] == pytest.approx([0.25, 10, 1, -5])
    assert second[0] in env.observation_space and sorted(second[0].flat) == list(range(6))
    assert (second[0] != first[0]).all()
    env = Permuted(Echo(Discrete(2, start=5)), "actions", steps_per_task=1)
    assert [env.step(5)[4]["got"] for _ in range(3)] == [5, 6, 5]
    with pytest.raises(SlipperyError, match="must be in Discrete"):
        env.step(4)


def test_a_wrapped_environment_is_made_again_from_its_spec():
    env = Permuted(ScheduledPhysics(make("Hopper-v5"), [1, 0.1], steps_per_task=9), "both", steps_per_task=7)
    assert np.array_equal(walk(gymnasium.make(env.spec)), walk(env))


def test_beneath_monitor_normalisation_and_subprocesses():
    pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

    def copy(*layers):
        return lambda: Monitor(functools.reduce(lambda env, layer: layer(env), layers, make("HalfCheetah-v5")))

    clock = {"steps_per_task": 5 * 20, "copies": 5}
    own = [("frictions", 0.4, 0.02), *CHANGES[1:]]
    physics = [functools.partial(ScheduledPhysics, **{name: values}, **clock) for name, *values in own]
    copies = [copy(), *map(copy, physics), copy(functools.partial(Permuted, **clock))]
    envs = VecNormalize(SubprocVecEnv(copies, "fork"))
    envs.venv._seeds = [0] * 5
    envs.reset()
    seen = np.array([envs.step(np.full((5, 6), np.sin(step) / 5))[0] for step in range(30)])
    envs.close()
    assert [first_difference(seen[:, 0], seen[:, index]) for index in range(1, 5)] == [20] * 4


@pytest.mark.parametrize(
    ("wrap", "env_id", "message"),
    [
        (ScheduledPhysics, "CartPole-v1", "CartPole-v1: it has no MuJoCo model"),
        (ScheduledPhysics, "InvertedPendulum-v5", "friction of InvertedPendulum-v5: no two"),
        (ScheduledPhysics, "Swimmer-v5", "friction of Swimmer-v5"),
        (
            ScheduledPhysics,
            "shimmy:dm_control/pendulum-swingup-v0",
            "pendulum-swingup-v0: its contacts are switched off",
        ),
        (functools.partial(ScheduledPhysics, gravities=[2]), "Reacher-v5", "gravity of Reacher-v5"),
        (functools.partial(ScheduledPhysics, masses=[0]), "Hopper-v5", "Each mass must be positive"),
        (ScheduledPhysics, "SlipperyAnt-v0", "SlipperyAnt-v0 schedules its own friction"),
        (Permuted, "FrozenLake-v1", "FrozenLake-v1: Its observations are a Discrete space"),
        (functools.partial(Permuted, permute="actions"), "Pendulum-v1", "Pendulum-v1: .* nothing to permute"),
        (VectorPermuted, "CartPole-v1", "Permuted takes a Gymnasium environment"),
    ],
)
def test_what_cannot_be_changed_is_refused_by_name(wrap, env_id, message):
    with pytest.raises(SlipperyError, match=message):
        wrap(make(env_id))


@pytest.mark.parametrize("mode", ["sync", "async", "vector_entry_point"])
def test_a_vector_without_models_is_refused(mode):
    envs = gymnasium.make_vec("CartPole-v1", 2, mode)
    with pytest.raises(SlipperyError, match="physics of CartPole-v1"):
        VectorScheduledPhysics(envs)
    envs.close()
