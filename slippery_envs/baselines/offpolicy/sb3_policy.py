"""A team of JAX agents behind Stable-Baselines3's policy interface."""

import dataclasses
from typing import Any

import jax
import msgspec
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import get_action_dim, preprocess_obs

from slippery_envs.baselines.offpolicy import pixels
from slippery_envs.baselines.offpolicy.agent import SACAgent
from slippery_envs.baselines.offpolicy.replay import Batch
from slippery_envs.baselines.offpolicy.sac import Losses, member
from slippery_envs.baselines.offpolicy.team import TeamState
from slippery_envs.baselines.tree_layers import by_path, path_name
from slippery_envs.errors import SlipperyError


class MlpPolicy(BasePolicy):
    """Takes any observation as one vector. Its `state_dict` holds every agent whole, with its optimisers."""

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Box,
        lr_schedule: object = None,
        *,
        method: SACAgent,
        seed: int,
    ) -> None:
        super().__init__(observation_space, action_space, squash_output=True)
        self.method, self.seed, self.example = method, seed, self._example()
        actions = get_action_dim(action_space)
        self.team = method.team(self.example, actions)
        team_key, self._key = jax.random.split(jax.random.PRNGKey(seed))
        # It runs once, and optimising it would take far longer than that.
        self.state: TeamState = jax.jit(self.team.init, compiler_options={"xla_backend_optimization_level": 0})(
            team_key
        )

        def act(state: TeamState, observation: jax.Array, key: jax.Array, deterministic: bool) -> tuple[jax.Array, ...]:
            next_key, own = jax.random.split(key)
            # Evaluating draws nothing, so that it leaves the training run as it would have been.
            return self.team.act(state, observation, own, deterministic), key if deterministic else next_key

        def train(state: TeamState, batches: Batch, count: jax.Array, rate: Any, key: jax.Array) -> tuple[Any, ...]:
            learner = msgspec.structs.replace(method.learner, learning_rate=rate)
            team = dataclasses.replace(method, learner=learner).team(self.example, actions)
            next_key, own = jax.random.split(key)
            state, losses = team.train(state, lambda number, _: member(batches, number), count, own)
            return state, (losses, state.agents.params["temperature"][0], state.resets), next_key

        self._act, self._train = jax.jit(act, static_argnums=3), jax.jit(train, donate_argnums=0)

    def as_input(self, observations: Any) -> np.ndarray:
        """A batch of tensors, or a dictionary of them, as the networks take it."""
        encoded = preprocess_obs(observations, self.observation_space)
        parts = [encoded[key] for key in sorted(encoded)] if isinstance(encoded, dict) else [encoded]
        return np.concatenate([part.numpy().reshape(len(part), -1) for part in parts], axis=1)

    def learn_from(self, batches: Batch, count: int, learning_rate: float) -> tuple[Losses, float, int]:
        """A gradient step on each of the first `count` batches. Gives the losses, the temperature and the resets."""
        self.state, report, self._key = self._train(self.state, batches, count, float(learning_rate), self._key)
        losses, log_temperature, resets = jax.tree.map(lambda leaf: np.asarray(leaf).item(), report)
        return losses, float(np.exp(log_temperature)), resets

    def get_extra_state(self) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(np.array(leaf)) for name, leaf in by_path((self.state, self._key)).items()}

    def set_extra_state(self, state: dict[str, torch.Tensor]) -> None:
        own = self.state, self._key
        if {name: leaf.shape for name, leaf in by_path(own).items()} != {name: x.shape for name, x in state.items()}:
            raise SlipperyError("These parameters are of another algorithm, or of other networks, rules or agents")
        self.state, self._key = jax.tree.map_with_path(
            lambda path, _: jax.numpy.array(state[path_name(path)].numpy()), own
        )

    def forward(self, observation: Any, deterministic: bool = False) -> torch.Tensor:
        return self._predict(observation, deterministic)

    def _predict(self, observation: Any, deterministic: bool = False) -> torch.Tensor:
        action, self._key = self._act(self.state, self.as_input(observation), self._key, bool(deterministic))
        action = np.array(action)
        if not np.isfinite(action).all():
            raise SlipperyError("The action is not finite: the observation is not, or the agent has diverged")
        return torch.from_numpy(action)

    def _example(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((spaces.flatdim(self.observation_space),), np.float32)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("observation_space", "action_space", "method", "seed")}


class CnnPolicy(MlpPolicy):
    """Takes images, through the convolutional encoder."""

    def as_input(self, observations: Any) -> np.ndarray:
        return observations.numpy().astype(np.uint8, copy=False)

    def _example(self) -> jax.ShapeDtypeStruct:
        space = self.observation_space
        if not isinstance(space, spaces.Box) or not pixels.is_image(
            example := jax.ShapeDtypeStruct(space.shape, space.dtype)
        ):
            raise SlipperyError(f"CnnPolicy takes images: a Box of uint8 with three or four axes, not {space}")
        return example


class MultiInputPolicy(MlpPolicy):
    """Joins the entries of a dictionary into one vector."""

    def _example(self) -> jax.ShapeDtypeStruct:
        for name, space in getattr(self.observation_space, "spaces", {}).items():
            if pixels.is_image(space):
                raise SlipperyError(
                    f"The observation's {name!r} is an image. Give it alone to CnnPolicy, or leave it out."
                )
        return super()._example()
