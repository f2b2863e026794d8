"""Permutation for any Box observation, and any Box or Discrete action."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from slippery_envs.envs.permutations import Permuting, permuted_parts, permuting
from slippery_envs.envs.schedule import STEPS_PER_TASK
from slippery_envs.envs.wrappers.clocks import Clocked, VectorClocked, name_of
from slippery_envs.errors import SlipperyError


class _Permuted:
    permuting: Permuting

    def _plan(self, spaces: dict[str, Space], name: str, permute: str, positions: Any, seed: Any) -> Space:
        """Gives the observation space of one copy, whose bounds hold in every order."""
        self._observations: Any = spaces["observations"]
        self._actions: Any = spaces["actions"]
        try:
            sizes = {part: _size(spaces[part], part) for part in permuted_parts(permute or "")}
            self.permuting = permuting(sizes, positions, seed)
        except SlipperyError as error:
            raise SlipperyError(f"Cannot permute {name}: {error}") from None
        self._rescales = "actions" in sizes and _has_unlike_ranges(self._actions)
        if "observations" not in sizes:
            return self._observations
        box: Any = self._observations
        return Box(np.full_like(box.low, box.low.min()), np.full_like(box.high, box.high.max()), dtype=box.dtype)

    def seen(self, task: int, observation: Any) -> Any:
        if self.permuting.observations is None:
            return observation
        rows = np.reshape(observation, (-1, self.permuting.observations.size))
        return self.permuting.observation(task, rows).reshape(np.shape(observation))

    def passed_on(self, task: int, action: Any) -> Any:
        space, action_array = self._actions, np.asarray(action)
        if self.permuting.actions is None:
            return action
        order = self.permuting.actions.at(task)
        if isinstance(space, Discrete):
            if action_array.dtype.kind not in "iu" or not np.isin(action_array - space.start, order).all():
                raise SlipperyError(f"The action must be in {space}, not {action}")
            return space.start + order[action_array - space.start]
        if action_array.shape[action_array.ndim - len(space.shape) :] != space.shape:
            raise SlipperyError(f"The action must have the shape {space.shape}, not {action_array.shape}")
        rows = self.permuting.action(task, action_array.reshape(-1, len(order)))
        if self._rescales:  # a value keeps its place within its range
            low, span = space.low.ravel(), (space.high - space.low).ravel()
            rows = np.where(order == np.arange(len(order)), rows, low + (rows - low[order]) * (span / span[order]))
        return rows.reshape(action_array.shape)


class Permuted(_Permuted, Clocked, RecordConstructorArgs):
    """At each boundary `positions` more of the observations, the actions or both trade places."""

    def __init__(
        self,
        env: gymnasium.Env,
        permute: str = "observations",
        *,
        positions: int | str | None = None,
        steps_per_task: int = STEPS_PER_TASK,
        schedule_seed: int | str | None = None,
        copies: int = 1,
    ) -> None:
        given: Any = {"permute": permute, "positions": positions, "schedule_seed": schedule_seed}
        RecordConstructorArgs.__init__(self, **given, steps_per_task=steps_per_task, copies=copies)
        Clocked.__init__(self, env, steps_per_task, copies)
        spaces = {"observations": env.observation_space, "actions": env.action_space}
        self.observation_space = self._plan(spaces, name_of(env), permute, positions, schedule_seed)


class VectorPermuted(_Permuted, VectorClocked):
    """`Permuted` for the copies of a Gymnasium vector environment, on one clock."""

    def __init__(
        self,
        env: VectorEnv,
        permute: str = "observations",
        *,
        positions: int | str | None = None,
        steps_per_task: int = STEPS_PER_TASK,
        schedule_seed: int | str | None = None,
    ) -> None:
        super().__init__(env, steps_per_task)
        spaces = {"observations": env.single_observation_space, "actions": env.single_action_space}
        self.single_observation_space = self._plan(spaces, name_of(env), permute, positions, schedule_seed)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)


def _size(space: Space, part: str) -> int:
    if isinstance(space, Discrete) and part == "actions":
        return int(space.n)
    if not isinstance(space, Box):
        advice = "Wrap it in FlattenObservation first" if part == "observations" else "They must be a Box or Discrete"
        raise SlipperyError(f"Its {part} are a {type(space).__name__} space. {advice}.")
    if part == "actions" and _has_unlike_ranges(space):
        can_rescale = space.is_bounded() and np.issubdtype(space.dtype, np.floating) and (space.low < space.high).all()
        if not can_rescale:
            raise SlipperyError(f"Its actions, {space}, have ranges that cannot be mapped onto each other")
    return math.prod(space.shape)


def _has_unlike_ranges(space: Space) -> bool:
    return isinstance(space, Box) and any((bound != bound.flat[0]).any() for bound in (space.low, space.high))
