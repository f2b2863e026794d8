"""One SAC agent, and its gradient step."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from slippery_envs.baselines.diagnostics import Trace
from slippery_envs.baselines.mlp import MLP
from slippery_envs.baselines.offpolicy import pixels
from slippery_envs.baselines.offpolicy.networks import Network, attend, init_projection, project, squashed_gaussian
from slippery_envs.baselines.offpolicy.replay import Batch
from slippery_envs.baselines.optax_adapter import empirical_fisher, with_rules
from slippery_envs.baselines.optimisers import find_optimiser
from slippery_envs.baselines.rule import Rule
from slippery_envs.protocols.sac_settings import SACSettings

Fusion = Literal["attention", "minimum"]
Parts = dict[str, Any]  # "policy", "temperature", "critic", "critic2" and so on, and perhaps "encoder" and "query"
Traces = dict[str, Trace]


@dataclasses.dataclass(frozen=True)
class Critics:
    """The loss is fused_weight (Q* - y)^2 + own_weight sum_j (Q_j - y)^2. The defaults are plain SAC's."""

    rules: Sequence[Sequence[Rule]] = ((), ())  # of each critic, after those of all networks
    fusion: Fusion = "minimum"
    fused_weight: float = 0.0
    own_weight: float = 0.5
    project_states: bool = False  # images always are


class Agent(NamedTuple):
    params: Parts  # the temperature's is its logarithm
    optimisers: Parts
    targets: Parts


class Losses(NamedTuple):
    critic: jax.Array
    policy: jax.Array


class SoftActorCritic:
    def __init__(
        self,
        settings: SACSettings,
        rules: Sequence[Rule],
        critics: Critics,
        example: jax.ShapeDtypeStruct,
        actions: int,
    ) -> None:
        self.settings, self.critics, self.action_size = settings, critics, actions
        self._image_shape, self._inputs = None, math.prod(example.shape)
        if pixels.is_image(example):
            image = jax.eval_shape(lambda one: pixels.channels_last(one[None]), example)
            self._image_shape = image.shape[1:]
            encoder = jax.eval_shape(lambda: pixels.init_encoder(jax.random.PRNGKey(0), image.shape[1:]))
            self._inputs = jax.eval_shape(pixels.encode, encoder, image).shape[1]

        def network(is_projected: bool, more_inputs: int, hidden: tuple[int, ...], outputs: int) -> Network:
            features = settings.features if is_projected or self._image_shape else 0
            inputs = (features or self._inputs) + more_inputs
            return Network(
                self._inputs, features, MLP(inputs, hidden, outputs, settings.activation, settings.normalisation)
            )

        critic_rules = {
            f"critic{index}" if index > 1 else "critic": (*rules, *own) for index, own in enumerate(critics.rules, 1)
        }
        critic = network(critics.project_states, actions, settings.critic_layers, 1)
        self._critic_names, self._rules = list(critic_rules), {"policy": tuple(rules), **critic_rules}
        self.networks = {"policy": network(False, 0, settings.policy_layers, 2 * actions)}
        self.networks |= dict.fromkeys(critic_rules, critic)
        self._inner = find_optimiser(settings)

    def init(self, key: jax.Array) -> Agent:
        policy_key, critics_key, query_key, encoder_key, rules_key = jax.random.split(key, 5)
        critics = jax.vmap(self.networks["critic"].init)(jax.random.split(critics_key, len(self._critic_names)))
        params: Parts = {name: member(critics, index) for index, name in enumerate(self._critic_names)}
        if self.critics.fusion == "attention":
            params["query"] = init_projection(query_key, self._inputs, self.settings.features)
        targets = jax.tree.map(jnp.copy, params)
        params["policy"] = self.networks["policy"].init(policy_key)
        if self._image_shape:
            params["encoder"] = pixels.init_encoder(encoder_key, self._image_shape)
        params["temperature"] = jnp.float32(math.log(self.settings.temperature))
        optimisers = {
            name: self._optimiser(name, self._inner, key).init(own)
            for (name, own), key in zip(params.items(), jax.random.split(rules_key, len(params)), strict=True)
        }
        return Agent(params, optimisers, targets)

    def arrange(self, observation: jax.Array) -> jax.Array:
        """A batch of observations in the layout that `encode` takes."""
        if self._image_shape:
            return pixels.channels_last(observation)
        return observation.reshape(len(observation), -1).astype(jnp.float32)

    def encode(self, params: Parts, arranged: jax.Array) -> jax.Array:
        return pixels.encode(params["encoder"], arranged) if self._image_shape else arranged

    def policy(self, params: Parts, state: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array, Trace]:
        """An action, its log-density and the forward pass. Without noise it is the policy's median."""
        output, trace = self.networks["policy"].apply(params["policy"], state)
        return *squashed_gaussian(output, noise), trace

    def values(self, params: Parts, state: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array, Traces]:
        """Q*, each critic's Q, and their forward passes."""
        passes = {name: self.networks[name].apply(params[name], state, action) for name in self._critic_names}
        each = jnp.stack([output[:, 0] for output, _ in passes.values()])
        traces = {name: trace for name, (_, trace) in passes.items()}
        if self.critics.fusion == "minimum":
            return each.min(0), each, traces
        keys = jnp.stack([trace.activations[0] for trace in traces.values()])
        return attend(project(params["query"], state)[0], keys, each), each, traces

    def prepare(self, batch: Batch, key: jax.Array) -> tuple[Batch, jax.Array]:
        """The batch arranged and augmented, and the policy's noise for its observations and for the next ones."""
        noise_key, *shift_keys = jax.random.split(key, 3)
        both = [self.arrange(batch.observation), self.arrange(batch.next_observation)]
        if self._image_shape:
            both = [
                pixels.shifted(images, self.settings.shift, key) for images, key in zip(both, shift_keys, strict=True)
            ]
        noise = jax.random.normal(noise_key, (2, *batch.action.shape))
        return batch._replace(observation=both[0], next_observation=both[1]), noise

    def target(self, agent: Agent, batch: Batch, noise: jax.Array) -> jax.Array:
        """y = r + discount (Q*(s', a') - temperature log pi(a' | s')), with the target networks' Q*."""
        state = self.encode(agent.params, batch.next_observation)
        action, log_density, _ = self.policy(agent.params, state, noise)
        value = self.values(agent.targets, state, action)[0] - jnp.exp(agent.params["temperature"]) * log_density
        return batch.reward + batch.discount * value

    def critic_loss(self, params: Parts, state: jax.Array, action: jax.Array, y: jax.Array) -> tuple[jax.Array, Traces]:
        fused, each, traces = self.values(params, state, action)
        loss = self.critics.own_weight * ((each - y) ** 2).sum(0)
        if self.critics.fused_weight:
            loss += self.critics.fused_weight * (fused - y) ** 2
        return loss.mean(), traces

    def policy_loss(
        self, params: Parts, state: jax.Array, noise: jax.Array
    ) -> tuple[jax.Array, tuple[Traces, jax.Array]]:
        action, log_density, trace = self.policy(params, state, noise)
        loss = jnp.exp(params["temperature"]) * log_density - self.values(params, state, action)[0]
        return loss.mean(), ({"policy": trace}, -log_density.mean())

    def step(self, agent: Agent, batch: Batch, noise: jax.Array) -> tuple[Agent, Losses]:
        """On what `prepare` gives: the critics and the encoder, the policy, the temperature, and then the targets."""
        settings, y = self.settings, self.target(agent, batch, noise[1])

        def of_observations(params: Parts) -> tuple[jax.Array, tuple[Traces, jax.Array]]:
            state = self.encode(params, batch.observation)
            loss, traces = self.critic_loss(params, state, batch.action, y)
            return loss, (traces, state)

        (critic_loss, (traces, state)), gradients = jax.value_and_grad(of_observations, has_aux=True)(agent.params)
        fisher = _fisher(self.critic_loss, agent.params, (state, batch.action, y))
        for name in sorted(gradients.keys() - {"policy", "temperature"}):
            agent = self._descend(agent, name, gradients[name], traces.get(name), fisher)

        (policy_loss, (traces, entropy)), gradient = jax.value_and_grad(
            lambda own: self.policy_loss(agent.params | {"policy": own}, state, noise[0]), has_aux=True
        )(agent.params["policy"])
        fisher = _fisher(self.policy_loss, agent.params, (state, noise[0]))
        agent = self._descend(agent, "policy", gradient, traces["policy"], fisher)

        if settings.learn_temperature:
            wanted = -self.action_size if settings.target_entropy is None else settings.target_entropy
            agent = self._descend(agent, "temperature", entropy - wanted, None, fisher)
        online = {name: agent.params[name] for name in agent.targets}
        targets = optax.incremental_update(online, agent.targets, settings.tau)
        return agent._replace(targets=targets), Losses(critic_loss, policy_loss)

    def _descend(
        self, agent: Agent, name: str, gradient: Any, trace: Trace | None, fisher: Callable[[str], Any]
    ) -> Agent:
        """One step of a part's optimiser. What the rules change beyond that step, they change in its target too."""
        unedited = []

        def inner_update(*arguments: Any) -> tuple[Any, Any]:
            updates, state = self._inner.update(*arguments)
            unedited.append(updates)
            return updates, state

        updates, optimiser = self._optimiser(name, optax.GradientTransformation(self._inner.init, inner_update)).update(
            gradient,
            agent.optimisers[name],
            agent.params[name],
            activations=trace and trace.activations,
            fisher=lambda: fisher(name),
        )
        targets = agent.targets
        if name in targets and updates is not unedited[0]:
            targets = targets | {name: optax.apply_updates(targets[name], optax.tree.sub(updates, unedited[0]))}
        params = agent.params | {name: optax.apply_updates(agent.params[name], updates)}
        return Agent(params, agent.optimisers | {name: optimiser}, targets)

    def _optimiser(self, name: str, inner: Any, key: Any = None) -> optax.GradientTransformationExtraArgs:
        if name in self.networks:
            return with_rules(inner, self._rules[name], self.networks[name].layers(), key)
        return optax.with_extra_args_support(
            optax.adam(self.settings.learning_rate) if name == "temperature" else inner
        )


def member(stacked: Any, index: int | jax.Array) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], stacked)


def _fisher(loss: Callable[..., Any], params: Parts, examples: tuple[jax.Array, ...]) -> Callable[[str], Any]:
    return lambda name: empirical_fisher(lambda own, one: loss(params | {name: own}, *one)[0], params[name], examples)
