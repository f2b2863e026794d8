"""The environments' steps, under uniformly random actions, with resets."""

import itertools
from collections.abc import Callable, Iterator

import gymnasium
import mujoco
import mujoco.rollout
import numpy as np

from benchmarks.timing import Comparison, seconds_per_call, target
from slippery_envs.envs.robots import SUBSTEPS
from slippery_envs.physics.cpu import cores

TARGETS_AT_2048 = {"Ant": target(25, 16), "Humanoid": target(12, 10)}
SETTLING_STEPS = 40  # after which the copies are spread over their episodes


def stepping(env: gymnasium.Env | gymnasium.vector.VectorEnv) -> Callable[[], None]:
    space, is_single = env.action_space, isinstance(env, gymnasium.Env)
    actions = itertools.cycle(np.random.default_rng(0).uniform(space.low, space.high, (31, *space.shape)).astype("f"))
    env.reset(seed=0)

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(next(actions))
        if is_single and (terminated or truncated):
            env.reset()

    for _ in range(SETTLING_STEPS):
        step()
    return step


def against_rollout(robot: str, copies: int) -> Comparison:
    """The peer does the physics alone, from the states that our copies are in."""
    env = gymnasium.make_vec(f"Slippery{robot}-v0", copies)
    ours, model = stepping(env), env.robot.mujoco_model()
    model.geom_friction[:, 0] = env.schedule.friction(0)
    states = np.hstack([np.zeros((copies, 1)), env.qpos, env.qvel])
    controls = np.random.default_rng(0).uniform(-1, 1, (copies, 1, model.nu)) * env.robot.control_range
    controls, threads = np.repeat(controls, SUBSTEPS, axis=1), min(cores(), copies)
    data = [mujoco.MjData(model) for _ in range(threads)]
    with mujoco.rollout.Rollout(nthread=threads if threads > 1 else 0) as pool:
        times = seconds_per_call(ours, lambda: pool.rollout(model, data, states, controls))
    work, goal = (
        f"Vector `step`, {robot}, {copies:,} {'copy' if copies == 1 else 'copies'}",
        TARGETS_AT_2048[robot] if copies == 2048 else None,
    )
    return Comparison(work, "`mujoco.rollout`", *(copies / time for time in times), "steps/s", goal)


def measure() -> Iterator[Comparison]:
    for robot in TARGETS_AT_2048:
        ours, peer = f"Slippery{robot}-v0", f"{robot}-v5"
        for copies in (1, 7, 300, 2048, 20_000):
            yield against_rollout(robot, copies)
        times = seconds_per_call(*(stepping(gymnasium.make_vec(name, 16)) for name in (ours, peer)))
        yield Comparison(
            f"Vector `step`, {robot}, 16 copies", f"vector `{peer}`", *(16 / t for t in times), "steps/s", 20
        )
        times = seconds_per_call(*(stepping(gymnasium.make(name)) for name in (ours, peer)))
        yield Comparison(f"Single `step`, {robot}", f"`{peer}`", *(1 / time for time in times), "steps/s", 2)
