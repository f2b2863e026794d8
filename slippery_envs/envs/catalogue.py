"""The registered environments."""

from typing import NamedTuple

import gymnasium

from slippery_envs.errors import SlipperyError

EPISODE_STEPS = 1000


class Environment(NamedTuple):
    id: str
    brax_name: str
    robot: str
    description: str


ENVIRONMENTS = {
    environment.id: environment
    for environment in [
        Environment("SlipperyAnt-v0", "slippery_ant", "ant", "A quadruped on a floor whose friction keeps changing"),
        Environment("SlipperyHumanoid-v0", "slippery_humanoid", "humanoid", "A humanoid on the same floor"),
    ]
}


def find_environment(env_id: str) -> Environment:
    try:
        return ENVIRONMENTS[env_id.removeprefix("slippery_envs:")]
    except KeyError:
        raise SlipperyError(f"There is no environment {env_id!r}. Choose from {', '.join(ENVIRONMENTS)}.") from None


def register_with_gymnasium() -> None:
    for environment in ENVIRONMENTS.values():
        gymnasium.register(
            environment.id,
            entry_point="slippery_envs.envs.single:SlipperyEnv",
            vector_entry_point="slippery_envs.envs.vector:SlipperyVectorEnv",
            max_episode_steps=EPISODE_STEPS,
            kwargs={"robot": environment.robot},
        )
