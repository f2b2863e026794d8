"""What the single and the vector Gymnasium environment share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from slippery_envs.envs.robots import Robot
from slippery_envs.errors import NonFiniteAction, SlipperyError
from slippery_envs.physics.cpu import Batch

_FLOAT32 = np.dtype(np.float32)


def spaces(robot: Robot) -> tuple[Box, Box]:
    """The observation and action spaces of one copy."""
    return Box(-np.inf, np.inf, (robot.observation_size,), np.float32), Box(-1, 1, (robot.action_size,), np.float32)


def checked_action(action: Any, shape: tuple[int, ...]) -> np.ndarray:
    action = np.asarray(action)
    if action.shape != shape:
        raise SlipperyError(f"The action must have the shape {shape}, not {action.shape}")
    if action.dtype.kind not in "fiu":
        raise SlipperyError(f"The action must hold numbers, not {action.dtype}")
    if not np.isfinite(action).all():
        if action.ndim == 1:
            raise NonFiniteAction(f"The action is not finite: {action}")
        copy = np.argwhere(~np.isfinite(action))[0, 0]
        raise NonFiniteAction(f"The action of copy {copy} is not finite: {action[copy]}")
    return action


def reset_mask(options: dict[str, Any] | None, copies: int) -> np.ndarray:
    """The copies that a vector environment's `reset` is to restart."""
    mask = (options or {}).get("reset_mask", np.ones(copies, bool))
    if np.shape(mask) != (copies,):
        raise SlipperyError(f"reset_mask must have the shape {(copies,)}, not {np.shape(mask)}")
    return mask


class Starts:
    """Draws first states. Each copy has its own generator, so its episodes depend on its seed alone."""

    def __init__(self, robot: Robot, copies: int) -> None:
        self._batch = Batch(robot.start_program, copies)
        generator = np.random.Generator
        self._draw_velocity: Any = generator.standard_normal if robot.normal_velocity_noise else generator.random

    def draw(self, generators: Sequence[np.random.Generator]) -> dict[str, np.ndarray]:
        arrays, count = self._batch.arrays, len(generators)
        for generator, qpos, qvel in zip(generators, arrays["qpos"], arrays["qvel"], strict=False):
            generator.random(None, _FLOAT32, qpos)
            self._draw_velocity(generator, None, _FLOAT32, qvel)
        self._batch.run(count)
        return {name: array[:count] for name, array in arrays.items()}
