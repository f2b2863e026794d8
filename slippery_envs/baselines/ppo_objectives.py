"""The mathematics of PPO (Schulman et al., 2017), apart from its loops."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from slippery_envs.physics.batching import any_copy
from slippery_envs.protocols.agent import Trajectory

LEAST_DEVIATION = 1e-3
MOST_SAMPLES_FOR_PACKED_SORT = 2**20


class Samples(NamedTuple):
    observation: jax.Array
    action: jax.Array
    log_probability: jax.Array  # of the unclipped action, under the policy that took it
    advantage: jax.Array
    target: jax.Array


class Gaussian(NamedTuple):
    mean: jax.Array
    deviation: jax.Array

    def log_probability(self, action: jax.Array) -> jax.Array:
        distance = (action - self.mean) / self.deviation
        return jnp.sum(-0.5 * distance**2 - jnp.log(self.deviation) - 0.5 * math.log(2 * math.pi), axis=-1)

    def entropy(self) -> jax.Array:
        return jnp.sum(jnp.log(self.deviation) + 0.5 * math.log(2 * math.pi * math.e), axis=-1)


def gaussian(output: jax.Array) -> Gaussian:
    mean, spread = jnp.split(output, 2, axis=-1)
    return Gaussian(mean, jax.nn.softplus(spread) + LEAST_DEVIATION)


def values(critic: Callable[[jax.Array], jax.Array], trajectory: Trajectory) -> tuple[jax.Array, jax.Array]:
    """The values of each observation and of its successor. That after a fall is arbitrary, since nothing uses it."""
    value, successors = critic(trajectory.observation), trajectory.next_observation
    truncated, copies = trajectory.truncated, jnp.arange(value.shape[1])

    def shifted() -> jax.Array:
        # A successor is the next observation, but for the rollout's last and for the one where a copy was truncated.
        step = truncated.argmax(axis=0)
        last, final = critic(jnp.stack([successors[-1], successors[step, copies]]))
        return jnp.concatenate([value[1:], last[None]]).at[step, copies].set(final)

    if len(value) <= 2:
        return value, critic(successors)
    return value, jax.lax.cond(any_copy(truncated.sum(axis=0) > 1), lambda: critic(successors), shifted)


def advantages(
    reward: jax.Array,
    value: jax.Array,
    next_value: jax.Array,
    terminated: jax.Array,
    truncated: jax.Array,
    discount: float,
    gae_lambda: float,
) -> jax.Array:
    """Generalised advantage estimates, with time on the first axis. Truncation bootstraps, and a fall does not."""
    error = reward + jnp.where(terminated, 0.0, discount * next_value) - value
    decay = jnp.where(terminated | truncated, 0.0, discount * gae_lambda)

    def earlier(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        advantage = step[0] + step[1] * later
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros_like(error[0]), (error, decay), reverse=True)[1]


def policy_loss(clip_range: float, entropy_weight: float, output: jax.Array, samples: Samples) -> jax.Array:
    policy = gaussian(output)
    ratio = jnp.exp(policy.log_probability(samples.action) - samples.log_probability)
    clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
    surrogate = jnp.minimum(ratio * samples.advantage, clipped * samples.advantage)
    return -jnp.mean(surrogate + entropy_weight * policy.entropy())


def critic_loss(value_weight: float, output: jax.Array, samples: Samples) -> jax.Array:
    return value_weight * jnp.mean((output[..., 0] - samples.target) ** 2)


def shuffled(samples: Samples, minibatches: int, key: jax.Array) -> Samples:
    """The samples dealt at random into minibatches, on a new first axis, each with its advantages standardised."""
    order = random_order(key, len(samples.target)).reshape(minibatches, -1)
    dealt = jax.tree.map(lambda leaf: leaf.at[order].get(mode="promise_in_bounds"), samples)
    centred = dealt.advantage - dealt.advantage.mean(axis=1, keepdims=True)
    return dealt._replace(advantage=centred / (centred.std(axis=1, keepdims=True) + 1e-8))


def random_order(key: jax.Array, count: int) -> jax.Array:
    if count > MOST_SAMPLES_FOR_PACKED_SORT:
        return jax.random.permutation(key, count)
    # Random high bits above each index: XLA sorts one array several times faster than keys with values.
    index_mask = jnp.uint32(2 ** (count - 1).bit_length() - 1)
    packed = jax.random.bits(key, (count,), jnp.uint32) & ~index_mask | jnp.arange(count, dtype=jnp.uint32)
    return (jax.lax.sort(packed, is_stable=False) & index_mask).astype(jnp.int32)
