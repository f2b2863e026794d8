"""The batched step against MuJoCo's `mj_step`, over one control step from states that robots really visit."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from benchmarks.timing import Comparison
from slippery_envs.envs.robots import SUBSTEPS, Robot, load_robot
from slippery_envs.physics.cpu import Batch


class Steps(NamedTuple):
    qpos: np.ndarray
    qvel: np.ndarray
    action: np.ndarray
    friction: np.ndarray
    expected: np.ndarray  # qpos and qvel afterwards, by MuJoCo


def visited_steps(robot: Robot, episodes: int, frictions: tuple[float, float] = (0.02, 2.0)) -> Steps:
    """Episodes of 60 steps, which go on after a fall. Rhythmic actions make gaits, and noise makes falls."""
    generator, model = np.random.default_rng(0), robot.mujoco_model()
    data, steps = mujoco.MjData(model), []
    for friction in np.geomspace(*frictions, episodes, dtype=np.float32):
        model.geom_friction[:, 0] = friction
        data.qpos, data.qvel = robot.first_qpos, generator.normal(0, 0.3, robot.nv)
        phases, pace = generator.uniform(0, 2 * np.pi, robot.action_size), generator.uniform(0.2, 1)
        swing, noise = generator.uniform(0, 1, 2)
        for time in range(60):
            action = swing * np.sin(pace * time + phases) + generator.normal(0, noise, robot.action_size)
            before = [np.float32(values) for values in (data.qpos, data.qvel, action)]
            data.qpos, data.qvel, data.ctrl = *before[:2], robot.control_range * np.clip(before[2], -1, 1)
            mujoco.mj_step(model, data, SUBSTEPS)
            steps.append((*before, [friction], np.concatenate([data.qpos, data.qvel])))
    return Steps(*map(np.array, zip(*steps, strict=True)))


def run_batched(robot: Robot, steps: Steps) -> dict[str, np.ndarray]:
    program = robot.step_program(steps.friction.ravel().tolist())
    batch = Batch(program, len(steps.qpos))
    for name in program.inputs:
        batch.arrays[name][:] = getattr(steps, name)
    batch.run()
    return batch.arrays


def errors(steps: Steps, result: dict[str, np.ndarray]) -> np.ndarray:
    """The largest error in (qpos, qvel), for each step."""
    return np.abs(np.hstack([result["qpos"], result["qvel"]]) - steps.expected).max(axis=1)


def compare(work: str, errors: np.ndarray) -> Iterator[Comparison]:
    for name, quantile, bound in [("median", 0.5, 1e-4), ("99th percentile", 0.99, 1e-3)]:
        error = float(np.quantile(errors, quantile))
        yield Comparison(f"{work}, {name} error against `mj_step`", "the bound", error, bound, "", at_most=1)


def measure() -> Iterator[Comparison]:
    for robot in map(load_robot, ["ant", "humanoid"]):
        steps = visited_steps(robot, episodes=300)
        yield from compare(robot.name.title(), errors(steps, run_batched(robot, steps)))
