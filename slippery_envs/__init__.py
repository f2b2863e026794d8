"""Continual reinforcement learning in worlds that keep changing.

Importing the package registers its environments with Gymnasium, and loads neither JAX nor torch.
"""

from typing import TYPE_CHECKING, Any

import gymnasium

from slippery_envs.envs.catalogue import register_with_gymnasium
from slippery_envs.errors import SlipperyError

if TYPE_CHECKING:
    from brax.envs import Env
    from stable_baselines3.common.vec_env import VecEnv

__all__ = ["SlipperyError", "as_sb3", "make_brax", "make_sb3"]

register_with_gymnasium()


def make_brax(env_id: str, num_envs: int = 1, **arguments: Any) -> "Env":
    """An unbatched Brax environment, which counts its clock as one of `num_envs` copies under `vmap`."""
    from slippery_envs.brax import make

    return make(env_id, num_envs=num_envs, **arguments)


def make_sb3(env_id: str, num_envs: int = 1, **arguments: Any) -> "VecEnv":
    """A Stable-Baselines3 vector environment on the batched step."""
    from slippery_envs.envs.catalogue import find_environment

    mode = gymnasium.vector.AutoresetMode.SAME_STEP
    return as_sb3(gymnasium.make_vec(find_environment(env_id).id, num_envs, autoreset_mode=mode, **arguments))


def as_sb3(env: gymnasium.vector.VectorEnv) -> "VecEnv":
    """A Gymnasium vector environment with same-step autoreset, as a Stable-Baselines3 one that monitors episodes."""
    from slippery_envs.envs.sb3 import GymnasiumVecEnv

    return GymnasiumVecEnv(env)
