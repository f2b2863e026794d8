"""Permuted MNIST for Gymnasium. An episode is one image, so the mean return is the accuracy."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from slippery_envs.envs.hosted import checked_action, reset_mask
from slippery_envs.envs.mnist_files import CLASSES, PIXELS, SIDE
from slippery_envs.envs.mnist_lessons import Examples, Lessons, as_observation, new_deck
from slippery_envs.envs.schedule import MAX_COPIES, whole_number
from slippery_envs.errors import SlipperyError

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 2}
MAGNIFICATION = 8


class PermutedMNISTEnv(gymnasium.Env):
    """A step gives the next image, and a reset without a seed gives that image again, so none goes unanswered."""

    metadata = METADATA

    def __init__(self, copies: int = 1, render_mode: str | None = None, **lessons: Any) -> None:
        self.copies = whole_number("copies", copies, 1, MAX_COPIES)
        self.render_mode = _checked_mode(render_mode)
        self.lessons = Lessons(**lessons)
        self.data_hashes = self.lessons.data_hashes
        self.observation_space, self.action_space = _spaces()
        self.clock, self._dealt = 0, 0
        self._deck: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._deck is None:
            self._deck, self._dealt = new_deck(self.np_random), 0
        return as_observation(self._waiting().images[0]), {"task": self.lessons.task(self.clock)}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        label, task = int(self._waiting().labels[0]), self.lessons.task(self.clock)
        reward = float(checked_answers(action, ()) == label)
        self.clock += self.copies
        self._dealt += 1
        return as_observation(self._waiting().images[0]), reward, True, False, {"task": task, "label": label}

    def render(self) -> Any:
        return None if self.render_mode is None else _picture(self._waiting().images[0])

    def _waiting(self) -> Examples:
        if self._deck is None:
            raise ResetNeeded("Call reset first")
        return self.lessons.examples(self.lessons.deal(self._deck, self._dealt, 1), self.lessons.task(self.clock))


class PermutedMNISTVectorEnv(VectorEnv):
    """The copies are a batch, dealt from one deck. Autoreset is same-step, or every other step would be idle."""

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        render_mode: str | None = None,
        **lessons: Any,
    ) -> None:
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_COPIES)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = _checked_mode(render_mode)
        self.lessons = Lessons(**lessons)
        self.data_hashes = self.lessons.data_hashes
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.episode_steps = np.zeros(self.num_envs, np.int64)  # 1 for a copy that waits for its reset
        self.clock, self._dealt = 0, 0
        self._deck: int | None = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        mask = reset_mask(options, self.num_envs)
        seeds = [int(each) for each in np.atleast_1d(np.array(seed, object)) if each is not None]
        if seeds or self._deck is None:
            self._deck, self._dealt = new_deck(seeds or self.np_random), 0
        self.episode_steps[np.flatnonzero(mask)] = 0
        return as_observation(self._waiting().images), self._info(task=self.lessons.task(self.clock))

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        labels, task = self._waiting().labels.astype(np.int64), self.lessons.task(self.clock)
        ended, never = np.ones(self.num_envs, bool), np.zeros(self.num_envs, bool)
        if self.episode_steps.any():
            if self.autoreset_mode is AutoresetMode.DISABLED:
                raise ResetNeeded("The episodes have ended, and autoreset is disabled")
            observations, info = self.reset()
            return observations, np.zeros(self.num_envs), ~ended, never, info
        rewards = (checked_answers(actions, labels.shape) == labels).astype(np.float64)
        self.clock += self.num_envs
        self._dealt += self.num_envs
        observations, info = as_observation(self._waiting().images), self._info(task=task, label=labels)
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            info |= {"final_obs": np.fromiter(observations.copy(), object), "_final_obs": ended.copy()}
            info |= {"final_info": self._info(task=task, label=labels), "_final_info": ended.copy()}
        else:
            self.episode_steps[:] = 1
        return observations, rewards, ended, never, info

    def get_state(self) -> dict[str, np.ndarray]:
        """Everything that changes, as plain arrays."""
        counters = np.array([self._deck, self._dealt, self.clock], np.int64)
        return {"counters": counters, "episode_steps": self.episode_steps.copy()}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._deck, self._dealt, self.clock = state["counters"].tolist()
        self.episode_steps = state["episode_steps"].copy()

    def render(self) -> Any:
        return None if self.render_mode is None else tuple(map(_picture, self._waiting().images))

    def _waiting(self) -> Examples:
        if self._deck is None:
            raise ResetNeeded("Call reset first")
        numbers = self.lessons.deal(self._deck, self._dealt, self.num_envs)
        return self.lessons.examples(numbers, self.lessons.task(self.clock))

    def _info(self, **values: Any) -> dict[str, Any]:
        masks = {f"_{key}": np.ones(self.num_envs, bool) for key in values}
        return {key: np.full(self.num_envs, value) for key, value in values.items()} | masks


def checked_answers(action: Any, shape: tuple[int, ...]) -> np.ndarray:
    answers = checked_action(action, shape)
    if (wrong := (answers < 0) | (answers >= CLASSES) | (answers % 1 != 0)).any():
        raise SlipperyError(f"An action is a label from 0 to {CLASSES - 1}, not {answers[wrong].flat[0]}")
    return answers


def _spaces() -> tuple[Box, Discrete]:
    return Box(0, 1, (PIXELS,), np.float32), Discrete(CLASSES)


def _checked_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, *METADATA["render_modes"]):
        raise SlipperyError(f"render_mode is 'rgb_array' or None, not {render_mode!r}")
    return render_mode


def _picture(image: np.ndarray) -> np.ndarray:
    return np.kron(image.reshape(SIDE, SIDE, 1), np.ones((MAGNIFICATION, MAGNIFICATION, 3), np.uint8))
