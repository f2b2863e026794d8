"""A protocol's world as a vector environment."""

from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode

from slippery_envs.envs.catalogue import ENVIRONMENTS, find_environment
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import Protocol, World


def world_kind(world: World) -> str:
    """One of our robots, one of our data sets, or a foreign Gymnasium environment."""
    own = ENVIRONMENTS.get(world.id.removeprefix("slippery_envs:"))
    return "foreign" if own is None else "robot" if own.robot else "data"


def data_hashes(world: World) -> dict[str, str]:
    return make_vector(world, 1).data_hashes if world_kind(world) == "data" else {}


def make_vector(world: World, copies: int | None = None) -> Any:
    """It has same-step autoreset, `episode_steps`, `get_state` and `set_state`."""
    env_id = find_environment(world.id).id
    return gymnasium.make_vec(env_id, copies or world.copies, autoreset_mode=AutoresetMode.SAME_STEP, **world.arguments)


def check_world(protocol: Protocol) -> None:
    try:
        make_vector(protocol.world, 1).close()
    except (SlipperyError, TypeError) as error:
        raise SlipperyError(f"The world of {protocol.name}: {error}") from None
