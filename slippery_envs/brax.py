"""Importing this module puts the environments into Brax's registry."""

import functools
from typing import Any

from slippery_envs.envs.brax_env import Episodes, SlipperyBraxEnv
from slippery_envs.envs.catalogue import ENVIRONMENTS, find_environment
from slippery_envs.envs.quiet_brax import Env, register_environment

__all__ = ["Episodes", "make"]


def make(env_id: str, **arguments: Any) -> Env:
    return SlipperyBraxEnv(find_environment(env_id).robot, **arguments)


for _environment in ENVIRONMENTS.values():
    register_environment(_environment.brax_name, functools.partial(make, _environment.id))
