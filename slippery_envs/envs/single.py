"""One robot on MuJoCo's C engine."""

from typing import Any

import gymnasium
import mujoco
import numpy as np

from slippery_envs.envs.camera import RENDER_MODES, Camera
from slippery_envs.envs.changes import robot_changes
from slippery_envs.envs.hosted import Starts, checked_action, spaces
from slippery_envs.envs.robots import SUBSTEPS, load_robot
from slippery_envs.envs.schedule import MAX_COPIES, whole_number
from slippery_envs.physics.cpu import Batch


class SlipperyEnv(gymnasium.Env):
    """`copies` tells one of several separate environments how many they are, so that they keep one clock."""

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}

    def __init__(
        self,
        robot: str,
        copies: int = 1,
        render_mode: str | None = None,
        width: int = 480,
        height: int = 480,
        **schedule: Any,
    ) -> None:
        self.robot = load_robot(robot)
        self.schedule, self.permuting = robot_changes(self.robot, **schedule)
        self.copies = whole_number("copies", copies, 1, MAX_COPIES)
        self.clock = 0
        self.model = self.robot.mujoco_model()
        self.data = mujoco.MjData(self.model)
        self.dt = self.robot.dt
        self.observation_space, self.action_space = spaces(self.robot)
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}
        self.render_mode = render_mode
        self._camera = Camera(self.model, render_mode, RENDER_MODES, width, height)
        self._starts = Starts(self.robot, 1)
        self._outcome = Batch(self.robot.outcome_program, 1)
        self._task: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        info = self._enter_task()
        start = self._starts.draw([self.np_random])
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos, self.data.qvel = start["qpos"][0], start["qvel"][0]
        mujoco.mj_forward(self.model, self.data)
        if self.render_mode == "human":
            self.render()
        return self.permuting.observation(info["task"], start["observation"][0]), info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = checked_action(action, (self.robot.action_size,))
        info, data, arrays = self._enter_task(), self.data, self._outcome.arrays
        action = self.permuting.action(info["task"], action)
        arrays["qpos_before"][0], arrays["action"][0] = data.qpos, action
        data.ctrl = self.robot.control_range * action  # MuJoCo clips it
        mujoco.mj_step(self.model, data, SUBSTEPS)
        arrays["qpos"][0], arrays["qvel"][0] = data.qpos, data.qvel
        self._outcome.run()
        self.clock += self.copies
        if self.render_mode == "human":
            self.render()
        observation = self.permuting.observation(info["task"], arrays["observation"][0])
        return observation, arrays["reward"].item(), bool(arrays["terminated"].item()), False, info

    def _enter_task(self) -> dict[str, Any]:
        task = self.schedule.task(self.clock)
        friction = self.schedule.friction(task)
        if task != self._task:
            # A contact takes the larger friction of its two geoms, so the feet change with the floor.
            self._task, self.model.geom_friction[:, 0] = task, friction
        return {"task": task, "friction": friction}

    def render(self) -> Any:
        return self._camera.render(self.data.qpos)

    def close(self) -> None:
        self._camera.close()
