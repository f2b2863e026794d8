"""Importing this module puts the environments into Brax's registry."""

import functools
from typing import Any

from slippery_envs.envs.brax_env import Episodes, SlipperyBraxEnv
from slippery_envs.envs.catalogue import ENVIRONMENTS, find_environment
from slippery_envs.envs.quiet_brax import Env, register_environment
from slippery_envs.errors import SlipperyError

__all__ = ["Episodes", "make"]


def make(env_id: str, **arguments: Any) -> Env:
    environment = find_environment(env_id)
    if not environment.robot:
        raise SlipperyError(f"{environment.id} is no robot, so it has no Brax form. Use gymnasium.make_vec.")
    return SlipperyBraxEnv(environment.robot, **environment.defaults | arguments)


for _environment in ENVIRONMENTS.values():
    if _environment.robot:
        register_environment(_environment.brax_name, functools.partial(make, _environment.id))
