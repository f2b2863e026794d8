"""What can run on a data set, and what can run nowhere else."""

import inspect

from slippery_envs.envs.mnist_files import FOLDER_VARIABLE
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import Protocol
from slippery_envs.runner.entries import Runnable, kind_of
from slippery_envs.runner.worlds import world_kind


def refuse_mismatch(runnable: Runnable, protocol: Protocol) -> None:
    world, name, agent_class = protocol.world, runnable.entry.name, runnable.agent_class
    is_data, kind = world_kind(world) == "data", kind_of(runnable.learner)
    has_learner = agent_class is None or "learner" in inspect.signature(agent_class).parameters
    if has_learner and is_data and kind != "classifier":
        raise SlipperyError(f"{name} has a {kind.upper()} learner, but {world.id} needs one of the kind 'classifier'")
    if has_learner and not is_data and kind == "classifier":
        raise SlipperyError(f"{name} has a classifier as its learner, but {world.id} has no labels to learn from")
    if is_data and "folder" in world.options:
        raise SlipperyError(f"A protocol holds no path: name the folder in the variable {FOLDER_VARIABLE} instead")
    if is_data and world.options.get("test_split") and runnable.has_own_loop and not hasattr(agent_class, "predict"):
        raise SlipperyError(f"{protocol.name} has a test, so {name} needs a method `predict(images)` that gives labels")
