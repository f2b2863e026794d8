"""Any Gymnasium environment as a protocol's world: copies under the schedules, with a state that can be stored."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import FlattenObservation

from slippery_envs.envs.changes import PHYSICS_ARGUMENTS, physics_arguments
from slippery_envs.envs.hosted import checked_action, reset_mask
from slippery_envs.envs.wrappers.clocks import Clocked
from slippery_envs.envs.wrappers.permuted import Permuted
from slippery_envs.envs.wrappers.physics import ScheduledPhysics
from slippery_envs.errors import NonFiniteAction, SlipperyError

OPTIONS = ("arguments", *PHYSICS_ARGUMENTS, "permute", "positions", "schedule_seed")
MAX_FOREIGN_COPIES = 4096


class NotRepeatable(SlipperyError):
    """The same seed and actions gave another observation."""


class _Copy:
    """No environment tells its whole state. But an episode follows from its seed and actions, so those are kept."""

    def __init__(self, env_id: str, copies: int, steps_per_task: int, options: Mapping[str, Any]) -> None:
        env = gymnasium.make(env_id, disable_env_checker=True, **options.get("arguments", {}))
        if not isinstance(env.observation_space, Box):
            env = FlattenObservation(env)
        clock: Any = {"steps_per_task": steps_per_task, "copies": copies}
        self._clocks: list[Clocked] = []
        if physics := physics_arguments(options):
            self._clocks.append(env := ScheduledPhysics(env, **physics, **clock))
        if options.keys() & {"permute", "positions"}:
            draw: Any = {name: options.get(name) for name in ("positions", "schedule_seed")}
            self._clocks.append(env := Permuted(env, options.get("permute", ""), **draw, **clock))
        self.env = env
        self.actions: list[np.ndarray] = []

    def begin(self, seed: int, episode: int, clock: int) -> None:
        self.origin, self.actions = (seed, episode, clock), []
        for wrapper in self._clocks:
            wrapper.clock = clock
        episode_seed = int(np.random.SeedSequence([seed, episode]).generate_state(1)[0] >> 1)
        self.observation = np.array(self.env.reset(seed=episode_seed)[0])

    def begin_next(self, clock: int) -> None:
        self.begin(self.origin[0], self.origin[1] + 1, clock)

    def step(self, action: np.ndarray) -> tuple[Any, bool, bool]:
        self.actions.append(action)
        observation, reward, terminated, truncated, _ = self.env.step(action.copy())
        self.observation = np.array(observation)
        return reward, terminated, truncated


class ForeignVectorEnv(VectorEnv):
    metadata: dict[str, Any] = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}

    def __init__(self, env_id: str, num_envs: int, steps_per_task: int, **options: Any) -> None:
        if unknown := sorted(options.keys() - set(OPTIONS)):
            raise SlipperyError(f"There is no option {unknown[0]!r}. The options are {', '.join(OPTIONS)}.")
        self.num_envs, self.clock = num_envs, 0
        self._copies = [_Copy(env_id, num_envs, steps_per_task, options) for _ in range(num_envs)]
        first = self._copies[0].env
        self.single_observation_space, self.single_action_space = first.observation_space, first.action_space
        if not isinstance(first.action_space, Box | Discrete):
            raise SlipperyError(f"The actions of {env_id} must be a Box or Discrete, not {first.action_space}")
        self.observation_space = batch_space(first.observation_space, num_envs)
        self.action_space = batch_space(first.action_space, num_envs)

    @property
    def episode_steps(self) -> np.ndarray:
        return np.array([len(copy.actions) for copy in self._copies])

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        """The first reset takes a seed for each copy."""
        seeds: Sequence[int | None] = [None] * self.num_envs if seed is None else seed
        for index in np.flatnonzero(reset_mask(options, self.num_envs)).tolist():
            if (own := seeds[index]) is None:
                self._copies[index].begin_next(self.clock)
            else:
                self._copies[index].begin(own, 0, self.clock)
        return self._observations(), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions = checked_action(actions, self.action_space.shape or ()).astype(self.action_space.dtype)
        outcomes = np.array([copy.step(action) for copy, action in zip(self._copies, actions, strict=True)], float)
        reward, terminated, truncated = outcomes[:, 0], outcomes[:, 1] > 0, outcomes[:, 2] > 0
        if not np.isfinite(reward).all():
            raise NonFiniteAction(f"The reward of copy {np.isfinite(reward).argmin()} is not finite")
        self.clock += self.num_envs
        done, final = terminated | truncated, np.full(self.num_envs, None, object)
        for index in np.flatnonzero(done):
            final[index] = self._copies[index].observation
            self._copies[index].begin_next(self.clock)
        info = {"final_obs": final, "_final_obs": done, "final_info": {}, "_final_info": done} if done.any() else {}
        return self._observations(), reward, terminated, truncated, info

    def get_state(self) -> dict[str, np.ndarray]:
        actions = [action for copy in self._copies for action in copy.actions]
        return {
            "clock": np.array(self.clock),
            "origins": np.array(json.dumps([copy.origin for copy in self._copies]).encode()),
            "episode_steps": self.episode_steps,
            "actions": np.array(actions, self.action_space.dtype),
            "observation": self._observations(),
        }

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Plays each open episode again."""
        episodes = np.split(state["actions"], np.cumsum(state["episode_steps"])[:-1])
        self.clock, is_open = int(state["clock"]), True
        for copy, origin, actions in zip(self._copies, json.loads(state["origins"].item()), episodes, strict=True):
            copy.begin(*origin)
            is_open &= not any(any(copy.step(action)[1:]) for action in actions)
        if not is_open or not np.array_equal(self._observations(), state["observation"], equal_nan=True):
            raise NotRepeatable("the environment does not repeat an episode from its seed and actions")

    def _observations(self) -> np.ndarray:
        return np.array([copy.observation for copy in self._copies], self.single_observation_space.dtype)

    def close_extras(self, **arguments: Any) -> None:
        for copy in self._copies:
            copy.env.close()
