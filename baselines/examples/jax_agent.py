"""A JAX agent: three pure functions, which the harness compiles together with the environment.

slippery run smoke baselines/examples/jax_agent.py:LinearReinforce --seeds 0-4
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from slippery_envs.protocols.agent import Trajectory


@dataclasses.dataclass(frozen=True)
class LinearReinforce:
    """A linear Gaussian policy that follows the gradient of each step's reward."""

    learning_rate: float = 3e-3
    deviation: float = 0.2
    rollout_steps: int = 16

    def init(self, key: jax.Array, observation: jax.Array, action_size: int) -> Any:
        weights = jnp.zeros((observation.shape[1], action_size))
        return weights, optax.adam(self.learning_rate).init(weights)

    def act(self, state: Any, observation: jax.Array, key: jax.Array) -> tuple[jax.Array, None]:
        mean = jnp.tanh(observation @ state[0])
        return mean + self.deviation * jax.random.normal(key, mean.shape), None

    def update(self, state: Any, trajectory: Trajectory, key: jax.Array) -> Any:
        weights, optimiser = state
        advantage = trajectory.reward - trajectory.reward.mean()

        def loss(weights: jax.Array) -> jax.Array:
            surprise = jnp.sum((trajectory.action - jnp.tanh(trajectory.observation @ weights)) ** 2, axis=-1)
            return jnp.mean(advantage * surprise)

        updates, optimiser = optax.adam(self.learning_rate).update(jax.grad(loss)(weights), optimiser)
        return optax.apply_updates(weights, updates), optimiser
