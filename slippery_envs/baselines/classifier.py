"""The supervised reference learner: a network that takes one step down its cross-entropy on each batch."""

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
from slippery_envs.baselines.rule import Rule
from slippery_envs.protocols.classifier_settings import Answered, ClassifierSettings
from slippery_envs.protocols.protocol import World

DIAGNOSED_IMAGES = 256  # one small batch would show neither a layer's rank nor which units are dormant


class Batch(NamedTuple):
    observation: jax.Array
    label: jax.Array


class ClassifierState(NamedTuple):
    params: Params
    optimiser: optax.OptState
    recent: Batch  # a ring of the last batches, for the diagnostics
    slot: jax.Array  # the oldest of them
    probe_observations: jax.Array  # NaN until the first diagnosis fixes them
    probe: diagnostics.Probe  # what the network made of them at the last diagnosis


class Classifier:
    rollout_steps = 1

    def __init__(self, learner: ClassifierSettings, world: World, rules: Iterable[Rule] = ()) -> None:
        self.settings, self.rules = learner, tuple(rules)
        self._inner = find_optimiser(learner)
        self._slots = math.ceil(min(DIAGNOSED_IMAGES, world.steps_per_task // 2) / world.copies)

    def init(self, key: jax.Array, observation: jax.Array, action_size: int) -> ClassifierState:
        settings, (copies, inputs) = self.settings, observation.shape
        self._mlp = MLP(inputs, settings.layers, action_size, settings.activation, settings.normalisation)
        weights_key, rules_key = jax.random.split(key)
        params = self._mlp.init(weights_key)
        recent = Batch(jnp.zeros((self._slots, copies, inputs)), jnp.zeros((self._slots, copies), jnp.int32))
        unset = jnp.full((self._slots * copies, inputs), math.nan)
        optimiser = self._optimiser(rules_key).init(params)
        return ClassifierState(params, optimiser, recent, jnp.int32(0), unset, self._probe(params, unset))

    def act(self, state: ClassifierState, observation: jax.Array, key: jax.Array) -> tuple[jax.Array, None]:
        return self._mlp.apply(state.params, observation)[0], None

    def update(self, state: ClassifierState, answered: Answered, key: jax.Array) -> ClassifierState:
        batch = Batch(answered.observation[0], answered.label[0])

        def fisher() -> Params:
            return empirical_fisher(lambda params, one: self._loss(params, one)[0], state.params, batch)

        def remember(ring: jax.Array, new: jax.Array) -> jax.Array:
            return jax.lax.dynamic_update_index_in_dim(ring, new, state.slot, 0)

        gradients, trace = jax.grad(self._loss, has_aux=True)(state.params, batch)
        updates, optimiser = self._optimiser().update(
            gradients, state.optimiser, state.params, activations=trace.activations, fisher=fisher
        )
        return state._replace(
            params=optax.apply_updates(state.params, updates),
            optimiser=optimiser,
            recent=jax.tree.map(remember, state.recent, batch),
            slot=(state.slot + 1) % self._slots,
        )

    def diagnose(self, state: ClassifierState) -> tuple[ClassifierState, dict[str, jax.Array]]:
        recent = Batch(*map(jnp.concatenate, state.recent))
        observations = jnp.where(jnp.isnan(state.probe_observations), recent.observation, state.probe_observations)
        probe = self._probe(state.params, observations)
        gradients, trace = jax.grad(self._loss, has_aux=True)(state.params, recent)
        found = diagnostics.diagnose(
            "classifier",
            trace,
            parameters=state.params,
            gradients=gradients,
            mass_reset=mass_reset(state.optimiser),
            probe=probe,
            previous_probe=state.probe,
        )
        return state._replace(probe_observations=observations, probe=probe), found

    def _optimiser(self, key: Any = None) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(with_rules(self._inner, self.rules, self._mlp.layers(), key))

    def _loss(self, params: Params, batch: Batch) -> tuple[jax.Array, diagnostics.Trace]:
        logits, trace = self._mlp.apply(params, batch.observation)
        return optax.softmax_cross_entropy(logits, jax.nn.one_hot(batch.label, logits.shape[-1])).mean(), trace

    def _probe(self, params: Params, observations: jax.Array) -> diagnostics.Probe:
        logits, trace = self._mlp.apply(params, observations)
        return diagnostics.Probe(trace.activations, logits)
