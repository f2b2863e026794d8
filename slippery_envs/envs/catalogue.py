"""The registered environments."""

from typing import Any, NamedTuple

import gymnasium

from slippery_envs.errors import SlipperyError

EPISODE_STEPS = 1000
_PERMUTED = {"permute": "observations", "frictions": (0.2,)}


class Environment(NamedTuple):
    id: str
    description: str
    robot: str = ""  # a data set has none
    brax_name: str = ""
    defaults: dict[str, Any] = {}


ENVIRONMENTS = {
    environment.id: environment
    for environment in [
        Environment("SlipperyAnt-v0", "A quadruped on a floor whose friction keeps changing", "ant", "slippery_ant"),
        Environment("SlipperyHumanoid-v0", "A humanoid on the same floor", "humanoid", "slippery_humanoid"),
        Environment("PermutedAnt-v0", "An Ant whose senses keep changing places", "ant", "permuted_ant", _PERMUTED),
        Environment("PermutedHumanoid-v0", "A humanoid in the same plight", "humanoid", "permuted_humanoid", _PERMUTED),
        Environment("PermutedMNIST-v0", "Handwritten digits whose pixels keep changing places"),
    ]
}


def own_environment(env_id: str) -> Environment | None:
    return ENVIRONMENTS.get(env_id.removeprefix("slippery_envs:"))


def find_environment(env_id: str) -> Environment:
    if environment := own_environment(env_id):
        return environment
    raise SlipperyError(f"There is no environment {env_id!r}. Choose from {', '.join(ENVIRONMENTS)}.")


def register_with_gymnasium() -> None:
    for environment in ENVIRONMENTS.values():
        if environment.robot:
            gymnasium.register(
                environment.id,
                entry_point="slippery_envs.envs.single:SlipperyEnv",
                vector_entry_point="slippery_envs.envs.vector:SlipperyVectorEnv",
                max_episode_steps=EPISODE_STEPS,
                kwargs={"robot": environment.robot, **environment.defaults},
            )
        else:
            gymnasium.register(
                environment.id,
                entry_point="slippery_envs.envs.mnist:PermutedMNISTEnv",
                vector_entry_point="slippery_envs.envs.mnist:PermutedMNISTVectorEnv",
            )
