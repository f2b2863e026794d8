import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import pytest
from scipy import stats

from slippery_envs import SlipperyError
from slippery_envs.baselines.ppo import PPO
from slippery_envs.baselines.ppo_objectives import (
    Samples,
    advantages,
    critic_loss,
    gaussian,
    policy_loss,
    random_order,
    shuffled,
    values,
)
from slippery_envs.protocols.agent import Trajectory
from slippery_envs.protocols.protocol import load_protocol


def test_truncation_bootstraps_and_a_fall_does_not():
    reward, value, next_value = jnp.ones(4), jnp.array([1.0, 2, 3, 4]), jnp.array([2.0, 10, 20, 6])
    terminated, truncated = jnp.array([0, 0, 1, 0], bool), jnp.array([0, 1, 0, 0], bool)
    # The errors are 1 + 1 - 1, 1 + 5 - 2, 1 + 0 - 3 and 1 + 3 - 4. Only the first step's episode goes on.
    found = advantages(reward, value, next_value, terminated, truncated, discount=0.5, gae_lambda=0.5)
    assert found.tolist() == [1 + 0.25 * 4, 4, -2, 0]


@pytest.mark.parametrize("truncations", [0, 1, 3])
def test_the_successors_values_are_those_of_the_true_successors(truncations):
    generator = np.random.default_rng(truncations)
    truncated = generator.random((6, 4)).argsort(axis=0) < truncations
    terminated = generator.random((6, 4)) < 0.2
    states = generator.normal(size=(7, 4)).astype("f")
    successors = np.where(truncated | terminated, generator.normal(size=(6, 4)).astype("f"), states[1:])
    steps = jax.tree.map(jnp.asarray, Trajectory(states[:-1], None, None, successors, terminated, truncated, None))
    value, next_value = values(lambda observation: 2 * observation, steps)
    np.testing.assert_array_equal(value, 2 * states[:-1])
    np.testing.assert_array_equal(np.array(next_value)[~terminated], 2 * successors[~terminated])


def test_the_gaussian_is_scipys():
    output, action = np.float32([0.3, -1, 0.5, -2]), np.float32([1.7, -0.9])
    expected = stats.norm(output[:2], np.log1p(np.exp(output[2:])) + 1e-3)
    assert gaussian(output).log_probability(action) == pytest.approx(expected.logpdf(action).sum(), rel=1e-5)
    assert gaussian(output).entropy() == pytest.approx(expected.entropy().sum(), rel=1e-5)


def test_the_losses_by_hand():
    output, action = jnp.zeros((3, 2)), jnp.zeros((3, 1))
    before = gaussian(output).log_probability(action) - jnp.log(jnp.array([2.0, 2.0, 0.5]))
    samples = Samples(None, action, before, jnp.array([1.0, -1.0, -1.0]), jnp.array([1.0, 2.0, 3.0]))
    entropy = stats.norm(0, np.log(2) + 1e-3).entropy()
    assert policy_loss(0.2, 0.1, output, samples) == pytest.approx(-(1.2 - 2 - 0.8) / 3 - 0.1 * entropy, rel=1e-5)
    assert critic_loss(0.25, output, samples) == pytest.approx(0.25 * 14 / 3)


def test_an_order_is_a_uniform_permutation():
    orders = np.array(jax.vmap(lambda key: random_order(key, 6))(jax.random.split(jax.random.key(0), 600_000)))
    assert (np.sort(orders) == np.arange(6)).all()
    assert stats.chisquare(np.unique(orders[:, :2], axis=0, return_counts=True)[1]).pvalue > 0.001


def test_minibatches_keep_samples_together_and_standardise_their_advantages():
    index = jnp.arange(24.0)
    dealt = shuffled(Samples(index[:, None], index[:, None], index, index**2, index), 3, jax.random.key(0))
    np.testing.assert_array_equal(dealt.observation[..., 0], dealt.target)
    np.testing.assert_allclose(dealt.advantage, stats.zscore(np.array(dealt.target) ** 2, axis=1), atol=1e-5)


@pytest.mark.parametrize(("change", "message"), [({"minibatches": 7}, "split"), ({"optimizer": "adan't"}, "optimiser")])
def test_impossible_settings_are_refused(change, message):
    with pytest.raises(SlipperyError, match=message):
        PPO(msgspec.structs.replace(load_protocol("smoke").learner, **change)).init(None, np.zeros((64, 27)), 8)
