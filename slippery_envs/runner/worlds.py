"""A protocol's world as a vector environment."""

import re
import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import parse_env_id
from gymnasium.vector import AutoresetMode

from slippery_envs.envs.catalogue import own_environment
from slippery_envs.envs.foreign import MAX_FOREIGN_COPIES, ForeignVectorEnv, NotRepeatable
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import Protocol, World
from slippery_envs.runner.checkpoints import Arrays
from slippery_envs.runner.sources import Sources, users_code

_ENV = "env/"


def world_kind(world: World) -> str:
    """One of our robots, one of our data sets, or a foreign Gymnasium environment."""
    own = own_environment(world.id)
    return "foreign" if own is None else "robot" if own.robot else "data"


def data_hashes(world: World) -> dict[str, str]:
    """Of what the world reads beside its settings: a data set, or the user's files that define it."""
    return make_vector(world, 1).data_hashes if world_kind(world) == "data" else _import_module_of(world)


def make_vector(world: World, copies: int | None = None) -> Any:
    """It has same-step autoreset, `episode_steps`, `get_state` and `set_state`."""
    copies = copies or world.copies
    if own := own_environment(world.id):
        return gymnasium.make_vec(own.id, copies, autoreset_mode=AutoresetMode.SAME_STEP, **world.arguments)
    if world.copies > MAX_FOREIGN_COPIES:
        raise SlipperyError(f"A Gymnasium environment runs in at most {MAX_FOREIGN_COPIES:,} copies")
    _import_module_of(world)
    with users_code(f"make {world.id}"):
        name = world.id.rpartition(":")[2]
        # Gymnasium would take its latest version, so that one protocol could mean two worlds.
        if name not in gymnasium.registry and parse_env_id(name)[2] is None:
            raise SlipperyError(f"There is no environment {name!r}. Give the whole id, with its version.")
        return ForeignVectorEnv(world.id, copies, **world.arguments)


def check_world(protocol: Protocol) -> None:
    try:
        if "steps_per_task" in protocol.world.options:
            raise SlipperyError("steps_per_task belongs in [world], not in its options")
        make_vector(protocol.world, 1).close()
    except (SlipperyError, TypeError) as error:
        cause = re.sub(r"\S+ got an unexpected keyword argument", "it takes no argument", str(error))
        raise SlipperyError(f"The world of {protocol.name}: {cause}") from None


def copy_seeds(seed: int, copies: int) -> list[int]:
    """Neighbouring seeds must share no copy's episodes, as they would with seed + i."""
    return np.random.SeedSequence(seed).generate_state(copies).tolist()


def env_arrays(env: Any) -> Arrays:
    return {f"{_ENV}{name}": array for name, array in env.get_state().items()}


def env_state(saved: Arrays) -> Arrays:
    return {name.removeprefix(_ENV): array for name, array in saved.items() if name.startswith(_ENV)}


def can_go_back(world: World, saved: Arrays) -> bool:
    """Whether the world can be brought to where the checkpoint left it."""
    if world_kind(world) != "foreign":
        return True
    env = make_vector(world)
    try:
        env.set_state(env_state(saved))
    except NotRepeatable:
        return False
    finally:
        env.close()
    return True


def _import_module_of(world: World) -> dict[str, str]:
    """Gymnasium reads an id as module:Name. The module may also lie in the folder where the command is given."""
    module, sources = world.id.rpartition(":")[0], Sources(Path())
    if module.endswith(".py"):
        raise SlipperyError(f"An id starts with a module, not a file: leave the .py out of {world.id!r}")
    if module:
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        sources.load(f"{module}:__name__")
    return sources.hashes
