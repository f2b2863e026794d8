import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import slippery_envs
from slippery_envs import SlipperyError
from slippery_envs.brax import Episodes

ANT = "SlipperyAnt-v0"


def roll_out(env, state, step, count):
    def body(state, _):
        state = step(state, jnp.zeros((*state.done.shape, env.action_size)))
        return state, state

    return jax.jit(lambda state: jax.lax.scan(body, state, length=count)[1])(state)


def test_twenty_task_changes_need_one_compilation():
    env, traces = slippery_envs.make_brax(ANT, 4, steps_per_task=8), []

    @jax.jit
    def step(state):
        traces.append(None)
        return jax.vmap(env.step)(state, jnp.zeros((4, 8)))

    state, seen = jax.vmap(env.reset)(jax.random.split(jax.random.PRNGKey(0), 4)), []
    for _ in range(42):
        state = step(state)
        seen.append(float(state.info["friction"][0]))
    assert len(traces) == 1
    assert seen == pytest.approx(np.repeat([*env.schedule.frictions, 0.1772], 2))


def test_the_clock_survives_braxs_own_wrappers():
    import brax.envs

    env = brax.envs.create("slippery_ant", episode_length=3, batch_size=2, num_envs=2, steps_per_task=5)
    assert isinstance(env.unwrapped, brax.envs.Env)
    states = roll_out(env, env.reset(jax.random.PRNGKey(0)), env.step, 8)
    assert states.info["task"][:, 0].tolist() == [0, 0, 0, 1, 1, 2, 2, 2]
    assert states.done[:, 0].tolist() == [0, 0, 1, 0, 0, 1, 0, 0]


def test_episodes_start_anew_keep_the_final_observation_and_leave_the_clock_running():
    plain = slippery_envs.make_brax(ANT, 3, steps_per_task=12)
    env = Episodes(plain, episode_length=2)
    first = jax.vmap(env.reset)(jax.random.split(jax.random.PRNGKey(0), 3))
    states, unbroken = roll_out(env, first, jax.vmap(env.step), 6), roll_out(plain, first, jax.vmap(plain.step), 2)
    assert np.flatnonzero(states.info["truncated"][:, 0]).tolist() == [1, 3, 5]
    assert not states.info["terminated"].any()
    np.testing.assert_array_equal(states.info["final_obs"][:2], unbroken.obs)
    assert len(np.unique(np.r_[first.obs[:, 0], states.obs[1::2, :, 0].ravel()])) == 12
    assert states.info["task"][:, 0].tolist() == [step // 4 for step in range(6)]


def test_a_fall_restarts_only_its_copy():
    env = Episodes(slippery_envs.make_brax(ANT, 2))
    state = jax.vmap(env.reset)(jax.random.split(jax.random.PRNGKey(0), 2))
    lifted = state.pipeline_state.replace(q=state.pipeline_state.q.at[1, 2].set(3.0))
    state = jax.vmap(env.step)(state.replace(pipeline_state=lifted), jnp.zeros((2, 8)))
    assert state.info["terminated"].tolist() == [False, True]
    assert state.info["steps"].tolist() == [1, 0]
    assert state.info["final_obs"][1, 0] > 2.9 > 0.7 > state.obs[1, 0]
    np.testing.assert_array_equal(state.obs[0], state.info["final_obs"][0])


def test_the_clock_passes_two_to_the_31():
    env = slippery_envs.make_brax(ANT, 2**20, steps_per_task=10**9)
    states = roll_out(env, env.reset(jax.random.key(0)), env.step, 3000)
    assert states.info["task"][-1] == 2999 * 2**20 // 10**9 == 3


def test_bad_input_is_refused():
    env = slippery_envs.make_brax(ANT)
    state = env.reset(jax.random.PRNGKey(0))
    with pytest.raises(SlipperyError, match=r"shape \(8,\)"):
        jax.jit(env.step)(state, jnp.zeros(7))
    with pytest.raises(SlipperyError, match="not finite"):
        env.step(state, jnp.full(8, jnp.nan))
    with pytest.raises(SlipperyError, match="SlipperyAnt-v0"):
        slippery_envs.make_brax("SlipperyAunt-v0")


@pytest.mark.parametrize("value", [jnp.nan, jnp.inf])
def test_under_jit_a_non_finite_action_gives_a_reward_of_nan(value):
    env = slippery_envs.make_brax(ANT)
    assert jnp.isnan(jax.jit(env.step)(env.reset(jax.random.PRNGKey(0)), jnp.zeros(8).at[0].set(value)).reward)


def test_registering_prints_nothing():
    assert subprocess.run([sys.executable, "-c", "import slippery_envs.brax"], capture_output=True).stdout == b""


def test_a_batch_large_enough_for_threads_equals_a_small_one():
    env = slippery_envs.make_brax(ANT)
    state = jax.vmap(env.reset)(jax.random.split(jax.random.PRNGKey(0), 301))
    step, actions = jax.jit(jax.vmap(env.step)), np.random.default_rng(0).uniform(-1, 1, (301, 8)).astype("f")
    last_few = jax.tree.map(lambda leaf: leaf[-9:], (state, actions))
    np.testing.assert_array_equal(step(state, actions).obs[-9:], step(*last_few).obs)
