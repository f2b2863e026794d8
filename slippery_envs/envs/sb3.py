"""A Gymnasium vector environment as a Stable-Baselines3 one."""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from slippery_envs.errors import SlipperyError

try:
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn
except ModuleNotFoundError:
    raise SlipperyError("This needs Stable-Baselines3: install slippery-envs with its extra `sb3`.") from None

_PER_COPY = {"observation_space": "single_observation_space", "action_space": "single_action_space"}


class GymnasiumVecEnv(VecEnv):
    """It reports episodes as Monitor does. The copies are one object, so an attribute is that of all of them."""

    def __init__(self, env: VectorEnv) -> None:
        if env.metadata.get("autoreset_mode") is not AutoresetMode.SAME_STEP:
            raise SlipperyError("Stable-Baselines3 needs a vector environment with autoreset_mode=SAME_STEP")
        self.env = env
        self._returns, self._lengths, self._began = np.zeros(env.num_envs), np.zeros(env.num_envs, int), time.time()
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> np.ndarray:
        seeds: Any = self._seeds if any(seed is not None for seed in self._seeds) else None
        observations, info = self.env.reset(seed=seeds, options=self._options[0] or None)
        self.reset_infos = self._split(info)
        self._returns[:], self._lengths[:] = 0, 0
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.env.step(self._actions)
        dones = terminated | truncated
        infos = self._split(info | {"TimeLimit.truncated": truncated & ~terminated})
        self._returns += rewards
        self._lengths += 1
        if dones.any():
            final_infos = self._split(info.get("final_info", {}), np.flatnonzero(dones).tolist())
            for copy, final in zip(np.flatnonzero(dones), final_infos, strict=True):
                episode = {
                    "r": float(self._returns[copy]),
                    "l": int(self._lengths[copy]),
                    "t": time.time() - self._began,
                }
                infos[copy] |= final | {"terminal_observation": info["final_obs"][copy], "episode": episode}
            self._returns[dones], self._lengths[dones] = 0, 0
        return observations, rewards.astype(np.float32), dones, infos

    def _split(self, info: dict[str, Any], copies: list[int] | None = None) -> list[dict[str, Any]]:
        """Gymnasium's dictionary of arrays as a dictionary for each copy."""
        chosen = slice(None) if copies is None else copies
        infos: list[dict[str, Any]] = [{} for _ in copies or range(self.num_envs)]
        for key, values in info.items():
            if key.startswith(("_", "final_")):
                continue
            column = self._split(values, copies) if isinstance(values, dict) else values[chosen].tolist()
            present = info[f"_{key}"][chosen].tolist() if f"_{key}" in info else [True] * len(infos)
            for own, value, is_present in zip(infos, column, present, strict=True):
                if is_present:
                    own[key] = value
        return infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Any:
        return self.env.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = getattr(self.env.unwrapped, _PER_COPY.get(attr_name, attr_name))
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all(indices)
        if not self.has_attr(attr_name):
            raise SlipperyError(f"The environment has no attribute {attr_name!r}, so setting it would change nothing")
        setattr(self.env.unwrapped, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        self._require_all(indices)
        return [getattr(self.env.unwrapped, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _require_all(self, indices: VecEnvIndices) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise SlipperyError("The copies are one object, so a change applies to all of them: leave out `indices`")
