"""The diagnostics of a SAC agent's policy and critics."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from slippery_envs.baselines import diagnostics
from slippery_envs.baselines.offpolicy.replay import Batch
from slippery_envs.baselines.offpolicy.sac import Agent, SoftActorCritic
from slippery_envs.baselines.optax_adapter import mass_reset

SAMPLES = 256


class Memory(NamedTuple):
    """The probe batch, which the first diagnosis fixes, and what the networks made of it at the last one."""

    is_set: jax.Array
    observation: jax.Array
    action: jax.Array
    probes: dict[str, diagnostics.Probe]


def blank_memory(sac: SoftActorCritic, agent: Agent, batch: Batch) -> Memory:
    shapes = jax.eval_shape(lambda: _probe(sac, agent, batch.observation, batch.action))
    unknown = jax.tree.map(lambda leaf: jnp.full(leaf.shape, jnp.nan), shapes)
    return Memory(jnp.array(False), batch.observation, batch.action, unknown)


def diagnose(
    sac: SoftActorCritic, agent: Agent, batch: Batch, memory: Memory, key: jax.Array
) -> tuple[Memory, dict[str, jax.Array]]:
    observation = jnp.where(memory.is_set, memory.observation, batch.observation)
    action = jnp.where(memory.is_set, memory.action, batch.action)
    probes = _probe(sac, agent, observation, action)

    batch, noise = sac.prepare(batch, key)
    state, y = sac.encode(agent.params, batch.observation), sac.target(agent, batch, noise[1])
    of_critics, critic_traces = jax.grad(sac.critic_loss, has_aux=True)(agent.params, state, batch.action, y)
    of_policy, (policy_traces, _) = jax.grad(sac.policy_loss, has_aux=True)(agent.params, state, noise[0])
    found = {"policy/temperature": jnp.exp(agent.params["temperature"])}
    for name, trace in (policy_traces | critic_traces).items():
        found |= diagnostics.diagnose(
            name,
            trace,
            parameters=agent.params[name],
            gradients=(of_policy if name == "policy" else of_critics)[name],
            mass_reset=mass_reset(agent.optimisers[name]),
            probe=probes[name],
            previous_probe=memory.probes[name],
        )
    return Memory(jnp.array(True), observation, action, probes), found


def _probe(
    sac: SoftActorCritic, agent: Agent, observation: jax.Array, action: jax.Array
) -> dict[str, diagnostics.Probe]:
    state, probes = sac.encode(agent.params, sac.arrange(observation)), {}
    for name, network in sac.networks.items():
        output, trace = network.apply(agent.params[name], state, *([] if name == "policy" else [action]))
        probes[name] = diagnostics.Probe(trace.activations, output)
    return probes
