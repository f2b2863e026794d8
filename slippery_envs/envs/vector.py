"""Many robots on the batched step, as a Gymnasium vector environment."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from slippery_envs.envs.camera import Camera
from slippery_envs.envs.catalogue import EPISODE_STEPS
from slippery_envs.envs.changes import robot_changes
from slippery_envs.envs.hosted import Starts, checked_action, reset_mask, spaces
from slippery_envs.envs.robots import load_robot
from slippery_envs.envs.schedule import MAX_COPIES, whole_number
from slippery_envs.errors import SlipperyError
from slippery_envs.physics.cpu import Batch

_STATE_ARRAYS = ("qpos", "qvel", "observation")


class SlipperyVectorEnv(VectorEnv):
    """Seeded with s, copy i starts its episodes as a single environment does when seeded with s + i."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}

    def __init__(
        self,
        robot: str,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int = EPISODE_STEPS,
        render_mode: str | None = None,
        width: int = 480,
        height: int = 480,
        **schedule: Any,
    ) -> None:
        self.robot = load_robot(robot)
        self.schedule, self.permuting = robot_changes(self.robot, **schedule)
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_COPIES)
        self.max_episode_steps = whole_number("max_episode_steps", max_episode_steps, 1, 2**62)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.clock = 0
        self.single_observation_space, self.single_action_space = spaces(self.robot)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode, "render_fps": round(1 / self.robot.dt)}
        self.render_mode = render_mode
        self._camera = Camera(self.robot.mujoco_model(), render_mode, self.metadata["render_modes"], width, height)
        self._starts = Starts(self.robot, self.num_envs)
        self._physics = Batch(self.robot.step_program(self.schedule.frictions), self.num_envs)
        self.generators: list[np.random.Generator] = []
        self.episode_steps = np.zeros(self.num_envs, np.int64)
        self._ended = np.zeros(0, np.int64)  # the copies that wait for a reset

    @property
    def qpos(self) -> np.ndarray:
        """Every copy's positions. Writing to this array, or to `qvel`, moves the robots."""
        return self._physics.arrays["qpos"]

    @property
    def qvel(self) -> np.ndarray:
        return self._physics.arrays["qvel"]

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        seeds = self._seeds(seed)
        mask = reset_mask(options, self.num_envs)
        if not self.generators:
            self.generators, mask = [seeding.np_random(seed)[0] for seed in seeds], np.ones(self.num_envs, bool)
        else:
            for copy in np.flatnonzero(mask).tolist():
                if seeds[copy] is not None:
                    self.generators[copy] = seeding.np_random(seeds[copy])[0]
        self._restart(np.flatnonzero(mask))
        self._ended = np.setdiff1d(self._ended, np.flatnonzero(mask))
        task = self.schedule.task(self.clock)
        return self.permuting.observation(task, self._physics.arrays["observation"]), self._info(task)

    def _seeds(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            return range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise SlipperyError(f"Give one seed, or one for each of the {self.num_envs} copies, not {len(seed)}")
        return seed

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        arrays, waiting = self._physics.arrays, self._ended
        if not self.generators:
            raise ResetNeeded("Call reset before step")
        if waiting.size and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded(f"The episode of copy {waiting[0]} has ended, and autoreset is disabled")
        task = self.schedule.task(self.clock)
        arrays["action"][:] = self.permuting.action(task, checked_action(actions, arrays["action"].shape))
        arrays["friction"].fill(self.schedule.friction(task))
        self._physics.run()
        self.episode_steps += 1
        self.clock += self.num_envs - waiting.size  # a copy that is being reset takes no step

        reward, terminated = arrays["reward"][:, 0].astype(np.float64), arrays["terminated"][:, 0].astype(bool)
        if waiting.size:
            self._restart(waiting)
            reward[waiting], terminated[waiting] = 0, False
        truncated = self.episode_steps >= self.max_episode_steps
        done, info = terminated | truncated, self._info(task)
        ended = done.nonzero()[0]
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            self._ended = ended
        elif ended.size:
            final = np.full(self.num_envs, None, object)
            last_seen = self.permuting.observation(task, arrays["observation"][ended])
            for copy, observation in zip(ended.tolist(), last_seen, strict=True):
                final[copy] = observation
            info |= {"final_obs": final, "_final_obs": done, "final_info": self._info(task, done), "_final_info": done}
            self._restart(ended)
        return self.permuting.observation(task, arrays["observation"]), reward, terminated, truncated, info

    def get_state(self) -> dict[str, np.ndarray]:
        """Everything that changes, as plain arrays."""
        generators = json.dumps([generator.bit_generator.state for generator in self.generators])
        state: dict[str, np.ndarray] = {name: self._physics.arrays[name] for name in _STATE_ARRAYS}
        state |= {"episode_steps": self.episode_steps, "ended": self._ended}
        state |= {"clock": np.array(self.clock), "generators": np.array(generators.encode())}
        return {name: array.copy() for name, array in state.items()}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name in _STATE_ARRAYS:
            self._physics.arrays[name][:] = state[name]
        self.episode_steps, self._ended = state["episode_steps"].copy(), state["ended"].copy()
        self.clock = int(state["clock"])
        self.generators = [np.random.default_rng(0) for _ in range(self.num_envs)]
        for generator, saved in zip(self.generators, json.loads(state["generators"].item()), strict=True):
            generator.bit_generator.state = saved

    def _restart(self, copies: np.ndarray) -> None:
        for name, rows in self._starts.draw([self.generators[copy] for copy in copies.tolist()]).items():
            self._physics.arrays[name][copies] = rows
        self.episode_steps[copies] = 0

    def _info(self, task: int, mask: np.ndarray | None = None) -> dict[str, Any]:
        mask = np.full(self.num_envs, True) if mask is None else mask
        friction = np.full(self.num_envs, self.schedule.friction(task))
        return {"task": np.full(self.num_envs, task), "_task": mask, "friction": friction, "_friction": mask.copy()}

    def render(self) -> Any:
        return None if self.render_mode is None else tuple(map(self._camera.render, self.qpos))

    def close_extras(self, **arguments: Any) -> None:
        self._camera.close()
