import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slippery_envs
from slippery_envs import SlipperyError
from slippery_envs.brax import Episodes, Permuted
from slippery_envs.envs.changes import task_conditions
from slippery_envs.envs.permutations import permutations
from slippery_envs.envs.quiet_brax import Env, State

BOTH = {"permute": "both", "positions": "all"}


def by_hand(size, moved, stream, tasks):
    """The schedule as the manual words it, on Python's own integers."""

    def mix(x):
        for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
            x = (x % 2**32 ^ x % 2**32 >> shift) * factor % 2**32
        return x

    order = list(range(size))
    for task in range(1, tasks + 1):
        chosen = sorted(range(size), key=lambda i: mix(mix(mix(task) + stream) + mix(i)))[:moved]
        before = list(order)
        for source, target in zip(chosen, chosen[1:] + chosen[:1], strict=True):
            order[target] = before[source]
    return order


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(2, 60), st.integers(2, 60), st.integers(0, 2**31 - 2), st.integers(1, 30))
def test_exactly_so_many_positions_move_at_each_boundary(size, moved, seed, task):
    moved = min(moved, size)
    schedule = permutations(size, moved, seed, "actions")
    assert schedule.at(task).tolist() == by_hand(size, moved, 2 * seed + 1, task)
    assert (schedule.at(task) != schedule.at(task - 1)).sum() == moved
    assert schedule.at(0).tolist() == list(range(size))


def test_the_default_schedule_never_changes():
    order = gymnasium.make("PermutedAnt-v0").unwrapped.permuting.observations.at(39)
    assert order.tolist() == by_hand(27, 4, 0, 39)


def test_positions_are_chosen_evenly():
    schedule = permutations(27, 4)
    orders = np.array([schedule.at(task) for task in range(2701)])
    assert np.abs((orders[1:] != orders[:-1]).sum(axis=0) - 400).max() < 4 * 18.5  # four deviations


@pytest.mark.parametrize("robot", ["Ant", "Humanoid"])
@pytest.mark.parametrize("copies", [None, 3])
def test_a_permuted_robot_is_the_plain_one_in_another_order(robot, copies):
    def make(name, **arguments):
        arguments |= {"steps_per_task": 3 * (copies or 1), "max_episode_steps": 4}
        if copies is None:
            return gymnasium.make(name, **arguments)
        return gymnasium.make_vec(name, copies, autoreset_mode="SameStep", **arguments)

    env, plain = make(f"Permuted{robot}-v0", **BOTH), make(f"Slippery{robot}-v0", frictions=[0.2])
    senses, motors = env.unwrapped.permuting
    assert np.array_equal(env.reset(seed=1)[0], plain.reset(seed=1)[0])
    env.action_space.seed(0)
    for step in range(9):
        action, order = env.action_space.sample(), senses.at(step // 3)
        found, expected = env.step(action), plain.step(action[..., motors.at(step // 3)])
        assert np.array_equal(found[0], expected[0][..., order]) and np.array_equal(found[1], expected[1])
        assert np.array_equal(found[0], expected[0]) == (step < 3)
        assert np.all(found[4]["friction"] == 0.2)
        if copies and step % 4 == 3:
            assert np.array_equal(found[4]["final_obs"][0], expected[4]["final_obs"][0][order])
    assert np.array_equal(env.reset(seed=2)[0], plain.reset(seed=2)[0][..., senses.at(3)])


def test_under_jit_it_is_the_same_schedule_compiled_once():
    env = Episodes(slippery_envs.make_brax("PermutedAnt-v0", 2, steps_per_task=4, **BOTH), 3)
    plain = Episodes(slippery_envs.make_brax("SlipperyAnt-v0", 2, frictions=[0.2]), 3)
    keys, actions = jax.random.split(jax.random.PRNGKey(0)), np.linspace(-1, 1, 16, dtype="f").reshape(2, 8)
    state, expected = (jax.jit(jax.vmap(each.reset))(keys) for each in (env, plain))
    step, plain_step = jax.jit(jax.vmap(env.step)), jax.jit(jax.vmap(plain.step))
    for task in np.arange(40) // 2:
        state = step(state, actions)
        expected = plain_step(expected, actions[:, env.permuting.actions.at(task)])
        order = by_hand(27, 27, 0, task)
        assert np.array_equal(state.obs, np.asarray(expected.obs)[:, order])
        assert np.array_equal(state.info["final_obs"], np.asarray(expected.info["final_obs"])[:, order])
    assert step._cache_size() == 1


class Drift(Env):
    """Someone else's environment, which keeps its state in its observation."""

    observation_size, action_size, backend = 5, 5, "none"

    def reset(self, rng):
        return State(None, jnp.arange(5.0), jnp.zeros(()), jnp.zeros(()))

    def step(self, state, action):
        return state.replace(obs=state.obs + action)


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize("steps_per_task", [4, 1])
def test_any_brax_environment_inside_or_outside_its_autoreset(inside, steps_per_task):
    from brax.envs.wrappers.training import wrap

    arguments = {"steps_per_task": steps_per_task, "num_envs": 2, **BOTH}
    env = wrap(Permuted(Drift(), **arguments), 3) if inside else Permuted(wrap(Drift(), 3), **arguments)
    state, step = jax.jit(env.reset)(jax.random.split(jax.random.PRNGKey(0))), jax.jit(env.step)
    position, action = np.arange(5.0), 10 * np.arange(5.0)
    for index in range(10):
        task, state = 2 * index // steps_per_task, step(state, np.stack([action] * 2))
        position = np.arange(5.0) if index % 3 == 2 else position + action[by_hand(5, 5, 1, task)]
        assert state.obs[1].tolist() == position[by_hand(5, 5, 0, task)].tolist()
        assert np.all(state.info["task"] == task)


def test_a_seed_draws_other_permutations_and_leaves_the_floor():
    made = [gymnasium.make("PermutedAnt-v0", schedule_seed=seed).unwrapped for seed in (None, 3, "tuning")]
    assert len({tuple(env.permuting.observations.at(5)) for env in made}) == 3
    assert {env.schedule.frictions for env in made} == {(0.2,)}
    assert gymnasium.make("PermutedAnt-v0", frictions=[1, 0.1]).unwrapped.schedule.frictions == (1, 0.1)


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        ("PermutedAnt-v0", {"positions": 1}, "from 2 to 27"),
        ("PermutedAnt-v0", {"positions": 9, "permute": "actions"}, "from 2 to 8"),
        ("PermutedAnt-v0", {"permute": "obs"}, "'observations', 'actions' or 'both'"),
        ("SlipperyAnt-v0", {"positions": 4}, "nothing is permuted"),
    ],
)
@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec, slippery_envs.make_brax])
def test_bad_arguments_are_named(make, env_id, arguments, message):
    with pytest.raises(SlipperyError, match=message):
        make(env_id, **arguments)


def test_which_tasks_are_alike():
    assert task_conditions("SlipperyAnt-v0", {"frictions": [1, 2]}, 3) == [(1,), (2,), (1,)]
    assert len(set(task_conditions("PermutedAnt-v0", {}, 5))) == 5
    assert len(set(task_conditions("missing:Robot-v0", {}, 5))) == 1
    assert len(set(task_conditions("Hopper-v5", {"masses": [1, 2], "gravities": [1, 2, 3]}, 12))) == 6
