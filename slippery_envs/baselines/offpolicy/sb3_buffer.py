"""The buffer that holds each frame once, behind Stable-Baselines3's buffer interface."""

import functools
from typing import Any

import jax
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from slippery_envs.baselines.offpolicy.replay import Replay
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.agent import Trajectory

_add = jax.jit(Replay.add, static_argnums=0, donate_argnums=1)
_sample = jax.jit(Replay.sample, static_argnums=(0, 2))


class FrameBuffer(ReplayBuffer):
    """For observations that stack `frames` frames on their first axis, oldest first. `buffer_size` counts frames."""

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Box,
        action_space: spaces.Box,
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        frames: int = 1,
        n_steps: int = 1,
        gamma: float = 0.99,
    ) -> None:
        if not isinstance(observation_space, spaces.Box):
            raise SlipperyError(f"Frames are stacked in a Box, not in {observation_space}")
        # Not the parent's constructor, which would allocate the arrays that this class is there to avoid.
        BaseBuffer.__init__(self, max(buffer_size // n_envs, 1), observation_space, action_space, device, n_envs)
        self.handle_timeout_termination, self.optimize_memory_usage = True, False
        example = jax.ShapeDtypeStruct(observation_space.shape, jax.dtypes.canonicalize_dtype(observation_space.dtype))
        self._replay = Replay(example, self.action_dim, n_envs, buffer_size, frames, n_steps, gamma)
        self._replay.require_room(1)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.slots, self._latest = self._replay.empty(), np.zeros((self.n_envs, *self._replay.example.shape))

    def add(
        self,
        obs: np.ndarray,
        next_obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        before, after = (stack.reshape(self.n_envs, self._replay.frames, -1) for stack in (obs, next_obs))
        if not np.array_equal(before[:, 1:], after[:, :-1], equal_nan=True):
            raise SlipperyError(f"The observations are no stack of the last {self._replay.frames} frames, oldest first")
        # A second call of `learn` resets the environment without ending the episode.
        was_reset = (obs != self._latest).reshape(self.n_envs, -1).any(axis=1)
        timed_out = np.array([info.get("TimeLimit.truncated", False) for info in infos])
        ended, action = np.asarray(done, bool), action.reshape(self.n_envs, -1)
        step = Trajectory(obs, action, reward, next_obs, ended & ~timed_out, ended & timed_out, None)  # type: ignore[arg-type]
        slots = self.slots._replace(is_fresh=self.slots.is_fresh | was_reset)
        self.slots, self._latest = (
            _add(self._replay, slots, jax.tree.map(lambda leaf: np.array(leaf[None]), step)),
            next_obs.copy(),
        )
        self.pos = (self.pos + 1) % self.buffer_size
        self.full |= self.pos == 0

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        if not self.size():
            raise SlipperyError("The replay buffer is empty")
        if env is not None and env.norm_reward and self._replay.n_steps > 1:
            raise SlipperyError(
                "FrameBuffer cannot normalise rewards that it has summed: use n_steps=1 or norm_reward=False"
            )
        key = np.random.randint(2**32, size=2, dtype=np.uint32)  # from the generator that Stable-Baselines3 seeds
        batch = jax.device_get(_sample(self._replay, self.slots, batch_size, key))
        seen, discount = functools.partial(self._normalize_obs, env=env), batch.discount[:, None]
        reward, done = self._normalize_reward(batch.reward[:, None], env), np.float32(discount == 0)
        parts = seen(batch.observation), batch.action, seen(batch.next_observation), done, reward, discount
        return ReplayBufferSamples(*map(self.to_torch, parts))  # type: ignore[arg-type]
