"""Importing this module puts the environments into Brax's registry."""

import functools
from typing import Any

from slippery_envs.envs.brax_env import Episodes, SlipperyBraxEnv
from slippery_envs.envs.brax_permuted import Permuted
from slippery_envs.envs.catalogue import ENVIRONMENTS, find_environment
from slippery_envs.envs.changes import robot_changes
from slippery_envs.envs.quiet_brax import Env, register_environment
from slippery_envs.envs.robots import load_robot
from slippery_envs.errors import SlipperyError

__all__ = ["Episodes", "Permuted", "make"]


def make(env_id: str, num_envs: int = 1, backend: str | None = None, **arguments: Any) -> Env:
    environment = find_environment(env_id)
    if not environment.robot:
        raise SlipperyError(f"{environment.id} is no robot, so it has no Brax form. Use gymnasium.make_vec.")
    robot, arguments = load_robot(environment.robot), environment.defaults | arguments
    schedule, permuting = robot_changes(robot, **arguments)
    env = SlipperyBraxEnv(robot, schedule, num_envs, backend)
    arguments.pop("frictions", None)
    return Permuted(env, num_envs=num_envs, **arguments) if any(permuting) else env


for _environment in ENVIRONMENTS.values():
    if _environment.robot:
        register_environment(_environment.brax_name, functools.partial(make, _environment.id))
