"""Whole agents that learn from the same minibatches, and are reset in turn."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from slippery_envs.baselines.offpolicy.replay import Batch
from slippery_envs.baselines.offpolicy.sac import Agent, Losses, SoftActorCritic, member
from slippery_envs.physics.batching import any_copy

Sampler = Callable[[jax.Array, jax.Array], Batch]  # from the number of a gradient step in its round, and a key


class TeamState(NamedTuple):
    agents: Agent  # stacked, from the oldest to the youngest
    updates: jax.Array  # the gradient steps of each, resets notwithstanding
    resets: jax.Array

    def agent(self, index: int | jax.Array) -> Agent:
        return member(self.agents, index)


@dataclasses.dataclass(frozen=True)
class Team:
    sac: SoftActorCritic
    size: int = 1
    reset_period: int | None = None  # gradient steps from one agent's reset to the next one's
    vote_beta: float | None = None  # RDE's; without it the oldest agent acts alone

    def init(self, key: jax.Array) -> TeamState:
        return TeamState(jax.vmap(self.sac.init)(jax.random.split(key, self.size)), *jnp.zeros((2,), int))

    def act(self, state: TeamState, observation: jax.Array, key: jax.Array, deterministic: bool = False) -> jax.Array:
        sac, oldest, (noise_key, vote_key) = self.sac, state.agent(0).params, jax.random.split(key)
        arranged, shape = sac.arrange(observation), (len(observation), sac.action_size)

        def propose(params: Any, key: jax.Array) -> jax.Array:
            noise = jnp.zeros(shape) if deterministic else jax.random.normal(key, shape)
            return sac.policy(params, sac.encode(params, arranged), noise)[0]

        if self.vote_beta is None:
            return propose(oldest, noise_key)
        proposals = jax.vmap(propose)(state.agents.params, jax.random.split(noise_key, self.size))
        seen = sac.encode(oldest, arranged)
        values = jax.vmap(lambda action: sac.values(oldest, seen, action)[0])(proposals)
        beta = jnp.where(state.resets > 0, self.vote_beta, 0.0)
        logits = beta * values / jnp.maximum(1.0, abs(values).max(0))
        chosen = values.argmax(0) if deterministic else jax.random.categorical(vote_key, logits, axis=0)
        # A diverged agent must show in the action, whichever proposal wins.
        return jnp.where(jnp.isfinite(values).all(), proposals[chosen, jnp.arange(len(chosen))], jnp.nan)

    def train(self, state: TeamState, sample: Sampler, count: jax.Array, key: jax.Array) -> tuple[TeamState, Losses]:
        """`count` gradient steps for each agent, then any reset that is due. Gives the oldest's losses."""
        batch_key, agents_key, reset_key = jax.random.split(key, 3)

        # One agent after the other in a loop, so that the step is compiled once however many there are.
        def train_agent(turn: jax.Array, carry: tuple[TeamState, Losses]) -> tuple[TeamState, Losses]:
            (state, losses), index = carry, self.size - 1 - turn

            def step(number: jax.Array, carry: tuple[Agent, Losses]) -> tuple[Agent, Losses]:
                batch = sample(number, jax.random.fold_in(batch_key, number))
                own_key = jax.random.fold_in(agents_key, number * self.size + index)
                return self.sac.step(carry[0], *self.sac.prepare(batch, own_key))

            agent, losses = jax.lax.fori_loop(0, count, step, (state.agent(index), losses))
            agents = jax.tree.map(
                lambda all_, own: jax.lax.dynamic_update_index_in_dim(all_, own, index, 0), state.agents, agent
            )
            return state._replace(agents=agents), losses

        turns = jnp.where(count > 0, self.size, 0)  # even an idle turn would copy its agent out and back
        trained, losses = jax.lax.fori_loop(0, turns, train_agent, (state, Losses(*jnp.zeros(2))))
        trained = trained._replace(updates=state.updates + count)
        if self.reset_period is None:
            return trained, losses
        # Seeds that run as one batch are due together.
        is_due = any_copy(trained.updates // self.reset_period > state.updates // self.reset_period)
        return jax.lax.cond(is_due, self.reset_oldest, lambda state, _: state, trained, reset_key), losses

    def reset_oldest(self, state: TeamState, key: jax.Array) -> TeamState:
        """It comes back as the youngest, with nothing kept: networks, targets, temperature, optimisers, rules."""
        agents = jax.tree.map(lambda old, new: jnp.concatenate([old[1:], new[None]]), state.agents, self.sac.init(key))
        return TeamState(agents, state.updates, state.resets + 1)
