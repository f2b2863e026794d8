"""Wrappers that count steps and tell their subclasses which task a step belongs to."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from slippery_envs.envs.schedule import MAX_COPIES, checked_task_length, whole_number
from slippery_envs.errors import SlipperyError


def name_of(env: Any) -> str:
    return env.spec.id if getattr(env, "spec", None) else type(env.unwrapped).__name__


class _Timed:
    clock = 0
    steps_per_task: int

    @property
    def task(self) -> int:
        """That of the next step."""
        return self.clock // self.steps_per_task

    def enter(self, task: int) -> dict[str, float]:
        """Make the world that of `task`, and give what `info` is to say of it."""
        return {}

    def renew(self) -> None:
        """Called after a reset, which may have undone `enter`."""

    def passed_on(self, task: int, action: Any) -> Any:
        return action

    def seen(self, task: int, observation: Any) -> Any:
        return observation


class Clocked(_Timed, gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, steps_per_task: int, copies: int) -> None:
        if not isinstance(env, gymnasium.Env):
            raise SlipperyError(_wrong_kind(self, env))
        super().__init__(env)
        self.steps_per_task = checked_task_length(steps_per_task)
        self.copies = whole_number("copies", copies, 1, MAX_COPIES)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        task = self.task
        conditions = self.enter(task)  # some resets simulate
        observation, info = self.env.reset(seed=seed, options=options)
        self.renew()
        return self.seen(task, observation), {**info, "task": task, **conditions}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        task = self.task
        conditions = self.enter(task)
        observation, reward, terminated, truncated, info = self.env.step(self.passed_on(task, action))
        self.clock += self.copies
        return self.seen(task, observation), reward, terminated, truncated, {**info, "task": task, **conditions}


class VectorClocked(_Timed, VectorWrapper):
    def __init__(self, env: VectorEnv, steps_per_task: int) -> None:
        if not isinstance(env, VectorEnv):
            raise SlipperyError(_wrong_kind(self, env))
        super().__init__(env)
        self.steps_per_task = checked_task_length(steps_per_task)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._waiting = np.zeros(env.num_envs, bool)  # for the reset that takes the place of their next step

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        task, mask = self.task, (options or {}).get("reset_mask", True)
        conditions = self.enter(task)
        observations, infos = self.env.reset(seed=seed, options=options)
        self.renew()
        self._waiting &= np.logical_not(mask)
        return self.seen(task, observations), infos | self._columns({"task": task, **conditions})

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        task = self.task
        conditions = {"task": task, **self.enter(task)}
        observations, rewards, terminated, truncated, infos = self.env.step(self.passed_on(task, actions))
        self.clock += self.num_envs - int(self._waiting.sum())
        done, infos = terminated | truncated, infos | self._columns(conditions)
        restarted = done if self._mode is AutoresetMode.SAME_STEP else self._waiting
        if restarted.any():
            self.renew()
        if self._mode is AutoresetMode.NEXT_STEP:
            self._waiting = done
        if "final_obs" in infos:
            infos["final_obs"] = final = infos["final_obs"].copy()
            for copy in np.flatnonzero(done):
                final[copy] = self.seen(task, final[copy])
            infos["final_info"] = infos.get("final_info", {}) | self._columns(conditions, done)
        return self.seen(task, observations), rewards, terminated, truncated, infos

    def _columns(self, values: dict[str, float], mask: Any = True) -> dict[str, np.ndarray]:
        masks = {f"_{key}": np.full(self.num_envs, mask) for key in values}
        return masks | {key: np.full(self.num_envs, value) for key, value in values.items()}


def _wrong_kind(wrapper: object, env: object) -> str:
    name = type(wrapper).__name__.removeprefix("Vector")
    return (
        f"{type(wrapper).__name__} cannot wrap a {type(env).__name__}. "
        f"{name} takes a Gymnasium environment, and Vector{name} a Gymnasium vector environment."
    )
