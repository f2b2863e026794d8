"""Runs a JAX agent on one of our robots, with the physics inside the compiled scan."""

from typing import Any

import jax
import jax.numpy as jnp

import slippery_envs
from slippery_envs.brax import Episodes
from slippery_envs.protocols.agent import JaxAgent, Trajectory
from slippery_envs.protocols.protocol import World
from slippery_envs.runner.harness import Harness, Outcome, RunState


class JaxHarness(Harness):
    def __init__(self, agent: JaxAgent, world: World, restart_at_boundaries: bool = False) -> None:
        super().__init__(agent, world, restart_at_boundaries)
        self.env = Episodes(slippery_envs.make_brax(world.id, world.copies, **world.arguments))
        self.engine, self.action_size = self.env.backend, self.env.action_size

    def _start(self, seed: jax.Array) -> RunState:
        env_key, agent_key, key = jax.random.split(jax.random.PRNGKey(seed), 3)
        env = jax.vmap(self.env.reset)(jax.random.split(env_key, self.world.copies))
        return RunState(self._new_agent(agent_key, env), env, key)

    def _roll_out_and_update(self, state: RunState, _: None) -> tuple[RunState, Outcome]:
        def step(env: Any, key: jax.Array) -> tuple[Any, Trajectory]:
            action, extras = self._checked_act(state.agent, env.obs, key)
            after = jax.vmap(self.env.step)(env, action)
            ends = after.info["terminated"], after.info["truncated"]
            return after, Trajectory(env.obs, action, after.reward, after.info["final_obs"], *ends, extras)

        key, act_key, update_key = jax.random.split(state.key, 3)
        env, steps = jax.lax.scan(step, state.env, jax.random.split(act_key, self.agent.rollout_steps))
        is_finite = jnp.isfinite(steps.action).all(axis=(1, 2)) & jnp.isfinite(steps.reward).all(axis=1)
        outcome = Outcome(steps.reward, steps.terminated | steps.truncated, is_finite)
        return RunState(self.agent.update(state.agent, steps, update_key), env, key), outcome
