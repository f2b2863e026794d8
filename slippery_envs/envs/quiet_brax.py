"""Brax and MJX, imported without the lines about Warp that they print to standard output."""

import contextlib
import io

with contextlib.redirect_stdout(io.StringIO()):
    from brax.envs import Env, State, Wrapper, register_environment
    from brax.training.acme import running_statistics
    from mujoco import mjx

__all__ = ["Env", "State", "Wrapper", "mjx", "register_environment", "running_statistics"]
