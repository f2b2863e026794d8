"""A changing world out of any Gymnasium environment. `slippery_envs.brax.Permuted` is the wrapper for Brax."""

from slippery_envs.envs.wrappers.permuted import Permuted, VectorPermuted
from slippery_envs.envs.wrappers.physics import ScheduledPhysics, VectorScheduledPhysics

__all__ = ["Permuted", "ScheduledPhysics", "VectorPermuted", "VectorScheduledPhysics"]
