"""The reference learner: PPO with separate policy and critic networks, as a JAX agent."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from slippery_envs.baselines import diagnostics
from slippery_envs.baselines.mlp import MLP, Params
from slippery_envs.baselines.optax_adapter import empirical_fisher, mass_reset, with_rules
from slippery_envs.baselines.optimisers import find_optimiser
from slippery_envs.baselines.ppo_objectives import (
    Samples,
    advantages,
    critic_loss,
    gaussian,
    policy_loss,
    shuffled,
    values,
)
from slippery_envs.baselines.rule import Rule
from slippery_envs.envs.quiet_brax import running_statistics
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.agent import Trajectory
from slippery_envs.protocols.protocol import PPOSettings

LEAST_OBSERVATION_DEVIATION = 1e-3  # some of Humanoid's observations are constant
PROBE_SIZE = 256


class Network(NamedTuple):
    params: Params
    optimiser: optax.OptState


class PPOState(NamedTuple):
    networks: dict[str, Network]  # "policy" and "critic"
    normaliser: Any  # None unless observations are normalised
    minibatch: Samples  # a recent one, for the diagnostics
    probe_observations: jax.Array  # NaN until the first diagnosis fixes them
    probes: dict[str, diagnostics.Probe]  # what the networks made of them at the last diagnosis


class PPO:
    def __init__(self, learner: PPOSettings, rules: Iterable[Rule] = ()) -> None:
        self.settings, self.rules = learner, tuple(rules)
        self.rollout_steps = learner.rollout_steps
        self._inner = find_optimiser(learner)
        self._losses = {
            "policy": functools.partial(policy_loss, learner.clip_range, learner.entropy_weight),
            "critic": functools.partial(critic_loss, learner.value_weight),
        }

    def init(self, key: jax.Array, observation: jax.Array, action_size: int) -> PPOState:
        if observation.ndim != 2:
            raise SlipperyError(f"The reference PPO takes a vector as its observation, not {observation.shape[1:]}")
        settings, (copies, inputs) = self.settings, observation.shape
        size, remainder = divmod(self.rollout_steps * copies, settings.minibatches)
        if remainder or size < 2:
            steps = self.rollout_steps * copies
            raise SlipperyError(f"A rollout of {steps} steps does not split into {settings.minibatches} minibatches")
        shape = {"activation": settings.activation, "normalisation": settings.normalisation}
        self._mlps = {
            "policy": MLP(inputs, settings.policy_layers, 2 * action_size, **shape),
            "critic": MLP(inputs, settings.critic_layers, 1, **shape),
        }
        networks = {}
        for name, (weights_key, rules_key) in zip(self._mlps, jax.random.split(key, (2, 2)), strict=True):
            params = self._mlps[name].init(weights_key)
            networks[name] = Network(params, self._optimiser(name, rules_key).init(params))
        normaliser = running_statistics.init_state(observation[0]) if settings.normalise_observations else None
        minibatch = Samples(jnp.zeros((size, inputs)), jnp.zeros((size, action_size)), *jnp.zeros((3, size)))
        unset = jnp.full((min(size, PROBE_SIZE), inputs), math.nan)
        return PPOState(networks, normaliser, minibatch, unset, self._probe(networks, unset))

    def act(self, state: PPOState, observation: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        output = self._apply(state, "policy", observation)
        policy = gaussian(output)
        return policy.mean + policy.deviation * jax.random.normal(key, policy.mean.shape), output

    def update(self, state: PPOState, trajectory: Trajectory, key: jax.Array) -> PPOState:
        samples = self._samples(state, trajectory)

        def epoch(networks: dict[str, Network], key: jax.Array) -> tuple[dict[str, Network], Samples]:
            minibatches = shuffled(samples, self.settings.minibatches, key)
            return jax.lax.scan(self._learn, networks, minibatches)[0], _last(minibatches)

        networks, minibatches = jax.lax.scan(epoch, state.networks, jax.random.split(key, self.settings.epochs))
        normaliser = state.normaliser
        if normaliser is not None:  # only now, so that a rollout is learned from as it was seen
            normaliser = running_statistics.update(
                normaliser, trajectory.observation, std_min_value=LEAST_OBSERVATION_DEVIATION
            )
        return state._replace(networks=networks, normaliser=normaliser, minibatch=_last(minibatches))

    def diagnose(self, state: PPOState) -> tuple[PPOState, dict[str, jax.Array]]:
        recent, fixed = state.minibatch.observation, state.probe_observations
        observations = jnp.where(jnp.isnan(fixed), recent[: len(fixed)], fixed)
        probes = self._probe(state.networks, observations)
        found: dict[str, jax.Array] = {}
        for name, (params, optimiser) in state.networks.items():
            gradients, trace = jax.grad(self._loss, 1, has_aux=True)(name, params, state.minibatch)
            found |= diagnostics.diagnose(
                name,
                trace,
                parameters=params,
                gradients=gradients,
                mass_reset=mass_reset(optimiser),
                probe=probes[name],
                previous_probe=state.probes[name],
            )
        return state._replace(probe_observations=observations, probes=probes), found

    def _samples(self, state: PPOState, trajectory: Trajectory) -> Samples:
        settings = self.settings
        value, next_value = values(lambda observation: self._apply(state, "critic", observation)[..., 0], trajectory)
        reward = settings.reward_scale * trajectory.reward
        advantage = advantages(
            reward,
            value,
            next_value,
            trajectory.terminated,
            trajectory.truncated,
            settings.discount,
            settings.gae_lambda,
        )
        log_probability = gaussian(trajectory.extras).log_probability(trajectory.action)
        observation = self._normalised(state, trajectory.observation)
        samples = Samples(observation, trajectory.action, log_probability, advantage, advantage + value)
        return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), samples)

    def _learn(self, networks: dict[str, Network], minibatch: Samples) -> tuple[dict[str, Network], None]:
        return {name: self._step(name, network, minibatch) for name, network in networks.items()}, None

    def _step(self, name: str, network: Network, minibatch: Samples) -> Network:
        def fisher() -> Params:
            return empirical_fisher(lambda params, one: self._loss(name, params, one)[0], network.params, minibatch)

        gradients, trace = jax.grad(self._loss, 1, has_aux=True)(name, network.params, minibatch)
        updates, optimiser = self._optimiser(name).update(
            gradients, network.optimiser, network.params, activations=trace.activations, fisher=fisher
        )
        return Network(optax.apply_updates(network.params, updates), optimiser)

    def _optimiser(self, name: str, key: Any = None) -> optax.GradientTransformationExtraArgs:
        with_entry = with_rules(self._inner, self.rules, self._mlps[name].layers(), key)
        return optax.chain(optax.clip_by_global_norm(self.settings.max_gradient_norm), with_entry)

    def _loss(self, name: str, params: Params, samples: Samples) -> tuple[jax.Array, diagnostics.Trace]:
        output, trace = self._mlps[name].apply(params, samples.observation)
        return self._losses[name](output, samples), trace

    def _apply(self, state: PPOState, name: str, observation: jax.Array) -> jax.Array:
        return self._mlps[name].apply(state.networks[name].params, self._normalised(state, observation))[0]

    def _normalised(self, state: PPOState, observation: jax.Array) -> jax.Array:
        return observation if state.normaliser is None else running_statistics.normalize(observation, state.normaliser)

    def _probe(self, networks: dict[str, Network], observations: jax.Array) -> dict[str, diagnostics.Probe]:
        passes = {name: self._mlps[name].apply(network.params, observations) for name, network in networks.items()}
        return {name: diagnostics.Probe(trace.activations, output) for name, (output, trace) in passes.items()}


def _last(stacked: Samples) -> Samples:
    return jax.tree.map(lambda leaf: leaf[-1], stacked)
